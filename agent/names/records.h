/* Whether ConsulNames can be had at all, which is what the "names" component says; and the requests
 * about them that nodes and the leader share. */
#pragma once

#include "agent/job/job.h"
#include "agent/kube/client.h"
#include "consul/names/audit.h"

extern const struct kube_kind name_records_kind;

struct name_records *name_records_create(const struct job_context *);
void name_records_destroy(struct name_records *);

/* Why the records cannot be read: the CRD or the right is missing.  NULL if they can, or may. */
const char *name_records_lack(const struct name_records *);

/* True once a read has been answered, and nothing is lacking. */
bool name_records_served(const struct name_records *);

/* Run from the loop, with a NULL event, when one of those answers has changed. */
struct hooks *name_records_hooks(struct name_records *);

/* Takes the reply to any read of one record. */
void name_records_note_read(struct name_records *, const struct kube_reply *);

/* Why a record that is needed cannot be written, or NULL once there is none such. */
void name_records_note_refusal(struct name_records *, const char *error);

/* Sends a write that name_audit_tidy() has asked for. */
void name_record_send_tidying(struct kube *, struct calls *, const char *key, enum name_tidying,
                              json_object *body, kube_done_fn *, void *aux);

/* A live read of a holder's object.  Returns false, and calls nothing, if this agent's role has no
 * right to its kind. */
bool name_holder_look_up(const struct job_context *, struct calls *, const struct name_holder *,
                         kube_done_fn *, void *aux);

/* True only if the reply proves that the object with this UID exists no more. */
bool name_holder_is_gone(const struct kube_reply *, const char *uid);
