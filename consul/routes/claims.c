#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "consul/routes/compile.h"
#include "k8s/util/text.h"

#define MAX_NAME 253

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
check_right(struct compiler *c, struct name_claim *claim, bool is_gateway)
{
    const char *ns = claim->owner->ns;
    const struct namespace_info *object = dict_get(c->in->namespaces, ns);
    claim->refusal = check_spelling(claim->lower, claim->name);
    if (!claim->refusal) {
        claim->refusal = name_refusal(claim->name, ns, object, NULL);
    }
    claim->granted = name_is_granted(claim->name, object);

    AUTO_FREE char *use = entry_use(ns, claim->name);
    if (claim->refusal || claim->granted || !c->in->catalog ||
        entry_cache_is_used(c->in->entry_cache, use)) {
        return;
    }
    dict_put(&c->plan->names, claim->lower, NULL);
    const struct catalog_name *users = dict_get(c->in->catalog, claim->lower);
    claim->unknown = !users;
    if (users) {
        claim->refusal = name_refusal(claim->name, ns, object,
                                      is_gateway ? &users->except_gateways : &users->all);
    }
}

static struct name_claim *
make_claim(struct compiler *c, const struct meta *owner, const char *name, bool is_gateway)
{
    struct dict *claims = is_gateway ? &c->gateway_claims : &c->service_claims;
    struct name_claim *claim = dict_get(claims, owner->key);
    if (claim) {
        return claim;
    }
    claim = xcalloc(1, sizeof *claim);
    dict_put(claims, owner->key, claim);
    claim->owner = owner;
    claim->kind = is_gateway ? "Gateway" : "Service";
    claim->name = name;
    claim->lower = str_lower(xstrdup(name));
    check_right(c, claim, is_gateway);

    const struct name_claim *winner = dict_get(&c->winners, claim->lower);
    if (!claim->refusal && (!winner || meta_compare_age(owner, winner->owner) < 0)) {
        dict_put(&c->winners, claim->lower, claim);
    }
    return claim;
}

struct name_claim *
claim_service(struct compiler *c, const struct service *service)
{
    const char *annotated = strmap_get(&service->meta.annotations, CONSUL_KEY("service-name"));
    return make_claim(c, &service->meta, str_or(annotated, service->meta.name), false);
}

struct name_claim *
claim_gateway(struct compiler *c, const struct gateway *gateway)
{
    return make_claim(c, &gateway->object.meta, gateway->object.meta.name, true);
}

void
name_claim_destroy(void *pointer)
{
    struct name_claim *claim = pointer;
    free(claim->lower);
    free(claim->refusal);
    free(claim);
}

char *
claim_judge(const struct compiler *c, const struct name_claim *claim, bool *waiting)
{
    if (claim->refusal) {
        return xstrdup(claim->refusal);
    }
    const struct name_claim *winner = dict_get(&c->winners, claim->lower);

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

void
claim_add_use(const struct name_claim *claim, struct strlist *uses)
{
    if (!claim->granted) {
        strlist_take(uses, entry_use(claim->owner->ns, claim->name));
    }
}
