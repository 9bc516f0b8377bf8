#include "text/bpe/splitter.h"

#include <stdlib.h>

#include "base/memory.h"
#include "text/bpe/folder.h"

#define MOST_STAGES 16
#define LONGEST_WORD_BYTES (16 * MIB) /* merging takes some 50 bytes for each of them */

/* A search may backtrack in proportion to its text, as the usual patterns do over a run of spaces.
 */
#define LEAST_MATCH_STEPS 10000000
#define MATCH_STEPS_A_BYTE 16

/* What ByteLevel applies under use_regex. */
#define GPT2_PATTERN                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Patterns are written for Oniguruma, whose \s is this. PCRE2's also holds U+180E. */
#define SPACES "\\t-\\r\\x{85}\\p{Z}"

struct split_run {
    const struct splitter *splitter;
    const char *text;
    void (*take_word)(void *context, const char *text, struct span word);
    void *context;
    pcre2_match_context *limits;
    pcre2_match_data *match;
    const size_t *matched; /* the begin and end of the latest match */
};

static void translate_pattern(const char *pattern, struct text *translated)
{
    bool is_in_class = false;
    for (const char *at = pattern; *at != '\0'; at++) {
        if (at[0] != '\\' || at[1] == '\0') {
            is_in_class = *at == '[' || (is_in_class && *at != ']');
            text_append_bytes(translated, at, 1);
            continue;
        }
        if (at[1] == 's') {
            text_append(translated, is_in_class ? SPACES : "[" SPACES "]");
        } else if (at[1] == 'S' && !is_in_class) {
            text_append(translated, "[^" SPACES "]");
        } else {
            text_append_bytes(translated, at, 2);
        }
        at++;
    }
}

static enum status fail_in_pcre2(const char *what, int code, struct error *error)
{
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return FAIL(error, STATUS_BAD_INPUT, "the pre_tokenizer's pattern %s: %s", what, (char *)cause);
}

static enum status add_stage(struct splitter *splitter, const char *pattern, uint32_t options,
                             struct error *error)
{
    if (splitter->stage_count == MOST_STAGES) {
        return FAIL(error, STATUS_BAD_INPUT, "the pre_tokenizer has over %d steps", MOST_STAGES);
    }
    int code = 0;
    size_t offset = 0;
    struct split_stage stage = {
        .pattern = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options,
                                 &code, &offset, NULL),
    };
    if (stage.pattern == NULL) {
        return fail_in_pcre2("cannot be compiled", code, error);
    }
    stage.is_native = pcre2_jit_compile(stage.pattern, PCRE2_JIT_COMPLETE) == 0;
    APPEND(splitter->stages, splitter->stage_count, stage);
    uint32_t matches_nothing = 0;
    pcre2_pattern_info(stage.pattern, PCRE2_INFO_MATCHEMPTY, &matches_nothing);
    if (matches_nothing != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a pre_tokenizer's pattern that can match no text at all is not implemented");
    }
    return STATUS_OK;
}

static enum status add_regex(struct splitter *splitter, const char *pattern, struct error *error)
{
    struct text translated = {0};
    translate_pattern(pattern, &translated);
    enum status status =
        add_stage(splitter, text_string(&translated), PCRE2_UCP | PCRE2_MULTILINE, error);
    text_destroy(&translated);
    return status;
}

static enum status read_split(json_object *step, struct splitter *splitter, struct error *error)
{
    const char *behavior = json_get_string(step, "behavior");
    if (!string_equal(behavior, "Isolated")) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the Split behavior '%s' is not implemented (only Isolated)",
                    behavior != NULL ? behavior : "none");
    }
    if (setting_is_on(step, "invert")) {
        return FAIL(error, STATUS_BAD_INPUT, "Split's invert is not implemented");
    }
    const char *regex = json_get_string(json_get(step, "pattern"), "Regex");
    const char *literal = json_get_string(json_get(step, "pattern"), "String");
    if (regex != NULL) {
        return add_regex(splitter, regex, error);
    }
    return add_stage(splitter, literal != NULL ? literal : "", PCRE2_LITERAL, error);
}

static enum status read_byte_level(json_object *step, struct splitter *splitter,
                                   struct error *error)
{
    if (setting_is_on(step, "add_prefix_space")) {
        return FAIL(error, STATUS_BAD_INPUT, "ByteLevel's add_prefix_space is not implemented");
    }
    bool uses_regex = json_get(step, "use_regex") == NULL || setting_is_on(step, "use_regex");
    return uses_regex ? add_regex(splitter, GPT2_PATTERN, error) : STATUS_OK;
}

static enum status read_step(json_object *step, struct splitter *splitter, bool *has_byte_level,
                             struct error *error)
{
    if (part_has_type(step, "Sequence")) {
        json_object *steps = json_get(step, "pretokenizers");
        for (size_t index = 0; index < json_length(steps); index++) {
            TRY(read_step(json_at(steps, index), splitter, has_byte_level, error));
        }
        return STATUS_OK;
    }
    if (*has_byte_level) {
        return part_refuse(step, "step after ByteLevel", "steps before it", error);
    }
    if (part_has_type(step, "ByteLevel")) {
        *has_byte_level = true;
        return read_byte_level(step, splitter, error);
    }
    if (part_has_type(step, "Split")) {
        return read_split(step, splitter, error);
    }
    if (part_has_type(step, "Digits")) {
        return add_regex(splitter, setting_is_on(step, "individual_digits") ? "\\p{N}" : "\\p{N}+",
                         error);
    }
    return part_refuse(step, "pre_tokenizer", "Split, Digits and ByteLevel", error);
}

enum status splitter_read(json_object *pre_tokenizer, struct splitter *splitter,
                          struct error *error)
{
    bool has_byte_level = false;
    TRY(read_step(pre_tokenizer, splitter, &has_byte_level, error));
    if (!has_byte_level) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a pre_tokenizer without a ByteLevel step is not implemented");
    }
    return STATUS_OK;
}

void splitter_destroy(struct splitter *splitter)
{
    for (size_t index = 0; index < splitter->stage_count; index++) {
        pcre2_code_free(splitter->stages[index].pattern);
    }
    free(splitter->stages);
}

/* The pattern sees the piece alone, so that a look-ahead stops at its end. */
static int search(const struct split_run *run, const struct split_stage *stage, struct span piece,
                  size_t from)
{
    PCRE2_SPTR subject = (PCRE2_SPTR)run->text + piece.begin;
    size_t size = piece.end - piece.begin;
    if (stage->is_native) {
        return pcre2_jit_match(stage->pattern, subject, size, from - piece.begin, 0, run->match,
                               run->limits);
    }
    return pcre2_match(stage->pattern, subject, size, from - piece.begin, PCRE2_NO_UTF_CHECK,
                       run->match, run->limits);
}

/* Both the matches and the text between them go on to the next stage. */
static enum status split(const struct split_run *run, size_t stage, struct span piece,
                         struct error *error)
{
    if (piece.begin == piece.end) {
        return STATUS_OK;
    }
    if (stage == run->splitter->stage_count) {
        if (piece.end - piece.begin > LONGEST_WORD_BYTES) {
            return FAIL(error, STATUS_BAD_INPUT, "a word is longer than the limit of %zu MiB",
                        LONGEST_WORD_BYTES / MIB);
        }
        run->take_word(run->context, run->text, piece);
        return STATUS_OK;
    }
    for (size_t done = piece.begin; done < piece.end;) {
        int outcome = search(run, &run->splitter->stages[stage], piece, done);
        if (outcome == PCRE2_ERROR_NOMATCH) {
            return split(run, stage + 1, (struct span){done, piece.end}, error);
        }
        if (outcome < 0) {
            return fail_in_pcre2("failed on this text", outcome, error);
        }
        struct span match = {piece.begin + run->matched[0], piece.begin + run->matched[1]};
        TRY(split(run, stage + 1, (struct span){done, match.begin}, error));
        TRY(split(run, stage + 1, match, error));
        done = match.end;
    }
    return STATUS_OK;
}

enum status splitter_run(const struct splitter *splitter, const char *text, struct span piece,
                         void (*take_word)(void *context, const char *text, struct span word),
                         void *context, struct error *error)
{
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    enum status status = STATUS_OK;
    if (match == NULL || limits == NULL) {
        status = FAIL(error, STATUS_SYSTEM, "out of memory");
    } else {
        size_t steps = LEAST_MATCH_STEPS + MATCH_STEPS_A_BYTE * (piece.end - piece.begin);
        pcre2_set_match_limit(limits, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
        struct split_run run = {
            splitter, text, take_word, context, limits, match, pcre2_get_ovector_pointer(match)};
        status = split(&run, 0, piece, error);
    }
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    return status;
}
