#include "cli/trace_job.h"

#include "base/clock.h"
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

static enum status work_in(struct invocation *invocation, const struct trace_job *job,
                           const struct spec *spec, const struct run_folder *folder,
                           struct error *error)
{
    const struct trace_source_settings *settings = job->settings;
    double started_s = clock_now_s();
    struct progress progress = progress_start();
    *job->source = (struct trace_source){
        .path = invocation->parsed.operands.items[0],
        .format = settings->format,
        .has_subagents = settings->has_subagents,
        .block_size = settings->block_size > 0 ? (uint32_t)settings->block_size : 0,
        .progress = &progress,
    };
    enum status status = job->work(job->context, folder->path.text, invocation->record, error);
    job->source->progress = NULL;
    progress_clear(&progress);
    TRY(status);
    TRY(spec_store(spec, folder->path.text, invocation->record, error));
    return invocation_conclude(invocation, spec, folder, started_s, error);
}

enum status trace_job_run(struct invocation *invocation, const struct trace_job *job,
                          struct error *error)
{
    if (job->settings->block_size == 0 || job->settings->block_size > LONGEST_TRACE_LENGTH) {
        return FAIL(error, STATUS_BAD_INPUT, "--source-block-size must be from 1 to %d",
                    LONGEST_TRACE_LENGTH);
    }
    struct spec *spec = NULL;
    struct run_folder folder = {.lock = -1};
    TRY(invocation_describe(invocation, error));
    TRY(spec_load(job->settings->spec, &spec, error));
    enum status status = run_folder_claim(invocation->output.out, job->name, &folder, error);
    if (status == STATUS_OK) {
        status = work_in(invocation, job, spec, &folder, error);
    }
    run_folder_release(&folder);
    spec_destroy(spec);
    return status;
}
