#include "cli/training_options.h"
#include "sweep/settings.h"

#define FIELD(name) offsetof(struct sweep_settings, name)
#define AXIS(axis) FIELD(axis_lists[axis])

/* clang-format off */
#define SHARED_OPTIONS                                                                             \
    {"accumulation", OPTION_LIST, AXIS(SWEEP_ACCUMULATION), "LIST", NULL, NULL,                    \
     "passes to split each step into (default: 1)"},                                               \
    {"fuse", OPTION_LIST, AXIS(SWEEP_FUSION), "LIST", NULL, NULL,                                  \
     "values of --fuse, each with + for its commas, as in all,none,norm+swiglu"},                  \
    {"length-band", OPTION_TEXT, FIELD(length_band), "LO,HI|all", NULL, NULL,                      \
     "time samples of so many tokens, or a projector's characters (default: the median, within 15%)"},                      \
    {"steps", OPTION_COUNT, FIELD(steps), "N", NULL, NULL,                                         \
     "timed at each point, in all (default: 3 a round, or half a second's)"},                      \
    {"untimed-steps", OPTION_COUNT, FIELD(untimed_steps), "N", NULL, NULL,                         \
     "before them, in each round (default: 1, or a tenth of a second's)"},                         \
    {"rounds", OPTION_COUNT, FIELD(rounds), "N", "3", NULL,                                        \
     "in each of which every point is visited once"},                                              \
    {"plan", OPTION_FLAG, FIELD(only_plans), NULL, NULL, NULL,                                     \
     "run nothing, and give each point's memory plan"},                                            \
    {"memory", OPTION_TEXT, FIELD(memory), "SIZE", NULL, NULL,                                     \
     "use at most this; with --plan, plan for a GPU that has it, such as 80GiB"}
/* clang-format on */

const struct option sweep_options[] = {
    {"batches", OPTION_LIST, FIELD(batch_list), "LIST|auto", NULL, NULL,
     "samples a step; auto is up to the most that fit (default: 1,2,4,8,16,32)"},
    {"precision", OPTION_LIST, AXIS(SWEEP_PRECISION), "LIST", NULL, NULL,
     "any of fp32, bf16 and fp8 (default: bf16 on a GPU, fp32 on a CPU)"},
    {"recompute", OPTION_LIST, AXIS(SWEEP_RECOMPUTE), "LIST", NULL, NULL,
     "any of none, selective and full (default: none)"},
    {"packing", OPTION_LIST, AXIS(SWEEP_PACKING), "LIST", NULL, NULL,
     "any of none, greedy and best-fit, where a batch counts rows (default: none)"},
    {"max-length", OPTION_LIST, AXIS(SWEEP_MAX_LENGTH), "LIST", NULL, NULL,
     "tokens in a sample, and in a packed row (default: 2048)"},
    SHARED_OPTIONS,
    {"gpus", OPTION_COUNT, FIELD(gpus), "N", NULL, NULL,
     "with --plan, predict and rank the layouts of this many, at N samples a step"},
    {"fabric", OPTION_PATH, FIELD(fabric), "RUN", NULL, NULL,
     "for that, the bandwidths that this run measured, and not the spec's"},
    {"card", OPTION_TEXT, FIELD(card), "NAME", NULL, NULL,
     "for that, the GPU (default: the spec's, the run's, or h100-sxm)"},
    {"gpus-per-node", OPTION_COUNT, FIELD(gpus_per_node), "N", NULL, NULL,
     "for that (default: the run's, or 8)"},
    {"mfu", OPTION_NUMBER, FIELD(efficiency_percent), "PERCENT", NULL, NULL,
     "for that, the share of its peak at which one GPU computes (default: 50)"},
    {0},
};

const struct option sweep_mt_options[] = {
    {"batches", OPTION_LIST, FIELD(batch_list), "LIST|auto", NULL, NULL,
     "pairs an update; auto is up to the most that fit (default: 32,64,...,1024)"},
    {"precision", OPTION_LIST, AXIS(SWEEP_PRECISION), "LIST", NULL, NULL,
     "any of fp32, tf32, bf16 and fp16 (default: fp32)"},
    SHARED_OPTIONS,
    {0},
};

const char *const sweep_unlisted_options[] = {
    "batch-tokens",
    "micro-batch-tokens",
    "resume",
    "max-tokens",
    "batch-size",
    "max-sentences",
    "update-freq",
    "required-batch-size-multiple",
    "tp",
    "cp",
    "fsdp",
    "profile",
    "profile-steps",
    NULL,
};
