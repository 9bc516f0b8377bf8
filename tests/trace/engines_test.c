/* Pages as vLLM's and SGLang's own code labels them. */
#include "support/testing.h"

#include "trace/replay/engines.h"

TEST(sglangs_requests_count_once_whatever_their_priority_and_pipeline_stage)
{
    const char *page = "sglang:num_queue_reqs{dp_rank=\"0\",pp_rank=\"0\",priority=\"\"} 5.0\n"
                       "sglang:num_queue_reqs{dp_rank=\"0\",pp_rank=\"0\",priority=\"1\"} 5.0\n"
                       "sglang:num_queue_reqs{dp_rank=\"0\",pp_rank=\"1\",priority=\"\"} 5.0\n"
                       "sglang:num_queue_reqs{dp_rank=\"1\",pp_rank=\"0\",priority=\"\"} 2.0\n"
                       "sglang:num_running_reqs{model_name=\"a\"} 3.0\n"
                       "sglang:prompt_tokens_total{priority=\"1\"} 100.0\n"
                       "sglang:prompt_tokens_total{priority=\"2\"} 20.0\n";
    struct gauges gauges = server_engine_read_gauges(server_engine_of("sglang"), page);
    assert_near(gauges.values[GAUGE_WAITING], 7, 0);
    assert_near(gauges.values[GAUGE_RUNNING], 3, 0);
    assert_near(gauges.values[GAUGE_PROMPT_TOKENS], 120, 0);
}

TEST(vllms_older_names_serve_only_where_the_newer_are_absent)
{
    const char *both = "vllm:gpu_cache_usage_perc 0.75\nvllm:kv_cache_usage_perc 0.25\n"
                       "vllm:gpu_prefix_cache_hits_total 9\n";
    struct gauges gauges = server_engine_read_gauges(server_engine_of("vllm"), both);
    assert_near(gauges.values[GAUGE_KV_USAGE], 0.25, 0);
    assert_near(gauges.values[GAUGE_CACHED_TOKENS], 9, 0);
}

static size_t vllms_kv_tokens(const char *stated)
{
    struct path page = path_format("vllm:cache_config_info{block_size=\"16\",kv_cache_size_tokens="
                                   "\"%s\",num_gpu_blocks=\"100\"} 1.0\n",
                                   stated);
    struct server_facts facts = {0};
    server_engine_of("vllm")->read_facts(&(struct server_pages){.metrics = page.text}, &facts);
    return facts.kv_tokens;
}

TEST(vllms_own_count_of_its_caches_tokens_outranks_blocks_times_their_size)
{
    assert_int_equal(vllms_kv_tokens("800"), 800);
    assert_int_equal(vllms_kv_tokens("None"), 1600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sglangs_requests_count_once_whatever_their_priority_and_pipeline_stage),
        cmocka_unit_test(vllms_older_names_serve_only_where_the_newer_are_absent),
        cmocka_unit_test(vllms_own_count_of_its_caches_tokens_outranks_blocks_times_their_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
