/* A list of parties to tell when something has changed. */
#pragma once

/* All zeroes is empty. */
struct hooks {
    struct hook *list;
};

/* Embedded in the listener. */
struct hook {
    struct hook *prev, *next;
    struct hooks *hooks;
    void (*run)(void *aux, const void *event);
    void *aux;
};

void hook_add(struct hook *, struct hooks *, void (*run)(void *aux, const void *event), void *aux);

/* Accepts a hook that is all zeroes.  A running hook may remove itself, but no other. */
void hook_remove(struct hook *);

void hooks_run(struct hooks *, const void *event);
