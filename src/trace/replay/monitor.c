#include "trace/replay/monitor.h"

#include <math.h>
#include <stdlib.h>

#include "base/append.h"
#include "base/memory.h"
#include "trace/service.h"

#define SCRAPE_INTERVAL_S 1.0
#define SCRAPE_TIMEOUT_S 10.0

struct monitor {
    const struct target *target;
    struct path url;
    struct path path;
    struct gauges first;
    struct gauges totals;
    struct text rows; /* not yet written */

    bool is_scraping;
    double scraped_s;
    struct text page;
};

static const struct {
    const char *name;
    const char *unit;
    const char *chart; /* NULL for a counter */
} figures[GAUGE_COUNT] = {
    [GAUGE_RUNNING] = {"server.most_running", "requests", "Requests that the server runs"},
    [GAUGE_WAITING] = {"server.most_waiting", "requests", "Requests in the server's queue"},
    [GAUGE_KV_USAGE] = {"server.most_kv_usage", NULL, "The share of the KV cache in use"},
    [GAUGE_PROMPT_TOKENS] = {"server.prompt_tokens", "tokens", NULL},
    [GAUGE_CACHED_TOKENS] = {"server.cached_tokens", "tokens", NULL},
    [GAUGE_OUTPUT_TOKENS] = {"server.output_tokens", "tokens", NULL},
    [GAUGE_PREEMPTIONS] = {"server.preemptions", NULL, NULL},
};

/* A labelled counter is absent until it first counts, and so starts at zero. */
static void add_reading(struct monitor *monitor, double time_s, const struct gauges *reading)
{
    text_format(&monitor->rows, "%.3f", time_s);
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        bool is_counter = figures[gauge].chart == NULL;
        double start = is_counter ? fmax(monitor->first.values[gauge], 0) : 0;
        double value = reading->values[gauge] - start;
        monitor->totals.values[gauge] = fmax(monitor->totals.values[gauge], value);
        text_append(&monitor->rows, ",");
        if (!isnan(value)) {
            text_format(&monitor->rows, "%.12g", value);
        }
    }
    text_append(&monitor->rows, "\n");
}

struct monitor *monitor_create(const struct target *target, const char *folder)
{
    struct monitor *monitor = memory_allocate(1, sizeof *monitor);
    monitor->target = target;
    monitor->url = path_format("%s/metrics", target->root.text);
    monitor->path = path_join(folder, MONITOR_FILE);
    monitor->first = target_read_gauges(target);
    text_append(&monitor->rows, "time_s");
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        monitor->totals.values[gauge] = NAN;
        text_format(&monitor->rows, ",%s", gauge_names[gauge]);
    }
    text_append(&monitor->rows, "\n");
    add_reading(monitor, 0, &monitor->first);
    return monitor;
}

void monitor_destroy(struct monitor *monitor)
{
    if (monitor != NULL) {
        text_destroy(&monitor->rows);
        text_destroy(&monitor->page);
        free(monitor);
    }
}

static bool receive_page(void *context, long code, const char *bytes, size_t size)
{
    struct monitor *monitor = context;
    text_append_bytes(&monitor->page, bytes, size);
    return code == HTTP_OK && monitor->page.length <= LONGEST_PAGE_BYTES;
}

/* A scrape that fails leaves a gap in the series. */
static void end_page(void *context, long code, const char *failure)
{
    struct monitor *monitor = context;
    if (code == HTTP_OK && failure == NULL) {
        struct gauges reading =
            server_engine_read_gauges(monitor->target->engine, text_string(&monitor->page));
        add_reading(monitor, monitor->scraped_s, &reading);
    }
    text_destroy(&monitor->page);
    monitor->is_scraping = false;
}

static enum status write_rows(struct monitor *monitor, struct error *error)
{
    bool has_rows = monitor->target->has_metrics && monitor->rows.length > 0;
    return has_rows ? append_and_destroy(monitor->path.text, &monitor->rows, error) : STATUS_OK;
}

enum status monitor_poll(struct monitor *monitor, struct http_streams *streams, double now_s,
                         struct error *error)
{
    bool is_due = floor(now_s / SCRAPE_INTERVAL_S) > floor(monitor->scraped_s / SCRAPE_INTERVAL_S);
    if (monitor->target->has_metrics && is_due && !monitor->is_scraping) {
        monitor->is_scraping = true;
        monitor->scraped_s = now_s;
        struct http_stream_request request = {
            .url = monitor->url.text,
            .timeout_s = SCRAPE_TIMEOUT_S,
            .receive = receive_page,
            .end = end_page,
            .context = monitor,
        };
        http_streams_start(streams, &request);
    }
    return write_rows(monitor, error);
}

enum status monitor_finish(struct monitor *monitor, double now_s, struct error *error)
{
    struct gauges reading = target_read_gauges(monitor->target);
    add_reading(monitor, now_s, &reading);
    return write_rows(monitor, error);
}

struct gauges monitor_totals(const struct monitor *monitor)
{
    return monitor->totals;
}

void monitor_measure(const struct monitor *monitor, struct record *record)
{
    if (!monitor->target->has_metrics) {
        record_add_note(record, "The server gives no metrics that assay knows. SGLang needs "
                                "--enable-metrics for them, and llama.cpp --metrics.");
        return;
    }
    json_object *charts = json_object_new_object();
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        struct measurement measurement = {
            .name = figures[gauge].name,
            .subject = SERVICE_SUBJECT,
            .value = monitor->totals.values[gauge],
            .unit = figures[gauge].unit,
        };
        if (!isnan(measurement.value)) {
            record_add_measurement(record, &measurement);
            json_set_string(charts, gauge_names[gauge], figures[gauge].chart);
        }
    }
    record_add_table(record, &(struct table){"server", SERVICE_SUBJECT, TABLE_SERIES, MONITOR_FILE,
                                             "The server's own metrics", charts, NULL});
    json_object_put(charts);
}
