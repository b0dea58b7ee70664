/* Istio host names.  A short one lies in the namespace of the object that holds it; "svc.ns",
 * "svc.ns.svc" and "svc.ns.svc.<domain>" lie in "ns"; any other lies in none. */
#pragma once

#include <stdbool.h>

/* Each host comes with the namespace of the object that holds it.  NULL matches nothing. */
bool host_same(const char *a, const char *a_home, const char *b, const char *b_home);

/* True if they start with the same label, which is all that Argo asks. */
bool host_alike(const char *a, const char *b);
bool host_lies_in(const char *host, const char *home, const char *ns);
