/* Finds one value in JSON that is too large or costly to parse, or cut short. */
#pragma once

#include "k8s/util/text.h"

/* Returns the string at 'path' (as in js.h), still escaped, which the caller frees; or NULL. */
char *json_peek_string(const char *text, size_t length, const char *path);

/* If there is a whole array at 'path', appends 'text' to 'rest' with that array emptied. */
bool json_peek_without_items(const char *text, size_t length, const char *path, struct text *rest);
