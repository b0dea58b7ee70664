#include "consul/names/ruling.h"

#include "consul/names/names.h"
#include "k8s/util/text.h"

#define MOST_USERS 4
#define MAX_NAMESPACE 63

#define ADVICE "choose another, or list it in the annotation " NAMES_ANNOTATION " of Namespace %s"

struct hearing {
    const struct name_claim *claim;
    const struct name_evidence *evidence;

    /* The first holder that has mattered but is not known to exist.  Until it is, it counts. */
    const struct name_holder *unchecked;
};

static bool
has_grant(const struct hearing *hearing, const char *ns)
{
    return name_is_granted(hearing->claim->name,
                           node_cache_namespace(hearing->evidence->cache, ns));
}

bool
name_holder_stands(const struct name_holder *holder, const char *name,
                   const struct node_cache *cache)
{
    const struct namespace_info *object = node_cache_namespace(cache, holder->owner.ns);
    return holder->basis != NAME_BASIS_GRANT || !object || name_is_granted(name, object);
}

/* Tests for find(). */

static bool
is_ours(const struct hearing *hearing, const struct name_holder *holder)
{
    return str_eq(holder->owner.ns, hearing->claim->owner.ns);
}

static bool
is_claimant(const struct hearing *hearing, const struct name_holder *holder)
{
    const struct object_ref *owner = &hearing->claim->owner;
    return is_ours(hearing, holder) && str_eq(holder->owner.uid, owner->uid) &&
           str_eq(holder->owner.name, owner->name) && str_eq(holder->owner.kind, owner->kind);
}

static bool
is_this_use(const struct hearing *hearing, const struct name_holder *holder)
{
    return is_claimant(hearing, holder) && holder->purpose == hearing->claim->purpose;
}

static bool
is_our_hold(const struct hearing *hearing, const struct name_holder *holder)
{
    return is_ours(hearing, holder) && holder->basis != NAME_BASIS_GRANT;
}

static bool
is_this_hold(const struct hearing *hearing, const struct name_holder *holder)
{
    return is_this_use(hearing, holder) && is_our_hold(hearing, holder);
}

static bool
is_our_instances(const struct hearing *hearing, const struct name_holder *holder)
{
    return is_our_hold(hearing, holder) && holder->purpose == NAME_FOR_INSTANCES;
}

static bool
is_our_grant(const struct hearing *hearing, const struct name_holder *holder)
{
    return is_ours(hearing, holder) && holder->basis == NAME_BASIS_GRANT;
}

static bool
is_rival(const struct hearing *hearing, const struct name_holder *holder)
{
    return !is_ours(hearing, holder) &&
           name_holder_stands(holder, hearing->claim->name, hearing->evidence->cache);
}

static bool
is_granted_rival(const struct hearing *hearing, const struct name_holder *holder)
{
    return !is_ours(hearing, holder) && holder->purpose != NAME_FOR_BACKEND &&
           has_grant(hearing, holder->owner.ns);
}

/* The first holder that passes the test and is not known to be gone. */
static const struct name_holder *
find(struct hearing *hearing, bool (*test)(const struct hearing *, const struct name_holder *))
{
    const struct name_evidence *evidence = hearing->evidence;
    for (size_t i = 0; evidence->record && i < evidence->record->n_holders; i++) {
        const struct name_holder *holder = &evidence->record->holders[i];
        if (!dict_has(evidence->gone, holder->id) && test(hearing, holder)) {
            if (!hearing->unchecked && !dict_has(evidence->present, holder->id) &&
                !is_claimant(hearing, holder)) {
                hearing->unchecked = holder;
            }
            return holder;
        }
    }
    return NULL;
}

static struct name_ruling
finding(enum name_finding finding)
{
    return (struct name_ruling){.finding = finding};
}

static struct name_ruling
lawful(enum name_basis basis)
{
    return (struct name_ruling){.finding = NAME_IS_LAWFUL, .basis = basis};
}

static struct name_ruling
taken_by(const struct name_claim *claim, const struct name_holder *holder, const char *how)
{
    AUTO_FREE char *quoted = str_quote(claim->name);
    return (struct name_ruling){
        .finding = NAME_IS_TAKEN,
        .refusal = xasprintf("the Consul name %s is held by %s %s/%s%s; " ADVICE, quoted,
                             holder->owner.kind, holder->owner.ns, holder->owner.name, how,
                             claim->owner.ns),
    };
}

static struct name_ruling
hidden(const struct name_claim *claim)
{
    AUTO_FREE char *quoted = str_quote(claim->name);
    return (struct name_ruling){
        .finding = NAME_IS_TAKEN,
        .refusal =
            xasprintf("the Consul name %s has instances that ACLs hide from meshlet's token, "
                      "which needs node:read and service:read to tell whose they are",
                      quoted),
    };
}

char *
name_users_format(const struct strlist *namespaces)
{
    struct text text = {0};
    size_t count = MIN(namespaces->count, MOST_USERS + 1);
    for (size_t i = 0; i < count; i++) {
        text_puts(&text, !i ? "" : i + 1 < count ? ", " : " and ");
        if (i == MOST_USERS) {
            text_puts(&text, "others");
        } else if (*namespaces->items[i]) {
            text_format(&text, "namespace %.*s", MAX_NAMESPACE, namespaces->items[i]);
        } else {
            text_puts(&text, "outside Kubernetes");
        }
    }
    return text_steal(&text);
}

static void
collect_users(const struct hearing *hearing, struct strlist *users)
{
    const struct name_evidence *evidence = hearing->evidence;
    strlist_extend(users, str_eq(hearing->claim->owner.kind, "Gateway")
                              ? &evidence->use->except_gateways
                              : &evidence->use->namespaces);
    if (evidence->unrecorded) {
        strlist_extend(users, evidence->unrecorded);
    }
    strlist_sort_unique(users);
}

/* For a namespace that the record does not vouch for. */
static struct name_ruling
rule_by_catalog(struct hearing *hearing)
{
    const struct name_claim *claim = hearing->claim;
    if (!hearing->evidence->use) {
        return finding(NAME_NEEDS_CATALOG);
    }
    AUTO_STRLIST struct strlist users = {0};
    collect_users(hearing, &users);
    bool is_user = claim->in_force || strlist_has(&users, claim->owner.ns);
    if (is_user && !find(hearing, is_our_grant)) {
        return lawful(NAME_BASIS_ADOPTED);
    }

    const struct name_holder *rival = find(hearing, is_rival);
    bool others = users.count > strlist_has(&users, claim->owner.ns);
    if (!rival && !others && !hearing->evidence->use->partial) {
        return lawful(NAME_BASIS_FREE);
    } else if (is_user) {
        return finding(NAME_IS_TOLERATED);
    } else if (rival) {
        return taken_by(claim, rival, "");
    } else if (!others) {
        return hidden(claim);
    }
    AUTO_FREE char *quoted = str_quote(claim->name);
    AUTO_FREE char *who = name_users_format(&users);
    return (struct name_ruling){
        .finding = NAME_IS_TAKEN,
        .refusal = xasprintf("the Consul name %s has instances from %s, but none from namespace "
                             "%s; " ADVICE,
                             quoted, who, claim->owner.ns, claim->owner.ns),
    };
}

static struct name_ruling
rule(struct hearing *hearing)
{
    const struct name_claim *claim = hearing->claim;
    const struct name_use *use = hearing->evidence->use;
    if (has_grant(hearing, claim->owner.ns)) {
        return find(hearing, is_this_use) ? finding(NAME_IS_HELD) : lawful(NAME_BASIS_GRANT);
    }

    /* A route takes the calls of everyone who shares the name.  A backend takes nobody's, so it
     * stays for as long as it leads to the namespace's own pods too. */
    const struct name_holder *granted =
        claim->purpose == NAME_FOR_INSTANCES ? NULL : find(hearing, is_granted_rival);
    if (granted && (claim->purpose == NAME_FOR_ROUTE || !find(hearing, is_our_instances))) {
        if (claim->purpose == NAME_FOR_BACKEND && !use) {
            return finding(NAME_NEEDS_CATALOG);
        } else if (claim->purpose == NAME_FOR_ROUTE ||
                   !strlist_has(&use->namespaces, claim->owner.ns)) {
            return taken_by(claim, granted, ", which has a grant");
        }
    }

    if (find(hearing, is_this_hold)) {
        return finding(NAME_IS_HELD);
    }

    /* A namespace that has only routed a name gains nothing by that once another holds it too. */
    const struct name_holder *own = find(hearing, is_our_instances);
    if (!own && (own = find(hearing, is_our_hold)) && find(hearing, is_rival)) {
        own = NULL;
    }
    if (own) {
        return lawful(own->basis);
    }
    return claim->in_force && !find(hearing, is_our_grant) ? lawful(NAME_BASIS_ADOPTED)
                                                           : rule_by_catalog(hearing);
}

struct name_ruling
name_rule(const struct name_claim *claim, const struct name_evidence *evidence)
{
    struct hearing hearing = {.claim = claim, .evidence = evidence};
    struct name_ruling ruling = rule(&hearing);
    if (hearing.unchecked) {
        xreplace(&ruling.refusal, NULL);
        return (struct name_ruling){.finding = NAME_NEEDS_HOLDER, .holder = hearing.unchecked};
    }
    return ruling;
}
