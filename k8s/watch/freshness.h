/* How far a cache can be relied on.  docs/architecture.md says what each job may do with each. */
#pragma once

/* In rising order of trust. */
enum freshness {
    FRESHNESS_UNKNOWN, /* It has never been filled, so what it lacks may well exist. */
    FRESHNESS_STALE,   /* It was whole once, but changes are not reaching it. */
    FRESHNESS_CURRENT, /* It follows the server, which may have said that the kind is not served. */
};
