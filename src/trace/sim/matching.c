#include "trace/sim/matching.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

static enum status add_pair(struct matching *matching, const struct outcome *simulated,
                            const struct outcome *real, struct error *error)
{
    if (simulated->has_failed || real->has_failed) {
        matching->unmatched_count++;
        return STATUS_OK;
    }
    if (simulated->input_tokens != real->input_tokens ||
        simulated->output_tokens != real->output_tokens) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "request %" PRIu64 " has %" PRIu32 " + %" PRIu32 " tokens in the simulation, "
                    "and %" PRIu32 " + %" PRIu32
                    " in the real run; give both the same paired trace",
                    real->id, simulated->input_tokens, simulated->output_tokens, real->input_tokens,
                    real->output_tokens);
    }
    outcomes_add(&matching->sides[SIDE_SIMULATED], simulated);
    outcomes_add(&matching->sides[SIDE_REAL], real);
    return STATUS_OK;
}

enum status matching_make(const struct outcomes *simulated, const struct outcomes *real,
                          struct matching *matching, struct error *error)
{
    size_t next = 0;
    size_t common_count = 0;
    for (size_t index = 0; index < real->count; index++) {
        const struct outcome *outcome = &real->items[index];
        while (next < simulated->count && simulated->items[next].id < outcome->id) {
            next++;
        }
        if (next < simulated->count && simulated->items[next].id == outcome->id) {
            TRY(add_pair(matching, &simulated->items[next++], outcome, error));
            common_count++;
        }
    }
    matching->unmatched_count += simulated->count + real->count - 2 * common_count;
    return STATUS_OK;
}

void matching_destroy(struct matching *matching)
{
    outcomes_destroy(&matching->sides[SIDE_SIMULATED]);
    outcomes_destroy(&matching->sides[SIDE_REAL]);
}

double error_percent(double simulated, double real)
{
    return real > 0 ? 100 * (simulated - real) / real : NAN;
}

double matching_error(const struct matching *matching, size_t place, enum latency latency)
{
    return error_percent(outcome_latency_ms(&matching->sides[SIDE_SIMULATED].items[place], latency),
                         outcome_latency_ms(&matching->sides[SIDE_REAL].items[place], latency));
}

struct latency_summary matching_summarize(const struct matching *matching, enum latency latency)
{
    size_t count = matching->sides[SIDE_REAL].count;
    double *sizes = memory_allocate(count, sizeof *sizes);
    for (size_t place = 0; place < count; place++) {
        sizes[place] = fabs(matching_error(matching, place, latency));
    }
    struct sorted_values values = values_sort(sizes, count);
    struct latency_summary summary = values_summarize(&values);
    free(sizes);
    return summary;
}
