/* The ExecCredential that a kubeconfig's credential helper is given, and the one that it prints. */
#pragma once

#include "k8s/files/kubeconfig.h"

/* The value of $KUBERNETES_EXEC_INFO for the helper of 'access', which the caller frees.  'ca' is
 * the cluster's CA in PEM, or NULL. */
char *exec_credential_request(const struct kube_access *, const char *ca, bool interactive);

/* Stores the token or the certificate that the helper has printed, and when it expires.  Returns
 * NULL, or a message that the caller frees and that quotes none of the output. */
char *exec_credential_take(struct kube_access *, const char *output, size_t length);
