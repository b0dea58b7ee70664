/* Istio as a back end of Rollouts' routing. */
#pragma once

#include "istio/routing.h"

extern const struct routing_backend istio_backend;
