#include "report/document.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "report/sheets.h"
#include "result/name_index.h"

enum {
    MOST_NAMED_GATES = 5,
    MOST_SOUND_NODES = 16,
};

static void write_command(struct document *document, const char *lead, const struct strings *words)
{
    const size_t most_words = 40;
    struct strings shown = {words->items, words->count < most_words ? words->count : most_words};
    struct text command = {0};
    strings_append_command(&shown, &command);
    if (shown.count < words->count) {
        text_format(&command, " (and %zu more words)", words->count - shown.count);
    }
    document_statement(document, lead, text_string(&command));
    text_destroy(&command);
}

static void write_summary(struct document *document)
{
    struct outline *outline = document->outline;
    const struct record *record = outline->record;
    document_write_cautions(document);
    document_statement(document, "Gates", outline->gate_counts);
    write_command(document, "Measured by", &record->measured_by);
    write_command(document, "Command", &record->command);
    const char *started = record->started;
    if (started != NULL && !isnan(record->duration_s)) {
        started =
            pool_format(&outline->pool, "%s, and ran for %.0f s", started, record->duration_s);
    }
    document_statement(document, "Started", started);
}

static void write_findings(struct document *document)
{
    const struct outline *outline = document->outline;
    if (outline->finding_count > 0) {
        document_heading(document, 2, "Findings");
    }
    for (size_t index = 0; index < outline->finding_count && index < MOST_OPEN_ROWS; index++) {
        document_heading(document, 3, "%zu. %s", index + 1, outline->findings[index].title);
        document_write_finding(document, &outline->findings[index]);
    }
    document_note_omitted(document, outline->finding_count, MOST_OPEN_ROWS);
}

/* A few sound nodes are listed with the others, and many are only counted. */
static void write_nodes(struct document *document)
{
    static const char *const header[] = {"Node", "Verdict", "Gates", "Findings", NULL};
    struct outline *outline = document->outline;
    size_t troubled_count = 0;
    size_t gate_count = 0;
    for (size_t index = 0; index < outline->node_count; index++) {
        troubled_count += outline->nodes[index].worst != VERDICT_PASS;
        gate_count += outline->nodes[index].gate_count;
    }
    if (outline->node_count < 2 || gate_count == 0) {
        return;
    }
    size_t sound_count = outline->node_count - troubled_count;
    size_t listed_count = sound_count > MOST_SOUND_NODES ? troubled_count : outline->node_count;
    document_heading(document, 2, "Nodes");
    document_paragraph(document,
                       "%zu of %zu nodes have no finding of their own. What is found of a pair or "
                       "a group counts for no one node.",
                       sound_count, outline->node_count);
    struct grid grid = {.header = header};
    for (size_t index = 0; index < listed_count && index < MOST_OPEN_ROWS; index++) {
        const struct standing *node = &outline->nodes[index];
        const char *cells[] = {node->node, node->gate_count > 0 ? verdict_names[node->worst] : NULL,
                               pool_format(&outline->pool, "%zu", node->gate_count),
                               outline_list(outline, &node->troubles, MOST_NAMED_GATES)};
        grid_add(&grid, cells);
    }
    document_write_grid(document, &grid);
    document_note_omitted(document, listed_count, MOST_OPEN_ROWS);
}

/* Those that did not pass come first. */
static void write_members(struct document *document)
{
    static const char *const header[] = {"Run", "Verdict", "Folder", NULL};
    const struct record *record = document->outline->record;
    struct grid grid = {.header = header};
    size_t shown_count = 0;
    for (int verdict = VERDICT_COUNT - 1; verdict >= 0; verdict--) {
        for (size_t index = 0; index < record->member_count; index++) {
            const struct member *member = &record->members[index];
            if ((int)member->verdict == verdict && shown_count++ < MOST_OPEN_ROWS) {
                grid_add(&grid,
                         (const char *[]){member->name, verdict_names[verdict], member->path});
            }
        }
    }
    if (record->member_count > 0) {
        document_heading(document, 2, "Runs");
    }
    document_write_grid(document, &grid);
    document_note_omitted(document, record->member_count, MOST_OPEN_ROWS);
}

/* One check that ended the same way on several subjects. */
struct check_group {
    const struct check *first;
    struct strings subjects;
    struct summary seconds;
};

static size_t group_checks(struct outline *outline, struct check_group **groups)
{
    struct name_index positions = {0};
    size_t count = 0;
    for (size_t index = 0; index < outline->record->check_count; index++) {
        const struct check *check = &outline->record->checks[index];
        char *key = string_format("%s\n%d\n%s", check->name, (int)check->status,
                                  check->reason != NULL ? check->reason : "");
        size_t position = name_index_add(&positions, key);
        free(key);
        if (position >= count) {
            struct check_group first = {.first = check, .seconds = {NAN, NAN, NAN}};
            APPEND(*groups, count, first);
        }
        struct check_group *group = &(*groups)[position];
        double seconds = round(10 * check->duration_s) / 10;
        strings_add(&group->subjects, outline_subject(outline, check->subject, check->run));
        group->seconds.minimum = fmin(group->seconds.minimum, seconds);
        group->seconds.maximum = fmax(group->seconds.maximum, seconds);
    }
    name_index_destroy(&positions);
    return count;
}

static void write_checks(struct document *document)
{
    static const char *const header[] = {"Check",  "Subject", "Ended", "Seconds",
                                         "Reason", "Log",     NULL};
    struct outline *outline = document->outline;
    struct check_group *groups = NULL;
    size_t count = group_checks(outline, &groups);
    struct grid grid = {.header = header};
    for (size_t index = 0; index < count; index++) {
        struct check_group *group = &groups[index];
        const struct check *check = group->first;
        const char *cells[] = {
            check->name,
            outline_list(outline, &group->subjects, 3),
            check_status_names[check->status],
            isnan(group->seconds.minimum) ? NULL : outline_range(outline, group->seconds),
            check->reason,
            group->subjects.count == 1 ? check->log : NULL,
        };
        if (index < MOST_OPEN_ROWS) {
            grid_add(&grid, cells);
        }
        strings_destroy(&group->subjects);
    }
    if (count > 0) {
        document_heading(document, 2, "Checks");
    }
    document_write_grid(document, &grid);
    document_note_omitted(document, count, MOST_OPEN_ROWS);
    free(groups);
}

static void write_fold(struct document *document, const char *heading, struct grid *grid,
                       size_t count)
{
    if (count > 0) {
        document->markup->begin_fold(
            &document->page, pool_format(&document->outline->pool, "%s (%zu)", heading, count));
        document_write_grid(document, grid);
        document_note_omitted(document, count, MOST_FOLDED_ROWS);
        document->markup->end_fold(&document->page);
    }
}

/* Worst first, so that what is cut from a fleet's list has passed. */
static void write_gates(struct document *document)
{
    static const char *const header[] = {
        "Verdict", "Gate", "Subject", "Result", "Source of the limit", NULL};
    struct outline *outline = document->outline;
    const struct record *record = outline->record;
    struct grid grid = {.header = header};
    size_t shown_count = 0;
    for (size_t rank = 0; rank < VERDICT_COUNT; rank++) {
        for (size_t index = 0; index < record->gate_count; index++) {
            const struct gate *gate = &record->gates[index];
            if (gate->verdict == verdicts_worst_first[rank] && shown_count++ < MOST_FOLDED_ROWS) {
                const char *cells[] = {
                    verdict_names[gate->verdict], outline_name(outline, gate->name, gate->labels),
                    outline_gate_subject(outline, gate), gate->reason, gate->source};
                grid_add(&grid, cells);
            }
        }
    }
    write_fold(document, "All gates", &grid, record->gate_count);
}

static void write_measurements(struct document *document)
{
    static const char *const header[] = {"Measurement", "Subject", "Value",
                                         "Origin",      "Detail",  NULL};
    struct outline *outline = document->outline;
    const struct record *record = outline->record;
    struct grid grid = {.header = header};
    for (size_t index = 0; index < record->measurement_count && index < MOST_FOLDED_ROWS; index++) {
        const struct measurement *item = &record->measurements[index];
        bool is_absent = item->absence != ABSENCE_NONE;
        const char *value =
            pool_format(&outline->pool, "%s %s", number_show(item->value).text, item->unit);
        const char *cells[] = {
            outline_name(outline, item->name, item->labels),
            outline_subject(outline, item->subject, json_get_string(item->labels, "run")),
            is_absent ? absence_names[item->absence] : value,
            is_absent ? NULL : origin_names[item->origin],
            item->detail,
        };
        grid_add(&grid, cells);
    }
    write_fold(document, "All measurements", &grid, record->measurement_count);
}

static void write_files(struct document *document)
{
    static const char *const table_header[] = {"File", "Subject", "Contents", NULL};
    static const char *const input_header[] = {"File", "SHA-256", NULL};
    const struct record *record = document->outline->record;
    struct grid tables = {.header = table_header};
    for (size_t index = 0; index < record->table_count && index < MOST_FOLDED_ROWS; index++) {
        const struct table *table = &record->tables[index];
        grid_add(&tables, (const char *[]){table->path, table->subject, table->title});
    }
    write_fold(document, "Tables in this folder", &tables, record->table_count);
    struct grid inputs = {.header = input_header};
    for (size_t index = 0; index < record->input_count && index < MOST_FOLDED_ROWS; index++) {
        grid_add(&inputs,
                 (const char *[]){record->inputs[index].path, record->inputs[index].sha256});
    }
    write_fold(document, "Inputs", &inputs, record->input_count);
}

void document_write(struct document *document)
{
    const struct record *record = document->outline->record;
    document->markup->begin(&document->page, document->outline->title, record->verdict);
    write_summary(document);
    write_findings(document);
    write_nodes(document);
    document_write_differences(document);
    document_write_collectives(document);
    document_write_nccl_use(document);
    sheets_write(document);
    document_write_figures(document);
    document_write_tables(document);
    write_members(document);
    write_checks(document);
    document_heading(document, 2, "Details");
    write_gates(document);
    write_measurements(document);
    document_write_environment(document);
    write_files(document);
    document->markup->end(&document->page);
}
