/* The steps of "meshlet explain service" that are about a Consul name: its instances, who holds it,
 * and the canaries and imports on it. */
#pragma once

#include "consul/doctor/snapshot.h"

/* 'key' is the name's catalog_copy_key(), and 'out' an explanation. */
void trace_name(const struct snapshot *, const char *key, const char *name, json_object *out);
