/* Reads kubeconfigs: where the API server is, and who we are to it. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "k8s/util/strlist.h"

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* A user's "exec": the program that gives its credentials. */
struct kube_helper {
    struct strlist argv; /* Empty if there is none. */
    struct strlist env;  /* NAME=value */
    const char *api_version;
    char *install_hint;
    enum {
        INTERACTION_IF_AVAILABLE,
        INTERACTION_NEVER,
        INTERACTION_ALWAYS,
    } interaction;
    bool wants_cluster;
    json_object *cluster_config; /* The cluster's extension for helpers, or NULL. */
};

/* What is not given is NULL.  The *_data members are PEM. */
struct kube_access {
    char *server;
    char *ns; /* The context's. */
    char *tls_server_name;
    bool insecure;
    char *ca_file, *ca_data;
    char *cert_file, *cert_data;
    char *key_file, *key_data;
    char *token, *token_file;

    struct kube_helper helper;
    int64_t expires; /* On the wall clock, for what a helper gave; else 0. */
};

void kube_access_clear(struct kube_access *);

/* Both return NULL, or a message that the caller frees and that quotes no secret. */

/* Adds one file to 'merged', a JSON object that starts out empty.  As in kubectl, the first file to
 * define a name wins, and paths in a file are relative to 'folder', its own. */
char *kubeconfig_merge(json_object *merged, const char *text, size_t length, const char *folder);

/* Follows the 'wanted' context, or with NULL the current one.  Clear 'access' afterwards, even on
 * failure.
 */
char *kubeconfig_resolve(json_object *merged, const char *wanted, struct kube_access *access);

/* True if a bearer token, which may be NULL, says that it is a service account's. */
bool kubeconfig_is_account_token(const char *token);
