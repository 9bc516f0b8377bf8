#include "trace/sim/comparison_tables.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/append.h"
#include "base/csv.h"
#include "base/file.h"
#include "trace/service.h"

#define ERRORS_FILE "errors.csv"

const char *const side_subjects[SIDE_COUNT] = {SERVICE_SUBJECT "/simulated",
                                               SERVICE_SUBJECT "/real"};

static enum status write_errors(const struct matching *matching, const char *folder,
                                struct record *record, struct error *error)
{
    struct text rows = {0};
    text_append(&rows, "id,sent_s,input_tokens,output_tokens,simulated_cached,real_cached");
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        const char *name = latency_names[latency];
        text_format(&rows, ",simulated_%s_ms,real_%s_ms,%s_error_percent", name, name, name);
    }
    text_append(&rows, "\n");
    for (size_t place = 0; place < matching->sides[SIDE_REAL].count; place++) {
        const struct outcome *simulated = &matching->sides[SIDE_SIMULATED].items[place];
        const struct outcome *real = &matching->sides[SIDE_REAL].items[place];
        text_format(&rows, "%" PRIu64 ",%.6f,%" PRIu32 ",%" PRIu32, real->id, real->sent_s,
                    real->input_tokens, real->output_tokens);
        csv_append_next(&rows, simulated->cached_tokens, 0);
        csv_append_next(&rows, real->cached_tokens, 0);
        for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
            csv_append_next(&rows, outcome_latency_ms(simulated, latency), 3);
            csv_append_next(&rows, outcome_latency_ms(real, latency), 3);
            csv_append_next(&rows, matching_error(matching, place, latency), 2);
        }
        text_append(&rows, "\n");
    }
    record_add_table(record, &(struct table){"errors", SERVICE_SUBJECT, TABLE_ROWS, ERRORS_FILE,
                                             "Each request's errors", NULL, NULL});
    return append_and_destroy(path_join(folder, ERRORS_FILE).text, &rows, error);
}

static enum status write_distributions(const struct outcomes *outcomes, const char *subject,
                                       const char *folder, struct record *record,
                                       struct error *error)
{
    struct sorted_values values[LATENCY_COUNT];
    struct text rows = {0};
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        values[latency] = latencies_of(outcomes, latency);
    }
    text_append(&rows, "percentile,ttft_ms,tpot_ms,e2e_ms\n");
    for (int percentile = 0; percentile <= 100; percentile++) {
        text_format(&rows, "%d", percentile);
        for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
            csv_append_next(&rows, values_quantile(&values[latency], percentile / 100.0), 3);
        }
        text_append(&rows, "\n");
    }
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        free(values[latency].items);
    }
    struct path path = path_format("tables/latency.%s.csv", subject_short_name(subject));
    json_object *charts = pool_take_json(&record->pool, json_object_new_object());
    json_set_string(charts, "ttft_ms", "TTFT, ms");
    json_set_string(charts, "tpot_ms", "TPOT, ms");
    json_set_string(charts, "e2e_ms", "End to end, ms");
    record_add_table(record, &(struct table){"latency", subject, TABLE_SERIES, path.text,
                                             "Latency by percentile", charts, NULL});
    return append_and_destroy(path_join(folder, path.text).text, &rows, error);
}

enum status comparison_write_tables(const struct matching *matching, const char *folder,
                                    struct record *record, struct error *error)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const char *subject = side_subjects[side];
        struct path queue = path_format("tables/queue.%s.csv", subject_short_name(subject));
        TRY(write_distributions(&matching->sides[side], subject, folder, record, error));
        TRY(service_add_queue(&matching->sides[side], subject, folder, queue.text, record, error));
    }
    return write_errors(matching, folder, record, error);
}
