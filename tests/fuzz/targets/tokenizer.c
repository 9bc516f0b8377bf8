/* A model's tokenizer files: whatever loads gives ids that it has, for spans that lie in the text.
 * With a tokenizer that has every byte, decoding gives the text back. */
#include "fuzz/target.h"
#include "text/chat.h"
#include "text/unicode.h"

#define SAMPLE_FILE "sample.txt"

static void check_tokens(const struct tokenizer *tokenizer, const struct tokens *tokens,
                         size_t text_size)
{
    for (size_t index = 0; index < tokens->count; index++) {
        struct span span = tokens->spans[index];
        REQUIRE(tokens->ids[index] >= 0 && (size_t)tokens->ids[index] < tokenizer_size(tokenizer));
        REQUIRE(span.begin <= span.end && span.end <= text_size);
        REQUIRE(index == 0 || tokens->spans[index - 1].begin <= span.begin);
    }
}

static enum status encode_and_decode(const struct tokenizer *tokenizer, const struct text *sample,
                                     struct text *decoded, struct error *error)
{
    struct tokens tokens = {0};
    enum status status = tokenizer_encode(tokenizer, text_string(sample), sample->length,
                                          TOKENIZER_WITH_BOS, &tokens, error);
    if (status == STATUS_OK) {
        check_tokens(tokenizer, &tokens, sample->length);
        tokenizer_decode(tokenizer, tokens.ids, tokens.count, false, decoded);
    }
    tokens_destroy(&tokens);
    return status;
}

static void check_round_trip(const struct text *sample, struct error *error)
{
    static struct tokenizer *whole;
    if (whole == NULL) {
        REQUIRE_OK(tokenizer_create(FUZZ_SEEDS "/model", &whole, error));
    }
    struct text decoded = {0};
    bool is_valid = unicode_valid_size(text_string(sample), sample->length) == sample->length;
    REQUIRE((encode_and_decode(whole, sample, &decoded, error) == STATUS_OK) == is_valid);
    REQUIRE(!is_valid || texts_equal(sample, &decoded));
    text_destroy(&decoded);
}

static enum status encode_chat(const struct chat_encoder *encoder, struct error *error)
{
    struct chat chat = {json_tokener_parse("[{\"role\": \"user\", \"content\": \"the cat\"},"
                                           " {\"role\": \"assistant\", \"content\": \"a hat\"}]"),
                        NULL, NULL, 0};
    struct chat_samples samples = {0};
    enum status status = chat_encode(encoder, &chat, &samples, error);
    REQUIRE((status == STATUS_OK) == (samples.count > 0));
    chat_samples_destroy(&samples);
    json_object_put(chat.messages);
    return status;
}

enum status fuzz_tokenizer(struct trial trial, struct error *error)
{
    struct text sample = {0};
    struct text decoded = {0};
    struct chat_encoder *encoder = NULL;
    trial_write_files(trial);
    (void)file_read(path_join(trial.folder, SAMPLE_FILE).text, MIB, &sample, error);
    check_round_trip(&sample, error);
    error->message[0] = '\0';
    enum status status = chat_encoder_create(trial.folder, NULL, REASONING_SPLIT, &encoder, error);
    if (status == STATUS_OK) {
        status = encode_and_decode(chat_encoder_tokenizer(encoder), &sample, &decoded, error);
    }
    if (status == STATUS_OK && chat_encoder_template_source(encoder) != NULL) {
        status = encode_chat(encoder, error);
    }
    chat_encoder_destroy(encoder);
    text_destroy(&sample);
    text_destroy(&decoded);
    return status;
}
