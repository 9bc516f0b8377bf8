#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "result/run_folder.h"
#include "trace/sim/deployment_parts.h"

enum {
    MOST_BLOCKS = 1 << 27, /* of all replicas together: some 5 GB of bookkeeping */
    MOST_SEQUENCES = 1 << 24,
    MOST_REPLICAS = 1 << 16,
    MOST_BLOCK_SIZE = 1 << 20,
};

/* vLLM's, on a GPU of 70 GiB or more. */
static const struct engine_limits usual_limits = {0, 16, 1024, 8192};

static size_t count_of(double value)
{
    return value >= 1 ? (size_t)fmin(value, INT32_MAX) : 0;
}

static size_t first_known(size_t one, size_t other)
{
    return one > 0 ? one : other;
}

/* NULL without a replay. */
static json_object *server_of(const struct deployment *deployment)
{
    return deployment->replay != NULL ? json_get(deployment->replay->environment, "server") : NULL;
}

static enum status read_replay(const struct opening *opening, struct error *error)
{
    const char *path = opening->settings->replay;
    struct deployment *deployment = opening->deployment;
    if (path != NULL) {
        struct stored_run run;
        TRY(stored_run_open(path, &run, error));
        deployment->replay = run.record;
        if (server_of(deployment) == NULL) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s tells of no server; give the run folder of assay trace replay", path);
        }
    }
    json_object *server = server_of(deployment);
    deployment->engine = json_get_string(server, "engine");
    deployment->tensor_ranks = first_known(count_of((double)opening->settings->tensor_ranks),
                                           count_of(json_get_number(server, "tp")));
    return STATUS_OK;
}

/* A cache that was counted in blocks of another size keeps its tokens. */
static void complete_limits(struct engine_limits *limits, struct engine_limits source)
{
    limits->block_size = first_known(limits->block_size, source.block_size);
    limits->most_sequences = first_known(limits->most_sequences, source.most_sequences);
    limits->most_step_tokens = first_known(limits->most_step_tokens, source.most_step_tokens);
    if (limits->block_count == 0 && source.block_size > 0) {
        double tokens = (double)source.block_count * (double)source.block_size;
        limits->block_count = count_of(tokens / (double)limits->block_size);
    }
}

/* A server without blocks may still say how many tokens its cache holds. */
static struct engine_limits limits_of(json_object *server)
{
    struct engine_limits limits = {count_of(json_get_number(server, "kv_blocks")),
                                   count_of(json_get_number(server, "block_size")),
                                   count_of(json_get_number(server, "max_num_seqs")),
                                   count_of(json_get_number(server, "max_num_batched_tokens"))};
    double tokens = json_get_number(server, "kv_tokens");
    if (limits.block_count == 0 && tokens > 0) {
        limits.block_size = first_known(limits.block_size, usual_limits.block_size);
        limits.block_count = count_of(tokens / (double)limits.block_size);
    }
    return limits;
}

static void gather_limits(const struct opening *opening)
{
    const struct deployment_settings *settings = opening->settings;
    struct deployment *deployment = opening->deployment;
    deployment->limits = (struct engine_limits){
        count_of((double)settings->block_count), count_of((double)settings->block_size),
        count_of((double)settings->most_sequences), count_of((double)settings->most_step_tokens)};
    complete_limits(&deployment->limits, limits_of(server_of(deployment)));
    complete_limits(&deployment->limits, deployment->steps.limits);
    complete_limits(&deployment->limits, usual_limits);
}

/* Enough that nothing waits for blocks, and one for vLLM to keep. */
static size_t ample_block_count(const struct opening *opening)
{
    const struct paired_trace *trace = opening->trace;
    const struct engine_limits *limits = &opening->deployment->limits;
    size_t total = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        const struct paired_request *request = &trace->requests[index];
        total += ((size_t)request->input_tokens + request->output_tokens) / limits->block_size + 1;
    }
    size_t running = limits->most_sequences * (trace->most_total_tokens / limits->block_size + 1);
    return 1 + (total < running ? total : running);
}

static enum status guess_block_count(const struct opening *opening, struct error *error)
{
    struct deployment *deployment = opening->deployment;
    struct engine_limits *limits = &deployment->limits;
    bool is_by_card = deployment->roofline.card.name != NULL && deployment->has_shape;
    limits->block_count =
        is_by_card
            ? count_of(roofline_cache_tokens(&deployment->roofline) / (double)limits->block_size)
            : ample_block_count(opening);
    if (limits->block_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "the model does not fit on %zu of %s; raise --tp",
                    deployment->tensor_ranks, deployment->roofline.card.name);
    }
    deployment->guess_count++;
    record_add_note(opening->record,
                    "The cache is taken to hold %zu blocks, %s; --kv-blocks sets it.",
                    limits->block_count,
                    is_by_card ? "which fit beside the weights in 90% of the card's memory"
                               : "so that no request waits for one");
    return STATUS_OK;
}

static enum status check_sizes(const struct fleet *fleet, struct error *error)
{
    const struct scheduler_settings *limits = &fleet->replica.limits;
    if (fleet->replica_count > MOST_REPLICAS || limits->block_size > MOST_BLOCK_SIZE) {
        return FAIL(error, STATUS_BAD_INPUT, "--replicas may be at most %d, and --block-size %d",
                    MOST_REPLICAS, MOST_BLOCK_SIZE);
    }
    if (limits->block_count > MOST_BLOCKS / fleet->replica_count ||
        limits->most_sequences > MOST_SEQUENCES / fleet->replica_count) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "all replicas together may have at most %d blocks and %d sequences; lower "
                    "--kv-blocks, --max-num-seqs or --replicas, or raise --block-size",
                    MOST_BLOCKS, MOST_SEQUENCES);
    }
    return STATUS_OK;
}

static enum status check_lengths(const struct opening *opening, struct error *error)
{
    const struct deployment *deployment = opening->deployment;
    const struct paired_trace *trace = opening->trace;
    const struct scheduler_settings *limits = &deployment->fleet.replica.limits;
    size_t most_length = count_of((double)opening->settings->most_length);
    size_t held_length = scheduler_most_length(limits);
    if (most_length > 0 && trace->most_total_tokens > most_length) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%zu of the requests are longer than --max-model-len; raise it to %" PRIu32
                    ", or have assay trace pair leave them out",
                    paired_count_longer(trace, most_length), trace->most_total_tokens);
    }
    if (trace->most_total_tokens > held_length) {
        size_t lacking = (trace->most_total_tokens - held_length - 1) / limits->block_size + 1;
        return FAIL(
            error, STATUS_BAD_INPUT,
            "%zu of the requests are longer than the %zu tokens that the cache holds; raise "
            "--kv-blocks to %zu, or have assay trace pair leave them out",
            paired_count_longer(trace, held_length), held_length - 1,
            deployment->limits.block_count + lacking);
    }
    double most_positions = deployment->has_shape ? deployment->shape.most_positions : NAN;
    if (most_length == 0 && trace->most_total_tokens > most_positions) {
        record_add_note(opening->record,
                        "%zu of the requests are longer than the model's %g positions. They are "
                        "simulated whole, but a server would refuse them unless it is extended.",
                        paired_count_longer(trace, count_of(most_positions)), most_positions);
    }
    return STATUS_OK;
}

static void describe(const struct deployment *deployment, struct record *record)
{
    const struct engine_limits *limits = &deployment->limits;
    json_set_number(record->settings, "kv-blocks", (double)limits->block_count);
    json_set_number(record->settings, "block-size", (double)limits->block_size);
    json_set_number(record->settings, "max-num-seqs", (double)limits->most_sequences);
    json_set_number(record->settings, "max-num-batched-tokens", (double)limits->most_step_tokens);
    json_set_number(record->settings, "tp", (double)deployment->tensor_ranks);
    json_set_number(record->settings, "replicas", (double)deployment->fleet.replica_count);
}

static enum status lay_out_fleet(const struct opening *opening, struct error *error)
{
    const struct deployment_settings *settings = opening->settings;
    struct deployment *deployment = opening->deployment;
    struct fleet *fleet = &deployment->fleet;
    const struct engine_limits *limits = &deployment->limits;
    if (opening->trace->request_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "the trace has no requests; pair it at a higher rho");
    }
    gather_limits(opening);
    if (limits->block_count == 0) {
        TRY(guess_block_count(opening, error));
    }
    bool keeps_null_block = deployment->engine == NULL || string_equal(deployment->engine, "vllm");
    fleet->replica.limits =
        (struct scheduler_settings){limits->block_size, limits->block_count - keeps_null_block,
                                    limits->most_sequences, limits->most_step_tokens};
    fleet->replica.caches_prefixes = !settings->forgoes_prefix_cache &&
                                     json_get(server_of(deployment), "no_prefix_cache") == NULL;
    if (settings->forgoes_planning_ahead) {
        fleet->replica.planning = PLANNING_IN_TURN;
    }
    fleet->replica_count = first_known(count_of((double)settings->replica_count), 1);
    fleet->router = settings->router > 0 ? (enum router)settings->router : ROUTER_ROUND_ROBIN;
    describe(deployment, opening->record);
    TRY(check_sizes(fleet, error));
    return check_lengths(opening, error);
}

enum status deployment_open(const struct deployment_settings *settings,
                            const struct paired_trace *trace, struct deployment *deployment,
                            struct record *record, struct error *error)
{
    struct opening opening = {settings, trace, deployment, record};
    *deployment = (struct deployment){.steps = step_table_create()};
    TRY(read_replay(&opening, error));
    TRY(opening_read_model(&opening, error));
    TRY(opening_find_costs(&opening, error));
    return lay_out_fleet(&opening, error);
}

enum status deployment_open_unpriced(const struct deployment_settings *settings, const char *engine,
                                     const struct paired_trace *trace,
                                     struct deployment *deployment, struct record *record,
                                     struct error *error)
{
    struct opening opening = {settings, trace, deployment, record};
    *deployment = (struct deployment){.steps = step_table_create()};
    TRY(read_replay(&opening, error));
    TRY(opening_read_model(&opening, error));
    deployment->engine = engine != NULL ? engine : deployment->engine;
    deployment->tensor_ranks = first_known(deployment->tensor_ranks, 1);
    return lay_out_fleet(&opening, error);
}

void deployment_destroy(struct deployment *deployment)
{
    step_table_destroy(&deployment->steps);
    layer_table_destroy(&deployment->layers);
    record_destroy(deployment->replay);
}
