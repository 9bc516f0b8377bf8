/* Health: a snapshot before every other check and one after, compared. Counters are reported by
 * their change and states by the worse of the two. Last, each PCIe link is read under load, since
 * an idle one slows down to save power. */
#include <math.h>

#include "accept/checks.h"
#include "accept/snapshot.h"
#include "accept/team.h"
#include "accept/xids.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "probe/refusals.h"

#define BEFORE_FILE "health/before.json"
#define AFTER_FILE "health/after.json"
#define LOAD_BYTES (256 * MIB)
#define LOAD_S 0.2

enum {
    LOAD_READINGS = 3,
};

enum comparison {
    CHANGE,
    HIGHER,
    LOWER,
};

static const struct item {
    const char *name;
    enum gpu_number number;
    enum comparison comparison;
    const char *unit;
    bool is_optional; /* many healthy GPUs answer "not supported" */
} items[] = {
    {"ecc.enabled", GPU_ECC_ENABLED, LOWER, "", false},
    {"ecc.uncorrectable.earlier", GPU_ECC_UNCORRECTABLE, LOWER, "errors", false},
    {"ecc.uncorrectable.lifetime", GPU_ECC_UNCORRECTABLE_LIFETIME, HIGHER, "errors", false},
    {"remap.correctable.new", GPU_REMAPPED_CORRECTABLE, CHANGE, "rows", false},
    {"remap.uncorrectable.new", GPU_REMAPPED_UNCORRECTABLE, CHANGE, "rows", false},
    {"remap.uncorrectable.lifetime", GPU_REMAPPED_UNCORRECTABLE, HIGHER, "rows", false},
    {"remap.pending", GPU_REMAP_PENDING, HIGHER, "", false},
    {"remap.failed", GPU_REMAP_FAILED, HIGHER, "", false},
    {"pcie.replays.new", GPU_PCIE_REPLAYS, CHANGE, "replays", false},
    {"nvlink.inactive", GPU_NVLINKS_INACTIVE, HIGHER, "links", true},
    {"nvlink.recoveries.new", GPU_NVLINK_RECOVERIES, CHANGE, "recoveries", true},
    {"nvlink.errors.new", GPU_NVLINK_ERRORS, CHANGE, "errors", true},
    {"nvlink.fabric_ready", GPU_FABRIC_READY, LOWER, "", true},
    {"gpu.recovery_action", GPU_RECOVERY_ACTION, HIGHER, "", true},
    {"gpu.mig_enabled", GPU_MIG_ENABLED, HIGHER, "", true},
    {"gpu.persistence_enabled", GPU_PERSISTENCE_ENABLED, LOWER, "", true},
    {"gpu.power_limit", GPU_POWER_LIMIT_W, LOWER, "W", false},
    {"gpu.default_power_limit", GPU_DEFAULT_POWER_LIMIT_W, LOWER, "W", false},
    {"gpu.temperature", GPU_TEMPERATURE_C, HIGHER, "C", false},
    {"gpu.memory_temperature", GPU_MEMORY_TEMPERATURE_C, HIGHER, "C", true},
};

struct health {
    const struct job *job;
    struct reporter *reporter;
    struct nvml *nvml;
    json_object *before;
    json_object *after;
};

/* Two readings of one thing. */
struct pair {
    json_object *before;
    json_object *after;
};

static struct pair pair_of(const struct health *health, const char *subject, enum gpu_number number)
{
    return (struct pair){snapshot_reading(health->before, subject, number),
                         snapshot_reading(health->after, subject, number)};
}

static int code_of(json_object *reading)
{
    return json_object_get_int(json_get(reading, "code"));
}

static bool is_unsupported(struct pair pair)
{
    int code = code_of(pair.before);
    return nvml_code_means_unsupported(code) && code_of(pair.after) == code;
}

static struct measurement compare(const char *name, const char *subject, struct pair pair,
                                  enum comparison comparison)
{
    struct measurement measurement = {.name = name, .subject = subject, .value = NAN};
    double before = json_number(pair.before);
    double after = json_number(pair.after);
    if (isnan(before) || isnan(after)) {
        measurement.detail = json_get_string(isnan(after) ? pair.after : pair.before, "problem");
    } else if (comparison != CHANGE) {
        measurement.value = comparison == HIGHER ? fmax(before, after) : fmin(before, after);
    } else if (after >= before) {
        measurement.value = after - before;
    } else {
        measurement.detail = "the counter fell: the device was reset during the run";
    }
    return measurement;
}

static void report_item(const struct health *health, const char *subject, const struct item *item)
{
    struct pair pair = pair_of(health, subject, item->number);
    struct measurement measurement = compare(item->name, subject, pair, item->comparison);
    measurement.unit = item->unit;
    if (item->is_optional && is_unsupported(pair)) {
        measurement.absence = ABSENCE_NOT_APPLICABLE;
    }
    report_measurement(health->reporter, &measurement);
}

/* Without persistence mode the driver unloads between two workers, and its own counts start again
 * from zero. The counts that the card keeps for life do not. */
static void report_ecc_errors(const struct health *health, const char *subject, const char *name,
                              enum gpu_number since_loading, enum gpu_number lifetime)
{
    struct measurement errors =
        compare(name, subject, pair_of(health, subject, since_loading), CHANGE);
    struct measurement kept = compare(name, subject, pair_of(health, subject, lifetime), CHANGE);
    if (kept.value > fmax(errors.value, 0)) {
        errors = kept;
    }
    errors.unit = "errors";
    report_measurement(health->reporter, &errors);
}

/* A GPU passed alone into a virtual machine has no peer, and says "not supported". Beside other
 * GPUs that answer means no working link, which the spec of a card with NVLink then fails. */
static struct measurement count_nvlinks(const struct health *health, const char *subject)
{
    struct pair pair = pair_of(health, subject, GPU_NVLINKS_ACTIVE);
    struct measurement measurement = compare("nvlink.active", subject, pair, LOWER);
    measurement.unit = "links";
    if (is_unsupported(pair) && nvml_gpu_count(health->nvml) == 1) {
        measurement.absence = ABSENCE_NOT_APPLICABLE;
        measurement.detail = "NVML answers 'not supported', and only one GPU is visible";
    } else if (code_of(pair.before) == NVML_CODE_NOT_SUPPORTED ||
               code_of(pair.after) == NVML_CODE_NOT_SUPPORTED) {
        measurement.value = 0;
    }
    return measurement;
}

/* What shows dead links without a card's spec: a GPU should have as many as any other beside it,
 * and one that belongs to an NVSwitch fabric cannot have none. */
static void report_nvlinks(const struct health *health, const char *subject)
{
    const struct job *job = health->job;
    struct measurement links = count_nvlinks(health, subject);
    report_measurement(health->reporter, &links);
    json_object *fabric = snapshot_reading(health->before, subject, GPU_FABRIC_READY);
    double expected = !isnan(json_number(fabric)) && nvml_gpu_count(health->nvml) > 1;
    struct path reason = path_format("it belongs to an NVSwitch fabric, and has no active link");
    for (size_t index = 0; index < job->target_count; index++) {
        const char *other = job->targets[index].subject;
        double count = count_nvlinks(health, other).value;
        if (count > expected) {
            expected = count;
            reason = path_format("%s has %g active links", subject_short_name(other), count);
        }
    }
    links.name = "nvlink.missing";
    links.value = expected - links.value;
    links.detail = links.value > 0 ? reason.text : links.detail;
    report_measurement(health->reporter, &links);
}

/* 1 if the event was on at either snapshot, or its counter moved in between. */
static void report_clock_event(const struct health *health, const char *subject,
                               const struct clock_event *event)
{
    struct path name = path_format("clock_event.%s", event->name);
    struct pair bits = pair_of(health, subject, GPU_CLOCK_EVENTS);
    struct measurement seen = compare(name.text, subject, bits, HIGHER);
    struct path duration;
    if (!isnan(seen.value)) {
        uint64_t either = (uint64_t)json_number(bits.before) | (uint64_t)json_number(bits.after);
        seen.value = (either & event->bit) != 0;
        seen.detail = seen.value > 0 ? "active while the GPU was idle" : NULL;
    }
    if (event->counter >= 0) {
        struct pair counter = pair_of(health, subject, (enum gpu_number)event->counter);
        double counted_s = compare(name.text, subject, counter, CHANGE).value;
        duration = path_format("active for %.3g s of the run", counted_s);
        seen.value = counted_s > 0 ? 1 : seen.value;
        seen.detail = counted_s > 0 ? duration.text : seen.detail;
    }
    report_measurement(health->reporter, &seen);
}

static void report_processes(const struct health *health, const char *subject)
{
    const char *earlier = NULL;
    const char *later = NULL;
    struct pair pair = {snapshot_processes(health->before, subject, &earlier),
                        snapshot_processes(health->after, subject, &later)};
    struct measurement measurement = compare("gpu.foreign_processes", subject, pair, HIGHER);
    measurement.unit = "processes";
    if (measurement.value > 0) {
        measurement.detail = later != NULL ? later : earlier;
    }
    report_measurement(health->reporter, &measurement);
}

static void report_gpu(const struct health *health, const char *subject)
{
    const char *sign = snapshot_sign_of_loss(health->after, subject);
    struct measurement lost = {
        .name = "gpu.lost",
        .subject = subject,
        .detail = sign != NULL ? sign : snapshot_sign_of_loss(health->before, subject),
    };
    lost.value = lost.detail != NULL;
    report_measurement(health->reporter, &lost);
    report_ecc_errors(health, subject, "ecc.uncorrectable.new", GPU_ECC_UNCORRECTABLE,
                      GPU_ECC_UNCORRECTABLE_LIFETIME);
    report_ecc_errors(health, subject, "ecc.correctable.new", GPU_ECC_CORRECTABLE,
                      GPU_ECC_CORRECTABLE_LIFETIME);
    for (size_t index = 0; index < COUNT_OF(items); index++) {
        report_item(health, subject, &items[index]);
    }
    for (size_t index = 0; index < CLOCK_EVENT_COUNT; index++) {
        report_clock_event(health, subject, &clock_events[index]);
    }
    report_nvlinks(health, subject);
    report_processes(health, subject);
}

static void report_host_errors(const struct health *health, const char *name, const char *key)
{
    struct pair pair = {json_get(json_get(health->before, "host"), key),
                        json_get(json_get(health->after, "host"), key)};
    struct measurement measurement = compare(name, health->job->host, pair, CHANGE);
    measurement.unit = "errors";
    if (pair.before == NULL) {
        measurement.absence = ABSENCE_NOT_APPLICABLE;
        measurement.detail = "the kernel shows no memory controller (EDAC)";
    }
    report_measurement(health->reporter, &measurement);
}

static void report_kernel_log(const struct health *health)
{
    const char *host = health->job->host;
    json_object *after = json_get(health->after, "xids");
    const char *problem = json_get_string(health->after, "xids");
    if (problem != NULL) {
        enum absence absence =
            job_has_gpus(health->job) ? ABSENCE_UNREADABLE : ABSENCE_NOT_APPLICABLE;
        report_absence(health->reporter, "xid.log_read", host, absence, problem);
    } else {
        report_value(health->reporter, "xid.log_read", host, 1, "");
    }
    xids_report(health->job, health->reporter, json_get(health->before, "xids"), after);
}

static enum status enqueue_copy(struct station *station, const void *copy, struct error *error)
{
    return station->device->runtime.copy(station->stream, copy, error);
}

/* A link takes a moment to retrain, so the best of a few readings counts. */
static enum status read_link_under_load(struct station *station, void *context, struct error *error)
{
    const struct health *health = context;
    int gpu =
        nvml_find_gpu(health->nvml, station->target->nvml_index, station->target->pci_address);
    struct copy_args copy = {.size_bytes = LOAD_BYTES};
    struct repeatable repeatable = {enqueue_copy, &copy};
    double generation = NAN;
    double width = NAN;
    double seconds = 0;
    station_stage(station, "loading the PCIe link");
    TRY(station_allocate(station, MEMORY_DEVICE, LOAD_BYTES, &copy.target, error));
    TRY(station_allocate(station, MEMORY_HOST, LOAD_BYTES, &copy.source, error));
    TRY(station_time(station, repeatable, 1, &seconds, error));
    size_t repeats = repeats_to_fill(LOAD_S, seconds);
    for (int reading = 0; reading < LOAD_READINGS; reading++) {
        TRY(station_launch(station, repeatable, repeats, error));
        clock_sleep_s(LOAD_S / 4);
        generation = fmax(generation, nvml_read(health->nvml, gpu, GPU_PCIE_GENERATION).value);
        width = fmax(width, nvml_read(health->nvml, gpu, GPU_PCIE_WIDTH).value);
        TRY(station_await(station, &seconds, error));
    }
    report_value(health->reporter, "pcie.generation", station->target->subject, generation, "");
    report_value(health->reporter, "pcie.width", station->target->subject, width, "lanes");
    return STATUS_OK;
}

static enum status take_and_keep(struct health *health, const char *file, json_object **snapshot,
                                 struct error *error)
{
    const struct job *job = health->job;
    struct path path = path_join(job->folder, file);
    report_stage(health->reporter, job->host, "reading counters");
    if (job_has_gpus(job)) {
        TRY(nvml_open(&health->nvml, error));
    }
    *snapshot = snapshot_take(job, health->nvml);
    report_stage(health->reporter, job->host, "");
    TRY(folder_create(path_parent(path.text).text, error));
    return json_write_file(path.text, *snapshot, error);
}

static enum status conclude(struct health *health, struct error *error)
{
    const struct job *job = health->job;
    TRY(json_read_file(path_join(job->folder, BEFORE_FILE).text, &health->before, error));
    /* The log comes first: it says why, when NVML no longer starts. */
    health->after = snapshot_take(job, NULL);
    report_kernel_log(health);
    report_host_errors(health, "host.ecc.correctable.new", "ecc_correctable");
    report_host_errors(health, "host.ecc.uncorrectable.new", "ecc_uncorrectable");
    json_object_put(health->after);
    health->after = NULL;
    TRY(take_and_keep(health, AFTER_FILE, &health->after, error));
    if (health->nvml == NULL) {
        return STATUS_OK;
    }
    for (size_t index = 0; index < job->target_count; index++) {
        if (job->targets[index].nvml_index >= 0) {
            report_gpu(health, job->targets[index].subject);
        }
    }
    struct team team = team_create(job, health->reporter);
    team_run_together(&team, read_link_under_load, health);
    return team_finish(&team, error);
}

static void destroy(struct health *health)
{
    json_object_put(health->before);
    json_object_put(health->after);
    nvml_close(health->nvml);
}

enum status health_prepare(const struct job *job, struct reporter *reporter, struct error *error)
{
    struct health health = {.job = job, .reporter = reporter};
    enum status status = take_and_keep(&health, BEFORE_FILE, &health.before, error);
    destroy(&health);
    return status;
}

enum status health_run(const struct job *job, struct reporter *reporter, struct error *error)
{
    static const char *const counters[] = {"/sys/devices/system/edac/mc/mc*/ce_count",
                                           "/sys/devices/system/edac/mc/mc*/ue_count", NULL};
    struct health health = {.job = job, .reporter = reporter};
    enum status status = conclude(&health, error);
    destroy(&health);
    return status == STATUS_OK ? refusals_check(job->sysroot, counters, error) : status;
}
