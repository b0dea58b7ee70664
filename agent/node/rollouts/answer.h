/* Keeps the status of one Rollout's TrafficIntent at the leader's answer. */
#pragma once

#include "agent/job/job.h"
#include "agent/runtime/queue.h"
#include "k8s/argo/intent.h"

/* 'may_write' is asked before each write.  'changed' runs when the error has. */
struct answerer *answerer_create(const struct job_context *, bool (*may_write)(void *aux),
                                 void (*changed)(void *aux), void *aux);
void answerer_destroy(struct answerer *);

/* 'intent' is the version that the answer is about.  With a NULL answer, none is given for now. */
void answerer_set(struct answerer *, json_object *intent, const struct intent_answer *);

/* Takes NULL. */
struct work_error answerer_error(const struct answerer *);
