/* From a Rollout with the plugin, and its TrafficIntent, to Consul's config entries.  The input is
 *
 *     {"objects": [...], "entries": {KIND: BODY...}, "chain": {...}, "passing": {HASH: 1...}} */
#include "consul/canary/canary.h"

#include "k8s/argo/replicas.h"
#include "k8s/util/re2.h"
#include "tests/fuzz/fuzz.h"

static const struct entry_owner owner = {CANARY_MANAGER, "c"};

/* A subset that gets traffic has a filter, which keeps it to one revision of one namespace. */
static void
check_subset(const struct canary_plan *plan, const struct rollout *rollout, const char *subset)
{
    const char *hash = strchr(str_or(subset, ""), '-');
    HOLDS(hash && fuzz_is_made_of(subset, FUZZ_LABEL, 63) && hash[1]);
    AUTO_FREE char *filter = canary_filter(rollout->meta.ns, hash + 1);
    SAME_TEXT(strmap_get(&plan->batch.entries[0]->subsets, subset), filter);
}

static void
check_entry(const struct canary_plan *plan, const struct rollout *rollout, json_object *entry)
{
    HOLDS(entry_is_ours(entry, &owner) && js_is(entry, "Name", rollout->router.consul_service));
    int64_t sum = 0;
    JS_FOR_EACH (split, js_array(entry, "Splits")) {
        HOLDS(js_int(split, "Weight", 0) > 0);
        sum += js_int(split, "Weight", 0);
        check_subset(plan, rollout, js_string(split, "ServiceSubset"));
    }
    HOLDS(sum == (js_is(entry, "Kind", entry_kind_name(ENTRY_SPLITTER)) ? 100 : 0));

    /* A route that matches on nothing would send every request to the canary. */
    JS_FOR_EACH (route, js_array(entry, "Routes")) {
        check_subset(plan, rollout, js_string(route, "Destination.ServiceSubset"));
        HOLDS(js_length(js_array(route, "Match.HTTP.Header")));
        JS_FOR_EACH (header, js_array(route, "Match.HTTP.Header")) {
            HOLDS(!str_empty(js_string(header, "Name")) && json_object_object_length(header) == 2);
            SAME_TEXT(re2_check(str_or(js_string(header, "Regex"), "")), NULL);
        }
    }
}

/* An answer that has been written needs no second write. */
static void
check_answer(const struct routing *routing)
{
    const struct problem *problem = routing->problems.count ? routing->problems.items : NULL;
    struct intent_answer answer = {.reason = problem ? problem->code : REASON_NONE,
                                   .message = problem ? problem->message : NULL,
                                   .stable_hash = routing->live_stable,
                                   .canary_hash = routing->live_canary,
                                   .weight = routing->live_weight};
    HOLDS(answer.weight >= -1 && answer.weight <= 100);
    AUTO_JSON json_object *object = js_copy(routing->intent.object);
    AUTO_JSON json_object *patch = object ? intent_status_patch(object, &answer, 1000) : NULL;
    if (patch) {
        js_set(object, "status", js_copy(js_object(patch, "status")));
        AUTO_JSON json_object *again = intent_status_patch(object, &answer, 9000);
        SAME_JSON(again, NULL);
    }
}

/* Plays a Consul that takes everything, and returns the number of writes.  None replaces what is
 * not this Rollout's. */
static size_t
pass(const struct canary_inputs *inputs, struct entry_cache *cache)
{
    const struct rollout *rollout = inputs->routing->rollout;
    struct canary_plan plan = canary_plan_make(inputs);
    fuzz_check_problems(&plan.routing.problems);
    check_answer(&plan.routing);

    size_t writes = 0;
    for (size_t i = 0; i < plan.batch.count; i++) {
        const struct config_entry *entry = plan.batch.entries[i];
        const struct config_entry *there = entry_cache_get(cache, entry->key);
        HOLDS(!plan.keeps && !plan.routing.decision.hold);
        HOLDS(!there || (there->ours && strlist_has(&there->uses, rollout->meta.key)));
        writes += !there || there->digest != entry->digest;

        AUTO_JSON json_object *json = js_parse(entry->body, strlen(entry->body), NULL);
        check_entry(&plan, rollout, json);
        struct config_entry *read = entry_from_json(entry->kind, json, &owner);
        entry_cache_set(cache, entry->kind, entry->key, read);
        entry_unref(read);
    }
    canary_plan_clear(&plan);
    return writes;
}

/* The same list twice is no change. */
static struct entry_cache *
read_entries(json_object *lists)
{
    struct entry_cache *cache = entry_cache_create(&owner);
    for (enum entry_kind kind = 0; kind < N_ENTRY_KINDS; kind++) {
        const char *body = fuzz_reply(js_field(lists, entry_kind_name(kind)));
        enum entry_cache_listing listing =
            entry_cache_take_list(cache, kind, entry_cache_stamp(cache), body, strlen(body));
        HOLDS(listing == ENTRY_CACHE_LISTED || !dict_count(entry_cache_entries(cache, kind)));

        struct entry_cache_changes before = entry_cache_changes(cache);
        HOLDS(entry_cache_take_list(cache, kind, entry_cache_stamp(cache), body, strlen(body)) ==
              listing);
        struct entry_cache_changes after = entry_cache_changes(cache);
        HOLDS(before.ours == after.ours && before.foreign == after.foreign);
    }
    return cache;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    AUTO_JSON json_object *served = fuzz_served(js_array(input, "objects"), false);
    if (!js_find(served, "kind", "Rollout")) {
        return 0;
    }
    struct dict sets = {0}, objects = {0};
    JS_FOR_EACH (object, served) {
        struct object_ref ref = object_ref_from_json(object);
        AUTO_FREE char *key = target_key(ref.kind, ref.ns, ref.name);
        dict_put(&objects, key, object);
        if (str_eq(ref.kind, "ReplicaSet")) {
            dict_put(&sets, key, replica_set_view.parse(object));
        }
    }
    struct rollout *rollout = rollout_parse(js_find(served, "kind", "Rollout"));
    struct entry_cache *cache = read_entries(js_object(input, "entries"));
    struct canary_sight sight = {js_field(input, "chain"), js_field(input, "passing")};
    struct routing_inputs routing = {rollout, &sets, &objects, false};
    struct canary_inputs inputs = {&routing, owner, cache, .sight = &sight};

    /* A second pass drops only the subsets that the first has let go of, and a third is idle. */
    if (rollout->router.consul_service && pass(&inputs, cache)) {
        HOLDS(pass(&inputs, cache) <= 1);
        HOLDS(!pass(&inputs, cache));
    }

    entry_cache_destroy(cache);
    rollout_release(rollout);
    dict_clear(&sets, replica_set_view.destroy);
    dict_clear(&objects, NULL);
    return 0;
}
