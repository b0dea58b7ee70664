/* From a Service's annotations and Consul's health replies to EndpointSlices.  The input is
 *
 *     {"objects": [...], "replies": [{"body": BODY, "filtered": false}...],
 *      "critical": [BODY, BODY], "names": BODY}
 *
 * Its first Service is the import, and its EndpointSlices are what that has at the start. */
#include "consul/import/slices.h"
#include "tests/fuzz/fuzz.h"

/* Sets of "port address". */
struct endpoint_sets {
    struct dict all, serving;
};

static void
add_endpoint(struct endpoint_sets *sets, int port, const char *address, bool serving)
{
    AUTO_FREE char *key = xasprintf("%d %s", port, address);
    dict_put(&sets->all, key, NULL);
    if (serving) {
        dict_put(&sets->serving, key, NULL);
    }
}

static void
endpoint_sets_clear(struct endpoint_sets *sets)
{
    dict_clear(&sets->all, NULL);
    dict_clear(&sets->serving, NULL);
}

static struct endpoint_sets
in_slices(const struct dict *slices)
{
    struct endpoint_sets sets = {0};
    DICT_FOR_EACH (entry, slices) {
        const struct import_slice *slice = entry->value;
        for (size_t i = 0; i < slice->n_endpoints; i++) {
            add_endpoint(&sets, slice->port, slice->endpoints[i].address,
                         slice->endpoints[i].serving);
        }
    }
    return sets;
}

/* The import's endpoints that ACLs may be hiding. */
static struct endpoint_sets
maybe_hidden(const struct import_request *request, const struct dict *slices)
{
    struct endpoint_sets sets = {0};
    DICT_FOR_EACH (entry, slices) {
        const struct import_slice *slice = entry->value;
        for (size_t i = 0; i < slice->n_endpoints; i++) {
            if (str_eq(slice->source, request->name) && request->serves[slice->family]) {
                add_endpoint(&sets, slice->port, slice->endpoints[i].address, false);
            }
        }
    }
    return sets;
}

static struct endpoint_sets
in_roster(const struct import_request *request, const struct roster *roster)
{
    struct endpoint_sets sets = {0};
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_entry *entry = &roster->entries[i];
        if (request->serves[entry->family] && roster_entry_has_tag(entry, request->tag)) {
            HOLDS(fuzz_is_made_of(entry->address, "0123456789abcdef.:", 45));
            HOLDS(!str_starts(entry->address, "127.") && !str_starts(entry->address, "169.254."));
            add_endpoint(&sets, entry->port ? entry->port : request->target_port, entry->address,
                         entry->healthy);
        }
    }
    return sets;
}

static bool
is_within(const struct dict *part, const struct dict *whole)
{
    DICT_FOR_EACH (entry, part) {
        if (!dict_has(whole, entry->key)) {
            return false;
        }
    }
    return true;
}

/* Plays the API server, and returns the number of writes. */
static size_t
pass(const struct import_request *request, const struct roster *roster, struct dict *slices)
{
    AUTO_PROBLEMS struct problems problems = {0};
    AUTO_SLICE_PLAN struct slice_plan plan =
        slice_plan_create(request, roster, slices, &(struct dict){0}, &problems);
    fuzz_check_problems(&problems);
    for (size_t i = 0; i < plan.n_writes; i++) {
        const struct slice_write *write = &plan.writes[i];
        struct import_slice *old = dict_remove(slices, write->name);
        HOLDS(!old == (write->verb == SLICE_CREATE));
        if (write->verb != SLICE_DELETE) {
            struct import_slice *slice = import_slice_view.parse(write->body);
            HOLDS(slice->n_endpoints && (!old || old->family == slice->family));
            HOLDS(roster->partial || slice->n_endpoints <= IMPORT_SLICE_ENDPOINTS);
            dict_put(slices, write->name, slice);
        }
        import_slice_view.destroy(old);
    }
    HOLDS(plan.n_slices == dict_count(slices));
    return plan.n_writes;
}

/* The slices then say what the roster does, and nothing that it may be hiding is removed. */
static void
check_roster(const struct import_request *request, const struct roster *roster, struct dict *slices)
{
    struct endpoint_sets before = maybe_hidden(request, slices);
    if (pass(request, roster, slices)) {
        HOLDS(!pass(request, roster, slices));
    }
    struct endpoint_sets wanted = in_roster(request, roster), after = in_slices(slices);
    HOLDS(is_within(&wanted.all, &after.all) && is_within(&wanted.serving, &after.serving));
    if (!roster->partial) {
        HOLDS(is_within(&after.all, &wanted.all) && is_within(&after.serving, &wanted.serving));
    } else if (!request->tag) {
        HOLDS(is_within(&before.all, &after.all));
    }
    endpoint_sets_clear(&before);
    endpoint_sets_clear(&wanted);
    endpoint_sets_clear(&after);
}

static void
check_import(const struct import_request *request, json_object *served, json_object *replies)
{
    /* These go into URLs. */
    HOLDS(fuzz_is_made_of(request->name, FUZZ_LABEL "_.", 256) && *request->name != '.');
    HOLDS(!request->datacenter || fuzz_is_made_of(request->datacenter, FUZZ_LABEL "_.", 256));

    struct dict slices = {0};
    JS_FOR_EACH (object, served) {
        if (js_is(object, "kind", "EndpointSlice")) {
            struct import_slice *slice = import_slice_view.parse(object);
            import_slice_view.destroy(dict_put(&slices, slice->meta.name, slice));
        }
    }
    JS_FOR_EACH (reply, replies) {
        const char *body = fuzz_reply(js_field(reply, "body"));
        struct roster roster = {0};
        if (roster_read(&roster, body, strlen(body), js_bool(reply, "filtered", false))) {
            check_roster(request, &roster, &slices);
            roster_clear(&roster);

            /* Cut short, it must not pass for a shorter list. */
            HOLDS(!roster_read(&roster, body, (size_t) (strrchr(body, ']') - body), false));
        }
        HOLDS(!roster.count);
    }
    dict_clear(&slices, import_slice_view.destroy);
}

/* Something is read again if, and only if, the critical checks have changed. */
static void
check_critical(json_object *replies)
{
    struct dict checks[2] = {0}, services = {0}, nodes = {0};
    for (size_t i = 0; i < 2; i++) {
        const char *body = fuzz_reply(js_at(replies, i));
        roster_read_critical(&checks[i], body, strlen(body));
    }
    roster_diff_critical(&checks[0], &checks[1], &services, &nodes);
    HOLDS(!(dict_count(&services) + dict_count(&nodes)) ==
          (is_within(&checks[0], &checks[1]) && is_within(&checks[1], &checks[0])));
    dict_clear(&checks[0], NULL);
    dict_clear(&checks[1], NULL);
    dict_clear(&services, NULL);
    dict_clear(&nodes, NULL);
}

static void
check_listed(json_object *names, const char *name)
{
    const char *body = fuzz_reply(names);
    bool listed, whole = roster_is_listed(body, strlen(body), name, &listed);
    HOLDS(!js_field(names, name) || (whole && listed));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    AUTO_JSON json_object *served = fuzz_served(js_array(input, "objects"), false);
    check_critical(js_array(input, "critical"));

    json_object *service = js_find(served, "kind", "Service");
    if (!import_is_requested(service)) {
        return 0;
    }
    struct node_cache *cache = fuzz_cache(served);
    struct import_request *request = import_request_view.parse(service);
    AUTO_PROBLEMS struct problems problems = {0};
    if (import_request_admit(request, node_cache_namespace(cache, request->meta.ns), &problems)) {
        check_import(request, served, js_array(input, "replies"));
        check_listed(js_field(input, "names"), request->name);
    } else {
        HOLDS(problems.count);
    }
    fuzz_check_problems(&problems);
    import_request_view.destroy(request);
    node_cache_destroy(cache);
    return 0;
}
