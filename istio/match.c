#include "istio/match.h"

#include <string.h>
#include <strings.h>

#include "k8s/util/text.h"

json_object *
match_from_step(json_object *replayed)
{
    json_object *matches = js_copy(js_array(replayed, "match"));
    JS_FOR_EACH (match, matches) {
        if (js_field(match, "path")) {
            js_set(match, "uri", json_object_get(js_field(match, "path")));
            js_unset(match, "path");
        }
    }
    return matches;
}

/* In rising order of trouble. */
enum overlap {
    OVERLAP_SOME,
    OVERLAP_UNKNOWN,
    OVERLAP_NONE,
};

static const char *
literal_of(json_object *condition)
{
    const char *exact = js_string(condition, "exact");
    return exact ? exact : js_string(condition, "prefix");
}

/* True if 'wide' is known to take all that 'narrow' does.  Each is an {exact|prefix|regex}. */
static bool
covers(json_object *wide, json_object *narrow, bool is_uri, bool ignore_case)
{
    const char *prefix = js_string(wide, "prefix"), *literal = literal_of(narrow);
    int (*compare)(const char *, const char *, size_t) = ignore_case ? strncasecmp : strncmp;
    if (!literal_of(wide)) {
        const char *regex = js_string(wide, "regex");
        return !regex || str_eq(regex, ".*") || js_equal(wide, narrow);
    }
    if (!literal) {
        return is_uri && str_eq(prefix, "/");
    }
    return prefix ? !compare(literal, prefix, strlen(prefix))
                  : js_field(narrow, "exact") &&
                        !compare(literal, literal_of(wide), strlen(literal) + 1);
}

/* Makes the field of 'holder' ask for 'wanted' too. */
static enum overlap
require(json_object *holder, const char *field, json_object *wanted, bool is_uri)
{
    json_object *own = js_field(holder, field);
    bool ignore_case = is_uri && js_bool(holder, "ignoreUriCase", false);
    if (covers(own, wanted, is_uri, ignore_case)) {
        js_set(holder, field, js_copy(wanted));
    } else if (!covers(wanted, own, is_uri, ignore_case)) {
        return literal_of(own) && literal_of(wanted) ? OVERLAP_NONE : OVERLAP_UNKNOWN;
    }
    return OVERLAP_SOME;
}

static enum overlap
require_all(json_object *match, json_object *inner, const char **conflict)
{
    enum overlap worst = OVERLAP_SOME;
    JS_FOR_EACH_FIELD (part, inner) {
        enum overlap overlap = OVERLAP_SOME;
        if (str_eq(part.name, "headers")) {
            JS_FOR_EACH_FIELD (header, part.value) {
                enum overlap its =
                    require(js_ensure_object(match, "headers"), header.name, header.value, false);
                overlap = MAX(overlap, its);
            }
        } else {
            overlap = require(match, part.name, part.value, str_eq(part.name, "uri"));
        }
        if (overlap == OVERLAP_UNKNOWN) {
            *conflict = part.name;
        }
        worst = MAX(worst, overlap);
    }
    return worst;
}

json_object *
match_narrow(json_object *outer, json_object *inner, const char **conflict)
{
    AUTO_JSON json_object *matches = json_object_new_array();
    for (size_t i = 0; i < MAX(js_length(outer), 1); i++) {
        json_object *base = js_object(js_at(outer, i), "");
        JS_FOR_EACH (wanted, inner) {
            AUTO_JSON json_object *match = base ? js_copy(base) : json_object_new_object();
            enum overlap overlap = require_all(match, wanted, conflict);
            if (overlap == OVERLAP_UNKNOWN) {
                return NULL;
            }
            if (overlap == OVERLAP_SOME) {
                js_append(matches, STEAL(match));
            }
        }
    }
    return STEAL(matches);
}
