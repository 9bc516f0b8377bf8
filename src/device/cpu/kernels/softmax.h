/* Passes over a row of logits: the two that every softmax starts with, and a ranking. */
#pragma once

#include "device/cpu/kernels/row.h"

enum {
    SHORT_RUN = 512, /* of terms that are summed in fp32, before they join a double */
};

/* Of those that are not NaN. */
ALWAYS_INLINE float largest_logit(struct row logits)
{
    vector lanes = vector_of(-INFINITY);
    for (size_t column = 0; column < logits.width; column += LANES) {
        lanes = vector_max(row_load_or(logits, column, -INFINITY), lanes);
    }
    float largest = lanes[0];
    for (size_t lane = 1; lane < LANES; lane++) {
        largest = fmaxf(largest, lanes[lane]);
    }
    return largest;
}

/* A NaN becomes -infinity. */
ALWAYS_INLINE vector without_nans(vector logits)
{
    return vector_max(logits, vector_of(-INFINITY));
}

ALWAYS_INLINE double sum_exponentials(struct row logits, float largest, bool skips_nans)
{
    double total = 0;
    for (size_t start = 0; start < logits.width; start += SHORT_RUN) {
        size_t end = least_of(start + SHORT_RUN, logits.width);
        vector sum = vector_of(0);
        for (size_t column = start; column < end; column += LANES) {
            vector value = row_load_or(logits, column, -INFINITY);
            sum += vector_exp((skips_nans ? without_nans(value) : value) - largest);
        }
        total += vector_sum(sum);
    }
    return total;
}

/* The best logits so far, from the largest down. */
struct ranking {
    size_t capacity;
    size_t count;
    float *logits;
    int32_t *ids;
};

/* Ids come in rising order, so a tie leaves the earlier one ahead. */
ALWAYS_INLINE void ranking_offer(struct ranking *ranking, float logit, size_t id)
{
    if (ranking->count < ranking->capacity) {
        ranking->count++;
    } else if (logit <= ranking->logits[ranking->count - 1]) {
        return;
    }
    size_t place = ranking->count - 1;
    for (; place > 0 && ranking->logits[place - 1] < logit; place--) {
        ranking->logits[place] = ranking->logits[place - 1];
        ranking->ids[place] = ranking->ids[place - 1];
    }
    ranking->logits[place] = logit;
    ranking->ids[place] = (int32_t)id;
}

/* Fills a ranking that starts empty. A NaN counts as -infinity. */
ALWAYS_INLINE void rank_logits(struct row logits, struct ranking ranking)
{
    for (size_t column = 0; column < logits.width; column += LANES) {
        vector values = without_nans(row_load(logits, column));
        bool is_full = ranking.count == ranking.capacity;
        if (is_full && !vector_any(values > ranking.logits[ranking.count - 1])) {
            continue;
        }
        for (size_t lane = 0; lane < least_of(LANES, logits.width - column); lane++) {
            ranking_offer(&ranking, values[lane], column + lane);
        }
    }
}
