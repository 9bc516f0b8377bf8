#include "report/publish.h"

#include "base/csv.h"
#include "base/durable.h"
#include "base/number.h"
#include "report/document.h"
#include "result/checksums.h"
#include "result/journal.h"
#include "result/record_json.h"
#include "result/run_folder.h"
#include <stdio.h>

#define MARKDOWN_FILE "report.md"
#define HTML_FILE "report.html"
#define CSV_FILE "measurements.csv"

static const char *const published_files[] = {RESULT_FILE, MARKDOWN_FILE,  HTML_FILE,
                                              CSV_FILE,    CHECKSUMS_FILE, NULL};

bool is_published_file(const char *path)
{
    return string_index(published_files, path) >= 0;
}

void publish_withdraw(const char *folder)
{
    remove(path_join(folder, JOURNAL_FILE).text);
    for (const char *const *name = published_files; *name != NULL; name++) {
        remove(path_join(folder, *name).text);
    }
    durable_tidy(folder);
}

static enum status write_and_destroy(const char *folder, const char *name, struct text *contents,
                                     struct error *error)
{
    struct path path = path_join(folder, name);
    enum status status =
        file_write_atomic(path.text, text_string(contents), contents->length, error);
    text_destroy(contents);
    return status;
}

static enum status write_result(const struct record *record, const char *folder,
                                struct error *error)
{
    json_object *result = record_to_json(record);
    enum status status = json_write_file(path_join(folder, RESULT_FILE).text, result, error);
    json_object_put(result);
    return status;
}

static enum status write_report(struct outline *outline, const char *folder,
                                const struct markup *markup, const char *name, struct error *error)
{
    struct document document = {markup, outline, folder, {0}};
    document_write(&document);
    return write_and_destroy(folder, name, &document.page, error);
}

static enum status write_reports(const struct record *record, const char *folder,
                                 struct error *error)
{
    struct outline outline = outline_create(record);
    enum status status = write_report(&outline, folder, &markdown_markup, MARKDOWN_FILE, error);
    if (status == STATUS_OK) {
        status = write_report(&outline, folder, &html_markup, HTML_FILE, error);
    }
    outline_destroy(&outline);
    return status;
}

static enum status write_measurements(const struct record *record, const char *folder,
                                      struct error *error)
{
    struct text csv = {0};
    text_append(&csv, "name,subject,labels,value,unit,origin\n");
    for (size_t index = 0; index < record->measurement_count; index++) {
        const struct measurement *measurement = &record->measurements[index];
        if (measurement->absence != ABSENCE_NONE) {
            continue;
        }
        struct text labels = {0};
        labels_describe(measurement->labels, &labels);
        csv_append_text(&csv, measurement->name);
        text_append(&csv, ",");
        csv_append_text(&csv, measurement->subject);
        text_append(&csv, ",");
        csv_append_text(&csv, text_string(&labels));
        text_format(&csv, ",%s,", number_show_exactly(measurement->value).text);
        csv_append_text(&csv, measurement->unit);
        text_format(&csv, ",%s\n", origin_names[measurement->origin]);
        text_destroy(&labels);
    }
    return write_and_destroy(folder, CSV_FILE, &csv, error);
}

enum status publish(const struct record *record, const char *folder, struct error *error)
{
    TRY(write_result(record, folder, error));
    TRY(write_reports(record, folder, error));
    TRY(write_measurements(record, folder, error));
    return checksums_seal_folder(folder, error);
}
