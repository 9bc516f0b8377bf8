/* Traces in every format: rows are within their stated bounds, what is read can be audited, and the
 * scanner takes nothing that json-c refuses or reads otherwise. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/target.h"
#include "trace/audit.h"
#include "trace/formats/scanner.h"

static struct scanner scanner_of(const char *text)
{
    return (struct scanner){.at = text, .end = text + strlen(text)};
}

static void compare_ids(struct scanner scanner, json_object *list)
{
    struct hash_list ids = {0};
    hash_list_reserve(&ids, json_length(list)); /* which opens the fast path */
    scan_ids(&scanner, &ids);
    REQUIRE(scanner.expected != NULL || ids.count == json_length(list));
    for (size_t index = 0; scanner.expected == NULL && index < ids.count; index++) {
        json_object *id = json_at(list, index);
        int64_t signed_id = json_object_get_int64(id);
        uint64_t value = signed_id < 0 ? (uint64_t)signed_id : json_object_get_uint64(id);
        bool may_be_clamped = value == UINT64_MAX || signed_id == INT64_MIN;
        REQUIRE(!json_object_is_type(id, json_type_int) || may_be_clamped ||
                ids.items[index] == value);
    }
    free(ids.items);
}

/* json-c reads the very text that the scanner passed over. */
static void compare_value(struct scanner start, const char *end)
{
    char *text = string_format("%.*s", (int)(end - start.at), start.at);
    json_tokener *tokener = json_tokener_new_ex((int)strlen(text) + 1);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    REQUIRE(json_tokener_get_error(tokener) == json_tokener_success);
    double expected = json_number(value);
    double number = 0;
    if (json_object_is_type(value, json_type_array)) {
        compare_ids(start, value);
    } else if (fabs(expected) < 0x1p63) {
        REQUIRE(value_parse_number(scan_scalar(&start), &number) && number == expected);
    }
    json_object_put(value);
    json_tokener_free(tokener);
    free(text);
}

static void compare_first_row(const char *text)
{
    struct scanner scanner = scanner_of(text);
    for (bool more = scan_open(&scanner, '{'); more; more = scan_more(&scanner, '}')) {
        scan_key(&scanner);
        struct scanner start = scanner;
        scan_skip(&scanner);
        if (scanner.expected == NULL) {
            compare_value(start, scanner.at);
        }
    }
}

static enum status read_rows(const struct trace_source *source, struct error *error)
{
    struct trace_reader *reader = NULL;
    enum status status = trace_reader_open(source, &reader, error);
    while (status == STATUS_OK) {
        const struct trace_row *row = NULL;
        status = trace_reader_next(reader, &row, error);
        if (status != STATUS_OK || row == NULL) {
            break;
        }
        REQUIRE(isfinite(row->time_s) && row->line > 0);
        REQUIRE(row->input_tokens <= LONGEST_TRACE_LENGTH);
        REQUIRE(row->output_tokens <= LONGEST_TRACE_LENGTH);
    }
    trace_reader_close(reader);
    return status;
}

enum status fuzz_trace(struct trial trial, struct error *error)
{
    compare_first_row(trial.input->data);
    struct path path = trial_write_files(trial);
    struct progress progress = {.is_muted = true};
    struct audit_settings settings = {
        .source = {path.text, .has_subagents = trial.input->length % 2, .progress = &progress}};
    TRY(read_rows(&settings.source, error));
    TRY(folder_create(path_join(trial.folder, "audit").text, error));
    struct record *record = record_create();
    enum status status = audit_run(&settings, path_join(trial.folder, "audit").text, record, error);
    record_destroy(record);
    return status;
}
