/* The views that one watch has gathered.  A list takes effect only once it is whole. */
#pragma once

#include "k8s/objects/view.h"
#include "k8s/util/dict.h"

/* In 'unreadable': an object whose very name could not be read, so it might be any of them. */
#define STORE_UNNAMED ""

/* How a reason in 'unreadable' starts if the object itself is fine, but its namespace is full. */
#define STORE_OVER_BUDGET "its namespace has used up"

struct store {
    const struct view_class *view;
    void (*changed)(void *aux, const char *key, const void *old, const void *now);
    bool (*keep)(void *aux, json_object *); /* If set, all else counts as absent. */
    void *aux;

    /* The most bytes of views that one namespace may take, or 0 for any number.  An object that
     * would go past it is unreadable.  Those that are held already may grow a quarter past it. */
    size_t budget;

    struct dict objects; /* key -> view */

    /* key -> why; 'objects' keeps the last view of each.  Where a namespace has very many, the key
     * "NAMESPACE/" stands for the rest of those that 'objects' lack. */
    struct dict unreadable;
    bool unreadable_changed; /* For the owner to notice and reset. */
    bool has_room; /* An object that was turned away would now fit, so it is time to list again. */

    struct dict usage; /* By namespace. */

    struct dict staged, staged_unreadable;
};

/* True if an object of this key may exist although a store's 'objects' lack it. */
bool store_is_unknown(const struct dict *unreadable, const char *key);

/* True if what the store has of this object, or its lack of it, may be wrong.  With no 'name', if
 * that is so of any in the namespace; that takes a budget. */
bool store_doubts(const struct store *, const char *ns, const char *name);

/* For a watch's events. */
void store_put(struct store *, json_object *);
void store_remove(struct store *, const char *key);
void store_put_unreadable(struct store *, const char *key, const char *why);

/* For a list's items.  store_commit() makes them the whole content. */
void store_begin_list(struct store *);
void store_stage(struct store *, json_object *);
void store_stage_unreadable(struct store *, const char *key, const char *why);
void store_commit(struct store *);
void store_abandon(struct store *);

/* Frees everything, without calling 'changed'. */
void store_clear(struct store *);
