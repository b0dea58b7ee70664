/* Where RE2's releases differ, this takes only what the old ones do too. */
#include "k8s/util/re2.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/util/strlist.h"
#include "k8s/util/text.h"

#define MAX_REPEAT 1000 /* Also of nested counts, multiplied. */
#define MAX_NESTING 200
#define MAX_RUNE 0x10ffff

static const char posix_classes[] =
    " alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit ";

/* Every general category, and the scripts in wide use. */
static const char unicode_classes[] =
    " Any C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm"
    " So Z Zl Zp Zs Arabic Armenian Bengali Bopomofo Braille Cherokee Common Coptic Cyrillic"
    " Devanagari Ethiopic Georgian Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Inherited"
    " Kannada Katakana Khmer Lao Latin Malayalam Mongolian Myanmar Oriya Sinhala Syriac Tagalog"
    " Tamil Telugu Thaana Thai Tibetan Tifinagh Yi ";

struct scan {
    const char *at;
    const char *error;
    struct strlist group_names;
};

static void
fail(struct scan *scan, const char *error)
{
    scan->error = scan->error ? scan->error : error;
    scan->at = "";
}

static bool
take(struct scan *scan, const char *prefix)
{
    const char *rest = str_after(scan->at, prefix);
    scan->at = rest ? rest : scan->at;
    return rest != NULL;
}

static bool
is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool
is_listed(const char *list, const char *word, size_t length)
{
    AUTO_FREE char *padded = xasprintf(" %.*s ", (int) length, word);
    return !memchr(word, ' ', length) && strstr(list, padded);
}

static long
scan_rune(struct scan *scan)
{
    unsigned char first = (unsigned char) *scan->at++;
    int more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : first >= 0xc2 ? 1 : 0;
    long rune = more ? first & (0x3f >> more) : first;
    bool valid = first < 0x80 || (more && first <= 0xf4);
    for (; valid && more; more--) {
        valid = (*scan->at & 0xc0) == 0x80;
        rune = valid ? rune << 6 | (*scan->at++ & 0x3f) : 0;
    }
    if (!valid) {
        fail(scan, "invalid UTF-8");
    }
    return rune;
}

/* Takes up to 'most' digits.  Returns -1 if there are fewer than 'least'. */
static long
scan_digits(struct scan *scan, int base, size_t least, size_t most)
{
    long value = 0;
    size_t n = 0;
    for (; n < most && isxdigit((unsigned char) *scan->at); n++, scan->at++) {
        int digit = isdigit((unsigned char) *scan->at) ? *scan->at - '0' : (*scan->at | 32) - 87;
        if (digit >= base) {
            break;
        }
        value = MIN(value * base + digit, MAX_RUNE + 1);
    }
    return n < least ? -1 : value;
}

/* After a backslash: an escape that stands for one character. */
static long
scan_escaped_rune(struct scan *scan)
{
    static const char letters[] = "afnrtv", meanings[] = "\a\f\n\r\t\v";
    char c = *scan->at;
    long rune = -1;
    if (c == '0' || (is_one_of(c, "1234567") && is_one_of(scan->at[1], "01234567"))) {
        rune = scan_digits(scan, 8, 1, 3);
    } else if (take(scan, "x{")) {
        rune = scan_digits(scan, 16, 1, SIZE_MAX);
        rune = take(scan, "}") && rune <= MAX_RUNE ? rune : -1;
    } else if (take(scan, "x")) {
        rune = scan_digits(scan, 16, 2, 2);
    } else if (is_one_of(c, letters)) {
        rune = (unsigned char) meanings[strchr(letters, *scan->at++) - letters];
    } else if (c && !(c & 0x80) && !isalnum((unsigned char) c)) {
        rune = (unsigned char) *scan->at++;
    }
    if (rune < 0) {
        fail(scan, !c                           ? "trailing backslash"
                   : isdigit((unsigned char) c) ? "RE2 has no backreferences"
                                                : "invalid escape sequence");
    }
    return rune;
}

/* Takes \d, \pL, \p{Greek} and their like, if one is next. */
static bool
scan_class_escape(struct scan *scan)
{
    if (scan->at[0] != '\\' || !is_one_of(scan->at[1], "dDsSwWpP")) {
        return false;
    }
    scan->at += 2;
    if (is_one_of(scan->at[-1], "pP")) {
        bool braced = take(scan, "{^") || take(scan, "{");
        size_t length = braced ? strcspn(scan->at, "}") : *scan->at != '\0';
        bool known = is_listed(unicode_classes, scan->at, length);
        scan->at += length;
        if (!known || (braced && !take(scan, "}"))) {
            fail(scan, "unknown Unicode class");
        }
    }
    return true;
}

static bool
scan_posix_class(struct scan *scan)
{
    const char *name = str_after(scan->at, "[:");
    const char *end = name ? strstr(name, ":]") : NULL;
    if (end) {
        name += *name == '^';
        scan->at = end + 2;
        if (!is_listed(posix_classes, name, (size_t) (end - name))) {
            fail(scan, "unknown character class");
        }
    }
    return end != NULL;
}

static long
scan_literal(struct scan *scan)
{
    return take(scan, "\\") ? scan_escaped_rune(scan) : scan_rune(scan);
}

/* After "[". */
static void
scan_class(struct scan *scan)
{
    take(scan, "^");
    for (bool first = true; *scan->at && (first || *scan->at != ']'); first = false) {
        if (scan_posix_class(scan) || scan_class_escape(scan)) {
            continue;
        }
        long low = scan_literal(scan);
        if (scan->at[0] == '-' && scan->at[1] && scan->at[1] != ']') {
            scan->at++;
            if (scan_literal(scan) < low) {
                fail(scan, "invalid character class range");
            }
        }
    }
    if (!take(scan, "]")) {
        fail(scan, "missing ]");
    }
}

static long
scan_count(struct scan *scan)
{
    bool padded = scan->at[0] == '0' && isdigit((unsigned char) scan->at[1]);
    return padded ? -1 : scan_digits(scan, 10, 1, 9);
}

/* Takes a repetition and returns how many copies it makes; or returns 0 if none is next.  A brace
 * that opens no well-formed count is a literal. */
static long
scan_repeat(struct scan *scan)
{
    const char *start = scan->at;
    long low = 1, high = 1;
    if (take(scan, "{")) {
        low = high = scan_count(scan);
        if (take(scan, ",") && *scan->at != '}') {
            high = scan_count(scan);
        }
        if (low < 0 || high < 0 || !take(scan, "}")) {
            scan->at = start;
            return 0;
        }
    } else if (!take(scan, "*") && !take(scan, "+") && !take(scan, "?")) {
        return 0;
    }
    take(scan, "?");
    if (high < low) {
        fail(scan, "invalid repeat count");
    }
    return MAX(high, 1);
}

static void
scan_group_name(struct scan *scan)
{
    const char *start = scan->at;
    while (isalnum((unsigned char) *scan->at) || *scan->at == '_') {
        scan->at++;
    }
    AUTO_FREE char *name = xmemdup0(start, (size_t) (scan->at - start));
    if (!*name || !take(scan, ">") || !strlist_add_new(&scan->group_names, name)) {
        fail(scan, "invalid or repeated group name");
    }
}

/* After "(".  Returns false for "(?i)" and its like, which open no group. */
static bool
scan_group_start(struct scan *scan)
{
    if (take(scan, "?P<")) {
        scan_group_name(scan);
    } else if (take(scan, "?")) {
        scan->at += strspn(scan->at, "imsU");
        if (scan->at[0] == '-' && is_one_of(scan->at[1], "imsU")) {
            scan->at += 1 + strspn(scan->at + 1, "imsU");
        }
        if (take(scan, ")")) {
            return false;
        } else if (!take(scan, ":")) {
            fail(scan, "unsupported syntax after (?; RE2 has no lookaround");
        }
    }
    return true;
}

static long scan_alternatives(struct scan *, int depth);

/* Takes one operand, and returns the most copies that the repetitions within it make of anything.
 * Returns 0 for what leaves no operand behind. */
static long
scan_operand(struct scan *scan, int depth)
{
    if (take(scan, "(")) {
        if (!scan_group_start(scan)) {
            return 0;
        }
        long copies = scan_alternatives(scan, depth + 1);
        if (!take(scan, ")")) {
            fail(scan, "missing )");
        }
        return copies;
    } else if (take(scan, "\\Q")) {
        const char *start = scan->at, *end = strstr(start, "\\E");
        scan->at = end ? end + 2 : start + strlen(start);
        return *start && end != start;
    } else if (take(scan, "[")) {
        scan_class(scan);
    } else if (scan->at[0] == '\\' && is_one_of(scan->at[1], "AbBCz")) {
        scan->at += 2;
    } else if (!scan_class_escape(scan)) {
        scan_literal(scan);
    }
    return 1;
}

static long
scan_alternatives(struct scan *scan, int depth)
{
    if (depth > MAX_NESTING) {
        fail(scan, "groups nest too deeply");
    }
    long most = 1, last = 0;
    bool repeated = false;
    while (*scan->at && *scan->at != ')') {
        long count = scan_repeat(scan);
        if (count) {
            if (!last || repeated) {
                fail(scan, last ? "repetition of a repetition" : "nothing to repeat");
            } else if ((last *= count) > MAX_REPEAT) {
                fail(scan, "repeats more than 1000 times");
            }
        } else if (take(scan, "|")) {
            last = 0;
        } else {
            long copies = scan_operand(scan, depth);
            last = copies ? copies : last;
        }
        repeated = count > 0;
        most = MAX(most, last);
    }
    return most;
}

const char *
re2_check(const char *pattern)
{
    struct scan scan = {.at = pattern};
    scan_alternatives(&scan, 0);
    if (*scan.at) {
        fail(&scan, "unexpected )");
    }
    strlist_clear(&scan.group_names);
    return scan.error;
}
