#include "k8s/watch/store.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* A view that takes as many bytes as the object says. */
static void *
parse(json_object *object)
{
    return xmalloc((size_t) js_int(object, "size", 0));
}

static void
ignore(void *aux UNUSED, const char *key UNUSED, const void *old UNUSED, const void *now UNUSED)
{
}

#define AUTO_STORE __attribute__((cleanup(store_clear)))
static const struct view_class sized_view = {parse, free};
static const struct store empty = {.view = &sized_view, .changed = ignore, .budget = 10 << 10};

static void
give(struct store *store, void (*take)(struct store *, json_object *), const char *ns,
     const char *name, int size)
{
    AUTO_JSON json_object *object = json_object_new_object();
    js_set_string(js_ensure_object(object, "metadata"), "namespace", ns);
    js_set_string(js_ensure_object(object, "metadata"), "name", name);
    js_set_int(object, "size", size);
    take(store, object);
}

TEST(a_full_namespace_takes_no_more_and_costs_the_others_nothing)
{
    AUTO_STORE struct store store = empty;
    give(&store, store_put, "a", "1", 6000);
    give(&store, store_put, "a", "2", 6000);
    give(&store, store_put, "b", "1", 6000);
    CHECK(!dict_has(&store.objects, "a/2") && store_is_unknown(&store.unreadable, "a/2"));
    CHECK(str_starts(dict_get(&store.unreadable, "a/2"), STORE_OVER_BUDGET " the 10 KiB"));
    CHECK(dict_has(&store.objects, "b/1"));

    /* What is held may grow a little further; past that, its last view stays. */
    give(&store, store_put, "a", "1", 12000);
    CHECK(!store_is_unknown(&store.unreadable, "a/1"));
    const void *view = dict_get(&store.objects, "a/1");
    give(&store, store_put, "a", "1", 20000);
    CHECK(store_is_unknown(&store.unreadable, "a/1") && dict_get(&store.objects, "a/1") == view);

    CHECK(!store.has_room);
    store_remove(&store, "a/1");
    CHECK(store.has_room);
}

TEST(a_list_lets_no_newcomer_displace_what_is_held)
{
    AUTO_STORE struct store store = empty;
    give(&store, store_put, "a", "z", 6000);
    for (int round = 0; round < 2; round++) {
        store_begin_list(&store);
        give(&store, store_stage, "a", "1", 3000);
        give(&store, store_stage, "a", "2", 3000);
        give(&store, store_stage, "a", "z", 6000);
        store_commit(&store);
        CHECK(dict_has(&store.objects, "a/1") && dict_has(&store.objects, "a/z"));
        CHECK_INT(dict_count(&store.unreadable), 1);
        CHECK(!store.has_room);
    }

    /* It takes one list to see that room has come free, and another to use it. */
    for (int round = 0; round < 2; round++) {
        store_begin_list(&store);
        give(&store, store_stage, "a", "1", 3000);
        give(&store, store_stage, "a", "2", 3000);
        store_commit(&store);
        CHECK_INT(store.has_room, round == 0);
    }
    CHECK_INT(dict_count(&store.objects), 2);
    CHECK_INT(dict_count(&store.unreadable), 0);
}

TEST(what_is_turned_away_takes_bounded_room_and_stays_unknown)
{
    AUTO_STORE struct store store = empty;
    give(&store, store_put, "a", "held", 9000);
    give(&store, store_put, "b", "held", 9000);
    for (int listing = 0; listing < 2; listing++) {
        void (*take)(struct store *, json_object *) = listing ? store_stage : store_put;
        for (int i = 0; i < 1000; i++) {
            AUTO_FREE char *name = xasprintf("%d", i);
            give(&store, take, "a", name, 5000);
        }
        give(&store, take, "a", "held", 9000);
        give(&store, take, "b", "held", 9000);
        if (listing) {
            store_commit(&store);
        }
        CHECK_INT(dict_count(&store.unreadable), 101);
        CHECK(store_doubts(&store, "a", "999") && store_is_unknown(&store.unreadable, "a/999"));
        CHECK(store_doubts(&store, "a", NULL) && !store_doubts(&store, "a", "held"));
        CHECK(!store_doubts(&store, "b", NULL) && !store_doubts(&store, "b", "999"));
    }

    for (int i = 0; i < 100; i++) {
        CHECK(!store.has_room);
        AUTO_FREE char *key = xasprintf("a/%d", i);
        store_remove(&store, key);
    }
    CHECK(store.has_room && store_doubts(&store, "a", NULL));
}

TEST(an_array_that_grows_is_charged_only_its_growth)
{
    size_t before = mem_allocated();
    AUTO_FREE char *array = NULL;
    for (size_t size = 16; size <= 16000; size += 16) {
        array = xrealloc(array, size);
    }
    CHECK(mem_allocated() - before >= 16000 && mem_allocated() - before < 40000);
}
