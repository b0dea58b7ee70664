#include "istio/arms.h"

#include "k8s/util/text.h"

/* Splits the annotation, a list of NAMESPACE/ROLLOUT/SERVICE, into our Services and the entries of
 * other Rollouts. */
static void
read_record(const struct edit *edit, struct strlist *ours, struct strlist *others)
{
    AUTO_FREE char *prefix = xasprintf("%s/", edit->rollout->meta.key);
    AUTO_STRLIST struct strlist entries = {0};
    strlist_split(&entries, edit_annotation(edit, ARMS_ANNOTATION), ',');
    for (size_t i = 0; i < entries.count; i++) {
        const char *name = str_after(entries.items[i], prefix);
        if (!name) {
            strlist_add(others, entries.items[i]);
        } else if (ours->count < (size_t) 2 * ROUTING_MAX_ITEMS) {
            strlist_add_new(ours, name);
        }
    }
}

struct arms
arms_of(const struct edit *edit)
{
    struct arms arms = {0};
    for (size_t i = 0; i < edit->decision->n_arms; i++) {
        strlist_add(edit->decision->arms_live ? &arms.live : &arms.dead,
                    edit->decision->arms[i].service);
    }

    AUTO_STRLIST struct strlist ours = {0}, others = {0};
    read_record(edit, &ours, &others);
    for (size_t i = 0; i < ours.count; i++) {
        const char *name = ours.items[i];
        strlist_add_new(strlist_has(&arms.live, name) ? &arms.added : &arms.dead, name);
    }
    return arms;
}

void
arms_record(const struct edit *edit, struct arms *arms)
{
    AUTO_STRLIST struct strlist ours = {0}, entries = {0};
    read_record(edit, &ours, &entries);
    strlist_sort(&ours);
    strlist_sort(&arms->added);
    if (strlist_equal(&ours, &arms->added)) {
        return;
    }
    for (size_t i = 0; i < arms->added.count; i++) {
        strlist_take(&entries, xasprintf("%s/%s", edit->rollout->meta.key, arms->added.items[i]));
    }
    AUTO_FREE char *value = strlist_join(&entries, ",");
    edit_annotate(edit, ARMS_ANNOTATION, value);
}

void
arms_clear(struct arms *arms)
{
    strlist_clear(&arms->live);
    strlist_clear(&arms->dead);
    strlist_clear(&arms->added);
}
