#include "trace/paired.h"

#include <endian.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/random.h"

const char *const workload_mode_names[] = {"prefill_decode", "prefill_only", "decode_only", NULL};

_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "a digest is of little-endian words");

void paired_destroy(struct paired_trace *trace)
{
    free(trace->requests);
    free(trace->segment_store);
    free(trace->token_store);
    *trace = (struct paired_trace){0};
}

size_t paired_segment_count(const struct paired_trace *trace, const struct paired_request *request)
{
    return ((size_t)request->input_tokens + trace->segment_tokens - 1) / trace->segment_tokens;
}

size_t paired_count_longer(const struct paired_trace *trace, size_t most_length)
{
    size_t count = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        const struct paired_request *request = &trace->requests[index];
        count += (size_t)request->input_tokens + request->output_tokens > most_length;
    }
    return count;
}

void paired_select(const struct paired_trace *whole, const bool *is_kept,
                   struct paired_trace *sample)
{
    *sample = *whole;
    sample->segment_store = NULL;
    sample->token_store = NULL;
    sample->requests = memory_allocate(whole->request_count, sizeof *sample->requests);
    sample->request_count = 0;
    size_t *heirs = memory_allocate(whole->request_count, sizeof *heirs); /* of their children */
    for (size_t index = 0; index < whole->request_count; index++) {
        struct paired_request request = whole->requests[index];
        request.parent = request.parent == NO_PARENT ? NO_PARENT : heirs[request.parent];
        heirs[index] = is_kept[index] ? sample->request_count : request.parent;
        if (is_kept[index]) {
            sample->requests[sample->request_count++] = request;
        }
    }
    free(heirs);
    paired_seal(sample);
}

void paired_sample(const struct paired_trace *whole, double rho, struct paired_trace *sample)
{
    bool *is_kept = memory_allocate(whole->request_count, sizeof *is_kept);
    for (size_t index = 0; index < whole->request_count; index++) {
        is_kept[index] = whole->requests[index].sampling_u < rho;
    }
    paired_select(whole, is_kept, sample);
    sample->rho = fmin(rho, whole->rho);
    free(is_kept);
}

/* What goes into the digest, and in what order, is part of the stored format. */
void paired_seal(struct paired_trace *trace)
{
    struct digester *digester = digester_create();
    const uint64_t heading[] = {trace->mode, trace->segment_tokens, trace->request_count};
    digester_add(digester, heading, sizeof heading);
    trace->most_total_tokens = 0;
    trace->synthetic_count = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        const struct paired_request *request = &trace->requests[index];
        const uint64_t fields[] = {request->id,
                                   (uint64_t)llround(request->arrival_s * 1e6),
                                   request->input_tokens,
                                   request->output_tokens,
                                   request->session,
                                   request->parent,
                                   request->tokens != NULL};
        digester_add(digester, fields, sizeof fields);
        digester_add(digester, request->segments,
                     paired_segment_count(trace, request) * sizeof *request->segments);
        if (request->tokens != NULL) {
            digester_add(digester, request->tokens, request->input_tokens * sizeof(int32_t));
        }
        trace->synthetic_count += request->tokens == NULL;
        if (request->input_tokens + request->output_tokens > trace->most_total_tokens) {
            trace->most_total_tokens = request->input_tokens + request->output_tokens;
        }
    }
    trace->digest = digester_finish(digester);
}

void paired_describe(const struct paired_trace *trace, struct record *record)
{
    const char *prompts = trace->synthetic_count == trace->request_count ? "synthetic" : "mixed";
    json_object *facts = json_add_object(record->environment, "trace");
    json_set_string(facts, "digest", trace->digest.hex);
    json_set_string(facts, "workload_mode", workload_mode_names[trace->mode]);
    json_set_number(facts, "rho", trace->rho);
    json_set_number(facts, "requests", (double)trace->request_count);
    json_set_string(facts, "prompts", trace->synthetic_count == 0 ? "real" : prompts);
}

/* A block is named by the segment that holds its last token, and by its place among the blocks that
 * end in that segment. */
size_t paired_block_ids(const struct paired_trace *trace, const struct paired_request *request,
                        size_t block_size, uint64_t *ids)
{
    size_t block_count = request->input_tokens / block_size;
    size_t most_in_segment = (trace->segment_tokens + block_size - 1) / block_size;
    size_t block = 0;
    for (size_t segment = 0; block < block_count; segment++) {
        size_t end = (segment + 1) * trace->segment_tokens / block_size;
        uint64_t id = request->segments[segment] * most_in_segment + 1;
        while (block < end && block < block_count) {
            ids[block++] = id++;
        }
    }
    return block_count;
}

void paired_expand(const struct paired_trace *trace, const struct paired_request *request,
                   const struct token_range *range, int32_t *tokens)
{
    if (request->tokens != NULL) {
        memcpy(tokens, request->tokens, request->input_tokens * sizeof *tokens);
        return;
    }
    size_t position = 0;
    for (size_t segment = 0; position < request->input_tokens; segment++) {
        uint64_t key = random_word(range->seed, request->segments[segment]);
        size_t end = (segment + 1) * trace->segment_tokens;
        for (; position < end && position < request->input_tokens; position++) {
            uint64_t fraction = random_mix(key + position * RANDOM_STEP) >> 32;
            tokens[position] = range->first + (int32_t)(fraction * (uint64_t)range->count >> 32);
        }
    }
}

size_t paired_segment_limit(const struct paired_trace *trace)
{
    size_t count = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        const struct paired_request *request = &trace->requests[index];
        size_t segment_count = paired_segment_count(trace, request);
        for (size_t segment = 0; segment < segment_count; segment++) {
            size_t needed = (size_t)request->segments[segment] + 1;
            count = needed > count ? needed : count;
        }
    }
    return count;
}

/* How far some earlier prompt agrees with this one. `reaches` holds, for each segment, the position
 * that prompts have filled it to. */
static size_t match_and_remember(const struct paired_trace *trace,
                                 const struct paired_request *request, uint32_t *reaches)
{
    size_t matched = 0;
    size_t segment_count = paired_segment_count(trace, request);
    for (size_t segment = 0; segment < segment_count; segment++) {
        uint32_t *reach = &reaches[request->segments[segment]];
        size_t end = (segment + 1) * trace->segment_tokens;
        matched = *reach > matched ? *reach : matched;
        end = end < request->input_tokens ? end : request->input_tokens;
        *reach = end > *reach ? (uint32_t)end : *reach;
    }
    return matched;
}

double paired_hit_ratio(const struct paired_trace *trace, size_t block_size)
{
    uint32_t *reaches = memory_allocate(paired_segment_limit(trace), sizeof *reaches);
    uint64_t hit_tokens = 0;
    uint64_t input_tokens = 0;
    for (size_t index = 0; index < trace->request_count; index++) {
        const struct paired_request *request = &trace->requests[index];
        size_t matched = match_and_remember(trace, request, reaches);
        matched = matched < request->input_tokens ? matched : request->input_tokens - 1;
        hit_tokens += matched / block_size * block_size;
        input_tokens += request->input_tokens;
    }
    free(reaches);
    return input_tokens > 0 ? (double)hit_tokens / (double)input_tokens : NAN;
}
