/* The layers behind the settings, weakest first: defaults, the main file, NodeProfiles, the
 * drop-ins in conf.d, the environment, --set. */
#pragma once

#include <json-c/json.h>

#include "agent/runtime/hook.h"
#include "agent/settings/settings.h"
#include "k8s/profiles/spec.h"

#define CONFIG_DEFAULT_FILE "/etc/meshlet/meshlet.conf"

/* Reads every layer but the profiles.  A NULL 'file' is the default one, which may be absent.
 * 'sets' holds key=value strings and 'environment' NAME=value ones; both may be NULL.  On failure
 * returns NULL and appends one line per fault to 'errors'. */
struct config *config_load(const char *file, const struct strlist *sets, char *const *environment,
                           struct strlist *errors);
void config_destroy(struct config *);

/* The status.socket that these layers give, whatever else is wrong with them: a bad file must not
 * cut anyone off from an agent that runs on its last good settings.  The caller frees it. */
char *config_find_socket(const char *file, const struct strlist *sets, char *const *environment);

/* Lives as long as the config, and changes in place. */
const struct settings *config_settings(const struct config *);

/* The value in force as text, and where it came from; NULL for an unknown key.  Secrets are not
 * masked. */
const char *config_value(const struct config *, const char *name);
const char *config_source(const struct config *, const char *name);

/* {key: {"value", "source", "live", "after_restart"}}, with secrets masked. */
json_object *config_to_json(const struct config *);

/* Reads the files again, and appends the live keys whose value changed to 'changed'.  On any fault
 * it appends to 'errors', changes nothing and returns false. */
bool config_reload(struct config *, struct strlist *changed, struct strlist *errors);

/* Appends the keys that are not live and that the files now give another value. */
void config_awaiting_restart(const struct config *, struct strlist *names);

/* Differs when a file has changed, come or gone.  It reads no content. */
uint64_t config_fingerprint(const struct config *);

/* The fingerprint from just before the files were last read, whether or not they were taken. */
uint64_t config_last_read(const struct config *);

/* Whoever changes the settings runs these, with a NULL event, once it has finished. */
struct hooks *config_hooks(struct config *);

/* The profile layer. */

void config_set_profiles_state(struct config *, enum profiles_state);

/* Returns NULL if a profile may set this; else why not, which the caller frees. */
char *config_check_live(const char *name, const char *value);

/* Keys ignore case.  Returns the key's one spelling, or NULL if there is no such key. */
const char *config_canonical_key(const char *name);

/* Replaces the layer.  Of several values for one key the first wins, and one that
 * config_check_live() refuses is skipped.  Returns true if a value in force changed: then run
 * the hooks. */
bool config_set_profiles(struct config *, const struct profile_value *, size_t count);

/* What config_to_json() would give after that call.  Changes nothing. */
json_object *config_preview(const struct config *, const struct profile_value *, size_t count);
