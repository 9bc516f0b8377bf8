/* The text of nccl-tests and rccl-tests. Columns are taken from each table's own header, since they
 * have changed with the version, the collective and the flags. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "import/collective_name.h"
#include "import/formats.h"
#include "probe/nccl_log.h"

#define DIGITS "0123456789"
#define DAMAGED_ROW "a row of its table is damaged"

/* The parts of a run, in the order in which they are printed. */
enum stage {
    STAGE_NONE,
    STAGE_VERSION,
    STAGE_NAME,
    STAGE_SETTINGS,
    STAGE_RANKS,
    STAGE_TABLE,
    STAGE_FOOTER,
};

struct parser {
    struct reader *reader;
    struct collective_test test;
    enum stage stage;
    struct collective_test earlier; /* the last run that listed its ranks */
    bool changes_hosts;
    const char *commanded; /* the collective of a command that was echoed */
    bool is_in_place_only;
    struct strings columns;
    struct strings cells; /* of a row that an INFO line broke in two */
};

static const char *after_hash(const char *line, const char *mark)
{
    return scan_prefix(scan_prefix(line, "#"), mark);
}

static bool is_header(const char *line)
{
    return scan_prefix(after_hash(line, "size"), "count") != NULL;
}

static enum stage stage_of(const char *line)
{
    if (scan_prefix(line, "#") == NULL) {
        return STAGE_NONE;
    }
    if (after_hash(line, "nccl-tests version") != NULL ||
        after_hash(line, "rccl-tests version") != NULL) {
        return STAGE_VERSION;
    }
    if (after_hash(line, "Collective test starting") != NULL) {
        return STAGE_NAME;
    }
    if (after_hash(line, "nThread") != NULL) {
        return STAGE_SETTINGS;
    }
    if (scan_has(after_hash(line, "Rank"), " Pid ")) {
        return STAGE_RANKS;
    }
    return is_header(line) ? STAGE_TABLE : STAGE_NONE;
}

static bool is_own_failure(const char *line)
{
    const char *rest = scan_after(line, ": Test ");
    rest = rest == NULL && scan_has(line, ".cu:") ? scan_prefix(line, "Test ") : rest;
    return (scan_prefix(rest, "NCCL failure") != NULL ||
            scan_prefix(rest, "CUDA failure") != NULL || scan_prefix(rest, "HIP failure") != NULL ||
            scan_prefix(rest, "failure") != NULL || scan_prefix(rest, "timeout") != NULL) &&
           !scan_has(line, "%s");
}

static bool is_failure(const char *line)
{
    static const char *const signs[] = {"Exited with exit code", " CANCELLED AT ",
                                        "mpirun noticed that",   "mpirun detected that",
                                        "prterun noticed that",  "prterun detected that",
                                        "Segmentation fault",    "Invalid number of GPUs"};
    bool has_sign = is_own_failure(line);
    for (size_t index = 0; index < COUNT_OF(signs); index++) {
        has_sign |= scan_has(line, signs[index]);
    }
    return has_sign;
}

static bool recognises(const struct log *log)
{
    for (size_t index = 0; index < log->count; index++) {
        const char *line = log->lines[index].text;
        if (stage_of(line) != STAGE_NONE || is_own_failure(line)) {
            return true;
        }
    }
    return false;
}

static bool names_its_hosts(const struct log *log)
{
    bool has_host = false;
    for (size_t index = 0; index < log->count; index++) {
        const char *line = log->lines[index].text;
        enum stage stage = stage_of(line);
        if (stage == STAGE_TABLE) {
            return has_host;
        }
        has_host |= stage == STAGE_RANKS && !scan_has(line, " localhost ");
    }
    return false;
}

static void drop_unfinished_row(struct parser *parser)
{
    if (parser->cells.count > 0) {
        parser->test.damage = DAMAGED_ROW;
        strings_destroy(&parser->cells);
    }
}

static bool have_same_hosts(const struct collective_test *one, const struct collective_test *other)
{
    return json_object_equal(one->hosts.positions, other->hosts.positions);
}

static void finish_test(struct parser *parser)
{
    drop_unfinished_row(parser);
    bool has_earlier = parser->earlier.has_every_rank;
    collective_test_report(parser->reader, &parser->test,
                           has_earlier && !parser->changes_hosts ? &parser->earlier : NULL);
    if (parser->test.has_every_rank) {
        parser->changes_hosts |= has_earlier && !have_same_hosts(&parser->earlier, &parser->test);
        collective_test_destroy(&parser->earlier);
        parser->earlier = parser->test;
    } else {
        collective_test_destroy(&parser->test);
    }
    parser->test = collective_test_create(0);
    parser->stage = STAGE_NONE;
    parser->is_in_place_only = false;
    strings_destroy(&parser->columns);
}

/* A part that cannot follow what came before it starts another run. */
static void enter_stage(struct parser *parser, enum stage stage, const struct line *line)
{
    if (stage < parser->stage || (stage == parser->stage && stage != STAGE_RANKS)) {
        finish_test(parser);
    }
    if (parser->stage == STAGE_NONE) {
        parser->test.line = line->number;
        parser->test.collective = parser->commanded;
        parser->commanded = NULL;
    }
    parser->stage = stage;
}

/* "#  Rank  0 Group  0 Pid 361042 on node5 device  0 [0000:52:00] NVIDIA H100 80GB HBM3" */
static void read_rank(struct collective_test *test, const char *line)
{
    struct word host = scan_until(scan_after(line, " on "), " \t");
    const char *device = scan_after(line, " device ");
    int group = scan_index(scan_after(line, " Group "));
    if (device != NULL && host.text[0] != '\0') {
        collective_test_add_rank(test, host.text, scan_index(device), scan_after(device, "]"));
        test->group_count = group >= test->group_count ? group + 1 : test->group_count;
    }
}

static void read_part(struct parser *parser, enum stage stage, const char *line)
{
    struct collective_test *test = &parser->test;
    if (stage == STAGE_VERSION) {
        collective_test_set_version(test, scan_number(scan_after(line, "ccl-library=")));
        test->tool_version = scan_until(scan_after(line, "-tests version"), " ");
    } else if (stage == STAGE_NAME) {
        test->collective = collective_in_text(line, "_perf");
    } else if (stage == STAGE_SETTINGS) {
        test->is_validated = scan_number(scan_after(line, "validation:")) != 0;
    } else if (stage == STAGE_RANKS) {
        read_rank(test, line);
    } else {
        test->has_every_rank = test->rank_count > 0;
        parser->columns = scan_words(scan_prefix(line, "#"));
    }
}

/* rccl-tests puts an asterisk after an error that is too large. */
static bool parse_cell(const char *cell, double *value)
{
    *value = NAN;
    return string_equal(cell, "N/A") || number_parse(scan_until(cell, "*").text, value);
}

/* The first figure of each name is out of place, and the second in place. */
static bool read_figure(struct collective_row *row, const char *column, const char *cell)
{
    double value = NAN;
    bool is_number = parse_cell(cell, &value);
    if (string_equal(column, "time") || string_equal(column, "cputime")) {
        row->time_us = isnan(row->time_us) ? value : row->time_us;
    } else if (string_equal(column, "algbw")) {
        row->algbw = isnan(row->algbw) ? value : row->algbw;
    } else if (string_equal(column, "busbw")) {
        *(isnan(row->busbw) ? &row->busbw : &row->in_place_busbw) = value;
    } else if (string_equal(column, "#wrong")) {
        row->wrong =
            isnan(value) || isnan(row->wrong) ? fmax(value, row->wrong) : value + row->wrong;
    } else if (string_equal(column, "root")) {
        row->has_root = value >= 0;
    } else {
        return true;
    }
    return is_number;
}

static bool has_operation_column(const struct parser *parser)
{
    return parser->columns.count > 3 && string_equal(parser->columns.items[3], "redop");
}

/* Old alltoall left its operation's cell blank. */
static bool lacks_operation(const struct parser *parser)
{
    double number = NAN;
    return has_operation_column(parser) && parser->cells.count > 3 &&
           number_parse(parser->cells.items[3], &number);
}

static void read_row(struct parser *parser)
{
    const struct strings *cells = &parser->cells;
    size_t blank_count = lacks_operation(parser);
    if (cells->count + blank_count < parser->columns.count || cells->count < 4) {
        return;
    }
    struct collective_row row = {NAN, "", false, NAN, NAN, NAN, NAN, NAN, parser->is_in_place_only};
    bool has_operation = blank_count == 0 && has_operation_column(parser);
    snprintf(row.kind, sizeof row.kind, "%.15s/%.15s", cells->items[2],
             has_operation ? cells->items[3] : "none");
    bool is_sound = number_parse(cells->items[0], &row.size_bytes);
    for (size_t column = 3 + blank_count; column < parser->columns.count; column++) {
        is_sound &=
            read_figure(&row, parser->columns.items[column], cells->items[column - blank_count]);
    }
    if (is_sound && row.busbw >= 0 && row.algbw >= 0) {
        APPEND(parser->test.rows, parser->test.row_count, row);
        strings_destroy(&parser->cells);
    }
    drop_unfinished_row(parser);
}

/* How much of a line comes before "HOST:PID:TID [DEVICE] NCCL INFO". A row is printed in pieces,
 * so a host's name may be glued to its last cell. */
static size_t length_before_noise(const struct collective_test *test, const char *line)
{
    const char *mark = strstr(line, "] NCCL ");
    if (mark == NULL) {
        return strlen(line);
    }
    const char *end = memrchr(line, ' ', (size_t)(mark - line));
    for (int field = 0; field < 2 && end != NULL; field++) {
        end = memrchr(line, ':', (size_t)(end - line));
    }
    const char *start = end != NULL ? memrchr(line, ' ', (size_t)(end - line)) : NULL;
    if (start == NULL || *line == '[') {
        return 0;
    }
    for (const char *host = ++start; host < end; host++) {
        if (name_index_find(&test->hosts, scan_until(host, ":").text) != NAME_ABSENT) {
            return (size_t)(host - line);
        }
    }
    size_t cell_length = string_starts_with(start, "N/A") ? 3 : strspn(start, "-." DIGITS);
    return (size_t)(start - line) + cell_length;
}

static bool starts_row(const struct strings *words)
{
    uint64_t number = 0;
    return words->count > 2 && number_parse_unsigned(words->items[0], &number) &&
           number_parse_unsigned(words->items[1], &number) &&
           isalpha((unsigned char)words->items[2][0]);
}

static void read_cells(struct parser *parser, const char *line)
{
    struct text piece = {0};
    text_append_bytes(&piece, line, length_before_noise(&parser->test, line));
    struct strings words = scan_words(text_string(&piece));
    double number = NAN;
    bool is_start = starts_row(&words);
    if (is_start) {
        drop_unfinished_row(parser);
    }
    if (is_start ||
        (parser->cells.count > 0 && words.count > 0 && parse_cell(words.items[0], &number))) {
        for (size_t index = 0; index < words.count; index++) {
            strings_add(&parser->cells, words.items[index]);
        }
        read_row(parser);
    }
    strings_destroy(&words);
    text_destroy(&piece);
}

static void read_failure(struct parser *parser, const struct line *line)
{
    struct collective_test *test = &parser->test;
    if (parser->stage == STAGE_NONE) {
        enter_stage(parser, STAGE_SETTINGS, line);
    }
    if (test->failure.text[0] == '\0') {
        test->failure = scan_until(line->text, "");
        test->failed_afterwards = parser->stage == STAGE_FOOTER;
    }
    if (test->collective == NULL && !test->failed_afterwards) {
        test->collective = collective_in_text(line->text, ".cu:");
    }
}

static void read_average(struct parser *parser, const struct line *line)
{
    struct collective_test *test = &parser->test;
    double average = scan_number(scan_after(line->text, ":"));
    drop_unfinished_row(parser);
    parser->stage = STAGE_FOOTER;
    if (!log_may_cut(parser->reader->log, line) || collective_test_matches_average(test, average)) {
        test->average_busbw = average;
    }
    if (scan_has(line->text, "FAILED")) {
        read_failure(parser, line);
    }
}

/* Whether the log stops in the first words of another run. */
static bool is_cut_opening(const struct log *log, const struct line *line)
{
    const char *words = scan_prefix(line->text, "#");
    return log_may_cut(log, line) && *words != '\0' &&
           (string_starts_with("nccl-tests version", words) ||
            string_starts_with("rccl-tests version", words) ||
            string_starts_with("nThread", words));
}

static void read_comment(struct parser *parser, const struct line *line)
{
    const char *text = line->text;
    if (parser->stage == STAGE_TABLE && after_hash(text, "Out of bounds values") != NULL) {
        parser->test.out_of_bounds = scan_number(scan_after(text, ":"));
    } else if (parser->stage == STAGE_TABLE && after_hash(text, "Avg bus bandwidth") != NULL) {
        read_average(parser, line);
    } else if (after_hash(text, "in-place") != NULL) {
        parser->is_in_place_only = true;
    } else if (parser->stage == STAGE_FOOTER && is_cut_opening(parser->reader->log, line)) {
        enter_stage(parser, STAGE_VERSION, line);
    }
}

static void read_line(struct parser *parser, const struct line *line)
{
    const char *text = line->text;
    enum stage stage = stage_of(text);
    if (stage != STAGE_NONE) {
        enter_stage(parser, stage, line);
        read_part(parser, stage, text);
    } else if (is_failure(text)) {
        read_failure(parser, line);
    } else if (scan_prefix(text, "#") != NULL) {
        read_comment(parser, line);
    } else if (parser->stage == STAGE_TABLE) {
        read_cells(parser, text);
    }
    if (stage == STAGE_NONE && scan_has(text, "_perf") && !scan_has(text, "Collective test") &&
        !scan_has(text, "NCCL INFO") && !is_failure(text)) {
        parser->commanded = collective_in_text(text, "_perf");
    }
    parser->test.is_rccl |= scan_has(text, "rccl-tests");
    if (scan_prefix(text, "RCCL version") != NULL) {
        parser->test.version = scan_until(strpbrk(text, DIGITS), "+- ");
    }
    nccl_log_read_line(parser->test.used, text);
}

static void read_log(struct reader *reader)
{
    struct parser parser = {.reader = reader, .test = collective_test_create(0)};
    for (size_t index = 0; index < reader->log->count; index++) {
        read_line(&parser, &reader->log->lines[index]);
    }
    finish_test(&parser);
    collective_test_destroy(&parser.test);
    collective_test_destroy(&parser.earlier);
}

const struct format nccl_tests_format = {"nccl-tests", recognises, read_log, names_its_hosts};
