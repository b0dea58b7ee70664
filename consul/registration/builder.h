/* A registration under construction: what the files behind registration.h share. */
#pragma once

#include "consul/registration/registration.h"

struct registration_builder {
    const struct sync_options *options;
    const struct pod *pod;
    const struct namespace_info *ns;
    const struct endpoint *endpoint;

    /* The object whose annotations are read: a mesh pod, or a plain pod's Service. */
    const struct strmap *annotations;
    struct object_ref source;

    bool ns_unknown;
    struct problems *problems;
    bool failed; /* Reading goes on after a fault, so that all are reported at once. */
};

/* An annotation of the source, or NULL.  An empty one counts as absent. */
const char *builder_get(const struct registration_builder *, const char *key);

/* These report a problem with the source, and fail the draft.  builder_reject() puts the key and
 * the quoted value before the message. */
void builder_fail(struct registration_builder *, const char *reason, const char *format, ...)
    PRINTF_LIKE(3, 4);
void builder_reject(struct registration_builder *, const char *reason, const char *key,
                    const char *value, const char *format, ...) PRINTF_LIKE(5, 6);

/* The boolean 'value' of 'key', or 'fallback' if it is NULL or, which fails the draft, malformed.
 */
bool builder_parse_bool(struct registration_builder *, const char *key, const char *value,
                        bool fallback);
bool builder_bool(struct registration_builder *, const char *key, bool fallback);

/* A container port's name, else a number from 'lowest' to 65535; or 0. */
int builder_port(const struct registration_builder *, const char *text, int lowest);

/* Fails the draft unless 'name', from the annotation 'key', can be a Consul service's. */
void builder_check_name(struct registration_builder *, const char *key, const char *name);

/* Fails the draft, saying that 'what' needs a newer Consul, unless this one has the feature. */
void builder_require(struct registration_builder *, enum consul_feature, const char *what);

/* Start a registration, and the body that its service and proxy have in common.  'id' is taken
 * over; 'tags' and 'meta' gain a reference. */
struct registration builder_registration(const struct registration_builder *, char *id,
                                         const char *name);
json_object *builder_body(const struct registration_builder *, const struct registration *,
                          int port, json_object *tags, json_object *meta);
void builder_add_ttl_check(const struct registration_builder *, struct registration *);

/* Adds 'registration' to the results, or frees it if the draft has failed. */
void builder_commit(const struct registration_builder *, struct registration *,
                    struct registrations *);
void registration_clear(struct registration *);

/* tags.c */

/* Appends the tags in the annotation 'key'. */
void tags_add_annotated(const struct registration_builder *, const char *key, json_object *tags);
void tags_add_extra(const struct registration_builder *, json_object *tags);

/* Adds what every instance has, then the user's pairs, and checks Consul's limits. */
void tags_complete_meta(struct registration_builder *, json_object *meta);

/* upstreams.c: fills in the Upstreams of 'proxy', which is a body's Proxy. */
void upstreams_add(struct registration_builder *, struct registration *, json_object *proxy);

/* tproxy.c: turns both bodies transparent, if that is asked for.  'port' is the service's. */
void tproxy_apply(struct registration_builder *, struct registration *, int port);

/* mesh.c and plain.c.  The draft has no endpoint or source yet. */
void mesh_build(const struct registration_builder *, const struct registration_input *,
                struct registrations *);
void plain_build(const struct registration_builder *, const struct endpoint *,
                 struct registrations *);
