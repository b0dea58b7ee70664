#include "agent/daemon/report.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/consul/client.h"
#include "agent/lease/leases.h"
#include "agent/net/file.h"
#include "agent/runtime/health.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/queue.h"
#include "agent/settings/config.h"
#include "k8s/json/js.h"

json_object *
report_status(struct agent *agent)
{
    json_object *status = json_object_new_object();
    js_set_string(status, "node", agent->context.settings->node_name);
    js_set_string(status, "role", config_value(agent->context.config, "agent.role"));
    js_set_string(status, "version", PACKAGE_VERSION);
    js_set_bool(status, "healthy", health_is_good(agent->context.health));
    js_set_bool(status, "synced", agent_synced(agent));
    js_set_bool(status, "ready", agent_ready(agent));
    js_set_bool(status, "dry_run", agent->context.settings->dry_run);
    js_set_int(status, "pending_writes", (int64_t) work_queue_pending(agent->context.queue));
    js_set(status, "components", health_to_json(agent->context.health));

    json_object *counts = js_ensure_object(status, "counts");
    js_set_int(counts, "consul_token_expiry_seconds",
               consul_client_token_expiry(agent->context.consul) / 1000);
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->count) {
            job->type->count(job->state, counts);
        }
    }

    AUTO_PROBLEMS struct problems problems = {0};
    problem_set_collect(agent->context.problem_set, &problems);
    js_set(status, "problems", problems_to_json(&problems));
    return status;
}

static void
put_gauge(struct text *out, const char *name, const char *help, double value)
{
    metrics_put_family(out, name, "gauge", help);
    metrics_put_sample(out, name, value, NULL);
}

static void
put_components(struct text *out, json_object *components)
{
    const char *name = "meshlet_component_state";
    metrics_put_family(out, name, "gauge", "1 for the state that each component is in.");
    JS_FOR_EACH (component, components) {
        metrics_put_sample(out, name, 1, "component", js_string(component, "name"), "state",
                           js_string(component, "state"), NULL);
    }
}

static void
put_counts(struct text *out, json_object *counts)
{
    JS_FOR_EACH_FIELD (count, counts) {
        AUTO_FREE char *name = xasprintf("meshlet_%s", count.name);
        AUTO_FREE char *help = xasprintf("The status's count of %s.", count.name);
        put_gauge(out, name, help, js_double(count.value, "", 0));
    }
}

static void
put_problems(struct text *out, json_object *problems)
{
    put_gauge(out, "meshlet_problems", "Problems that stand now.", (double) js_length(problems));

    AUTO_JSON json_object *reasons = json_object_new_object();
    JS_FOR_EACH (problem, problems) {
        const char *reason = js_string(problem, "reason");
        js_set_int(reasons, reason, js_int(js_field(reasons, reason), "", 0) + 1);
    }
    const char *name = "meshlet_problems_by_reason";
    metrics_put_family(out, name, "gauge", "Problems that stand now, by their reason.");
    JS_FOR_EACH_FIELD (reason, reasons) {
        metrics_put_sample(out, name, js_double(reason.value, "", 0), "reason", reason.name, NULL);
    }
}

static void
put_leases(struct text *out, const struct agent *agent)
{
    AUTO_JSON json_object *leases = leases_to_json(agent->context.leases);
    double held = 0;
    JS_FOR_EACH (lease, leases) {
        held += js_bool(lease, "held", false);
    }
    put_gauge(out, "meshlet_leases_wanted", "Leases that this node stands for.",
              (double) js_length(leases));
    put_gauge(out, "meshlet_leases_held", "Leases that this node holds.", held);
}

static double
seconds_of(struct timeval time)
{
    return (double) time.tv_sec + (double) time.tv_usec / 1e6;
}

static void
put_process(struct text *out)
{
    AUTO_TEXT struct text statm = {0};
    AUTO_FREE char *error = file_read("/proc/self/statm", 1024, &statm);
    if (!error) {
        char *rest;
        double page = (double) sysconf(_SC_PAGESIZE);
        put_gauge(out, "process_virtual_memory_bytes", "Virtual memory size in bytes.",
                  page * strtod(text_cstr(&statm), &rest));
        put_gauge(out, "process_resident_memory_bytes", "Resident memory size in bytes.",
                  page * strtod(rest, NULL));
    }

    struct rusage usage;
    if (!getrusage(RUSAGE_SELF, &usage)) {
        const char *name = "process_cpu_seconds_total";
        metrics_put_family(out, name, "counter", "User and system CPU time spent, in seconds.");
        metrics_put_sample(out, name, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime),
                           NULL);
    }
}

void
report_metrics(struct agent *agent, struct text *out)
{
    static const char *const gauges[][2] = {
        {"healthy", "0 while a needed server is failing."},
        {"synced", "1 once every job has looked at everything."},
        {"ready", "1 once Consul has accepted the first sync."},
        {"dry_run", "1 while sync.dry_run is on."},
    };

    metrics_put_family(out, "meshlet_build_info", "gauge", "Always 1.");
    metrics_put_sample(out, "meshlet_build_info", 1, "version", PACKAGE_VERSION, NULL);

    AUTO_JSON json_object *status = report_status(agent);
    metrics_put_family(out, "meshlet_role", "gauge", "1 for agent.role.");
    metrics_put_sample(out, "meshlet_role", 1, "role", js_string(status, "role"), NULL);
    for (size_t i = 0; i < ARRAY_SIZE(gauges); i++) {
        AUTO_FREE char *name = xasprintf("meshlet_%s", gauges[i][0]);
        put_gauge(out, name, gauges[i][1], js_bool(status, gauges[i][0], false));
    }
    put_gauge(out, "meshlet_pending_writes", "Objects with a write waiting, running or to retry.",
              js_double(status, "pending_writes", 0));
    put_components(out, js_array(status, "components"));
    put_counts(out, js_object(status, "counts"));
    put_problems(out, js_array(status, "problems"));
    put_leases(out, agent);
    metrics_render(agent->context.metrics, out);
    put_process(out);
}
