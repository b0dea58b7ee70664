#include "agent/cluster/import/feeds.h"

#include <stdlib.h>

#include "agent/consul/blocking-pace.h"
#include "agent/consul/blocking.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "consul/api/outcome.h"
#include "k8s/util/text.h"

/* The longest that Consul holds a blocking query of ours. */
#define QUERY_LIFETIME SECONDS(130)

#define CONCURRENT_READS 4 /* For each datacenter. */
#define MAX_REPLY ((size_t) 32 << 20)

/* However often the catalog changes, it makes a datacenter's feeds poll 100 times a second at most.
 */
#define POLL_GAP 10
#define CATALOG_REST SECONDS(1)

/* Service.Service == "", which no instance passes: the reply has only the index. */
#define INDEX_ONLY "filter=Service.Service+%3D%3D+%22%22"

struct feeds {
    const struct job_context *context;
    void (*changed)(void *aux);
    void *aux;

    struct dict feeds;
    struct dict datacenters; /* By name, which is "" for the agent's own. */

    /* For the feeds of datacenters that have never answered, of which tenants can name any number.
     */
    struct worker *strangers;
    struct feed_slots *slots;
    struct rng rng;
    struct hook on_consul;
};

/* It has a worker of its own, so that one that is slow holds up no other. */
struct datacenter {
    struct feeds *feeds;
    char *name;
    struct worker *worker;
    struct blocking_query *critical, *catalog; /* Once it has had a feed that is polled. */
    struct dict checks;
    int64_t next_poll; /* The first moment that no change has been given for a poll. */
};

struct feed {
    struct feeds *feeds;
    char *key, *datacenter_name, *consul_ns, *name;
    size_t n_users;
    struct hooks hooks;

    struct datacenter *datacenter; /* NULL until that has answered. */
    struct blocking_query *watch;
    int64_t *slot;
    struct timer poll; /* Set if it is polled instead. */
    bool polled;
    bool hurried; /* A change in the catalog has brought that timer forward. */

    bool outdated; /* The next turn reads the roster, and not only the index. */
    struct blocking_pace pace;
    struct timer rest;

    bool known;
    struct roster roster;
    uint64_t index;
    char *error;
    bool doubted; /* It has come up empty once, although the name is listed. */
};

static struct worker *
worker_of(const struct feed *feed)
{
    return feed->datacenter ? feed->datacenter->worker : feed->feeds->strangers;
}

/* The caller frees it.  'name' and 'query' may be NULL. */
static char *
path_to(const char *datacenter, const char *folder, const char *name, const char *query)
{
    struct text path = {0};
    text_puts(&path, folder);
    text_put_url(&path, str_or(name, ""));
    if (*datacenter) {
        text_puts(&path, "?dc=");
        text_put_url(&path, datacenter);
    }
    if (query) {
        text_format(&path, "%c%s", *datacenter ? '&' : '?', query);
    }
    return text_steal(&path);
}

static void
submit_if_outdated(void *aux)
{
    struct feed *feed = aux;
    if (feed->outdated && feed->error) {
        worker_revisit(worker_of(feed), feed->key);
    } else if (feed->outdated) {
        worker_submit_urgent(worker_of(feed), feed->key);
    }
}

static void
outdate(struct feed *feed)
{
    feed->outdated = true;
    if (!timer_is_set(&feed->rest)) {
        submit_if_outdated(feed);
    }
}

/* How a feed hears of changes. */

static const char *
on_watch(void *aux, const char *body UNUSED, size_t length UNUSED, bool changed UNUSED)
{
    outdate(aux);
    return NULL;
}

static void
on_watch_state(void *aux)
{
    struct feed *feed = aux;
    if (blocking_query_error(feed->watch)) {
        outdate(feed);
    }
}

static bool
has_node_in(const struct feed *feed, const struct dict *nodes)
{
    for (size_t i = 0; dict_count(nodes) && i < feed->roster.count; i++) {
        if (dict_has(nodes, feed->roster.entries[i].node)) {
            return true;
        }
    }
    return false;
}

static const char *
on_critical(void *aux, const char *body, size_t length, bool changed)
{
    struct datacenter *datacenter = aux;
    struct dict checks = {0}, services = {0}, nodes = {0};
    if (!changed) {
        return NULL;
    } else if (!roster_read_critical(&checks, body, length)) {
        dict_clear(&checks, NULL);
        return "the reply is not a list of checks";
    }
    roster_diff_critical(&datacenter->checks, &checks, &services, &nodes);
    dict_clear(&datacenter->checks, NULL);
    datacenter->checks = checks;

    DICT_FOR_EACH (entry, &datacenter->feeds->feeds) {
        struct feed *feed = entry->value;
        if (feed->datacenter == datacenter && feed->polled &&
            (dict_has(&services, feed->name) || has_node_in(feed, &nodes))) {
            outdate(feed);
        }
    }
    dict_clear(&services, NULL);
    dict_clear(&nodes, NULL);
    return NULL;
}

static const char *
on_catalog(void *aux, const char *body UNUSED, size_t length UNUSED, bool changed UNUSED)
{
    struct datacenter *datacenter = aux;
    int64_t now = clock_now();
    int64_t latest = now + datacenter->feeds->context->settings->consul.resync;
    datacenter->next_poll = MAX(datacenter->next_poll, now);
    DICT_FOR_EACH (entry, &datacenter->feeds->feeds) {
        struct feed *feed = entry->value;
        if (feed->datacenter == datacenter && feed->polled && !feed->hurried &&
            !feed->roster.partial && datacenter->next_poll < latest) {
            feed->hurried = true;
            timer_within(&feed->poll, datacenter->next_poll - now);
            datacenter->next_poll += POLL_GAP;
        }
    }
    return NULL;
}

static struct blocking_query *
follow(const struct feeds *feeds, struct blocking_spec spec)
{
    spec.max_body = MAX_REPLY;
    return blocking_query_create(feeds->context->loop, feeds->context->consul, &spec);
}

/* Returns false if no slot is free. */
static bool
start_watch(struct feed *feed)
{
    int64_t now = clock_now();
    for (size_t i = 0; !feed->slot && i < FEED_SLOTS; i++) {
        int64_t *slot = &feed->feeds->slots->free_at[i];
        feed->slot = *slot <= now ? slot : NULL;
    }
    if (!feed->slot) {
        return false;
    }
    *feed->slot = NEVER;
    feed->polled = false;

    AUTO_FREE char *path =
        path_to(feed->datacenter_name, "/v1/health/service/", feed->name, INDEX_ONLY);
    feed->watch = follow(feed->feeds, (struct blocking_spec){.path = path,
                                                             .ns = feed->consul_ns,
                                                             .take = on_watch,
                                                             .state_changed = on_watch_state,
                                                             .aux = feed});
    return true;
}

static void
start_polling(struct feed *feed)
{
    struct feeds *feeds = feed->feeds;
    struct datacenter *datacenter = feed->datacenter;
    feed->polled = true;
    timer_set(&feed->poll, rng_between(&feeds->rng, 0, feeds->context->settings->consul.resync));
    if (!datacenter->critical) {
        AUTO_FREE char *path = path_to(datacenter->name, "/v1/health/state/critical", NULL, NULL);
        const char *ns = feeds->context->settings->sync.namespaces ? "*" : NULL;
        datacenter->critical = follow(
            feeds,
            (struct blocking_spec){.path = path, .ns = ns, .take = on_critical, .aux = datacenter});
        AUTO_FREE char *list = path_to(datacenter->name, "/v1/catalog/services", NULL, NULL);
        datacenter->catalog = follow(feeds, (struct blocking_spec){.path = list,
                                                                   .ns = ns,
                                                                   .stale = true,
                                                                   .least_rest = CATALOG_REST,
                                                                   .take = on_catalog,
                                                                   .aux = datacenter});
    }
}

static void
on_poll(void *aux)
{
    struct feed *feed = aux;
    feed->hurried = false;
    if (!start_watch(feed)) {
        timer_set(&feed->poll, feed->feeds->context->settings->consul.resync);
        worker_revisit(worker_of(feed), feed->key);
    }
}

/* A feed's turn. */

static void run(struct work_item *);

static void
on_errors(void *aux)
{
    const struct feeds *feeds = aux;
    feeds->changed(feeds->aux);
}

static struct worker *
create_worker(struct feeds *feeds)
{
    struct worker_spec spec = {.job = IMPORT_JOB,
                               .concurrency = CONCURRENT_READS,
                               .run = run,
                               .errors_changed = on_errors,
                               .aux = feeds};
    return worker_create(feeds->context->queue, &spec);
}

static void
join_datacenter(struct feed *feed)
{
    struct feeds *feeds = feed->feeds;
    feed->datacenter = dict_get(&feeds->datacenters, feed->datacenter_name);
    if (!feed->datacenter) {
        feed->datacenter = xmalloc(sizeof *feed->datacenter);
        *feed->datacenter = (struct datacenter){
            .feeds = feeds, .name = xstrdup(feed->datacenter_name), .worker = create_worker(feeds)};
        dict_put(&feeds->datacenters, feed->datacenter_name, feed->datacenter);
    }
}

static struct feed *
feed_of(const struct work_item *item)
{
    return dict_get(&((const struct feeds *) item->aux)->feeds, item->key);
}

static void
set_error(struct feed *feed, const char *error)
{
    if (!str_eq(error, feed->error)) {
        xreplace(&feed->error, xstrdup_or_null(error));
        hooks_run(&feed->hooks, NULL);
    }
}

static void
fail(struct work_item *item, enum outcome outcome, int64_t retry_after, const char *error)
{
    struct feed *feed = feed_of(item);
    feed->outdated = true;
    set_error(feed, error);

    /* A datacenter that may not exist must not keep the agent busy. */
    work_fail(item, feed->datacenter ? outcome : OUTCOME_REFUSED, retry_after, "%s", error);
}

static bool
has_failed(struct work_item *item, const struct http_reply *reply, const char *error)
{
    if (error) {
        fail(item, consul_outcome(reply->status, error), reply->retry_after, error);
    }
    return error != NULL;
}

/* Takes the roster over, and ends the turn. */
static void
publish(struct work_item *item, struct roster *roster)
{
    struct feed *feed = feed_of(item);
    bool is_news = !feed->known || roster->digest != feed->roster.digest;
    roster_clear(&feed->roster);
    feed->roster = *roster;
    feed->known = true;
    set_error(feed, roster->partial ? "some instances are hidden by ACLs, or too large" : NULL);
    if (is_news) {
        hooks_run(&feed->hooks, NULL);
    }
    work_finish(item, WORK_DONE);

    if (!feed->datacenter) {
        worker_cancel(feed->feeds->strangers, feed->key);
        join_datacenter(feed);
    }
    if (!feed->watch && !feed->polled && !start_watch(feed)) {
        start_polling(feed);
    }
}

static void
send_read(struct work_item *item, const char *folder, const char *name, const char *query,
          consul_done_fn *done)
{
    const struct feed *feed = feed_of(item);
    AUTO_FREE char *path = path_to(feed->datacenter_name, folder, name, query);
    struct consul_request request = {
        .path = path, .ns = feed->consul_ns, .max_body = MAX_REPLY, .blocking = true};
    consul_send(feed->feeds->context->consul, &item->calls, &request, done, item);
}

/* Before 1.11, Consul does not say that ACLs have filtered a reply.  So an empty one is believed
 * only if the token may read the service, which a read of its config entry shows, and if the list
 * of services, which needs no right to nodes, lacks it too. */

static void
on_services(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct feed *feed = feed_of(item);
    bool listed;
    if (has_failed(item, reply, error)) {
        return;
    } else if (!roster_is_listed(reply->body, reply->length, feed->name, &listed)) {
        fail(item, OUTCOME_RETRY, 0, "the reply is not a list of services");
    } else if (!listed) {
        feed->doubted = false;
        publish(item, &(struct roster){0});
    } else if (!feed->doubted) {
        feed->doubted = feed->outdated = true; /* An instance may have come just now. */
        work_finish(item, WORK_MORE);
    } else {
        fail(item, OUTCOME_FORBIDDEN, 0, "the token may not read the nodes of its instances");
    }
}

static void
on_defaults(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    if (reply->status == 404 || !has_failed(item, reply, error)) {
        send_read(item, "/v1/catalog/services", NULL, NULL, on_services);
    }
}

static void
on_roster(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct feed *feed = feed_of(item);
    struct roster roster = {0};
    if (has_failed(item, reply, error)) {
        return;
    } else if (!roster_read(&roster, reply->body, reply->length, reply->filtered)) {
        fail(item, OUTCOME_RETRY, 0, "the reply is not a list of instances");
        return;
    }

    int64_t rest = blocking_pace_rest(&feed->pace, reply->length, true, clock_now());
    if (rest) {
        timer_set(&feed->rest, rest);
    }
    feed->index = reply->index;
    if (roster.count || (!roster.partial && feed->known && !feed->roster.count && !feed->error)) {
        feed->doubted = false;
        publish(item, &roster);
    } else if (roster.partial) {
        fail(item, OUTCOME_FORBIDDEN, 0, "all its instances are hidden by ACLs, or too large");
    } else {
        send_read(item, "/v1/config/service-defaults/", feed->name, NULL, on_defaults);
    }
}

static void
on_index(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct feed *feed = feed_of(item);
    if (!has_failed(item, reply, error)) {
        feed->outdated |= !reply->index || reply->index != feed->index || feed->roster.partial;
        work_finish(item, feed->outdated ? WORK_MORE : WORK_DONE);
    }
}

static void
run(struct work_item *item)
{
    struct feed *feed = feed_of(item);
    const struct consul_client *consul = feed->feeds->context->consul;
    if (!consul_client_ready(consul)) {
        fail(item, OUTCOME_RETRY, 0, "the Consul agent does not answer");
    } else if (feed->outdated && !timer_is_set(&feed->rest)) {
        feed->outdated = false;
        send_read(item, "/v1/health/service/", feed->name, NULL, on_roster);
    } else if (feed->polled && !feed->outdated) {
        send_read(item, "/v1/health/service/", feed->name, INDEX_ONLY, on_index);
    } else {
        work_finish(item, WORK_DONE);
    }
}

/* Consul may have restarted, or the token changed. */
static void
on_consul(void *aux, const void *event UNUSED)
{
    struct feeds *feeds = aux;
    DICT_FOR_EACH (entry, &feeds->feeds) {
        struct feed *feed = entry->value;
        feed->outdated = true;
        worker_submit(worker_of(feed), feed->key);
    }
}

struct feeds *
feeds_create(const struct job_context *context, struct feed_slots *slots,
             void (*changed)(void *aux), void *aux)
{
    struct feeds *feeds = xmalloc(sizeof *feeds);
    *feeds = (struct feeds){
        .context = context, .slots = slots, .changed = changed, .aux = aux, .rng = clock_rng()};
    feeds->strangers = create_worker(feeds);
    hook_add(&feeds->on_consul, consul_client_hooks(context->consul), on_consul, feeds);
    return feeds;
}

static void
datacenter_destroy(void *value)
{
    struct datacenter *datacenter = value;
    blocking_query_destroy(datacenter->critical);
    blocking_query_destroy(datacenter->catalog);
    worker_destroy(datacenter->worker);
    dict_clear(&datacenter->checks, NULL);
    free(datacenter->name);
    free(datacenter);
}

void
feeds_destroy(struct feeds *feeds)
{
    hook_remove(&feeds->on_consul);
    dict_clear(&feeds->datacenters, datacenter_destroy);
    worker_destroy(feeds->strangers);
    free(feeds);
}

const char *
feeds_error(const struct feeds *feeds)
{
    const struct datacenter *own = dict_get(&feeds->datacenters, "");
    return own ? worker_error(own->worker, OUTCOME_RETRY) : NULL;
}

struct feed *
feed_open(struct feeds *feeds, const char *datacenter, const char *consul_ns, const char *name)
{
    AUTO_FREE char *key =
        xasprintf("%s/%s/%s", str_or(datacenter, ""), str_or(consul_ns, ""), name);
    struct feed *feed = dict_get(&feeds->feeds, key);
    if (!feed) {
        feed = xmalloc(sizeof *feed);
        *feed = (struct feed){
            .feeds = feeds,
            .key = xstrdup(key),
            .datacenter_name = xstrdup(str_or(datacenter, "")),
            .consul_ns = xstrdup_or_null(consul_ns),
            .name = xstrdup(name),
            .outdated = true,
        };
        timer_init(&feed->poll, feeds->context->loop, on_poll, feed);
        timer_init(&feed->rest, feeds->context->loop, submit_if_outdated, feed);
        dict_put(&feeds->feeds, key, feed);
        if (!datacenter || dict_has(&feeds->datacenters, datacenter)) {
            join_datacenter(feed);
        }
        worker_submit(worker_of(feed), key);
    }
    feed->n_users++;
    return feed;
}

void
feed_close(struct feed *feed)
{
    if (!feed || --feed->n_users) {
        return;
    }
    struct feeds *feeds = feed->feeds;
    worker_cancel(worker_of(feed), feed->key);
    timer_stop(&feed->poll);
    timer_stop(&feed->rest);
    if (feed->watch) {
        blocking_query_destroy(feed->watch);
        *feed->slot = clock_now() + QUERY_LIFETIME;
    }

    dict_remove(&feeds->feeds, feed->key);
    roster_clear(&feed->roster);
    free(feed->error);
    free(feed->key);
    free(feed->datacenter_name);
    free(feed->consul_ns);
    free(feed->name);
    free(feed);
}

struct hooks *
feed_hooks(struct feed *feed)
{
    return &feed->hooks;
}

const struct roster *
feed_roster(const struct feed *feed)
{
    return feed->known ? &feed->roster : NULL;
}

const char *
feed_error(const struct feed *feed)
{
    return feed->error;
}
