#include "consul/routes/claims.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "consul/names/names.h"
#include "consul/names/record.h"
#include "k8s/util/text.h"

#define MAX_NAME 253

struct claim {
    const struct meta *owner;
    const char *kind;
    enum name_purpose purpose;
    char *name, *lower;
    char *refusal;
    bool granted; /* By its Namespace, and so only for as long as that says so. */
    bool unknown;
    bool provisional;
};

struct claims {
    const struct route_inputs *in;
    char **trouble;
    struct dict made;    /* struct claim, by claim_key(). */
    struct dict winners; /* The same, by lower-case name. */
};

struct claims *
claims_create(const struct route_inputs *inputs, char **trouble)
{
    struct claims *claims = xmalloc(sizeof *claims);
    *claims = (struct claims){.in = inputs, .trouble = trouble};
    return claims;
}

static void
claim_destroy(void *pointer)
{
    struct claim *claim = pointer;
    free(claim->name);
    free(claim->lower);
    free(claim->refusal);
    free(claim);
}

void
claims_destroy(struct claims *claims)
{
    if (claims) {
        dict_clear(&claims->winners, NULL);
        dict_clear(&claims->made, claim_destroy);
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

/* Asking for a name takes it, so a provisional claim waits instead. */
static void
check_right(struct claims *claims, struct claim *claim)
{
    const struct route_inputs *in = claims->in;
    bool is_gateway = str_eq(claim->kind, "Gateway");
    AUTO_FREE char *use = entry_use(claim->owner->ns, claim->name);
    struct name_claim question = {
        .name = claim->name,
        .consul_ns = in->consul_ns,
        .purpose = claim->purpose,
        .owner = meta_ref(claim->owner, is_gateway ? NAME_GATEWAY_API : "v1", claim->kind),
        .created = claim->owner->created,
        .in_force = entry_cache_is_used(in->entry_cache, use),
    };
    claim->unknown = claim->provisional && !question.in_force;
    if (claim->unknown) {
        return;
    }

    struct name_verdict verdict = name_guard_ask(&in->names, &question);
    claim->unknown = verdict.answer == NAME_WAITING;
    claim->granted |= verdict.granted; /* The guard may not have heard yet of a withdrawal. */
    if (verdict.answer == NAME_REFUSED) {
        claim->refusal = xstrdup(verdict.message);
    } else if (verdict.reason && !*claims->trouble) {
        *claims->trouble = xstrdup(verdict.message);
    }
}

static void
compete(struct claims *claims, struct claim *claim)
{
    const struct claim *winner = dict_get(&claims->winners, claim->lower);
    if (!claim->refusal && (!winner || meta_compare_age(claim->owner, winner->owner) < 0)) {
        dict_put(&claims->winners, claim->lower, claim);
    }
}

static char *
claim_key(const char *kind, const struct meta *owner, enum name_purpose purpose, const char *name)
{
    return xasprintf("%d %s/%s %s", (int) purpose, kind, owner->key, name);
}

static struct claim *
find_claim(const struct claims *claims, const char *kind, const struct meta *owner,
           enum name_purpose purpose, const char *name)
{
    AUTO_FREE char *key = claim_key(kind, owner, purpose, name);
    return dict_get(&claims->made, key);
}

static struct claim *
make_claim(struct claims *claims, const char *kind, const struct meta *owner,
           enum name_purpose purpose, const char *name, bool provisional)
{
    struct claim *claim = xmalloc(sizeof *claim);
    *claim = (struct claim){
        .owner = owner,
        .kind = kind,
        .purpose = purpose,
        .name = xstrdup(name),
        .lower = str_lower(xstrdup(name)),
        .granted = name_is_granted(name, dict_get(claims->in->namespaces, owner->ns)),
        .provisional = provisional,
    };
    AUTO_FREE char *key = claim_key(kind, owner, purpose, name);
    dict_put(&claims->made, key, claim);

    claim->refusal = check_spelling(claim->lower, name);
    if (!claim->refusal) {
        check_right(claims, claim);
    }
    compete(claims, claim);
    return claim;
}

static const struct claim *
add_parent(struct claims *claims, const char *kind, const struct meta *owner, const char *name)
{
    const struct claim *claim = find_claim(claims, kind, owner, NAME_FOR_ROUTE, name);
    return claim ? claim : make_claim(claims, kind, owner, NAME_FOR_ROUTE, name, false);
}

const struct claim *
claims_add_service(struct claims *claims, const struct service *service)
{
    return add_parent(claims, "Service", &service->meta, service_consul_name(service));
}

const struct claim *
claims_add_gateway(struct claims *claims, const struct gateway *gateway)
{
    return add_parent(claims, "Gateway", &gateway->object.meta, gateway->object.meta.name);
}

/* Whoever may route a name may also send calls to it. */
static struct claim *
find_backend(const struct claims *claims, const struct service *service, const char *name)
{
    struct claim *parent = find_claim(claims, "Service", &service->meta, NAME_FOR_ROUTE, name);
    return parent && !parent->refusal
               ? parent
               : find_claim(claims, "Service", &service->meta, NAME_FOR_BACKEND, name);
}

/* The claim that had won has turned out to be refused. */
static void
compete_afresh(struct claims *claims, const char *lower)
{
    dict_remove(&claims->winners, lower);
    DICT_FOR_EACH (entry, &claims->made) {
        if (str_eq(((const struct claim *) entry->value)->lower, lower)) {
            compete(claims, entry->value);
        }
    }
}

const struct claim *
claims_add_backend(struct claims *claims, const struct service *service, const char *name,
                   bool provisional)
{
    name = name ? name : service_consul_name(service);
    struct claim *claim = find_backend(claims, service, name);
    if (!claim) {
        return make_claim(claims, "Service", &service->meta, NAME_FOR_BACKEND, name, provisional);
    }
    if (claim->provisional && !provisional && !claim->refusal) {
        claim->provisional = false;
        check_right(claims, claim);
        if (claim->refusal && dict_get(&claims->winners, claim->lower) == claim) {
            compete_afresh(claims, claim->lower);
        }
    }
    return claim;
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
