/* Lists and watch streams, through a reflector into the real views.  The input is
 *
 *     {"kind": "Pod", "replies": [{"status": 200, "body": [PART...]}...]}
 *
 * where a part that is a string is sent as it is, and any other as a line of JSON. */
#include <inttypes.h>

#include "consul/import/slices.h"
#include "consul/names/record.h"
#include "consul/routes/backend-pod.h"
#include "consul/sync/consul-k8s-lease.h"
#include "k8s/argo/replicas.h"
#include "k8s/argo/rollout.h"
#include "k8s/gateway/view.h"
#include "k8s/profiles/views.h"
#include "k8s/util/scalar.h"
#include "k8s/watch/reflector.h"
#include "tests/fuzz/fuzz.h"

static const struct kind {
    const char *name;
    const struct view_class *view;
} kinds[] = {
    {"Pod", &pod_view},
    {"Service", &service_view},
    {"Namespace", &namespace_view},
    {"EndpointSlice", &slice_view},
    {"Lease", &consul_k8s_lease_view},
    {"ReplicaSet", &replica_set_view},
    {"Rollout", &rollout_view},
    {"VirtualService", &json_view},
    {"GatewayClass", &gateway_class_view},
    {"Gateway", &gateway_view},
    {"ReferenceGrant", &grant_view},
    {"HTTPRoute", &httproute_view},
    {"Node", &node_view},
    {"NodeProfile", &profile_view},
    {"NodeSummary", &summary_view},
    {"NodeConfiguration", &configuration_view},
    {"ConsulName", &name_record_view},
    {"BackendPod", &backend_pod_view},
    {"ImportRequest", &import_request_view},
    {"ImportSlice", &import_slice_view},
};

struct run {
    struct reflector reflector;
    struct rng *cuts;       /* NULL to feed each reply whole. */
    struct text transcript; /* All that an owner could see. */
    struct dict told;       /* The store, as its callback describes it. */
    size_t n_changes, n_objects;
};

static bool
note_object(void *aux, json_object *object)
{
    struct run *run = aux;
    run->n_objects++;
    text_format(&run->transcript, "object %s\n", js_dump(object));
    return true;
}

static void
note_change(void *aux, const char *key, const void *old, const void *now)
{
    struct run *run = aux;
    run->n_changes++;
    HOLDS(old || now);
    HOLDS(old == (now ? dict_put(&run->told, key, (void *) now) : dict_remove(&run->told, key)));
    text_format(&run->transcript, "%s %s\n", now ? "put" : "remove", key);
}

static void
feed(struct run *run, const struct text *body)
{
    for (size_t at = 0, n; at < body->length; at += n) {
        n = run->cuts ? (size_t) rng_between(run->cuts, 1, at % 2 ? 3 : 90) : body->length;
        n = MIN(n, body->length - at);

        AUTO_FREE char *piece = memcpy(xmalloc(n), body->data + at, n); /* Nothing follows it. */
        if (!reflector_feed(&run->reflector, piece, n)) {
            return;
        }
    }
}

/* A list that was accepted gave as many objects as a parser of the whole reply finds. */
static void
check_list(const struct run *run, const struct text *body)
{
    AUTO_JSON json_object *list = js_parse(body->data, body->length, NULL);
    const char *first = strstr(text_cstr(body), "\"items\"");
    if (list && !(first && strstr(first + 1, "\"items\""))) {
        HOLDS(js_length(js_array(list, "items")) == run->n_objects);
    }
}

static void
play_reply(struct run *run, json_object *reply, int64_t now)
{
    AUTO_TEXT struct text body = {0};
    JS_FOR_EACH (part, js_array(reply, "body")) {
        const char *raw = js_string(part, "");
        text_format(&body, raw ? "%s" : "%s\n", raw ? raw : js_dump(part));
    }

    AUTO_TEXT struct text query = {0};
    bool listing = run->reflector.watch.listing;
    reflector_request(&run->reflector, now, &query);
    HOLDS(fuzz_is_printable(query.data) && !strpbrk(query.data, " #?"));
    HOLDS(!str_ends(query.data, "=")); /* A watch from no version would miss deletions. */

    /* Status 0 is a 200 that was cut short. */
    int status = (int) (js_int(reply, "status", 200) & 0x3ff);
    run->n_changes = run->n_objects = 0;
    if (status == 200 || status == 0) {
        feed(run, &body);
    }
    struct reflector_end end = reflector_finish(&run->reflector, now + 1, status, 0);
    text_format(&run->transcript, "%s: %d %s, wait %" PRId64 "\n", query.data, end.status,
                str_or(end.fault, ""), end.delay);

    HOLDS(end.delay >= (end.status != 200) && end.delay <= SECONDS(60));
    HOLDS(dict_count(&run->told) == dict_count(&run->reflector.store.objects));
    if (listing && run->reflector.watch.listing) {
        HOLDS(!run->n_changes); /* Half a list is no list. */
    }
    if (listing && end.status == 200) {
        check_list(run, &body);
    }
}

static char *
play(const struct kind *kind, json_object *replies, struct rng *cuts)
{
    struct run run = {.reflector = {.api_version = "v1", .kind = kind->name}, .cuts = cuts};
    run.reflector.store = (struct store){
        .view = kind->view, .changed = note_change, .keep = note_object, .aux = &run};
    watch_init(&run.reflector.watch, false, (struct rng){1});

    JS_FOR_EACH (reply, replies) {
        play_reply(&run, reply, SECONDS(reply_index));
        DICT_FOR_EACH (entry, &run.reflector.store.unreadable) {
            text_format(&run.transcript, "unreadable %s\n", entry->key);
        }
    }
    reflector_clear(&run.reflector);
    dict_clear(&run.told, NULL);
    return text_steal(&run.transcript);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
        if (js_is(input, "kind", kind->name)) {
            struct rng cuts = {hash_bytes(HASH_BASIS, data, size)};
            AUTO_FREE char *whole = play(kind, js_array(input, "replies"), NULL);
            AUTO_FREE char *in_pieces = play(kind, js_array(input, "replies"), &cuts);
            SAME_TEXT(whole, in_pieces);
        }
    }
    return 0;
}
