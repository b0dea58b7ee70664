#include "consul/names/claim.h"

#include <stdio.h>
#include <stdlib.h>

#include "consul/names/names.h"
#include "k8s/util/text.h"

struct name_claim
name_claim_copy(const struct name_claim *claim)
{
    struct name_claim copy = *claim;
    copy.name = xstrdup(claim->name);
    copy.consul_ns = xstrdup_or_null(claim->consul_ns);
    copy.owner = (struct object_ref){xstrdup(claim->owner.api_version), xstrdup(claim->owner.kind),
                                     xstrdup(claim->owner.ns), xstrdup(claim->owner.name),
                                     xstrdup_or_null(claim->owner.uid)};
    return copy;
}

void
name_claim_clear(struct name_claim *claim)
{
    const char *strings[] = {claim->name,       claim->consul_ns, claim->owner.api_version,
                             claim->owner.kind, claim->owner.ns,  claim->owner.name,
                             claim->owner.uid};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        free((char *) strings[i]);
    }
}

struct name_verdict
name_verdict_make(enum name_answer answer, enum reason reason, const char *format, ...)
{
    struct name_verdict verdict = {.answer = answer, .reason = reason};
    va_list args;
    va_start(args, format);
    vsnprintf(verdict.message, sizeof verdict.message, format, args);
    va_end(args);
    return verdict;
}

struct name_verdict
name_guard_ask(const struct name_guard *guard, const struct name_claim *claim)
{
    bool reserved = name_is_reserved(claim->name);
    if (reserved && !(claim->in_force && claim->purpose == NAME_FOR_INSTANCES)) {
        AUTO_FREE char *quoted = str_quote(claim->name);
        return name_verdict_make(NAME_REFUSED, REASON_NAME_CONFLICT,
                                 "the Consul name %s is reserved (consul, *-sidecar-proxy and "
                                 "meshlet-* are, whatever " NAMES_ANNOTATION
                                 " says); choose another",
                                 quoted);
    }
    return guard->ask && !reserved ? guard->ask(guard->aux, claim)
                                   : (struct name_verdict){.answer = NAME_ALLOWED};
}
