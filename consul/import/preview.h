/* The imports part of "meshlet plan".  With no catalog, it can only say what would be imported. */
#pragma once

#include "k8s/objects/node-cache.h"

/* Appends a row to the array 'imports' for each Service among 'objects' that would be filled. */
void preview_imports(json_object *objects, const struct node_cache *, bool enabled,
                     json_object *imports, struct problems *, struct strlist *notes);
