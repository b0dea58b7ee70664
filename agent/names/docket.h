/* The claims that this agent's jobs have open, each with its last ruling, and when each is heard.
 * Claims to one name are heard one at a time, those in force first and then the oldest. */
#pragma once

#include "agent/names/records.h"

struct docket *docket_create(const struct job_context *, struct name_records *);
void docket_destroy(struct docket *); /* After its inquiries. */

void docket_reconfigure(struct docket *);

/* Counts those who want every record watched: 'change' is 1 or -1. */
void docket_follow(struct docket *, int change);

/* An inquiry is one claim, shared by all who make it.  Returns NULL if nobody does. */
struct name_inquiry *inquiry_find(const struct docket *, const struct name_claim *);

/* Makes the claim once more.  It stays open until inquiry_leave() with the same 'in_force'. */
struct name_inquiry *inquiry_join(struct docket *, const struct name_claim *);
void inquiry_leave(struct name_inquiry *, bool in_force);

/* One who has joined changes its 'in_force' to this. */
void inquiry_set_in_force(struct name_inquiry *, bool in_force);

/* Tells it from every other inquiry that is open. */
const char *inquiry_id(const struct name_inquiry *);

/* Run, with a NULL event, when the verdict may have changed.  A hook may neither join nor leave. */
struct hooks *inquiry_hooks(struct name_inquiry *);

struct name_verdict inquiry_verdict(const struct name_inquiry *);

/* True if it waits for a server that has refused to answer, and so may wait for long. */
bool inquiry_is_stuck(const struct name_inquiry *);

/* What holds of a claim before anything has been read. */
struct name_verdict docket_first_verdict(const struct docket *, const struct name_claim *);
