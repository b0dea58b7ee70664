/* How libcurl reaches one server: its address, TLS and socket options.  Private to http.c. */
#pragma once

#include <curl/curl.h>

#include "agent/net/http.h"

struct http_target *http_target_create(const struct http_server *);
void http_target_destroy(struct http_target *);

/* Points 'easy' at 'path' on the server.  The target must outlive it. */
void http_target_apply(const struct http_target *, CURL *easy, const char *path);
