/* Checks on single values.  Each returns NULL, or what is wanted instead. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "k8s/util/strlist.h"

const char *check_not_empty(const char *);
const char *check_node_name(const char *);
const char *check_namespace(const char *);
const char *check_tag(const char *);
const char *check_consul_address(const char *);
const char *check_redis_url(const char *);
const char *check_sentinel(const char *);
const char *check_socket_path(const char *);
const char *check_listen_address(const char *);

/* Whether the two keys fit together.  Returns NULL, or a message that the caller frees. */
char *check_redis(const char *url, const struct strlist *sentinels);

/* Parses 1.2.3.4:80, [::1]:80, localhost:80, or :80 for every address. */
bool listen_address_parse(const char *, struct sockaddr_storage *, socklen_t *length);
