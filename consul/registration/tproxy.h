/* Transparent proxy: the Service's virtual address, and the probes that Envoy lets through. */
#pragma once

#include "consul/registration/reader.h"
#include "consul/registration/registration.h"

/* Turns the service and its proxy transparent, if that is asked for.  The reader is the pod's.
 * The virtual address comes from 'addressed'. */
void tproxy_apply(struct registration *, const struct registration_input *, struct reader *,
                  const struct endpoint *addressed);
