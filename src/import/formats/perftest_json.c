/* What perftest writes with --out_json. Many versions leave keys unquoted or a comma too many,
 * which no JSON parser takes, so the few keys that matter are looked for in the text. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "import/formats.h"
#include "import/rdma_test.h"

/* What follows `KEY:` or `"KEY":` and an opening quote, or NULL. */
static const char *value_of(const char *text, const char *key)
{
    for (const char *found = strstr(text, key); found != NULL; found = strstr(found + 1, key)) {
        const char *rest = found + strlen(key);
        const char *value = scan_prefix(rest + (*rest == '"'), ":");
        if (value != NULL && (found == text || strchr("\"{, \t", found[-1]) != NULL)) {
            return value + (*value == '"');
        }
    }
    return NULL;
}

static bool recognises(const struct log *log)
{
    const struct line *line = log_find(log, "test_info");
    return line != NULL && scan_prefix(value_of(line->text, "test_info"), "{") != NULL &&
           (log_find(log, "BW_Test") != NULL || log_find(log, "Latency_Test") != NULL);
}

/* The file does not say whether it is in Gb/s or MiB/s, but the message rate does: the two readings
 * are 119 times apart. */
static double bandwidth_gbps(const char *text, double size_bytes)
{
    double stated = scan_number(value_of(text, "BW_average"));
    double expected = scan_number(value_of(text, "MsgRate")) * size_bytes * 8 / 1000;
    double converted = stated * PERFTEST_GBPS_PER_MIBPS;
    if (isnan(expected)) {
        return NAN;
    }
    return fabs(stated - expected) <= fabs(converted - expected) ? stated : converted;
}

static void read_test(struct reader *reader, const char *text)
{
    struct perftest_run run = {.port = 1};
    perftest_read_title(scan_until(value_of(text, "test"), "\",").text, &run);
    snprintf(run.device, sizeof run.device, "%.63s",
             scan_until(value_of(text, "Device"), "\",").text);
    run.uses_gpu_memory = scan_index(value_of(text, "cuda_device")) >= 0 ||
                          scan_index(value_of(text, "musa_device")) >= 0 ||
                          scan_prefix(value_of(text, "Use_ROCm_memory"), "ON") != NULL;
    double size = scan_number(value_of(text, "MsgSize"));
    struct perftest_row row = {{
        [PERFTEST_SIZE] = size,
        [PERFTEST_AVERAGE] =
            run.is_latency ? scan_number(value_of(text, "t_avg")) : bandwidth_gbps(text, size),
        [PERFTEST_PEAK] = NAN,
        [PERFTEST_P99] = scan_number(value_of(text, "percentile_99")),
        [PERFTEST_P999] = scan_number(value_of(text, "percentile_99.9")),
        [PERFTEST_MESSAGE_RATE] = NAN,
    }};
    run.is_closed = scan_has(scan_after(value_of(text, "results"), "}"), "}");
    run.rows = &row;
    run.row_count = run.is_closed && !isnan(size + row.cells[PERFTEST_AVERAGE]);
    rdma_test_report(reader, &run);
}

static void read_log(struct reader *reader)
{
    struct text test = {0};
    for (size_t index = 0; index < reader->log->count; index++) {
        const char *line = reader->log->lines[index].text;
        bool is_start = scan_has(line, "test_info");
        if (is_start && test.length > 0) {
            read_test(reader, text_string(&test));
            text_destroy(&test);
        }
        if (is_start || test.length > 0) {
            text_format(&test, " %s", line);
        }
    }
    read_test(reader, text_string(&test));
    text_destroy(&test);
}

const struct format perftest_json_format = {"perftest", recognises, read_log, NULL};
