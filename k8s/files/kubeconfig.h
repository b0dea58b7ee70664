/* Reads kubeconfigs: where the API server is, and who we are to it. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* What is not given is NULL.  The *_data members are PEM. */
struct kube_access {
    char *server;
    char *tls_server_name;
    bool insecure;
    char *ca_file, *ca_data;
    char *cert_file, *cert_data;
    char *key_file, *key_data;
    char *token, *token_file;
};

void kube_access_clear(struct kube_access *);

/* Both return NULL, or a message that the caller frees and that quotes no secret. */

/* Adds one file to 'merged', a JSON object that starts out empty.  As in kubectl, the first file to
 * define a name wins, and paths in a file are relative to 'folder', its own. */
char *kubeconfig_merge(json_object *merged, const char *text, size_t length, const char *folder);

/* Follows the current context.  Clear 'access' afterwards, even on failure. */
char *kubeconfig_resolve(json_object *merged, struct kube_access *access);

/* True if a bearer token, which may be NULL, says that it is a service account's. */
bool kubeconfig_is_account_token(const char *token);
