/* One pod, shop/cart-0, and the Service "cart" that selects it, to be changed and built. */
#pragma once

#include "consul/registration/builder.h"
#include "consul/registration/check.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

struct rig {
    struct sync_options options;
    json_object *objects; /* Holds the three below, and any added. */
    json_object *pod, *service, *ns;
    struct strlist current;

    /* Set by rig_build(). */
    struct node_cache *cache;
    const struct pod *view;
    struct endpoints endpoints;
    struct registrations built;
    struct problems problems;
    json_object *body, *proxy; /* Of the first registration, or NULL. */
    char *summary;             /* "ID,ID" then, for each that failed, " !Service". */
    char *said;                /* A line for each problem: "object reason message". */
};

#define RIG(name, role) __attribute__((cleanup(rig_destroy))) struct rig name = rig_create(role)

struct rig rig_create(enum pod_role);
void rig_destroy(struct rig *);

/* Sets a dotted path to JSON in 'single quotes'. */
void rig_set(json_object *object, const char *path, const char *json);

/* 'key' lacks its consul.hashicorp.com/.  A NULL value removes it. */
void rig_annotate(json_object *object, const char *key, const char *value);
void rig_label(json_object *object, const char *key, const char *value);

/* Adds a copy of the Service under another name, and returns it, borrowed. */
json_object *rig_add_service(struct rig *, const char *name);

/* Sets 'body' and 'proxy' to what the first registration gives under this ID. */
void rig_render(struct rig *, const char *id);

/* Returns 'summary'. */
const char *rig_build(struct rig *);

/* The annotation's value stops the registration, with a problem that holds 'part'. */
#define CHECK_REFUSED(rig, object, key, value, part)                                               \
    do {                                                                                           \
        rig_annotate(object, key, value);                                                          \
        CHECK_STR(rig_build(rig), " !cart");                                                       \
        CHECK_HAS((rig)->said, part);                                                              \
        rig_annotate(object, key, NULL);                                                           \
    } while (0)
