/* Istio as a back end of Rollouts' routing. */
#pragma once

#include "k8s/argo/routing.h"

extern const struct routing_backend istio_backend;
