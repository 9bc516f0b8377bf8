#include "train/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/memory.h"

static uint64_t count_in(json_object *line, const char *key)
{
    return json_object_get_uint64(json_get(line, key));
}

static struct work work_in(json_object *line, const char *loss_key)
{
    return (struct work){
        .samples = count_in(line, "samples"),
        .tokens = count_in(line, "tokens"),
        .supervised_tokens = count_in(line, "supervised_tokens"),
        .flops = json_get_number(line, "flops"),
        .loss = json_get_number(line, loss_key),
    };
}

static void take_line(struct metrics *metrics, json_object *line)
{
    if (json_get(line, "eval_loss") != NULL) {
        struct evaluation evaluation = {count_in(line, "step"), work_in(line, "eval_loss")};
        APPEND(metrics->evaluations, metrics->evaluation_count, evaluation);
        return;
    }
    struct step_metrics step = {
        .step = count_in(line, "step"),
        .epoch = count_in(line, "epoch"),
        .work = work_in(line, "loss"),
        .gradient_norm = json_get_number(line, "grad_norm"),
        .learning_rate = json_get_number(line, "lr"),
        .duration_s = json_get_number(line, "step_s"),
    };
    APPEND(metrics->steps, metrics->step_count, step);
}

/* Returns the length of what it took. A killed run may have left half a line. */
static size_t take_lines(struct metrics *metrics, const char *contents, uint64_t last_step)
{
    const char *rest = contents;
    for (const char *end = strchr(rest, '\n'); end != NULL; end = strchr(rest, '\n')) {
        char *text = string_format("%.*s", (int)(end - rest), rest);
        json_object *line = json_tokener_parse(text);
        bool has_loss = json_get(line, "loss") != NULL || json_get(line, "eval_loss") != NULL;
        bool is_taken = has_loss && json_get_number(line, "step") <= (double)last_step;
        if (is_taken) {
            take_line(metrics, line);
        }
        json_object_put(line);
        free(text);
        if (!is_taken) {
            break;
        }
        rest = end + 1;
    }
    return (size_t)(rest - contents);
}

enum status metrics_open(struct metrics *metrics, const char *folder, uint64_t last_step,
                         struct mesh *mesh, struct error *error)
{
    *metrics =
        (struct metrics){.folder = path_format("%s", folder), .writes = mesh_rank(mesh) == 0};
    struct path path = path_join(folder, METRICS_FILE);
    struct text contents = {0};
    size_t length = 0;
    enum status status = metrics->writes && file_exists(path.text)
                             ? file_read(path.text, 4 * GIB, &contents, error)
                             : STATUS_OK;
    if (status == STATUS_OK && last_step > 0) {
        status = mesh_share(mesh, 0, &contents, error);
        length = take_lines(metrics, text_string(&contents), last_step);
    }
    if (status == STATUS_OK && metrics->writes) {
        status = file_write_atomic(path.text, text_string(&contents), length, error);
    }
    text_destroy(&contents);
    return status;
}

void metrics_destroy(struct metrics *metrics)
{
    text_destroy(&metrics->waiting);
    free(metrics->steps);
    free(metrics->evaluations);
    *metrics = (struct metrics){0};
}

static json_object *start_line(uint64_t step, const char *loss_key, const struct work *work)
{
    json_object *line = json_object_new_object();
    json_set_number(line, "step", (double)step);
    json_object_object_add(line, loss_key, json_new_number(work->loss)); /* null if not finite */
    json_set_number(line, "samples", (double)work->samples);
    json_set_number(line, "tokens", (double)work->tokens);
    json_set_number(line, "supervised_tokens", (double)work->supervised_tokens);
    return line;
}

enum status metrics_flush(struct metrics *metrics, struct error *error)
{
    metrics->flushed_s = clock_now_s();
    if (metrics->waiting.length == 0) {
        return STATUS_OK;
    }
    return append_and_destroy(path_join(metrics->folder.text, METRICS_FILE).text, &metrics->waiting,
                              error);
}

/* Releases the line. */
static enum status append_line(struct metrics *metrics, json_object *line, struct error *error)
{
    if (metrics->writes) {
        text_format(&metrics->waiting, "%s\n", json_to_line(line));
    }
    json_object_put(line);
    bool may_wait = clock_now_s() - metrics->flushed_s < metrics->delay_s;
    return may_wait ? STATUS_OK : metrics_flush(metrics, error);
}

enum status metrics_add_step(struct metrics *metrics, const struct step_metrics *step,
                             struct error *error)
{
    APPEND(metrics->steps, metrics->step_count, *step);
    json_object *line = start_line(step->step, "loss", &step->work);
    json_set_number(line, "epoch", (double)step->epoch);
    json_set_number(line, "grad_norm", step->gradient_norm);
    json_set_number(line, "lr", step->learning_rate);
    json_set_number(line, "flops", step->work.flops);
    json_set_number(line, "step_s", round(1e6 * step->duration_s) / 1e6);
    json_set_number(line, "tokens_per_s", round((double)step->work.tokens / step->duration_s));
    return append_line(metrics, line, error);
}

enum status metrics_add_evaluation(struct metrics *metrics, const struct evaluation *evaluation,
                                   struct error *error)
{
    APPEND(metrics->evaluations, metrics->evaluation_count, *evaluation);
    return append_line(metrics, start_line(evaluation->step, "eval_loss", &evaluation->work),
                       error);
}

/* Destroys the rows, and releases the table's charts. */
static enum status publish_table(const struct metrics *metrics, struct record *record,
                                 struct table table, struct text *rows, struct error *error)
{
    enum status status = file_write_atomic(path_join(metrics->folder.text, table.path).text,
                                           text_string(rows), rows->length, error);
    if (status == STATUS_OK) {
        record_add_table(record, &table);
    }
    json_object_put(table.charts);
    text_destroy(rows);
    return status;
}

static enum status publish_steps(const struct metrics *metrics, struct record *record,
                                 const char *subject, struct error *error)
{
    struct table table = {"train", subject, TABLE_SERIES, "train.csv", "Training", NULL, NULL};
    table.charts = json_object_new_object();
    json_set_string(table.charts, "loss", "Loss");
    json_set_string(table.charts, "grad_norm", "Gradient norm, before clipping");
    json_set_string(table.charts, "lr", "Learning rate");
    json_set_string(table.charts, "tokens_per_s", "Tokens a second");
    struct text rows = {0};
    text_append(&rows, "step,loss,grad_norm,lr,tokens_per_s\n");
    for (size_t index = 0; index < metrics->step_count; index++) {
        const struct step_metrics *step = &metrics->steps[index];
        text_format(&rows, "%" PRIu64 ",%.6g,%.6g,%.6g,%.6g\n", step->step, step->work.loss,
                    step->gradient_norm, step->learning_rate,
                    (double)step->work.tokens / step->duration_s);
    }
    return publish_table(metrics, record, table, &rows, error);
}

static enum status publish_evaluations(const struct metrics *metrics, struct record *record,
                                       const char *subject, struct error *error)
{
    struct table table = {"eval", subject, TABLE_SERIES, "eval.csv", "Evaluation", NULL, NULL};
    table.charts = json_object_new_object();
    json_set_string(table.charts, "loss", "Held-out loss");
    struct text rows = {0};
    text_append(&rows, "step,loss\n");
    for (size_t index = 0; index < metrics->evaluation_count; index++) {
        const struct evaluation *evaluation = &metrics->evaluations[index];
        text_format(&rows, "%" PRIu64 ",%.6g\n", evaluation->step, evaluation->work.loss);
    }
    return publish_table(metrics, record, table, &rows, error);
}

enum status metrics_publish(const struct metrics *metrics, struct record *record,
                            const char *subject, struct error *error)
{
    if (metrics->step_count > 0) {
        TRY(publish_steps(metrics, record, subject, error));
    }
    return metrics->evaluation_count > 1 ? publish_evaluations(metrics, record, subject, error)
                                         : STATUS_OK;
}
