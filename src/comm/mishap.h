/* Whether a job can still end by itself, and if not, which rank is to blame. It is only reasoning
 * over what the ranks last said; watch.h does the listening. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A rank that has failed waits this long for the others to fail too, or to notice. */
#define FAILURE_GRACE_S 5.0

/* What a rank says of itself, several times a second. */
struct pulse {
    uint64_t host_calls;   /* collectives that it has entered on the host */
    uint64_t device_calls; /* and on its device, since the last of those */
    bool is_inside;        /* the latest has not returned */
    bool has_enqueued;     /* the latest went to a GPU, which may still be waiting in it */
    char latest[64];       /* "all_reduce along the replica axis" */
    enum status status;    /* not STATUS_OK once it has failed, until the others know */
    struct error failure;
};

/* A rank as its watcher knows it. Times are on the watcher's clock. */
struct vitals {
    const char *host;
    struct pulse pulse;
    double heard_s;
    double moved_s;  /* when it last entered or left a collective */
    double failed_s; /* when its failure was first heard of */
};

struct moment {
    double now_s;
    double timeout_s;   /* the longest that ranks may wait with none of them getting on */
    double signalled_s; /* when the watcher got SIGTERM, which a kill may follow; else NaN */
};

enum mishap_kind {
    MISHAP_SILENT, /* dead, frozen or cut off */
    MISHAP_HUNG,
    MISHAP_FAILED,
};

struct mishap {
    enum mishap_kind kind;
    enum status status; /* of a failure */
    struct error reason;
};

/* `ranks` starts at rank 0. With a `count` of 1, as a deputy has, only silence is looked for. */
bool mishap_find(const struct vitals *ranks, int count, struct moment moment,
                 struct mishap *mishap);
