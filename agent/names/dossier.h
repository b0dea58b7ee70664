/* What has lately been found out about one name, and the requests that find out more or put a
 * holder on record.  It is kept only while some claim to the name awaits a ruling. */
#pragma once

#include "agent/kube/informer.h"
#include "agent/names/records.h"
#include "agent/runtime/queue.h"
#include "consul/names/ruling.h"

/* The strings must outlive it. */
struct dossier *dossier_create(const struct job_context *, struct name_records *, const char *key);
void dossier_destroy(struct dossier *); /* After any turn that it has a request in. */

/* Forgets what was learnt before 'cutoff': all of it, or only what Kubernetes said. */
void dossier_expire(struct dossier *, int64_t cutoff, bool catalog_too);

/* Takes 'use' over. */
void dossier_take_catalog(struct dossier *, struct name_use *use);

enum dossier_result {
    DOSSIER_ASKING, /* A request is under way, which will end the turn: try again in the next. */
    DOSSIER_NEEDS_CATALOG,
    DOSSIER_REFUSED,
    DOSSIER_RECORDED,

    /* The rest allow the claim, although it is not on record. */
    DOSSIER_UNRECORDED,  /* There are no records, or it holds nothing, or this is a dry run. */
    DOSSIER_OVER_BUDGET, /* Its namespace holds too much. */
    DOSSIER_UNWRITABLE,  /* Kubernetes does not take the record. */
};

struct dossier_query {
    const struct name_claim *claim;
    const struct strlist *unrecorded; /* As in struct name_evidence. */
    const struct informer *all;       /* A cache of every record, or NULL. */
    bool may_write;
};

/* Takes the claim one step on, within the turn 'item'.  Stores the cause of a refusal, a full
 * budget or an unwritable record in '*why', which the caller frees. */
enum dossier_result dossier_advance(struct dossier *, const struct dossier_query *,
                                    struct work_item *item, char **why);
