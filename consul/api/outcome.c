#include "consul/api/outcome.h"

#include <string.h>

#include "k8s/util/mem.h"

/* Invalid content is a 500, and so is trouble between an agent and its servers.  Only the words
 * tell them apart. */
static bool
is_passing(const char *error)
{
    static const char *const phrases[] = {
        "No cluster leader",
        "No known Consul servers",
        "No path to datacenter",
        "Raft leader not found",
        "node is not the leader",
        "leadership lost",
        "leadership transfer",
        "Not ready to serve",
        "rpc error getting client",
        "connection re",
        "connection is shut",
        "broken pipe",
        "i/o timeout",
        "i/o deadline",
        "timed out",
        ": EOF",
        "unexpected EOF",
        "stream closed",
        "session shutdown",
        "rate limit",
        "ACL not found",
    };
    for (size_t i = 0; i < ARRAY_SIZE(phrases); i++) {
        if (strstr(error, phrases[i])) {
            return true;
        }
    }
    return false;
}

enum outcome
consul_outcome(int status, const char *error)
{
    if (!error) {
        return OUTCOME_OK;
    } else if (status < 400 || status == 408 || status == 429 || status > 500 ||
               is_passing(error)) {
        return OUTCOME_RETRY;
    } else if (status == 401 || status == 403) {
        return OUTCOME_FORBIDDEN;
    }
    return status == 404 ? OUTCOME_ABSENT : OUTCOME_REFUSED;
}
