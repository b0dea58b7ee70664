/* Small local files: settings, tokens, kubeconfigs. */
#pragma once

#include "k8s/util/text.h"

/* Appends the file's content.  Returns NULL, or a message that names the file and the cause, which
 * the caller frees; errno then tells the cause too.  Refuses more than 'limit' bytes. */
char *file_read(const char *path, size_t limit, struct text *);

/* The same for standard input, which the message calls <stdin>. */
char *file_read_stdin(size_t limit, struct text *);

/* Reads a token or password, trimmed, into '*secret'.  Refuses one that is empty or has control
 * characters, and leaves '*secret' alone on failure.  The message never quotes the content. */
char *file_read_secret(const char *path, char **secret);
