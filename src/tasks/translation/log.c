#include "tasks/translation/log.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/memory.h"

enum line_kind {
    LINE_INNER,
    LINE_EPOCH,
    LINE_VALIDATION,
};

static const char *const line_tags[] = {"train_inner", "train", "valid"};

struct line {
    enum line_kind kind;
    bool is_json;
    struct text text;
    size_t field_count;
};

static double rounded(double value, int decimals)
{
    return round(value * pow(10, decimals)) / pow(10, decimals);
}

struct scores scores_of(const struct work *work, double bleu)
{
    return (struct scores){{
        [METRIC_LOSS] = rounded(work->loss / M_LN2, 3),
        [METRIC_NLL_LOSS] = rounded(work->plain_loss / M_LN2, 3),
        [METRIC_PERPLEXITY] = rounded(exp(work->plain_loss), 2),
        [METRIC_BLEU] = bleu,
    }};
}

void log_start(struct log *log)
{
    log->started_s = clock_now_s();
    log->recent = (struct tally){.started_s = log->started_s};
    log->epoch = log->recent;
}

enum status log_line(const struct log *log, const char *tag, const char *message,
                     struct error *error)
{
    if (mesh_rank(log->loop->venue->mesh) > 0) {
        return STATUS_OK;
    }
    char stamp[32];
    struct tm local;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S", localtime_r(&now, &local));
    struct text line = {0};
    text_format(&line, "%s | INFO | %s | %s", stamp, tag, message);
    progress_say(log->loop->progress, "%s", text_string(&line));
    text_append(&line, "\n");
    return append_and_destroy(path_join(log->loop->folder, LOG_FILE).text, &line, error);
}

static struct line start_line(const struct log *log, enum line_kind kind, uint64_t epoch)
{
    struct line line = {.kind = kind, .is_json = log->settings->log_format == LOG_JSON};
    text_format(&line.text, line.is_json ? "{\"epoch\": %" PRIu64 : "epoch %03" PRIu64, epoch);
    return line;
}

/* A NaN is left out. */
static void add_field(struct line *line, const char *name, double value)
{
    if (isnan(value)) {
        return;
    }
    struct path shown = path_format(value == floor(value) && value < 1e15 ? "%.0f" : "%g", value);
    bool is_inner = line->kind == LINE_INNER;
    if (line->is_json) {
        text_format(&line->text, ", \"%s%s%s\": \"%s\"", is_inner ? "" : line_tags[line->kind],
                    is_inner ? "" : "_", name, shown.text);
    } else if (is_inner) {
        text_format(&line->text, "%s %s=%s", line->field_count > 0 ? "," : "", name, shown.text);
    } else {
        text_format(&line->text, " | %s %s", name, shown.text);
    }
    line->field_count++;
}

static enum status finish_line(const struct log *log, struct line *line, struct error *error)
{
    text_append(&line->text, line->is_json ? "}" : "");
    enum status status = log_line(log, line_tags[line->kind], text_string(&line->text), error);
    text_destroy(&line->text);
    return status;
}

static void add_scores(const struct log *log, struct line *line, struct scores scores)
{
    if (log->settings->update.criterion == CRITERION_PLAIN) {
        scores.values[METRIC_NLL_LOSS] = NAN;
    }
    for (size_t metric = 0; metric < COUNT_OF(scores.values); metric++) {
        add_field(line, best_metric_names[metric], scores.values[metric]);
    }
}

static double free_gib(const struct loop *loop)
{
    if (compute_is_cpu(loop->workload->compute)) {
        return NAN;
    }
    double total_bytes = (double)loop->venue->device->facts.memory_bytes;
    return (total_bytes - venue_memory_in_use_bytes(loop->venue)) / GIB;
}

/* Also starts the tally again. As in fairseq, `lr` is that of the next update. */
static void add_tally(const struct log *log, struct line *line, struct tally *tally)
{
    const struct loop *loop = log->loop;
    const struct optimizer_settings *optimizer = &loop->optimizer->settings;
    double now_s = clock_now_s();
    struct work work = {.loss = tally->loss / tally->tokens,
                        .plain_loss = tally->nll / tally->tokens};
    add_scores(log, line, scores_of(&work, NAN));
    add_field(line, "wps", rounded(tally->tokens / (now_s - tally->started_s), 1));
    add_field(line, "ups", rounded(tally->updates / (now_s - tally->started_s), 2));
    add_field(line, "wpb", rounded(tally->tokens / tally->updates, 1));
    add_field(line, "bsz", rounded(tally->sentences / tally->updates, 1));
    add_field(line, "num_updates", (double)loop->state.step);
    add_field(line, "lr",
              optimizer_learning_rate(optimizer, loop->state.step + 1, loop->step_count));
    add_field(line, "gnorm", rounded(tally->gradient_norm / tally->updates, 3));
    if (optimizer->largest_norm > 0) {
        add_field(line, "clip", rounded(100 * tally->clipped / tally->updates, 1));
    }
    if (loop->state.loss_scale.factor > 0) {
        add_field(line, "loss_scale", loop->state.loss_scale.factor);
    }
    add_field(line, "train_wall", round(tally->step_s));
    add_field(line, "gb_free", rounded(free_gib(loop), 1));
    add_field(line, "wall", round(now_s - log->started_s));
    *tally = (struct tally){.started_s = now_s};
}

static void count_step(struct tally *tally, const struct step_metrics *step, double largest_norm)
{
    double tokens = (double)step->work.tokens;
    tally->updates++;
    tally->tokens += tokens;
    tally->sentences += (double)step->work.samples;
    tally->loss += step->work.loss * tokens;
    tally->nll += step->work.plain_loss * tokens;
    tally->gradient_norm += step->gradient_norm;
    tally->clipped += step->gradient_norm > largest_norm;
    tally->step_s += step->duration_s;
}

static enum status log_recent(struct log *log, uint64_t epoch, struct error *error)
{
    uint64_t position = log->loop->state.cursor.position;
    uint64_t frequency = log->batches_per_update;
    uint64_t total = (log->batch_count + frequency - 1) / frequency;
    uint64_t done = position > 0 ? (position + frequency - 1) / frequency : total;
    struct line line = start_line(log, LINE_INNER, epoch);
    if (line.is_json) {
        text_format(&line.text, ", \"update\": %.3f",
                    (double)(epoch - 1) + (double)done / (double)total);
    } else {
        text_format(&line.text, ":  %5" PRIu64 " / %" PRIu64, done, total);
    }
    add_tally(log, &line, &log->recent);
    return finish_line(log, &line, error);
}

enum status log_step(struct log *log, const struct step_metrics *step, struct error *error)
{
    if (!isfinite(step->gradient_norm)) {
        struct path notice = path_format("gradient overflow: the batch is dropped, and the loss "
                                         "scale is now %g",
                                         log->loop->state.loss_scale.factor);
        return log_line(log, "trainer", notice.text, error);
    }
    count_step(&log->recent, step, log->settings->optimizer.largest_norm);
    count_step(&log->epoch, step, log->settings->optimizer.largest_norm);
    if (step->step % (uint64_t)log->settings->log_interval != 0) {
        return STATUS_OK;
    }
    return log_recent(log, step->epoch, error);
}

enum status log_validation(const struct log *log, const struct validation_line *validation,
                           struct error *error)
{
    const struct work *work = &validation->work;
    const char *metric = best_metric_names[log->settings->validation.metric];
    struct line line = start_line(log, LINE_VALIDATION, validation->epoch);
    if (!line.is_json) {
        text_format(&line.text, " | valid on '%s' subset", log->settings->data.validation_split);
    }
    add_scores(log, &line, validation->scores);
    add_field(&line, "wps", rounded((double)work->tokens / validation->duration_s, 1));
    add_field(&line, "wpb", rounded((double)work->tokens / (double)validation->batch_count, 1));
    add_field(&line, "bsz", rounded((double)work->samples / (double)validation->batch_count, 1));
    add_field(&line, "num_updates", (double)log->loop->state.step);
    add_field(&line, path_format("best_%s", metric).text, validation->best);
    return finish_line(log, &line, error);
}

enum status log_epoch(struct log *log, uint64_t epoch, struct error *error)
{
    if (log->epoch.updates == 0) {
        return STATUS_OK;
    }
    struct line line = start_line(log, LINE_EPOCH, epoch);
    add_tally(log, &line, &log->epoch);
    return finish_line(log, &line, error);
}
