#include "agent/runtime/health.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

struct component {
    struct component *prev, *next;
    char *name;
    enum component_state state;
    bool has_started;
    char *detail;
    char *last_error;
    int64_t last_success, last_error_time; /* On the wall clock; 0 for never. */
};

struct health {
    struct component *components;
};

static const char *
state_name(const struct component *component, enum component_state state)
{
    static const char *const names[] = {
        [COMPONENT_STARTING] = "starting", [COMPONENT_OK] = "ok",
        [COMPONENT_FAILING] = "failing",   [COMPONENT_OFF] = "off",
        [COMPONENT_IDLE] = "idle",         [COMPONENT_STANDBY] = "standby",
        [COMPONENT_YIELDING] = "yielding",
    };
    return state == COMPONENT_STARTING && component->has_started ? "waiting" : names[state];
}

struct health *
health_create(void)
{
    return xcalloc(1, sizeof(struct health));
}

void
health_destroy(struct health *health)
{
    if (!health) {
        return;
    }
    struct component *component, *next;
    DL_FOREACH_SAFE (health->components, component, next) {
        free(component->name);
        free(component->detail);
        free(component->last_error);
        free(component);
    }
    free(health);
}

bool
health_is_good(const struct health *health)
{
    const struct component *component;
    DL_FOREACH (health->components, component) {
        if (component->state == COMPONENT_FAILING) {
            return false;
        }
    }
    return true;
}

static void
set_time(json_object *item, const char *name, int64_t wall)
{
    AUTO_FREE char *time = wall ? scalar_format_time(wall) : NULL;
    js_set_string(item, name, time);
}

json_object *
health_to_json(const struct health *health)
{
    json_object *array = json_object_new_array();
    const struct component *component;
    DL_FOREACH (health->components, component) {
        json_object *item = js_append_object(array);
        js_set_string(item, "name", component->name);
        js_set_string(item, "state", state_name(component, component->state));
        js_set_string(item, "detail", component->detail);
        set_time(item, "last_success", component->last_success);
        js_set_string(item, "last_error", component->last_error);
        set_time(item, "last_error_time", component->last_error_time);
    }
    return array;
}

struct component *
health_add(struct health *health, const char *name)
{
    if (!health) {
        return NULL;
    }
    struct component *component = xcalloc(1, sizeof *component);
    component->name = xstrdup(name);
    component->detail = xstrdup("");
    DL_APPEND(health->components, component);
    return component;
}

/* Retries of one failure differ in their numbers, as in "after 12 ms". */
static bool
same_but_for_numbers(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a) {
            return *a == *b;
        }
    }
}

static void
log_change(const struct component *component, enum component_state state, const char *detail)
{
    if (state == component->state &&
        (state == COMPONENT_OK || same_but_for_numbers(detail, component->detail))) {
        return;
    }
    enum log_level level = LOG_LEVEL_INFO;
    if (state == COMPONENT_FAILING) {
        level = LOG_LEVEL_WARN;
    } else if (state == COMPONENT_STARTING) {
        level = LOG_LEVEL_DEBUG;
    }
    LOG_AT(level, "%s is %s%s%s", component->name, state_name(component, state),
           *detail ? ": " : "", detail);
}

void
component_set(struct component *component, enum component_state state, const char *format, ...)
{
    if (!component) {
        return;
    }
    va_list args;
    va_start(args, format);
    char *detail = xvasprintf(format, args);
    va_end(args);

    log_change(component, state, detail);
    component->state = state;
    component->has_started |= state != COMPONENT_STARTING;
    xreplace(&component->detail, detail);
    if (state == COMPONENT_OK) {
        component->last_success = clock_wall();
    } else if (state == COMPONENT_FAILING) {
        xreplace(&component->last_error, xstrdup(detail));
        component->last_error_time = clock_wall();
    }
}
