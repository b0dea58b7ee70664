/* A list may come from a stale cache, and a watch may have stalled.  So unless a watch has shown
 * the pod to end, nothing is removed until live reads agree with what our caches say of the pod, of
 * its Service and, for a Service without a selector, of its slices.  If they do not, a watch is
 * about to bring the news, and the pod is planned again. */
#pragma once

#include "agent/job/job.h"
#include "agent/runtime/queue.h"
#include "consul/sync/instance.h"

/* One for each pod.  'job' is who its problems are filed under. */
struct confirmer *confirmer_create(const struct job_context *, const char *job);
void confirmer_destroy(struct confirmer *);

/* Something about the pod has changed, so what was confirmed no longer counts. */
void confirmer_note_event(struct confirmer *);

/* A watch has shown the pod of this UID to be deleted or finished. */
void confirmer_note_end(struct confirmer *, const char *uid);

/* The pod has no call to make.  'settled' says that it has none left to retry either. */
void confirmer_rest(struct confirmer *, bool settled);

bool confirmer_allows(const struct confirmer *, const struct instance *);

/* Makes the reads, and ends the work item. */
void confirmer_start(struct confirmer *, struct work_item *, const struct instance *);

/* Adds why a removal is stuck, if one is still 'wanted'; else forgets that. */
void confirmer_report(struct confirmer *, bool wanted, struct problems *);
