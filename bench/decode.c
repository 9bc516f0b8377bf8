/* A decode step of the engine, against the time that the device needs to read the weights, keys
 * and values once at its memory's data-sheet rate. It is timed by the host's clock, so scheduling,
 * copies and sampling all count. Every sequence has a random prompt of its own.
 *
 *     decode --preset qwen3-1.7b --batches 1,64 --context 2048
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/statistics.h"
#include "tasks/inference.h"

enum {
    WARM_STEPS = 4, /* after the last prompt: they capture the graph */
    ROUNDS = 5,
    MOST_BATCHES = 16,
};

struct settings {
    const char *batches;
    int64_t context;
    int64_t steps;
    double temperature;
    int64_t top_k;
    double top_p;
    struct inference_settings inference;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option options[] = {
    {"batches", OPTION_LIST, FIELD(batches), "N,...", NULL, NULL, "sizes to time (default: 1,64)"},
    {"context", OPTION_COUNT, FIELD(context), "N", "2048", NULL, "tokens in each prompt"},
    {"steps", OPTION_COUNT, FIELD(steps), "N", "10", NULL, "in each of five rounds"},
    {"temperature", OPTION_NUMBER, FIELD(temperature), "X", "1", NULL, "0 for greedy"},
    {"top-k", OPTION_COUNT, FIELD(top_k), "N", "0", NULL, "0 for no limit"},
    {"top-p", OPTION_NUMBER, FIELD(top_p), "X", "1", NULL, "1 for no limit"},
    INFERENCE_OPTIONS(FIELD(inference)),
    {0},
};

struct sequence {
    uint64_t ticket;
    size_t length;
};

struct batch {
    struct engine *engine;
    struct sequence *sequences;
    size_t size;
    size_t last_output_count;
    size_t output_count;
    size_t attended_count; /* the keys that those outputs read, in one layer */
};

static enum status step(struct batch *batch, struct error *error)
{
    const struct engine_output *outputs = NULL;
    TRY(engine_step(batch->engine, &outputs, &batch->last_output_count, error));
    for (size_t index = 0; index < batch->last_output_count; index++) {
        struct sequence *sequence = outputs[index].owner;
        batch->attended_count += sequence->length++;
        if (outputs[index].ending != ENGINE_GOES_ON) {
            return FAIL(error, STATUS_BAD_INPUT, "a sequence ended early; raise --max-model-len");
        }
    }
    batch->output_count += batch->last_output_count;
    return STATUS_OK;
}

static enum status add_prompts(struct batch *batch, const struct settings *settings,
                               size_t vocabulary_size, struct error *error)
{
    size_t length = (size_t)settings->context;
    int32_t *prompt = memory_allocate(length, sizeof *prompt);
    enum status status = STATUS_OK;
    for (size_t index = 0; index < batch->size && status == STATUS_OK; index++) {
        struct sequence *sequence = &batch->sequences[index];
        struct engine_request request = {
            .prompt = prompt,
            .prompt_length = length,
            .sampling = {settings->temperature, (size_t)settings->top_k, settings->top_p, index,
                         .most_new_tokens = engine_most_length(batch->engine) - length},
            .owner = sequence,
        };
        for (size_t token = 0; token < length; token++) {
            prompt[token] =
                (int32_t)(random_word(batch->size, index * length + token) % vocabulary_size);
        }
        sequence->length = length;
        status = engine_add(batch->engine, &request, &sequence->ticket, error);
    }
    free(prompt);
    return status;
}

/* An embedding that is not also the head is not read. */
static double weight_bytes(const struct inference *inference)
{
    const struct decoder *decoder = &inference->decoder;
    size_t count = parameters_total_length(&decoder->parameters, false);
    if (decoder->head != decoder->embedding) {
        count -= decoder->embedding->rows * decoder->embedding->columns;
    }
    return (double)(count * element_size(inference->compute.type));
}

static void print_row(const struct inference *inference, const struct batch *batch,
                      double prefill_s, struct summary step_s)
{
    double context = (double)batch->attended_count / (double)batch->output_count;
    double token_bytes = (double)engine_block_bytes(&inference->config, inference->compute.type, 1);
    double bytes = weight_bytes(inference) + (double)batch->size * context * token_bytes;
    double bandwidth = inference->venue.device->facts.memory_bytes_per_s;
    printf("%5zu %8.0f %9.3f %8.3f %7.3f-%-7.3f %9.0f %8.2f", batch->size, context, prefill_s,
           1e3 * step_s.median, 1e3 * step_s.minimum, 1e3 * step_s.maximum,
           (double)batch->size / step_s.median, bytes / 1e9);
    if (bandwidth > 0) {
        printf(" %8.1f%%", 100 * bytes / bandwidth / step_s.median);
    }
    printf("\n");
}

static enum status time_batch(const struct inference *inference, const struct settings *settings,
                              struct batch *batch, struct error *error)
{
    TRY(add_prompts(batch, settings, inference->config.vocabulary_size, error));
    double started_s = clock_now_s();
    while (batch->last_output_count < batch->size) {
        TRY(step(batch, error));
    }
    double prefill_s = clock_now_s() - started_s;
    for (size_t index = 0; index < WARM_STEPS; index++) {
        TRY(step(batch, error));
    }
    batch->output_count = 0;
    batch->attended_count = 0;
    double step_s[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        started_s = clock_now_s();
        for (int64_t index = 0; index < settings->steps; index++) {
            TRY(step(batch, error));
        }
        step_s[round] = (clock_now_s() - started_s) / (double)settings->steps;
    }
    if (batch->output_count != ROUNDS * (size_t)settings->steps * batch->size) {
        return FAIL(error, STATUS_BAD_INPUT, "the batch was preempted; raise --kv-blocks");
    }
    print_row(inference, batch, prefill_s, statistics_summarize(step_s, ROUNDS));
    for (size_t index = 0; index < batch->size; index++) {
        engine_cancel(batch->engine, batch->sequences[index].ticket);
    }
    while (!engine_is_idle(batch->engine)) {
        TRY(step(batch, error));
    }
    return STATUS_OK;
}

/* The list that it fills ends with a zero. */
static enum status parse_batches(const char *text, size_t sizes[MOST_BATCHES + 1], size_t *largest,
                                 struct error *error)
{
    for (size_t count = 0; *text != '\0'; count++) {
        char *end = NULL;
        long size = strtol(text, &end, 10);
        if (size <= 0 || count == MOST_BATCHES) {
            return FAIL(error, STATUS_BAD_INPUT, "--batches takes up to %d numbers above zero",
                        MOST_BATCHES);
        }
        sizes[count] = (size_t)size;
        *largest = sizes[count] > *largest ? sizes[count] : *largest;
        text = *end == ',' ? end + 1 : end;
    }
    return STATUS_OK;
}

static enum status time_batches(struct inference *inference, const struct settings *settings,
                                struct error *error)
{
    size_t sizes[MOST_BATCHES + 1] = {0};
    struct inference_demand demand = {0};
    TRY(parse_batches(settings->batches != NULL ? settings->batches : "1,64", sizes,
                      &demand.most_sequences, error));
    if (settings->steps == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--steps must be above zero");
    }
    /* The first sequences decode while the last are prefilled, in steps of 256 tokens or more. */
    size_t prefill_steps = demand.most_sequences * (size_t)settings->context / 256 + 2;
    demand.most_length =
        (size_t)(settings->context + ROUNDS * settings->steps) + prefill_steps + WARM_STEPS;
    TRY(inference_read(inference, error));
    TRY(inference_start(inference, demand, error));
    const struct device_facts *facts = &inference->venue.device->facts;
    printf("%s, %.0f GB/s\n", facts->name, facts->memory_bytes_per_s / 1e9);
    printf("batch  context prefill s  step ms   of the rounds  tokens/s  GB read  of bound\n");
    enum status status = STATUS_OK;
    for (const size_t *size = sizes; *size > 0 && status == STATUS_OK; size++) {
        struct batch batch = {inference->engine, memory_allocate(*size, sizeof(struct sequence)),
                              .size = *size};
        status = time_batch(inference, settings, &batch, error);
        free(batch.sequences);
    }
    return status;
}

static void print_help(void)
{
    for (const struct option *option = options; option->name != NULL; option++) {
        printf("  --%-24s %s\n", option->name, option->help);
    }
}

int main(int argument_count, char **arguments)
{
    struct settings settings = {0};
    struct parsed_options parsed = {0};
    struct progress progress = progress_start();
    struct inference inference = {.settings = &settings.inference, .progress = &progress};
    struct error error;
    enum status status = options_parse(&(struct option_group){options, &settings}, 1,
                                       argument_count - 1, arguments + 1, &parsed, &error);
    if (status == STATUS_OK && parsed.wants_help) {
        print_help();
    } else if (status == STATUS_OK) {
        status = time_batches(&inference, &settings, &error);
    }
    if (status != STATUS_OK) {
        fprintf(stderr, "decode: %s\n", error.message);
    }
    inference_destroy(&inference);
    options_destroy(&parsed);
    return status == STATUS_BAD_INPUT ? 2 : status != STATUS_OK;
}
