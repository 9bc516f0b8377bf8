#include "cli/judged_run.h"
#include "result/plan.h"

struct settings {
    uint64_t nodes;
    uint64_t gpus_per_node;
    uint64_t rails;
    uint64_t rail_gbps;
    uint64_t nvlink_gbs;
    const char *spec;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"nodes", OPTION_UNSIGNED, FIELD(nodes), "N", NULL, NULL, "in the collective"},
    {"gpus-per-node", OPTION_UNSIGNED, FIELD(gpus_per_node), "N", "8", NULL, "in the collective"},
    {"rails", OPTION_UNSIGNED, FIELD(rails), "N", NULL, NULL,
     "a node's ports for collectives, storage ports aside (default: the spec's)"},
    {"rail-gbps", OPTION_UNSIGNED, FIELD(rail_gbps), "N", NULL, NULL,
     "a rail's rate in Gb/s (default: the spec's)"},
    {"nvlink-gbs", OPTION_UNSIGNED, FIELD(nvlink_gbs), "N", NULL, NULL,
     "a GPU's NVLink bandwidth in GB/s, one way (default: of the spec's card)"},
    {"spec", OPTION_PATH, FIELD(spec), "FILE", NULL, NULL,
     "also say which of its cases are unreachable"},
    {0},
};

static enum status validate(const struct settings *settings, struct error *error)
{
    if (settings->nodes == 0 || settings->gpus_per_node == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "give --nodes and --gpus-per-node, each at least 1");
    }
    if (settings->nodes == 1 && settings->gpus_per_node == 1) {
        return FAIL(error, STATUS_BAD_INPUT, "a collective needs two GPUs");
    }
    if (settings->spec == NULL && settings->nodes > 1 &&
        (settings->rails == 0 || settings->rail_gbps == 0)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "several nodes have no ceiling without --rails and --rail-gbps, or a --spec "
                    "that states them");
    }
    if (settings->spec == NULL && settings->nodes == 1 && settings->nvlink_gbs == 0) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "one node has no ceiling without --nvlink-gbs, or a --spec that extends a card");
    }
    return STATUS_OK;
}

static enum status fill(struct invocation *invocation, const char *folder, struct error *error)
{
    (void)folder;
    (void)error;
    const struct settings *settings = invocation->settings;
    struct cluster cluster = {(double)settings->nodes, (double)settings->gpus_per_node,
                              (double)settings->rails, (double)settings->rail_gbps,
                              (double)settings->nvlink_gbs};
    plan_fill(invocation->record, &cluster);
    return STATUS_OK;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    TRY(validate(settings, error));
    return judged_run_untimed(invocation, (struct judged_run){"ceiling", settings->spec, fill},
                              error);
}

const struct command ceiling_command = {
    .name = "fabric ceiling",
    .operands = "",
    .summary = "say what a cluster's rails can carry at most",
    .description = "Gives each collective's bound on bus bandwidth, with its formula. No algorithm "
                   "can exceed\n"
                   "it, in-network reduction included. It needs no hardware, and no launcher.\n",
    .examples = "assay fabric ceiling --nodes 2 --gpus-per-node 8 --rails 4 --rail-gbps 400\n"
                "assay fabric ceiling --nodes 2 --spec site.yaml\n",
    .options = options,
    .output_options = output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
