#include "trace/replay/engines.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/number.h"

enum {
    /* SGLang takes no prompt within this of its context length or of its pool's size. */
    SGLANG_RESERVED_TOKENS = 6,
};

const char *const gauge_names[GAUGE_COUNT] = {
    "running",       "waiting",       "kv_usage",    "prompt_tokens",
    "cached_tokens", "output_tokens", "preemptions",
};

static size_t count_at(json_object *object, const char *key)
{
    double value = json_get_number(object, key);
    return value >= 1 && value <= UINT32_MAX ? (size_t)value : 0;
}

static size_t count_in_label(const char *page, const char *metric, const char *label)
{
    struct text value = {0};
    uint64_t count = 0;
    bool is_count = prometheus_find_label(page, metric, label, &value) &&
                    number_parse_unsigned(text_string(&value), &count) && count <= UINT32_MAX;
    text_destroy(&value);
    return is_count ? count : 0;
}

static void read_version(json_object *details, const char *key, struct server_facts *facts)
{
    const char *version = json_get_string(details, key);
    snprintf(facts->version, sizeof facts->version, "%s", version != NULL ? version : "");
}

static void read_model(const struct server_pages *pages, struct server_facts *facts)
{
    facts->most_length = count_at(pages->model, "max_model_len");
    facts->vocabulary_size = count_at(pages->model, "vocab_size");
    read_version(pages->details, "version", facts);
}

/* With data parallelism there is a series for each engine, and these are one engine's facts. */
static void read_cache_config(const char *page, const char *metric, struct server_facts *facts)
{
    if (page == NULL) {
        return;
    }
    facts->block_size = count_in_label(page, metric, "block_size");
    /* Blocks times their size is too much where a request holds blocks of several kinds. */
    facts->kv_tokens = count_in_label(page, metric, "kv_cache_size_tokens");
    if (facts->kv_tokens == 0) {
        facts->kv_tokens = facts->block_size * count_in_label(page, metric, "num_gpu_blocks");
    }
    facts->most_sequences = count_in_label(page, metric, "max_num_seqs");
    facts->most_step_tokens = count_in_label(page, metric, "max_num_batched_tokens");
    struct text caching = {0};
    prometheus_find_label(page, metric, "enable_prefix_caching", &caching);
    facts->lacks_prefix_cache = string_equal(caching.data, "False");
    text_destroy(&caching);
}

static void read_vllm(const struct server_pages *pages, struct server_facts *facts)
{
    read_model(pages, facts);
    read_cache_config(pages->metrics, "vllm:cache_config_info", facts);
}

static void read_assay(const struct server_pages *pages, struct server_facts *facts)
{
    read_model(pages, facts);
    read_cache_config(pages->metrics, "assay:cache_config_info", facts);
    facts->tensor_ranks = 1;
}

static void read_sglang(const struct server_pages *pages, struct server_facts *facts)
{
    json_object *details = pages->details;
    read_model(pages, facts);
    facts->kv_tokens = count_at(details, "max_total_num_tokens");
    facts->block_size = count_at(details, "page_size");
    facts->most_sequences = count_at(details, "max_running_requests");
    facts->most_step_tokens = count_at(details, "chunked_prefill_size");
    facts->tensor_ranks = count_at(details, "tp_size");
    facts->lacks_prefix_cache = json_object_get_boolean(json_get(details, "disable_radix_cache"));
    if (facts->kv_tokens > 0 && facts->kv_tokens < facts->most_length) {
        facts->most_length = facts->kv_tokens;
    }
    if (facts->most_length > SGLANG_RESERVED_TOKENS) {
        facts->most_length -= SGLANG_RESERVED_TOKENS;
    }
}

/* Nothing tells whether the slots share one cache (--kv-unified), so `kv_tokens` is a bound. */
static void read_llama_cpp(const struct server_pages *pages, struct server_facts *facts)
{
    facts->most_length = count_at(json_get(pages->details, "default_generation_settings"), "n_ctx");
    facts->vocabulary_size = count_at(json_get(pages->model, "meta"), "n_vocab");
    facts->most_sequences = count_at(pages->details, "total_slots");
    facts->kv_tokens = facts->most_sequences * facts->most_length;
    facts->block_size = 1;
    read_version(pages->details, "build_info", facts);
}

static const struct server_engine engines[] = {
    {
        .name = "vllm",
        .owner = "vllm",
        .detail_routes = {"/version"},
        .read_facts = read_vllm,
        .metrics =
            {
                [GAUGE_RUNNING] = {"vllm:num_requests_running"},
                [GAUGE_WAITING] = {"vllm:num_requests_waiting"},
                [GAUGE_KV_USAGE] = {"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"},
                [GAUGE_PROMPT_TOKENS] = {"vllm:prompt_tokens_total"},
                [GAUGE_CACHED_TOKENS] = {"vllm:prefix_cache_hits_total",
                                         "vllm:gpu_prefix_cache_hits_total"},
                [GAUGE_OUTPUT_TOKENS] = {"vllm:generation_tokens_total"},
                [GAUGE_PREEMPTIONS] = {"vllm:num_preemptions_total"},
            },
        .omits_zero_cached = true,
        .reset_route = "/reset_prefix_cache",
        .context_advice = "a larger --max-model-len (past the model's own length, with rope "
                          "scaling in --hf-overrides, or VLLM_ALLOW_LONG_MAX_MODEL_LEN=1)",
        .reset_advice = "VLLM_SERVER_DEV_MODE=1",
        .cached_advice = "--enable-prefix-caching and --enable-prompt-tokens-details",
    },
    {
        .name = "sglang",
        .owner = "sglang",
        .detail_routes = {"/server_info", "/get_server_info"},
        .read_facts = read_sglang,
        .metrics =
            {
                [GAUGE_RUNNING] = {"sglang:num_running_reqs"},
                [GAUGE_WAITING] = {"sglang:num_queue_reqs"},
                [GAUGE_KV_USAGE] = {"sglang:token_usage"},
                [GAUGE_PROMPT_TOKENS] = {"sglang:prompt_tokens_total"},
                [GAUGE_CACHED_TOKENS] = {"sglang:cached_tokens_total"},
                [GAUGE_OUTPUT_TOKENS] = {"sglang:generation_tokens_total"},
                [GAUGE_PREEMPTIONS] = {"sglang:num_retracted_requests_total"},
            },
        .request_totals = {{"priority", ""}, {"pp_rank", "0"}},
        .omits_zero_cached = true,
        .reset_route = "/flush_cache",
        .context_advice = "a larger --context-length (past the model's own length, with "
                          "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1) and enough "
                          "--mem-fraction-static",
        .reset_advice = "no --admin-api-key, and no other clients",
        .cached_advice = "--enable-cache-report, and without --disable-radix-cache",
    },
    {
        .name = "llama.cpp",
        .owner = "llamacpp",
        .detail_routes = {"/props"},
        .read_facts = read_llama_cpp,
        .metrics =
            {
                [GAUGE_RUNNING] = {"llamacpp:requests_processing"},
                [GAUGE_WAITING] = {"llamacpp:requests_deferred"},
                [GAUGE_OUTPUT_TOKENS] = {"llamacpp:tokens_predicted_total"},
            },
        .reset_route = "/slots/",
        .resets_by_slot = true,
        .context_advice = "a larger --ctx-size, or fewer --parallel slots to divide it among",
        .reset_advice = "--slot-save-path DIR and --cache-ram 0",
        .cached_advice = "--cache-prompt",
    },
    {
        .name = "assay",
        .owner = "assay",
        .read_facts = read_assay,
        .metrics =
            {
                [GAUGE_RUNNING] = {"assay:num_requests_running"},
                [GAUGE_WAITING] = {"assay:num_requests_waiting"},
                [GAUGE_KV_USAGE] = {"assay:kv_cache_usage_perc"},
                [GAUGE_PROMPT_TOKENS] = {"assay:prompt_tokens_total"},
                [GAUGE_CACHED_TOKENS] = {"assay:prefix_cache_hits_total"},
                [GAUGE_OUTPUT_TOKENS] = {"assay:generation_tokens_total"},
                [GAUGE_PREEMPTIONS] = {"assay:num_preemptions_total"},
            },
        .reset_route = "/reset_prefix_cache",
        .context_advice = "a larger --max-model-len, and enough --kv-blocks",
        .reset_advice = "no other clients",
        .cached_advice = "its prefix cache on",
    },
    {
        .name = "openai",
        .read_facts = read_model,
        .context_advice = "a longer context",
        .reset_advice = "the routes of vLLM, SGLang or llama.cpp",
        .cached_advice = "cached_tokens in its usage",
    },
};

const struct server_engine *server_engine_of(const char *owner)
{
    const struct server_engine *engine = engines;
    while (engine->owner != NULL && !string_equal(engine->owner, owner)) {
        engine++;
    }
    return engine;
}

struct gauges server_engine_read_gauges(const struct server_engine *engine, const char *page)
{
    struct gauges gauges;
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        const char *const *names = engine->metrics[gauge];
        bool counts_requests = gauge == GAUGE_RUNNING || gauge == GAUGE_WAITING;
        const struct prometheus_label *only = counts_requests ? engine->request_totals : NULL;
        struct prometheus_total total = {NAN, 0};
        for (size_t age = 0; age < COUNT_OF(engine->metrics[gauge]) && total.count == 0; age++) {
            total = names[age] != NULL ? prometheus_add_up(page, names[age], only) : total;
        }
        bool is_share = gauge == GAUGE_KV_USAGE && total.count > 0;
        gauges.values[gauge] = is_share ? total.sum / (double)total.count : total.sum;
    }
    return gauges;
}
