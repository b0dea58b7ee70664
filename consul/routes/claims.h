/* Which Service or Gateway may use which Consul name.  All claims are made before any is judged. */
#pragma once

#include "consul/routes/inputs.h"

/* The lower-case names about which the catalog is, or has to be, consulted go into 'consulted'. */
struct claims *claims_create(const struct route_inputs *, struct dict *consulted);
void claims_destroy(struct claims *);

/* One object's wish to use a name.  Each returns the same claim every time, which lasts as long as
 * the set.  A claim stays 'provisional' while only routes whose parents may yet be refused make it.
 */
const struct claim *claims_add_service(struct claims *, const struct service *, bool provisional);
const struct claim *claims_add_gateway(struct claims *, const struct gateway *);

/* The claim that was made for this Service. */
const struct claim *claims_of_service(const struct claims *, const struct service *);

/* Returns why the name may not be used, which the caller frees, or NULL.  Sets '*waiting' if the
 * catalog could yet change the answer. */
char *claims_judge(const struct claims *, const struct claim *, bool *waiting);

const char *claim_name(const struct claim *);
const char *claim_lower_name(const struct claim *);
const char *claim_namespace(const struct claim *);

/* True while the catalog has not been read for it. */
bool claim_is_unknown(const struct claim *);

/* Adds to 'uses' what an entry that relies on the claim should record. */
void claim_add_use(const struct claim *, struct strlist *uses);
