/* Where the Consul agent listens, in the forms that Consul's own tools accept. */
#pragma once

struct consul_address {
    char *url;         /* With a scheme, and no slash at the end. */
    char *unix_socket; /* Or NULL. */
};

/* Takes http:// and https:// URLs, unix:///path and a bare host:port.  Returns NULL, or a message
 * that the caller frees, and then leaves nothing to clear. */
char *consul_address_parse(const char *, struct consul_address *);
void consul_address_clear(struct consul_address *);
