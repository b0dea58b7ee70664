/* What it takes to read a folder of manifests that has a kustomization in it.  It is not rendered.
 */
#pragma once

#include "k8s/util/strlist.h"

bool kustomization_is_name(const char *file_name);

/* Appends the files that it names as anything but resources: patches, and the inputs of generators.
 * Those are no objects in their own right.  Sets '*transforms' if it does more than list resources.
 * Returns NULL, or "line 3: cause", which the caller frees. */
char *kustomization_read(const char *text, size_t length, struct strlist *others, bool *transforms);
