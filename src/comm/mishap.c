#include "comm/mishap.h"

#include <math.h>

#include "base/text.h"

/* A pulse comes from a thread of its own, so no work delays it this long. */
#define LONGEST_SILENCE_S 60.0

/* When a rank dies, mpirun signals the others a second later, and kills them after one more. So a
 * rank that was already silent when the signal came gets only a moment. */
#define SILENCE_BEFORE_SIGNAL_S 0.75
#define SILENCE_AFTER_SIGNAL_S 0.15

enum {
    MOST_NAMED_RANKS = 8,
};

struct culprits {
    struct text names;
    int count;
    const struct vitals *first;
};

static void accuse(struct culprits *culprits, const struct vitals *ranks, int rank)
{
    if (culprits->count++ == 0) {
        culprits->first = &ranks[rank];
    }
    if (culprits->count <= MOST_NAMED_RANKS) {
        text_separate(&culprits->names, ", ");
        text_format(&culprits->names, "rank %d on %s", rank, ranks[rank].host);
    }
}

/* Puts their names before the reason. */
static bool convict(struct culprits *culprits, struct mishap *mishap)
{
    if (culprits->count > MOST_NAMED_RANKS) {
        text_format(&culprits->names, " and %d more", culprits->count - MOST_NAMED_RANKS);
    }
    error_prefix(&mishap->reason, "%s", text_string(&culprits->names));
    text_destroy(&culprits->names);
    return true;
}

static bool find_silent(const struct vitals *ranks, int count, struct moment moment, double limit_s,
                        struct mishap *mishap)
{
    struct culprits culprits = {0};
    bool is_overdue = false;
    for (int rank = 0; rank < count; rank++) {
        double heard_s = ranks[rank].heard_s;
        is_overdue |= moment.now_s - heard_s > limit_s ||
                      (moment.signalled_s - heard_s > SILENCE_BEFORE_SIGNAL_S &&
                       moment.now_s - moment.signalled_s > SILENCE_AFTER_SIGNAL_S);
    }
    /* The ranks of a node that went down fall silent a moment apart, and are named together. */
    for (int rank = 0; is_overdue && rank < count; rank++) {
        double silence_s = moment.now_s - ranks[rank].heard_s;
        if (silence_s > limit_s / 2 ||
            moment.signalled_s - ranks[rank].heard_s > SILENCE_BEFORE_SIGNAL_S) {
            accuse(&culprits, ranks, rank);
        }
    }
    if (culprits.count == 0) {
        return false;
    }
    *mishap = (struct mishap){.kind = MISHAP_SILENT};
    error_format(&mishap->reason, "died, froze or was cut off; silent for %.0f s",
                 moment.now_s - culprits.first->heard_s);
    return convict(&culprits, mishap);
}

static bool find_failed(const struct vitals *ranks, int count, struct moment moment,
                        struct mishap *mishap)
{
    int first = -1;
    for (int rank = 0; rank < count; rank++) {
        if (ranks[rank].pulse.status != STATUS_OK &&
            (first < 0 || ranks[rank].failed_s < ranks[first].failed_s)) {
            first = rank;
        }
    }
    if (first < 0 || moment.now_s - ranks[first].failed_s <= FAILURE_GRACE_S) {
        return false;
    }
    /* A rank that dies makes its peers' collectives fail, and they are not to blame. */
    if (find_silent(ranks, count, moment, FAILURE_GRACE_S - 1, mishap)) {
        return true;
    }
    struct culprits culprits = {0};
    accuse(&culprits, ranks, first);
    *mishap = (struct mishap){MISHAP_FAILED, ranks[first].pulse.status, ranks[first].pulse.failure};
    return convict(&culprits, mishap);
}

/* Negative if the first is further behind. One that waits in a collective is behind nobody. */
static int compare_progress(const struct pulse *first, const struct pulse *second)
{
    if (first->is_inside || second->is_inside) {
        return first->is_inside - second->is_inside;
    }
    if (first->host_calls != second->host_calls) {
        return first->host_calls < second->host_calls ? -1 : 1;
    }
    return (first->device_calls > second->device_calls) -
           (first->device_calls < second->device_calls);
}

static bool is_stalled(const struct vitals *ranks, int count, struct moment moment)
{
    bool is_anyone_waiting = false;
    for (int rank = 0; rank < count; rank++) {
        if (moment.now_s - ranks[rank].moved_s <= moment.timeout_s) {
            return false;
        }
        is_anyone_waiting |= ranks[rank].pulse.is_inside || ranks[rank].pulse.has_enqueued;
    }
    return is_anyone_waiting;
}

static double longest_silence_s(struct moment moment)
{
    return fmin(moment.timeout_s, LONGEST_SILENCE_S);
}

static bool blame_stall(const struct vitals *ranks, int count, struct moment moment,
                        struct mishap *mishap)
{
    /* A rank that was lost during a wait has not been silent for quite as long as that wait. */
    if (find_silent(ranks, count, moment, longest_silence_s(moment) / 2, mishap)) {
        return true;
    }
    const struct pulse *last = &ranks[0].pulse;
    const struct pulse *foremost = last;
    for (int rank = 1; rank < count; rank++) {
        last = compare_progress(&ranks[rank].pulse, last) < 0 ? &ranks[rank].pulse : last;
        foremost =
            compare_progress(&ranks[rank].pulse, foremost) > 0 ? &ranks[rank].pulse : foremost;
    }
    *mishap = (struct mishap){.kind = MISHAP_HUNG};
    if (compare_progress(last, foremost) == 0) {
        error_format(&mishap->reason,
                     "every rank has waited %.0f s (--rank-timeout), rank 0 in %s, so a link or a "
                     "device is stuck; assay fabric --pairs can find it",
                     moment.timeout_s, last->latest);
        return true;
    }
    struct culprits culprits = {0};
    for (int rank = 0; rank < count; rank++) {
        if (compare_progress(&ranks[rank].pulse, last) == 0) {
            accuse(&culprits, ranks, rank);
        }
    }
    error_format(&mishap->reason, "hung; the others have waited %.0f s (--rank-timeout) in %s",
                 moment.timeout_s, foremost->latest);
    return convict(&culprits, mishap);
}

bool mishap_find(const struct vitals *ranks, int count, struct moment moment, struct mishap *mishap)
{
    if (find_silent(ranks, count, moment, longest_silence_s(moment), mishap)) {
        return true;
    }
    if (count == 1) {
        return false;
    }
    return find_failed(ranks, count, moment, mishap) ||
           (is_stalled(ranks, count, moment) && blame_stall(ranks, count, moment, mishap));
}
