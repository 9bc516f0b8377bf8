#include "result/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/memory.h"
#include "result/fields.h"

const char *const verdict_names[] = {"pass",       "not_applicable", "waived", "warn",
                                     "incomplete", "unreachable",    "fail",   NULL};
const char *const check_status_names[] = {"not_run",   "running", "completed",   "skipped", "error",
                                          "timed_out", "crashed", "interrupted", NULL};
const char *const origin_names[] = {"measured", "derived", "imported", "simulated", NULL};
const char *const absence_names[] = {"", "not_applicable", "unsupported", "unreadable", NULL};
const char *const table_kind_names[] = {"series", "matrix", "pairs", "rows", NULL};

struct record *record_create(void)
{
    struct record *record = memory_allocate(1, sizeof *record);
    record->verdict = VERDICT_INCOMPLETE;
    record->duration_s = NAN;
    record->settings = pool_take_json(&record->pool, json_object_new_object());
    record->environment = pool_take_json(&record->pool, json_object_new_object());
    return record;
}

void record_destroy(struct record *record)
{
    if (record == NULL) {
        return;
    }
    strings_destroy(&record->command);
    strings_destroy(&record->measured_by);
    strings_destroy(&record->notes);
    strings_destroy(&record->judge_notes);
    free(record->inputs);
    free(record->members);
    free(record->subjects);
    free(record->checks);
    free(record->measurements);
    free(record->tables);
    free(record->gates);
    pool_destroy(&record->pool);
    free(record);
}

void record_add_input(struct record *record, const struct input *input)
{
    struct input copy = *input;
    fields_adopt(input_fields, &copy, &record->pool);
    APPEND(record->inputs, record->input_count, copy);
}

enum status record_add_file(struct record *record, const char *path, struct error *error)
{
    struct digest digest;
    TRY(digest_file(path, &digest, error));
    record_add_input(record, &(struct input){path, digest.hex});
    return STATUS_OK;
}

void record_add_member(struct record *record, const struct member *member)
{
    struct member copy = *member;
    fields_adopt(member_fields, &copy, &record->pool);
    APPEND(record->members, record->member_count, copy);
}

void record_add_subject(struct record *record, const struct subject *subject)
{
    struct subject copy = *subject;
    fields_adopt(subject_fields, &copy, &record->pool);
    APPEND(record->subjects, record->subject_count, copy);
}

void record_add_check(struct record *record, const struct check *check)
{
    struct check copy = *check;
    fields_adopt(check_fields, &copy, &record->pool);
    APPEND(record->checks, record->check_count, copy);
}

void record_add_measurement(struct record *record, const struct measurement *measurement)
{
    struct measurement copy = *measurement;
    if (copy.absence == ABSENCE_NONE && !isfinite(copy.value)) {
        copy.absence = ABSENCE_UNREADABLE;
        copy.detail = copy.detail != NULL ? copy.detail : "no number could be had";
    }
    if (copy.absence != ABSENCE_NONE) {
        copy.value = NAN;
    }
    copy.unit = copy.unit != NULL ? copy.unit : "";
    fields_adopt(measurement_fields, &copy, &record->pool);
    APPEND(record->measurements, record->measurement_count, copy);
}

void record_add_table(struct record *record, const struct table *table)
{
    struct table copy = *table;
    fields_adopt(table_fields, &copy, &record->pool);
    APPEND(record->tables, record->table_count, copy);
}

void record_add_gate(struct record *record, const struct gate *gate)
{
    struct gate copy = *gate;
    fields_adopt(gate_fields, &copy, &record->pool);
    APPEND(record->gates, record->gate_count, copy);
}

void record_add_note(struct record *record, const char *format, ...)
{
    struct text note = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&note, format, arguments);
    va_end(arguments);
    if (!strings_contain(&record->notes, text_string(&note))) {
        strings_add(&record->notes, text_string(&note));
    }
    text_destroy(&note);
}

struct check *record_find_check(const struct record *record, const char *name, const char *subject)
{
    for (size_t index = 0; index < record->check_count; index++) {
        struct check *check = &record->checks[index];
        if (string_equal(check->name, name) && string_starts_with(subject, check->subject)) {
            char next = subject[strlen(check->subject)];
            if (next == '\0' || next == '/') {
                return check;
            }
        }
    }
    return NULL;
}

bool record_is_made_by(const struct record *record, const char *command)
{
    const struct strings *words =
        record->measured_by.count > 0 ? &record->measured_by : &record->command;
    return words->count > 1 && string_equal(words->items[1], command);
}

bool record_is_of_training(const struct record *record)
{
    return record_is_made_by(record, "sft") || record_is_made_by(record, "mt") ||
           record_is_made_by(record, "sweep") || record_is_made_by(record, "rl") ||
           record_is_made_by(record, "wordle") || record_is_made_by(record, "trace");
}

struct gate gate_make(const char *name, const char *subject, enum verdict verdict)
{
    return (struct gate){
        .name = name,
        .subject = subject,
        .verdict = verdict,
        .value = NAN,
        .minimum = NAN,
        .maximum = NAN,
        .reason = "",
        .source = "",
    };
}

enum verdict record_conclude(const struct record *record)
{
    enum verdict worst = record->gate_count > 0 ? VERDICT_PASS : VERDICT_INCOMPLETE;
    for (size_t index = 0; index < record->gate_count; index++) {
        if (record->gates[index].verdict > worst) {
            worst = record->gates[index].verdict;
        }
    }
    if (worst >= VERDICT_UNREACHABLE) {
        return VERDICT_FAIL;
    }
    return worst == VERDICT_INCOMPLETE ? VERDICT_INCOMPLETE : VERDICT_PASS;
}

void labels_describe(json_object *labels, struct text *description)
{
    const char *separator = "";
    JSON_FOR_EACH (label, labels) {
        const char *value = json_object_get_string(json_member_value(label));
        text_format(description, "%s%s=%s", separator, json_member_key(label),
                    value != NULL ? value : "");
        separator = ", ";
    }
}

const char *subject_short_name(const char *name)
{
    const char *slash = strchr(name, '/');
    return slash != NULL ? slash + 1 : name;
}
