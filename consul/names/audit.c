#include "consul/names/audit.h"

#include "consul/names/names.h"
#include "k8s/util/text.h"

static bool
has_grant(const struct name_audit *audit, const char *ns)
{
    return name_is_granted(audit->record->name, node_cache_namespace(audit->cache, ns));
}

static bool
holds(const struct name_audit *audit, const struct name_holder *holder)
{
    return !dict_has(audit->gone, holder->id) &&
           name_holder_stands(holder, audit->record->name, audit->cache);
}

static bool
minds(const struct name_audit *audit, const struct name_holder *holder)
{
    return holds(audit, holder) && holder->basis != NAME_BASIS_GRANT &&
           !has_grant(audit, holder->owner.ns);
}

const char *
name_audit_insider(const struct name_audit *audit)
{
    for (size_t i = 0; i < audit->record->n_holders; i++) {
        const struct name_holder *holder = &audit->record->holders[i];
        if (minds(audit, holder)) {
            return holder->owner.ns;
        }
    }
    return NULL;
}

static bool
namespace_holds(const struct name_audit *audit, const char *ns, bool by_instances)
{
    for (size_t i = 0; i < audit->record->n_holders; i++) {
        const struct name_holder *holder = &audit->record->holders[i];
        if (str_eq(holder->owner.ns, ns) && holds(audit, holder) &&
            (!by_instances || holder->purpose == NAME_FOR_INSTANCES)) {
            return true;
        }
    }
    return false;
}

/* Adds those that have instances of the name, and no right to it. */
static void
find_intruders(const struct name_audit *audit, const struct name_holder *victim,
               struct strlist *found)
{
    const struct strlist *users = str_eq(victim->owner.kind, "Gateway")
                                      ? &audit->use->except_gateways
                                      : &audit->use->namespaces;
    for (size_t i = 0; i < users->count; i++) {
        if (!namespace_holds(audit, users->items[i], false) && !has_grant(audit, users->items[i])) {
            strlist_add(found, users->items[i]);
        }
    }
}

/* A route with no instances behind it, which an earlier release let take another's calls. */
static const struct name_holder *
find_diverter(const struct name_audit *audit, const struct name_holder *victim)
{
    for (size_t i = 0; i < audit->record->n_holders; i++) {
        const struct name_holder *holder = &audit->record->holders[i];
        if (victim->purpose == NAME_FOR_INSTANCES && holder->purpose == NAME_FOR_ROUTE &&
            minds(audit, holder) && !namespace_holds(audit, holder->owner.ns, true)) {
            return holder;
        }
    }
    return NULL;
}

char *
name_audit_outsiders(const struct name_audit *audit, struct problems *problems)
{
    AUTO_FREE char *quoted = str_quote(audit->record->name);
    AUTO_STRLIST struct strlist all = {0};
    for (size_t i = 0; i < audit->record->n_holders; i++) {
        const struct name_holder *holder = &audit->record->holders[i];
        if (!minds(audit, holder)) {
            continue;
        }
        AUTO_STRLIST struct strlist intruders = {0};
        if (audit->use) {
            find_intruders(audit, holder, &intruders);
        }
        if (intruders.count) {
            AUTO_FREE char *who = name_users_format(&intruders);
            problems_file(problems, holder->owner, REASON_NAME_SHARED,
                          "the Consul name %s also has instances from %s, which take a share of "
                          "its calls",
                          quoted, who);
            strlist_extend(&all, &intruders);
        }
        const struct name_holder *diverter = find_diverter(audit, holder);
        if (diverter) {
            problems_file(problems, holder->owner, REASON_NAME_SHARED,
                          "the calls to the Consul name %s are routed for %s %s/%s, which has no "
                          "grant",
                          quoted, diverter->owner.kind, diverter->owner.ns, diverter->owner.name);
            strlist_add(&all, diverter->owner.ns);
        }
    }
    strlist_sort_unique(&all);
    return name_users_format(&all);
}

/* The CRD lets a holder leave the status only for the spec.  So one that has joined and is gone
 * takes three writes: into the spec, out of the status, out of the spec. */
enum name_tidying
name_audit_tidy(const struct name_audit *audit, const char *outsiders, json_object **body)
{
    const struct name_record *record = audit->record;
    size_t n_gone = 0;
    for (size_t i = 0; i < record->n_holders; i++) {
        n_gone += dict_has(audit->gone, record->holders[i].id);
    }

    AUTO_FREE char *also = name_record_also(record);
    if (record->meta.deleting) {
        return NAME_TIDY;
    } else if (n_gone == record->n_holders) {
        *body = name_record_delete_options(record);
        return NAME_DELETE;
    } else if (!record->repeats && (n_gone || record->n_settled < record->n_holders)) {
        *body = name_record_spec_patch(record, audit->gone);
        return NAME_PATCH_SPEC;
    } else if (record->repeats || !str_eq(also, record->also) ||
               !str_eq(outsiders, record->outsiders)) {
        *body = name_record_status_patch(record, outsiders);
        return NAME_PATCH_STATUS;
    }
    return NAME_TIDY;
}
