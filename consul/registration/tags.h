/* An instance's tags and Meta. */
#pragma once

#include "consul/registration/reader.h"
#include "consul/registration/registration.h"

#define TAGS_MOST_PAIRS 64 /* Of Meta: Consul's limit. */

/* Append the tags in the annotation 'value', which may be NULL; and those of sync.extra_tags. */
void tags_add_annotated(struct strlist *tags, const struct pod *, const char *value);
void tags_add_extra(struct definition *, const struct registration_input *);

/* Adds what every instance has, then the pairs of one object and, over those, of a second that may
 * be NULL; and checks Consul's limits. */
void tags_complete_meta(struct definition *, const struct registration_input *, struct reader *,
                        struct reader *second);
