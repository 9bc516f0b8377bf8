#include "sweep/interconnect.h"

#include <math.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "device/device.h"
#include "result/hardware.h"
#include "result/run_folder.h"

/* What is assumed where nothing says otherwise. docs/ceilings.md has the source of the first. */
#define USUAL_EFFICIENCY 0.8
#define USUAL_CARD "h100-sxm"
#define USUAL_GPUS_PER_NODE 8.0
#define USUAL_RAIL_GBPS 400.0
#define PCIE_GBS 32.0 /* PCIe 4 x16, one way, for a card without NVLink */
#define CALL_LATENCY_S 20e-6

static double first_known(double preferred, double other)
{
    return preferred > 0 ? preferred : other;
}

/* An all-reduce's own ceiling counts on switches that add. Its ring is as fast as an all-gather. */
static double ceiling_gbs(enum collective collective, const struct cluster *group)
{
    enum collective like = collective == COLLECTIVE_ALL_REDUCE ? COLLECTIVE_ALL_GATHER : collective;
    return ceiling_of(collective_names[like], group).busbw;
}

static enum status choose_card(struct interconnect *interconnect, const char *given,
                               const struct spec *spec, const struct layer *measured,
                               struct error *error)
{
    const struct layer *card =
        spec->site != NULL ? spec_find_layer(spec, spec->site->extends) : NULL;
    if (given != NULL) {
        card = spec_find_layer(spec, given);
    } else if (card == NULL || card->model_ids.count == 0) {
        card = measured != NULL ? measured : spec_find_layer(spec, USUAL_CARD);
    }
    interconnect->card = card;
    if (card != NULL && card->model_ids.count > 0) {
        return STATUS_OK;
    }
    struct suggestion suggestion = {.typed = given};
    for (size_t index = 0; index < spec->layer_count; index++) {
        if (spec->layers[index].model_ids.count > 0) {
            suggestion_offer(&suggestion, spec->layers[index].name);
        }
    }
    error_format(error, "--card: '%s' is no card that assay specs lists", given);
    suggestion_append(&suggestion, "", error);
    return STATUS_BAD_INPUT;
}

static bool is_usable(const struct measurement *item, enum collective collective, enum reach reach)
{
    double nodes = json_get_number(item->labels, "nodes");
    return string_equal(ceiling_collective_of(item->name), collective_names[collective]) &&
           item->absence == ABSENCE_NONE && item->value > 0 &&
           nodes * json_get_number(item->labels, "gpus_per_node") > 1 &&
           (nodes > 1) == (reach == REACH_CLUSTER) && json_get(item->labels, "variant") == NULL &&
           json_get(item->labels, "device") == NULL;
}

/* By the most ranks, then the largest size, then the slowest, whose pace a job would keep. */
static bool is_more_telling(const struct measurement *one, const struct measurement *other)
{
    static const char *const keys[] = {"nodes", "gpus_per_node", "size", NULL};
    for (const char *const *key = keys; *key != NULL; key++) {
        double own = json_get_number(one->labels, *key);
        double others = json_get_number(other->labels, *key);
        if (own != others) {
            return own > others;
        }
    }
    return one->value < other->value;
}

/* NaN if the run has no such figure. */
static double measured_efficiency(const struct record *run, struct cluster group,
                                  enum collective collective, enum reach reach)
{
    const struct measurement *chosen = NULL;
    for (size_t index = 0; run != NULL && index < run->measurement_count; index++) {
        const struct measurement *item = &run->measurements[index];
        if (is_usable(item, collective, reach) &&
            (chosen == NULL || is_more_telling(item, chosen))) {
            chosen = item;
        }
    }
    if (chosen == NULL) {
        return NAN;
    }
    double gpus = json_get_number(chosen->labels, "gpus_per_node");
    group.rails *= fmin(gpus / group.gpus_per_node, 1);
    group.gpus_per_node = gpus;
    group.nodes = json_get_number(chosen->labels, "nodes");
    return chosen->value / ceiling_gbs(collective, &group);
}

/* A collective that was not measured goes as the least efficient of those that were. Adds the names
 * of those. */
static void calibrate(struct interconnect *interconnect, const struct record *run, enum reach reach,
                      struct text *measured)
{
    static const enum collective used[] = {COLLECTIVE_ALL_REDUCE, COLLECTIVE_ALL_GATHER,
                                           COLLECTIVE_REDUCE_SCATTER, COLLECTIVE_ALLTOALL};
    double *efficiencies = interconnect->efficiencies[reach];
    double least = NAN;
    for (size_t index = 0; index < COUNT_OF(used); index++) {
        double own = measured_efficiency(run, interconnect->hardware, used[index], reach);
        efficiencies[used[index]] = own;
        least = fmin(least, own);
        if (!isnan(own)) {
            text_separate(measured, ", ");
            text_append(measured, collective_names[used[index]]);
        }
    }
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        efficiencies[collective] =
            first_known(efficiencies[collective], first_known(least, USUAL_EFFICIENCY));
    }
}

/* Returns whether the run had anything to say. */
static bool calibrate_and_note(struct interconnect *interconnect, const struct record *run,
                               enum reach reach, const char *links, struct record *record)
{
    struct text measured = {0};
    calibrate(interconnect, run, reach, &measured);
    bool is_measured = measured.length > 0;
    if (is_measured) {
        record_add_note(record, "%s: scaled from the measured %s.", links, text_string(&measured));
    } else {
        record_add_note(record, "%s, at an assumed %.0f%% of the ceiling.", links,
                        100 * USUAL_EFFICIENCY);
    }
    text_destroy(&measured);
    return is_measured;
}

static enum status read_with(struct interconnect *interconnect,
                             const struct sweep_settings *settings, const struct spec *spec,
                             const struct record *run, struct record *record, struct error *error)
{
    struct hardware found = {0};
    if (run != NULL) {
        struct hosts *hosts = hosts_create(run, spec);
        found = hosts_best_hardware(hosts);
        hosts_destroy(hosts);
    }
    TRY(choose_card(interconnect, settings->card, spec, found.card, error));
    double gpus = first_known((double)settings->gpus_per_node,
                              first_known(found.cluster.gpus_per_node, USUAL_GPUS_PER_NODE));
    double rails = first_known((double)spec->fabric.rails, found.cluster.rails);
    double nvlink_gbs = hardware_nvlink_gbs(spec, interconnect->card);
    struct cluster *hardware = &interconnect->hardware;
    *hardware = (struct cluster){
        .gpus_per_node = gpus,
        .rails = first_known(rails, gpus),
        .rail_gbps = first_known(spec->fabric.rail_gbps,
                                 first_known(found.cluster.rail_gbps, USUAL_RAIL_GBPS)),
        .nvlink_gbs = first_known(nvlink_gbs, PCIE_GBS),
    };
    struct path inside = path_format("In a node of %g GPUs, %s at %g GB/s", gpus,
                                     nvlink_gbs > 0 ? "NVLink" : "PCIe", hardware->nvlink_gbs);
    struct path across = path_format("Between nodes, %g rails of %g Gb/s%s", hardware->rails,
                                     hardware->rail_gbps, rails > 0 ? "" : " (assumed)");
    bool is_measured = calibrate_and_note(interconnect, run, REACH_NODE, inside.text, record);
    is_measured |= calibrate_and_note(interconnect, run, REACH_CLUSTER, across.text, record);
    if (run != NULL && !is_measured) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no bandwidth of a collective between GPUs; give a run of assay fabric, "
                    "or an import of nccl-tests' logs",
                    settings->fabric);
    }
    return STATUS_OK;
}

enum status interconnect_read(struct interconnect *interconnect,
                              const struct sweep_settings *settings, const struct spec *spec,
                              struct record *record, struct error *error)
{
    struct stored_run run = {0};
    enum status status =
        settings->fabric != NULL ? stored_run_open(settings->fabric, &run, error) : STATUS_OK;
    if (status == STATUS_OK && run.record != NULL && !run.is_rebuilt) {
        status = record_add_file(record, path_join(run.folder.text, RESULT_FILE).text, error);
    }
    if (status == STATUS_OK) {
        status = read_with(interconnect, settings, spec, run.record, record, error);
    }
    record_destroy(run.record);
    return status;
}

/* Where groups do not tile a node, some straddle two, and the step waits for those. */
static struct cluster place_group(const struct cluster *hardware, const struct layout *layout,
                                  enum axis axis)
{
    struct cluster group = *hardware;
    double size = layout_size(layout, axis);
    double stride = layout_member(layout, axis, 0, 1);
    bool may_straddle = layout->rank_count > hardware->gpus_per_node &&
                        fmod(hardware->gpus_per_node, size * stride) != 0;
    group.nodes = ceil(size / fmin(size, ceil(hardware->gpus_per_node / stride)));
    group.nodes = may_straddle ? fmax(group.nodes, 2) : group.nodes;
    group.gpus_per_node = ceil(size / group.nodes);
    group.rails *= group.gpus_per_node / hardware->gpus_per_node;
    return group;
}

double interconnect_time_s(const struct interconnect *interconnect, const struct layout *layout,
                           enum axis axis, enum collective collective, const struct flow *flow)
{
    if (flow->calls == 0) {
        return 0;
    }
    struct cluster group = place_group(&interconnect->hardware, layout, axis);
    double efficiency =
        interconnect->efficiencies[group.nodes > 1 ? REACH_CLUSTER : REACH_NODE][collective];
    return flow->calls * CALL_LATENCY_S +
           flow->bytes / (1e9 * efficiency * ceiling_gbs(collective, &group));
}
