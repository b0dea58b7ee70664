#include "agent/lease/script.h"

#include <inttypes.h>

#include "k8s/util/mem.h"

/* It is sent whole each time, so that there is no script cache to lose in a restart or failover.
 *
 * SET comes first even for a standby: that is how it learns of READONLY.  The two pcall()s keep a
 * key of the wrong type, or a user who may not publish, from failing the other leases. */
static const char script[] =
    "local us, ttl, channel, answer = ARGV[1], ARGV[2], ARGV[3], {}\n"
    "for i, key in ipairs(KEYS) do\n"
    "  local step, name = ARGV[2 * i + 2], ARGV[2 * i + 3]\n"
    "  if step == 'take' then redis.call('SET', key, us, 'NX', 'PX', ttl) end\n"
    "  local value = redis.pcall('GET', key)\n"
    "  if value == us and step == 'take' then\n"
    "    redis.call('PEXPIRE', key, ttl)\n"
    "  elseif value == us and step == 'release' then\n"
    "    redis.call('DEL', key)\n"
    "    redis.pcall('PUBLISH', channel, name)\n"
    "    value = ''\n"
    "  end\n"
    "  answer[2 * i - 1] = type(value) == 'string' and value:sub(1, 512) or ''\n"
    "  answer[2 * i] = redis.call('PTTL', key)\n"
    "end\n"
    "return answer\n";

char *
lease_script_key(const char *prefix, const char *lease)
{
    return xasprintf("%s:lease:%s", prefix, lease);
}

char *
lease_script_channel(const char *prefix)
{
    return xasprintf("%s:released", prefix);
}

void
lease_script_command(const struct lease_fsm *fsm, const char *prefix, struct strlist *words)
{
    static const char *const steps[] = {
        [CLAIM_TAKE] = "take", [CLAIM_RELEASE] = "release", [CLAIM_LOOK] = "look"};

    AUTO_STRLIST struct strlist keys = {0};
    AUTO_STRLIST struct strlist arguments = {0};
    DICT_FOR_EACH (entry, &fsm->claims) {
        const struct lease_claim *claim = entry->value;
        if (claim->step != CLAIM_REST) {
            strlist_take(&keys, lease_script_key(prefix, claim->name));
            strlist_add(&arguments, steps[claim->step]);
            strlist_add(&arguments, claim->name);
        }
    }

    strlist_add(words, "EVAL");
    strlist_add(words, script);
    strlist_take(words, xasprintf("%zu", keys.count));
    strlist_extend(words, &keys);
    strlist_add(words, fsm->value);
    strlist_take(words, xasprintf("%" PRId64, fsm->ttl));
    strlist_take(words, lease_script_channel(prefix));
    strlist_extend(words, &arguments);
}
