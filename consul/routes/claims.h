/* Which Service or Gateway may use which Consul name.  All claims are made before any is judged. */
#pragma once

#include "consul/routes/inputs.h"

/* If a name waits for a server that fails, '*trouble' gets the cause, which the caller frees. */
struct claims *claims_create(const struct route_inputs *, char **trouble);
void claims_destroy(struct claims *);

/* One object's wish to use a name, as a parent or as a backend.  Each returns the same claim every
 * time, which lasts as long as the set. */
const struct claim *claims_add_service(struct claims *, const struct service *);
const struct claim *claims_add_gateway(struct claims *, const struct gateway *);

/* A NULL 'name' is the Service's own Consul name.  The claim stays 'provisional' while only routes
 * whose parents may yet be refused make it. */
const struct claim *claims_add_backend(struct claims *, const struct service *, const char *name,
                                       bool provisional);

/* Returns why the name may not be used, which the caller frees, or NULL.  Sets '*waiting' if the
 * answer could yet change. */
char *claims_judge(const struct claims *, const struct claim *, bool *waiting);

const char *claim_name(const struct claim *);
const char *claim_lower_name(const struct claim *);
const char *claim_namespace(const struct claim *);

/* True while it is not known who holds the name. */
bool claim_is_unknown(const struct claim *);

/* Adds to 'uses' what an entry that relies on the claim should record. */
void claim_add_use(const struct claim *, struct strlist *uses);
