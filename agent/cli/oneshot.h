/* For the commands that remove things from Consul with no agent running: calls that block, and a
 * report of what became of each thing. */
#pragma once

#include "agent/cli/command.h"
#include "agent/consul/client.h"
#include "agent/kube/client.h"

struct oneshot {
    const struct arguments *arguments;
    struct config *config;
    const struct settings *settings;
    bool dry_run;

    struct ev_loop *loop;
    struct consul_client *consul;
    struct kube *kube;

    json_object *items;
    enum exit_status status;
};

/* These return false after printing why.  oneshot_end() follows oneshot_begin() in any case. */
bool oneshot_begin(struct oneshot *, const struct arguments *);
bool oneshot_connect(struct oneshot *, bool kubernetes_too);

/* Prints the report, or 'if_empty' when all went well with nothing to do. */
enum exit_status oneshot_end(struct oneshot *, const char *if_empty);

/* Prints the message, and makes the command fail. */
void oneshot_fail(struct oneshot *, const char *format, ...) PRINTF_LIKE(2, 3);

enum oneshot_result {
    ONESHOT_REMOVED, /* Or would be, in a dry run. */
    ONESHOT_KEPT,
    ONESHOT_FAILED,
};

void oneshot_record(struct oneshot *, const char *kind, const char *name, enum oneshot_result,
                    const char *detail);

struct oneshot_reply {
    int status;  /* 0 if the server did not answer. */
    char *error; /* NULL on success. */
    bool lost;   /* From Consul: the "cas" did not match. */
    bool absent; /* From Kubernetes. */
    json_object *object;
};

#define AUTO_ONESHOT_REPLY __attribute__((cleanup(oneshot_reply_clear)))
void oneshot_reply_clear(struct oneshot_reply *);

/* Sends to the path 'prefix' plus, escaped, 'name'.  In a dry run, all but a GET just succeeds. */
struct oneshot_reply oneshot_call(struct oneshot *, const char *method, const char *prefix,
                                  const char *name, const char *ns, json_object *body);

/* Returns an array of the items at 'path', in every Consul namespace, that 'wanted' accepts; or
 * NULL, after oneshot_fail(), unless the whole list could be read. */
json_object *oneshot_list(struct oneshot *, const char *path,
                          bool (*wanted)(const void *aux, json_object *item), const void *aux);

/* The ?ns= for a call about a listed item. */
const char *oneshot_namespace_of(const struct oneshot *, json_object *item);

struct oneshot_reply oneshot_kube_get(struct oneshot *, const struct kube_kind *, const char *ns,
                                      const char *name);
