/* For the commands that remove things from Consul with no agent running: calls that block, and a
 * report of what became of each thing. */
#pragma once

#include "agent/cli/command.h"
#include "agent/consul/client.h"
#include "agent/kube/client.h"

struct errand {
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

/* These return false after printing why.  errand_end() follows errand_begin() in any case. */
bool errand_begin(struct errand *, const struct arguments *);
bool errand_connect(struct errand *, bool kubernetes_too);

/* Prints the report, or 'if_empty' when all went well with nothing to do. */
enum exit_status errand_end(struct errand *, const char *if_empty);

/* Prints the message, and makes the command fail. */
void errand_fail(struct errand *, const char *format, ...) PRINTF_LIKE(2, 3);

enum errand_result {
    ERRAND_REMOVED, /* Or would be, in a dry run. */
    ERRAND_KEPT,
    ERRAND_FAILED,
};

void errand_record(struct errand *, const char *kind, const char *name, enum errand_result,
                   const char *detail);

struct errand_reply {
    int status;  /* 0 if the server did not answer. */
    char *error; /* NULL on success. */
    bool absent; /* From Kubernetes. */
    json_object *object;
};

#define AUTO_ERRAND_REPLY __attribute__((cleanup(errand_reply_clear)))
void errand_reply_clear(struct errand_reply *);

/* Sends to the path 'prefix' plus, escaped, 'name'.  In a dry run, all but a GET just succeeds. */
struct errand_reply errand_call(struct errand *, const char *method, const char *prefix,
                                const char *name, const char *ns, json_object *body);

/* Returns an array of the items at 'path', in every Consul namespace, that 'wanted' accepts; or
 * NULL, after errand_fail(), unless the whole list could be read. */
json_object *errand_list(struct errand *, const char *path,
                         bool (*wanted)(const void *aux, json_object *item), const void *aux);

/* The ?ns= for a call about a listed item. */
const char *errand_namespace_of(const struct errand *, json_object *item);

struct errand_reply errand_kube_get(struct errand *, const struct kube_kind *, const char *ns,
                                    const char *name);
