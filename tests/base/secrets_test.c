#include "base/secrets.h"

#include <stdlib.h>

#include "support/testing.h"

static void assert_hidden(void (*find)(struct strings *secrets, const char *text), const char *text,
                          const char *expected)
{
    struct strings secrets = {0};
    find(&secrets, text);
    char *safe = secrets_hide(&secrets, text);
    assert_string_equal(safe, expected);
    free(safe);
    strings_destroy(&secrets);
}

TEST(a_secret_is_known_by_its_name_its_place_or_its_form)
{
    static const char *const cases[][2] = {
        {"HF_TOKEN=made-up ./task", "HF_TOKEN=[API key] ./task"},
        {"export WANDB_KEY='made up'; run", "export WANDB_KEY='[API key]'; run"},
        {"serve --api-key made-up --port 1", "serve --api-key [API key] --port 1"},
        {"--license-key=made-up", "--license-key=[API key]"},
        {"--password 12345678", "--password [API key]"},
        {"{'api_key': ['made-up']}", "{'api_key': ['[API key]']}"},
        {"{\\\"token\\\": \\\"made-up\\\"}", "{\\\"token\\\": \\\"[API key]\\\"}"},
        {"x-api-key: madeup1", "x-api-key: [API key]"},
        {"Authorization: Bearer madeup1\"", "Authorization: Bearer [API key]\""},
        {"http://me:pw@host/a", "http://[API key]@host/a"},
        {"http://me:made@up@host, made@up", "http://[API key]@host, [API key]"},
        {"http://host/?a=1&key=made-up&b=2", "http://host/?a=1&key=[API key]&b=2"},
        {"use hf_MadeUpMadeUpMadeUpMadeUpMadeUp12.", "use [API key]."},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_hidden(secrets_find, cases[index][0], cases[index][1]);
    }
}

TEST(what_only_sounds_like_one_stays)
{
    static const char *const texts[] = {
        "--max-tokens 1048576 --secrets held-out --api-key-env SERVER_KEY",
        "NCCL_IB_PKEY=0x8001ff RKey 0x1fffbf {\"key\": \"value1\"}",
        "time_to_first_token=0.031250 eos_token='<|endoftext|>'",
        "--api-key $SERVER_KEY TOKEN=\"${HF_TOKEN}\" SSH_KEY=/etc/ssh/key",
        "unexpected token: newline; the Bearer scheme",
        "ssh://git@host/a http://host/Qwen@main hf_hub_download_with_Retries_and_more",
        "password=",
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_hidden(secrets_find, texts[index], texts[index]);
    }
}

TEST(an_ordinary_word_in_a_log_is_never_hidden)
{
    assert_hidden(secrets_find_in_log, "token=failed secret=1048576 password=made0up failed",
                  "token=failed secret=1048576 password=[API key] failed");
}

TEST(the_environment_gives_keys_and_not_placeholders)
{
    setenv("MADE_UP_TOKEN", "made-up-0123", 1);
    setenv("MADE_UP_PASSWORD", "ubuntu", 1);
    setenv("MADE_UP_PROXY", "http://me:made-up-4567@proxy", 1);
    char *safe = string_without_secrets("made-up-0123 /home/ubuntu made-up-4567");
    assert_string_equal(safe, "[API key] /home/ubuntu [API key]");
    free(safe);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_known_by_its_name_its_place_or_its_form),
        cmocka_unit_test(what_only_sounds_like_one_stays),
        cmocka_unit_test(an_ordinary_word_in_a_log_is_never_hidden),
        cmocka_unit_test(the_environment_gives_keys_and_not_placeholders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
