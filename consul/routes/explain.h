/* What "meshlet routes" and "meshlet explain httproute" show.  The caller owns each result. */
#pragma once

#include "consul/routes/plan.h"

/* A row for each parent of each route. */
json_object *routes_to_json(const struct route_plan *, const struct route_inputs *);

/* Compiles afresh, with a trace of this route.  'previous' is as for route_plan_compile(). */
void route_explain(json_object *explanation, const struct httproute *, struct route_inputs,
                   const struct route_plan *previous);

/* For a node that does not lead: from the status in the route's JSON. */
void route_explain_status(json_object *explanation, json_object *route);

/* 'why' it cannot be read; NULL if it does not exist. */
void route_explain_unknown(json_object *explanation, const char *why);
