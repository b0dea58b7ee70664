/* Finds the API server and our credentials: in a kubeconfig, or as a pod is given them. */
#pragma once

#include "agent/settings/settings.h"
#include "k8s/files/kubeconfig.h"

/* Fills 'access', with any token file read into its 'token'.  Returns NULL, or a message that the
 * caller frees.  Clear 'access' afterwards in either case. */
char *credentials_load(const struct kubernetes_settings *, struct kube_access *access);

/* The same for a person's command, as kubectl would: it also tries ~/.kube/config, follows
 * 'context' unless that is NULL, and runs a credential helper, which may block for 'timeout' ms. */
char *credentials_load_user(const struct kubernetes_settings *, const char *context,
                            int64_t timeout, struct kube_access *);

/* Reads our service account's token, to show to another server: the pod's, or where there is none
 * the kubeconfig's.  A person's token is never passed on.  Returns as file_read_secret() does. */
char *credentials_account_token(const struct kubernetes_settings *, char **token);
