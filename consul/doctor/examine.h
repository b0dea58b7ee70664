/* "meshlet doctor": from a snapshot to what is wrong.  What the snapshot does not know is never a
 * symptom. */
#pragma once

#include "consul/doctor/snapshot.h"
#include "consul/doctor/symptom.h"

/* Appends to 'skipped' what it could not judge. */
void examine_snapshot(const struct snapshot *, struct symptoms *, struct strlist *skipped);
