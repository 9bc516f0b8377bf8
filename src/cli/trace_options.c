#include "cli/trace_options.h"

#include "base/memory.h"
#include "base/number.h"

enum status number_list_parse(const char *flag, const char *list, double most,
                              struct number_list *numbers, struct error *error)
{
    struct strings words = {0};
    enum status status = STATUS_OK;
    strings_split(&words, list != NULL ? list : "", ",");
    for (size_t index = 0; status == STATUS_OK && index < words.count; index++) {
        double value = 0;
        if (!number_parse(words.items[index], &value) || value <= 0 || value > most) {
            status = FAIL(error, STATUS_BAD_INPUT,
                          "--%s takes numbers above 0 and at most %s, and '%s' is not one", flag,
                          number_show(most).text, words.items[index]);
        }
        size_t place = 0;
        while (place < numbers->count && numbers->items[place] != value) {
            place++;
        }
        if (place == numbers->count) {
            APPEND(numbers->items, numbers->count, value);
        }
    }
    strings_destroy(&words);
    return status;
}

enum status trace_source_from(const struct invocation *invocation,
                              const struct trace_source_settings *settings,
                              struct progress *progress, struct trace_source *source,
                              struct error *error)
{
    if (settings->block_size == 0 || settings->block_size > LONGEST_TRACE_LENGTH) {
        return FAIL(error, STATUS_BAD_INPUT, "--source-block-size must be from 1 to %d",
                    LONGEST_TRACE_LENGTH);
    }
    *source = (struct trace_source){
        .path = invocation->parsed.operands.items[0],
        .format = settings->format,
        .has_subagents = settings->has_subagents,
        .block_size = settings->block_size > 0 ? (uint32_t)settings->block_size : 0,
        .progress = progress,
    };
    return STATUS_OK;
}
