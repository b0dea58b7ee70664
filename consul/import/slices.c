#include "consul/import/slices.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define MOST_NAMED 3

static uint64_t
frame_of(json_object *slice)
{
    json_object *ports = js_array(slice, "ports");
    json_object *owners = js_array(slice, "metadata.ownerReferences");
    json_object *port = js_at(ports, 0);
    const char *strings[] = {
        js_string(port, "name"),
        js_string(port, "protocol"),
        js_string(port, "appProtocol"),
        js_string(js_at(owners, 0), "uid"),
        js_string(js_field(js_object(slice, "metadata.annotations"), IMPORT_ANNOTATION), ""),
    };
    int64_t numbers[] = {(int64_t) js_length(ports), js_int(port, "port", 0), 0};
    JS_FOR_EACH (endpoint, js_array(slice, "endpoints")) {
        numbers[2] |= js_length(js_array(endpoint, "addresses")) != 1;
    }
    uint64_t hash = hash_bytes(HASH_BASIS, numbers, sizeof numbers);
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        hash = hash_string(hash, str_or(strings[i], ""));
    }
    return hash;
}

static bool
keep_none(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

static char *
copy_pair(json_object *object, const char *path, const char *key)
{
    return xstrdup(str_or(js_string(js_field(js_object(object, path), key), ""), ""));
}

static void *
parse(json_object *object)
{
    struct import_slice *slice = xcalloc(1, sizeof *slice);
    meta_parse(&slice->meta, object, keep_none, keep_none);
    slice->service = copy_pair(object, "metadata.labels", SLICE_SERVICE_LABEL);
    slice->source = copy_pair(object, "metadata.annotations", IMPORT_ANNOTATION);
    slice->family = ip_family_parse(js_string(object, "addressType"));
    json_object *port = js_at(js_array(object, "ports"), 0);
    slice->port = (int) js_int(port, "port", 0);
    slice->port_name = xstrdup(str_or(js_string(port, "name"), ""));
    slice->protocol = xstrdup(str_or(js_string(port, "protocol"), "TCP"));
    slice->frame = frame_of(object);

    json_object *endpoints = js_array(object, "endpoints");
    slice->endpoints = xcalloc(js_length(endpoints) + 1, sizeof *slice->endpoints);
    JS_FOR_EACH (endpoint, endpoints) {
        bool ready = js_bool(endpoint, "conditions.ready", true);
        slice->n_ready += ready;
        slice->endpoints[slice->n_endpoints++] = (struct import_endpoint){
            .address =
                xstrdup(str_or(js_string(js_at(js_array(endpoint, "addresses"), 0), ""), "")),
            .ready = ready,
            .serving = js_bool(endpoint, "conditions.serving", ready),
        };
    }
    return slice;
}

static void
destroy(void *view)
{
    struct import_slice *slice = view;
    if (slice) {
        for (size_t i = 0; i < slice->n_endpoints; i++) {
            free(slice->endpoints[i].address);
        }
        meta_clear(&slice->meta);
        free(slice->endpoints);
        free(slice->service);
        free(slice->source);
        free(slice->port_name);
        free(slice->protocol);
        free(slice);
    }
}

const struct view_class import_slice_view = {.parse = parse, .destroy = destroy};

size_t
import_slice_serving(const struct import_slice *slice, const struct import_request *request)
{
    bool fits = request->serves[slice->family] && request->n_ports && slice->port &&
                str_eq(slice->port_name, request->port_name) &&
                str_eq(slice->protocol, request->protocol);
    return fits && !request->internal_local ? slice->n_ready : 0;
}

/* An endpoint that should be there.  It borrows its address. */
struct wanted_endpoint {
    struct import_endpoint endpoint;
    enum ip_family family;
    int port;
    bool placed;
};

/* A slice as it should become. */
struct slice_draft {
    const struct import_slice *old; /* NULL for a new one. */
    enum ip_family family;
    int port;
    struct import_endpoint *endpoints; /* They borrow their addresses. */
    size_t count;
    bool changed, gains;
};

struct slice_layout {
    const struct import_request *request;
    struct dict wanted;   /* struct wanted_endpoint, by endpoint_key(). */
    struct dict untagged; /* The keys of instances that are seen to lack the tag. */
    struct slice_draft *drafts;
    size_t n_drafts;
};

static char *
endpoint_key(const char *address, int port)
{
    return xasprintf("%d %s", port, address);
}

static int
port_of(const struct slice_layout *layout, const struct roster_entry *entry)
{
    return entry->port ? entry->port : layout->request->target_port;
}

/* Two instances at one address and port are one endpoint, which serves if either does. */
static void
want(struct slice_layout *layout, const struct roster_entry *entry)
{
    int port = port_of(layout, entry);
    AUTO_FREE char *key = endpoint_key(entry->address, port);
    struct wanted_endpoint *wanted = dict_get(&layout->wanted, key);
    if (!wanted) {
        wanted = xmalloc(sizeof *wanted);
        *wanted = (struct wanted_endpoint){
            .endpoint.address = entry->address, .family = entry->family, .port = port};
        dict_put(&layout->wanted, key, wanted);
    }
    wanted->endpoint.serving |= entry->healthy;
    wanted->endpoint.ready = wanted->endpoint.serving || layout->request->publish_not_ready;
}

/* Instances that are left out for one cause. */
struct left_out {
    struct text names;
    size_t count;
};

static void
leave_out(struct left_out *group, const struct roster_entry *entry)
{
    if (group->count < MOST_NAMED) {
        AUTO_FREE char *id = str_quote(entry->id);
        AUTO_FREE char *address = str_quote(entry->address);
        text_format(&group->names, "%s%s at %s", group->count ? ", " : "", id, address);
    }
    group->count++;
}

/* Clears the group. */
static void
report_left_out(struct left_out *group, const struct import_request *request, const char *cause,
                struct problems *problems)
{
    if (group->count) {
        problems_file(problems, import_request_ref(request), REASON_UNUSABLE_ADDRESS,
                      "%s, so these instances are left out: %s%s", cause, group->names.data,
                      group->count > MOST_NAMED ? ", and others" : "");
    }
    text_destroy(&group->names);
}

static void
gather(struct slice_layout *layout, const struct roster *roster, struct problems *problems)
{
    const struct import_request *request = layout->request;
    struct left_out refused = {0}, other_family = {0};
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_entry *entry = &roster->entries[i];
        if (!roster_entry_has_tag(entry, request->tag)) {
            AUTO_FREE char *key = endpoint_key(entry->address, port_of(layout, entry));
            dict_put(&layout->untagged, key, NULL);
        } else if (request->serves[entry->family]) {
            want(layout, entry);
        } else {
            leave_out(entry->family == IP_UNUSABLE ? &refused : &other_family, entry);
        }
    }
    report_left_out(&refused, request,
                    "Kubernetes takes no host name, loopback or link-local address as an endpoint",
                    problems);
    report_left_out(&other_family, request,
                    request->serves[IP_V4] ? "the Service's ipFamilies lack IPv6"
                                           : "the Service's ipFamilies lack IPv4",
                    problems);
}

static struct slice_draft *
add_draft(struct slice_layout *layout, struct slice_draft draft)
{
    layout->drafts = xgrow(layout->drafts, layout->n_drafts, sizeof draft);
    layout->drafts[layout->n_drafts] = draft;
    return &layout->drafts[layout->n_drafts++];
}

static void
add_endpoint(struct slice_draft *draft, struct import_endpoint endpoint)
{
    draft->endpoints = xgrow(draft->endpoints, draft->count, sizeof endpoint);
    draft->endpoints[draft->count++] = endpoint;
}

static void
keep_slice(struct slice_layout *layout, const struct import_slice *old, bool keep_unseen)
{
    struct slice_draft *draft = add_draft(
        layout, (struct slice_draft){.old = old, .family = old->family, .port = old->port});
    for (size_t i = 0; i < old->n_endpoints; i++) {
        const struct import_endpoint *had = &old->endpoints[i];
        AUTO_FREE char *key = endpoint_key(had->address, old->port);
        struct wanted_endpoint *wanted = dict_get(&layout->wanted, key);
        if (!wanted && keep_unseen && !dict_has(&layout->untagged, key)) {
            add_endpoint(draft, *had);
        } else if (wanted && !wanted->placed && wanted->family == old->family &&
                   draft->count < IMPORT_SLICE_ENDPOINTS) {
            wanted->placed = true;
            add_endpoint(draft, wanted->endpoint);
            draft->changed |=
                wanted->endpoint.ready != had->ready || wanted->endpoint.serving != had->serving;
        } else {
            draft->changed = true;
        }
    }
}

/* The drafts that have room for one family and port, or that are empty, and so take any port. */
struct draft_stack {
    size_t *indexes;
    size_t count;
};

static void
draft_stack_destroy(void *value)
{
    free(((struct draft_stack *) value)->indexes);
    free(value);
}

static struct draft_stack *
stack_for(struct dict *stacks, enum ip_family family, int port)
{
    AUTO_FREE char *key = endpoint_key(ip_family_name(family), port);
    struct draft_stack *stack = dict_get(stacks, key);
    if (!stack) {
        stack = xcalloc(1, sizeof *stack);
        dict_put(stacks, key, stack);
    }
    return stack;
}

static void
push(struct draft_stack *stack, size_t index)
{
    stack->indexes = xrealloc(stack->indexes, (stack->count + 1) * sizeof index);
    stack->indexes[stack->count++] = index;
}

static struct slice_draft *
find_room(struct slice_layout *layout, struct dict *stacks, const struct wanted_endpoint *wanted)
{
    struct draft_stack *own = stack_for(stacks, wanted->family, wanted->port);
    struct draft_stack *empty = stack_for(stacks, wanted->family, 0);
    while (own->count &&
           layout->drafts[own->indexes[own->count - 1]].count >= IMPORT_SLICE_ENDPOINTS) {
        own->count--;
    }
    if (empty->count && !(own->count && layout->drafts[own->indexes[own->count - 1]].changed)) {
        push(own, empty->indexes[--empty->count]);
    } else if (!own->count) {
        add_draft(layout, (struct slice_draft){.family = wanted->family});
        push(own, layout->n_drafts - 1);
    }
    return &layout->drafts[own->indexes[own->count - 1]];
}

static void
place_newcomers(struct slice_layout *layout)
{
    struct dict stacks = {0};
    for (int changed = 0; changed <= 1; changed++) {
        for (size_t i = 0; i < layout->n_drafts; i++) {
            const struct slice_draft *draft = &layout->drafts[i];
            if (draft->changed == changed && (draft->port || !draft->count)) {
                push(stack_for(&stacks, draft->family, draft->count ? draft->port : 0), i);
            }
        }
    }
    DICT_FOR_EACH (entry, &layout->wanted) {
        const struct wanted_endpoint *wanted = entry->value;
        if (!wanted->placed) {
            struct slice_draft *draft = find_room(layout, &stacks, wanted);
            draft->port = wanted->port;
            draft->changed = draft->gains = true;
            add_endpoint(draft, wanted->endpoint);
        }
    }
    dict_clear(&stacks, draft_stack_destroy);
}

/* All but its name and its endpoints. */
static json_object *
render_frame(const struct import_request *request, const struct slice_draft *draft)
{
    json_object *body = json_object_new_object();
    js_set_string(body, "apiVersion", "discovery.k8s.io/v1");
    js_set_string(body, "kind", "EndpointSlice");
    js_set_string(body, "addressType", ip_family_name(draft->family));

    json_object *metadata = js_ensure_object(body, "metadata");
    js_set_string(js_ensure_object(metadata, "labels"), SLICE_SERVICE_LABEL, request->meta.name);
    js_set_string(js_ensure_object(metadata, "labels"), SLICE_MANAGER_LABEL, SLICE_MESHLET);
    js_set_string(js_ensure_object(metadata, "annotations"), IMPORT_ANNOTATION, request->name);
    json_object *owner = js_append_object(js_ensure_array(metadata, "ownerReferences"));
    js_set_string(owner, "apiVersion", "v1");
    js_set_string(owner, "kind", "Service");
    js_set_string(owner, "name", request->meta.name);
    js_set_string(owner, "uid", request->meta.uid);
    js_set_bool(owner, "controller", true);

    json_object *port = js_append_object(js_ensure_array(body, "ports"));
    js_set_string(port, "name", request->port_name);
    js_set_string(port, "protocol", request->protocol);
    js_set_nonempty(port, "appProtocol", request->app_protocol);
    js_set_int(port, "port", draft->port);
    return body;
}

static void
render_endpoints(json_object *body, const struct slice_draft *draft)
{
    for (size_t i = 0; i < draft->count; i++) {
        json_object *item = js_append_object(js_ensure_array(body, "endpoints"));
        js_append_string(js_ensure_array(item, "addresses"), draft->endpoints[i].address);
        js_set_bool(js_ensure_object(item, "conditions"), "ready", draft->endpoints[i].ready);
        js_set_bool(js_ensure_object(item, "conditions"), "serving", draft->endpoints[i].serving);
    }
}

static void
add_write(struct slice_plan *plan, struct slice_write write)
{
    plan->writes = xgrow(plan->writes, plan->n_writes, sizeof write);
    plan->writes[plan->n_writes++] = write;
}

void
slice_plan_delete(struct slice_plan *plan, const struct import_slice *slice)
{
    json_object *options = json_object_new_object();
    js_set_string(js_ensure_object(options, "preconditions"), "resourceVersion",
                  slice->meta.version);
    add_write(plan, (struct slice_write){xstrdup(slice->meta.name), options, SLICE_DELETE});
}

struct slice_namer {
    const struct dict *slices, *taken;
    size_t next;
};

/* Names are foreseeable, so that a write whose reply was lost is not made twice.  A Service's name
 * has no dot, so no two Services meet. */
static char *
next_name(const struct import_request *request, struct slice_namer *namer)
{
    for (;;) {
        AUTO_FREE char *name = xasprintf("%s.consul-%zu", request->meta.name, namer->next++);
        if (!dict_has(namer->slices, name) && !dict_has(namer->taken, name)) {
            return STEAL(name);
        }
    }
}

static void
write_draft(struct slice_plan *plan, const struct import_request *request,
            const struct slice_draft *draft, struct slice_namer *namer)
{
    const struct import_slice *old = draft->old;
    AUTO_JSON json_object *body = render_frame(request, draft);
    plan->n_slices++;
    plan->n_endpoints += draft->count;
    if (!draft->changed && frame_of(body) == old->frame) {
        return;
    }
    char *name = old ? xstrdup(old->meta.name) : next_name(request, namer);
    js_set_string(js_object(body, "metadata"), "name", name);
    js_set_nonempty(js_object(body, "metadata"), "resourceVersion", old ? old->meta.version : NULL);
    render_endpoints(body, draft);
    add_write(plan, (struct slice_write){name, STEAL(body), old ? SLICE_UPDATE : SLICE_CREATE});
}

struct slice_plan
slice_plan_create(const struct import_request *request, const struct roster *roster,
                  const struct dict *slices, const struct dict *taken, struct problems *problems)
{
    struct slice_layout layout = {.request = request};
    gather(&layout, roster, problems);

    AUTO_STRLIST struct strlist names = {0};
    dict_keys(slices, &names);
    for (size_t i = 0; i < names.count; i++) {
        const struct import_slice *old = dict_get(slices, names.items[i]);
        keep_slice(&layout, old, roster->partial && str_eq(old->source, request->name));
    }
    place_newcomers(&layout);

    struct slice_plan plan = {0};
    struct slice_namer namer = {.slices = slices, .taken = taken};
    for (int gains = 1; gains >= 0; gains--) {
        for (size_t i = 0; i < layout.n_drafts; i++) {
            if (layout.drafts[i].count && layout.drafts[i].gains == gains) {
                write_draft(&plan, request, &layout.drafts[i], &namer);
            }
        }
    }
    for (size_t i = 0; i < layout.n_drafts; i++) {
        if (!layout.drafts[i].count) {
            slice_plan_delete(&plan, layout.drafts[i].old);
        }
        free(layout.drafts[i].endpoints);
    }
    free(layout.drafts);
    dict_clear(&layout.wanted, free);
    dict_clear(&layout.untagged, NULL);
    return plan;
}

void
slice_plan_clear(struct slice_plan *plan)
{
    for (size_t i = 0; i < plan->n_writes; i++) {
        free(plan->writes[i].name);
        json_object_put(plan->writes[i].body);
    }
    free(plan->writes);
    *plan = (struct slice_plan){0};
}
