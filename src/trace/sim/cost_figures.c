#include "trace/sim/cost_figures.h"

#include <math.h>

#include "base/memory.h"

static const size_t sample_contexts[] = {256, 8192, 32768, 131072};
static const size_t sample_batches[] = {1, 8};

/* Adds a step's time, unless the table does not reach that far. */
static void add_step(const struct step_table *table, const struct step_work *work,
                     struct measurement measurement, struct record *record)
{
    struct price price = step_table_price(table, work);
    bool is_decoding = work->decode_count > 0;
    measurement.name = is_decoding ? "costs.decode_step" : "costs.prefill_step";
    measurement.labels = pool_take_json(&record->pool, json_object_new_object());
    measurement.value = 1e3 * price.time_s;
    measurement.unit = "ms";
    measurement.is_headline = true;
    json_set_number(measurement.labels, is_decoding ? "sequences" : "tokens",
                    (double)work->token_count);
    json_set_number(measurement.labels, "context",
                    (double)(is_decoding ? work->longest_context : work->chunks->context));
    if (!price.is_extrapolated) {
        record_add_measurement(record, &measurement);
    }
}

static void add_samples(const struct step_table *table, struct measurement common,
                        struct record *record)
{
    for (size_t index = 0; index < COUNT_OF(sample_contexts); index++) {
        size_t context = sample_contexts[index];
        for (size_t batch = 0; batch < COUNT_OF(sample_batches); batch++) {
            size_t count = sample_batches[batch];
            struct step_work work = {count, .decode_count = count,
                                     .decode_context = count * context, .longest_context = context};
            add_step(table, &work, common, record);
        }
    }
    for (size_t index = 0; index < COUNT_OF(sample_contexts); index++) {
        struct chunk chunk = {table->limits.most_step_tokens, sample_contexts[index]};
        struct step_work work = {chunk.token_count, &chunk, .chunk_count = 1};
        add_step(table, &work, common, record);
    }
}

enum status cost_figures_publish(const struct step_table *table, enum origin origin,
                                 const char *folder, struct record *record, struct error *error)
{
    const char *title = pool_format(&record->pool, "%s at TP %zu, %s", table->engine,
                                    table->tensor_ranks, table->method);
    record_add_subject(record, &(struct subject){COSTS_SUBJECT, "costs", title, NULL});
    struct measurement measurement = {.subject = COSTS_SUBJECT, .origin = origin};
    add_samples(table, measurement, record);
    measurement.name = "costs.points";
    measurement.value = (double)(table->decode.point_count + table->prefill.point_count +
                                 table->beside.point_count);
    record_add_measurement(record, &measurement);
    measurement.name = "costs.longest_context";
    measurement.value = table->decode.greatest[1];
    measurement.unit = "tokens";
    measurement.is_headline = true;
    record_add_measurement(record, &measurement);
    record_add_check(record,
                     &(struct check){"step_costs", COSTS_SUBJECT, .status = CHECK_COMPLETED});
    return step_table_write(table, folder, error);
}
