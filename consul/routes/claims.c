#include "consul/routes/claims.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

#define MAX_NAME 253

struct claim {
    const struct meta *owner;
    const char *kind;
    const char *name;
    char *lower;
    char *refusal;
    bool granted; /* By its Namespace, and so only for as long as that says so. */
    bool unknown;
    bool provisional;
};

struct claims {
    const struct route_inputs *in;
    struct dict *consulted;
    struct dict services, gateways; /* struct claim, by the object's key. */
    struct dict winners;            /* The same, by lower-case name. */
};

struct claims *
claims_create(const struct route_inputs *inputs, struct dict *consulted)
{
    struct claims *claims = xmalloc(sizeof *claims);
    *claims = (struct claims){.in = inputs, .consulted = consulted};
    return claims;
}

static void
claim_destroy(void *pointer)
{
    struct claim *claim = pointer;
    free(claim->lower);
    free(claim->refusal);
    free(claim);
}

void
claims_destroy(struct claims *claims)
{
    if (claims) {
        dict_clear(&claims->winners, NULL);
        dict_clear(&claims->services, claim_destroy);
        dict_clear(&claims->gateways, claim_destroy);
        free(claims);
    }
}

/* The annotation is free text, and the name goes into URLs and Meta. */
static char *
check_spelling(const char *lower, const char *name)
{
    size_t length = strspn(lower, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (isalnum((unsigned char) lower[0]) && !lower[length] && length <= MAX_NAME) {
        return NULL;
    }
    AUTO_FREE char *quoted = str_quote(name);
    return xasprintf("%s is not one Consul name of letters, digits, '-', '_' and '.'", quoted);
}

static void
check_right(struct claims *claims, struct claim *claim, bool is_gateway)
{
    const char *ns = claim->owner->ns;
    const struct namespace_info *object = dict_get(claims->in->namespaces, ns);
    claim->refusal = check_spelling(claim->lower, claim->name);
    if (!claim->refusal) {
        claim->refusal = name_refusal(claim->name, ns, object, NULL);
    }
    claim->granted = name_is_granted(claim->name, object);

    AUTO_FREE char *use = entry_use(ns, claim->name);
    if (claim->refusal || claim->granted || !claims->in->catalog ||
        entry_cache_is_used(claims->in->entry_cache, use)) {
        return;
    }
    dict_put(claims->consulted, claim->lower, NULL);
    const struct name_use *users = dict_get(claims->in->catalog, claim->lower);
    claim->unknown = !users;
    if (users) {
        struct name_use rivals = {.namespaces =
                                      is_gateway ? users->except_gateways : users->namespaces};
        claim->refusal = name_refusal(claim->name, ns, object, &rivals);
    }
}

static struct claim *
make_claim(struct claims *claims, const struct meta *owner, const char *name, bool is_gateway)
{
    struct dict *made = is_gateway ? &claims->gateways : &claims->services;
    struct claim *claim = dict_get(made, owner->key);
    if (claim) {
        return claim;
    }
    claim = xcalloc(1, sizeof *claim);
    dict_put(made, owner->key, claim);
    claim->owner = owner;
    claim->kind = is_gateway ? "Gateway" : "Service";
    claim->name = name;
    claim->lower = str_lower(xstrdup(name));
    check_right(claims, claim, is_gateway);

    const struct claim *winner = dict_get(&claims->winners, claim->lower);
    if (!claim->refusal && (!winner || meta_compare_age(owner, winner->owner) < 0)) {
        dict_put(&claims->winners, claim->lower, claim);
    }
    return claim;
}

const struct claim *
claims_add_service(struct claims *claims, const struct service *service, bool provisional)
{
    struct claim *claim = dict_get(&claims->services, service->meta.key);
    if (claim) {
        claim->provisional &= provisional;
        return claim;
    }
    claim = make_claim(claims, &service->meta, service_consul_name(service), false);
    claim->provisional = provisional;
    return claim;
}

const struct claim *
claims_add_gateway(struct claims *claims, const struct gateway *gateway)
{
    return make_claim(claims, &gateway->object.meta, gateway->object.meta.name, true);
}

const struct claim *
claims_of_service(const struct claims *claims, const struct service *service)
{
    return dict_get(&claims->services, service->meta.key);
}

char *
claims_judge(const struct claims *claims, const struct claim *claim, bool *waiting)
{
    if (claim->refusal) {
        return xstrdup(claim->refusal);
    }
    const struct claim *winner = dict_get(&claims->winners, claim->lower);

    /* Two namespaces may both pass on a guess only if both then wait, or one would write the
     * entry that the other has planned. */
    bool guess = winner->unknown || winner->provisional;
    *waiting |= claim->unknown || guess;
    if (!guess && !str_eq(winner->owner->ns, claim->owner->ns)) {
        return xasprintf("the Consul name \"%s\" is taken by the older %s %s; choose another",
                         claim->name, winner->kind, winner->owner->key);
    }
    return NULL;
}

const char *
claim_name(const struct claim *claim)
{
    return claim->name;
}

const char *
claim_lower_name(const struct claim *claim)
{
    return claim->lower;
}

const char *
claim_namespace(const struct claim *claim)
{
    return claim->owner->ns;
}

bool
claim_is_unknown(const struct claim *claim)
{
    return claim->unknown;
}

void
claim_add_use(const struct claim *claim, struct strlist *uses)
{
    if (!claim->granted) {
        strlist_take(uses, entry_use(claim->owner->ns, claim->name));
    }
}
