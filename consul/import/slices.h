/* The EndpointSlices of one import: the fewest writes that make them say what a roster does.
 *
 * An endpoint stays in the slice that has it, and a new one goes where there is room, by preference
 * in a slice that changes anyway.  So one instance's change rewrites one slice, and what is right
 * already is never written, whoever laid it out. */
#pragma once

#include "consul/import/request.h"
#include "consul/import/roster.h"

#define IMPORT_SLICE_ENDPOINTS 100
#define IMPORT_SLICES_SELECTOR SLICE_MANAGER_LABEL "=" SLICE_MESHLET

struct import_endpoint {
    char *address;
    bool ready, serving;
};

/* A slice that is labelled as ours. */
struct import_slice {
    struct meta meta;
    char *service; /* By its label. */
    char *source;  /* The Consul name that it was filled from. */
    enum ip_family family;
    int port;
    char *port_name, *protocol;
    uint64_t frame; /* A hash of all that we set, but for the endpoints. */
    struct import_endpoint *endpoints;
    size_t n_endpoints, n_ready;
};

extern const struct view_class import_slice_view;

/* How many of its endpoints get the clients of the Service's first port.  A slice that could not be
 * kept in step may have ready ones that do not. */
size_t import_slice_serving(const struct import_slice *, const struct import_request *);

struct slice_write {
    char *name;
    json_object *body; /* For a deletion, the DeleteOptions. */
    enum {
        SLICE_CREATE,
        SLICE_UPDATE,
        SLICE_DELETE
    } verb;
};

/* All zeroes is empty. */
struct slice_plan {
    struct slice_write *writes; /* Those that add an endpoint come first. */
    size_t n_writes;
    size_t n_slices, n_endpoints; /* Once they are made. */
};

#define AUTO_SLICE_PLAN __attribute__((cleanup(slice_plan_clear)))

/* 'slices' has the import's struct import_slice, by name.  No new one gets a name that is a key of
 * 'taken'.  Instances that are left out are filed as a problem. */
struct slice_plan slice_plan_create(const struct import_request *, const struct roster *,
                                    const struct dict *slices, const struct dict *taken,
                                    struct problems *);

/* Appends the deletion of a slice. */
void slice_plan_delete(struct slice_plan *, const struct import_slice *);
void slice_plan_clear(struct slice_plan *);
