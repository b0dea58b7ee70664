/* The annotation connect-service-upstreams, in its unlabelled and labelled forms. */
#pragma once

#include "consul/registration/reader.h"
#include "consul/registration/registration.h"

/* Adds them to the registration's proxy.  The reader is the pod's. */
void upstreams_add(struct registration *, const struct registration_input *, struct reader *);
