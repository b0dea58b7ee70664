/* Runs the program that a kubeconfig's "exec" names.  It blocks, so only commands may use it. */
#pragma once

#include "k8s/files/kubeconfig.h"

/* Stores the helper's credentials in 'access'.  On a terminal it may talk to the user, for as long
 * as a login takes; elsewhere it has 'timeout' ms.  Returns NULL, or a message that the caller
 * frees. */
char *credential_helper_run(struct kube_access *access, int64_t timeout);
