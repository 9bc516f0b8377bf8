/* The burn: products back to back on all devices at once, every one compared on the device.
 *
 * Two products with different inputs take turns in one output buffer, so a product that was not
 * computed leaves the other's result there and is caught. Work is queued a quarter of a second at
 * a time, and the sensors are read while it runs, so the device never waits for them. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "accept/checks.h"
#include "accept/product.h"
#include "accept/team.h"
#include "accept/telemetry.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/statistics.h"

#define BATCH_S 0.25

struct burner {
    struct product products[2];
    struct tally errors;
    double *rates; /* one for each batch */
    size_t batch_count;
    size_t product_count;
    struct telemetry telemetry;
    struct path series_path;
    int series; /* -1 until it is open */
};

struct burn {
    struct nvml *nvml; /* NULL on a CPU, or where it does not load */
    struct burner burners[MOST_DEVICES];
    double rates[MOST_DEVICES];
    double temperatures[MOST_DEVICES];
};

static enum precision precision_for(const struct station *station)
{
    return station_is_cpu(station) ? PRECISION_FP32 : PRECISION_BF16;
}

static enum status write_row(struct burner *burner, struct text *row, struct error *error)
{
    text_append(row, "\n");
    enum status status =
        file_write_all(burner->series, burner->series_path.text, row->data, row->length, error);
    text_destroy(row);
    return status;
}

static enum status open_series(struct station *station, struct burner *burner, struct error *error)
{
    const char *subject = station->target->subject;
    struct path name = path_format("tables/stress.%s.csv", subject_short_name(subject));
    burner->series_path = path_join(station->job->folder, name.text);
    TRY(folder_create(path_parent(burner->series_path.text).text, error));
    burner->series = open(burner->series_path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (burner->series < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", burner->series_path.text);
    }
    struct table table = {
        .name = "stress",
        .subject = subject,
        .kind = TABLE_SERIES,
        .path = name.text,
        .title = "Stress",
        .charts = json_object_new_object(),
    };
    struct text header = {0};
    text_append(&header, "time_s,rate_tflops,errors");
    json_set_string(table.charts, "rate_tflops", "Speed (TFLOP/s)");
    if (!station_is_cpu(station)) {
        telemetry_describe_columns(&header, table.charts);
    }
    enum status status = write_row(burner, &header, error);
    report_table(station->reporter, &table);
    json_object_put(table.charts);
    return status;
}

static enum status prepare(struct station *station, void *context, struct error *error)
{
    struct burner *burner = &((struct burn *)context)->burners[station->index];
    for (size_t index = 0; index < COUNT_OF(burner->products); index++) {
        TRY(product_prepare(station, precision_for(station), index, &burner->products[index],
                            &burner->errors, error));
    }
    burner->products[1].args.output = burner->products[0].args.output;
    TRY(product_enqueue(station, &burner->products[1], error));
    return open_series(station, burner, error);
}

static enum status enqueue_pair(struct station *station, const void *context, struct error *error)
{
    const struct burner *burner = context;
    for (size_t index = 0; index < COUNT_OF(burner->products); index++) {
        TRY(product_enqueue(station, &burner->products[index], error));
        TRY(product_compare(station, &burner->products[index], error));
    }
    return STATUS_OK;
}

static enum status run_batch(struct station *station, struct burner *burner, double started_s,
                             struct error *error)
{
    struct product *first = &burner->products[0];
    size_t pair_count = repeats_to_fill(BATCH_S, 2 * first->each_s);
    double batch_s = 0;
    station_stage(station, "burning");
    TRY(station_launch(station, (struct repeatable){enqueue_pair, burner}, pair_count, error));
    if (!station_is_cpu(station)) {
        telemetry_sample(&burner->telemetry);
    }
    TRY(station_await(station, &batch_s, error));
    TRY(product_collect(station, first, &burner->errors, error));
    first->each_s = batch_s / (double)(2 * pair_count);
    double rate = first->operations / first->each_s / 1e12;
    burner->product_count += 2 * pair_count;
    APPEND(burner->rates, burner->batch_count, rate);

    struct text row = {0};
    text_format(&row, "%.2f,%s,%s", clock_now_s() - started_s, number_show(rate).text,
                number_show((double)burner->errors.count).text);
    if (!station_is_cpu(station)) {
        telemetry_append_latest(&burner->telemetry, &row);
    }
    return write_row(burner, &row, error);
}

static double report_rate(struct station *station, const struct burner *burner)
{
    size_t settling = burner->batch_count / 4;
    struct path name = path_format("gemm.%s.stress", precision_names[precision_for(station)]);
    struct measurement rate = {
        .name = name.text,
        .subject = station->target->subject,
        .value =
            statistics_summarize(burner->rates + settling, burner->batch_count - settling).median,
        .unit = "TFLOP/s",
        .is_headline = true,
    };
    report_measurement(station->reporter, &rate);
    return rate.value;
}

static enum status run(struct station *station, void *context, struct error *error)
{
    struct burn *burn = context;
    struct burner *burner = &burn->burners[station->index];
    const char *subject = station->target->subject;
    int gpu = nvml_find_gpu(burn->nvml, station->target->nvml_index, station->target->pci_address);
    burner->telemetry = telemetry_start(burn->nvml, gpu);
    double started_s = clock_now_s();
    enum status status = STATUS_OK;
    do {
        status = run_batch(station, burner, started_s, error);
    } while (status == STATUS_OK && clock_now_s() - started_s < station->job->effort.stress_s);
    /* What was seen before a device failed is the best evidence of why. */
    if (status == STATUS_OK || burner->errors.count > 0) {
        station_report_tally(station, "stress.errors", &burner->errors);
    }
    report_value(station->reporter, "stress.duration", subject, clock_now_s() - started_s, "s");
    if (!station_is_cpu(station)) {
        burn->temperatures[station->index] =
            telemetry_report(&burner->telemetry, station->reporter, subject);
    }
    TRY(status);
    report_value(station->reporter, "stress.products", subject, (double)burner->product_count,
                 "products");
    burn->rates[station->index] = report_rate(station, burner);
    return STATUS_OK;
}

static void destroy_burner(struct station *station, struct burner *burner)
{
    for (size_t index = 0; index < COUNT_OF(burner->products); index++) {
        product_destroy(station, &burner->products[index]);
    }
    if (burner->series >= 0) {
        close(burner->series);
    }
    telemetry_destroy(&burner->telemetry);
    free(burner->rates);
}

enum status stress_run(const struct job *job, struct reporter *reporter, struct error *error)
{
    struct burn *burn = memory_allocate(1, sizeof *burn);
    if (job_has_gpus(job)) {
        struct error ignored; /* each reading is then reported as unreadable */
        nvml_open(&burn->nvml, &ignored);
    }
    struct team team = team_create(job, reporter);
    for (size_t index = 0; index < team.count; index++) {
        burn->burners[index].series = -1;
        burn->rates[index] = NAN;
        burn->temperatures[index] = NAN;
    }
    team_run_together(&team, prepare, burn);
    team_run_together(&team, run, burn);
    team_report_spread(&team, "stress.speed_spread", SPREAD_OF_SPEED, burn->rates);
    team_report_spread(&team, "stress.temperature_spread", SPREAD_OF_TEMPERATURE,
                       burn->temperatures);
    for (size_t index = 0; index < team.count; index++) {
        destroy_burner(&team.stations[index], &burn->burners[index]);
    }
    nvml_close(burn->nvml);
    free(burn);
    return team_finish(&team, error);
}

double stress_expected_s(const struct job *job)
{
    return 1 + job->effort.stress_s;
}
