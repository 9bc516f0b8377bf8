#include "trace/campaign/curves.h"

#include "base/csv.h"
#include "base/memory.h"
#include "base/number.h"
#include "result/lookup.h"
#include "trace/sim/comparison_tables.h"

static const struct {
    const char *figure;
    const char *name;
    const char *title;
} columns[] = {
    {"serve.ttft.p50", "ttft_p50_ms", "Median TTFT, ms"},
    {"serve.ttft.p99", "ttft_p99_ms", "TTFT at p99, ms"},
    {"serve.tpot.p50", "tpot_p50_ms", "Median TPOT, ms"},
    {"serve.e2e.p50", "e2e_p50_ms", "Median end to end, ms"},
};

void load_curves_add(struct load_curves *curves, struct cell cell, const struct record *comparison)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct text *rows = &curves->rows[side];
        text_append(rows, number_show_exactly(cell.rho).text);
        for (size_t index = 0; index < COUNT_OF(columns); index++) {
            double value =
                record_find_value(comparison, columns[index].figure, side_subjects[side]);
            csv_append_next(rows, value, 3);
        }
        text_append(rows, "\n");
    }
}

static enum status write_table(const char *path, const struct text *rows, struct error *error)
{
    struct text table = {0};
    text_append(&table, "rho");
    for (size_t index = 0; index < COUNT_OF(columns); index++) {
        text_format(&table, ",%s", columns[index].name);
    }
    text_format(&table, "\n%s", text_string(rows));
    enum status status = file_write_atomic(path, table.data, table.length, error);
    text_destroy(&table);
    return status;
}

enum status load_curves_write(const struct load_curves *curves, struct cell cell,
                              const char *folder, struct record *record, struct error *error)
{
    json_object *charts = pool_take_json(&record->pool, json_object_new_object());
    for (size_t index = 0; index < COUNT_OF(columns); index++) {
        json_set_string(charts, columns[index].name, columns[index].title);
    }
    struct path title = path_format("%s: latency by rho", cell.plan->name);
    struct path stage_folder = path_parent(cell_folder(cell).text);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const char *side_name = subject_short_name(side_subjects[side]);
        struct path path = path_format("%s/load.%s.csv", stage_folder.text, side_name);
        struct path subject =
            path_format("%s/%s:%s", cell.plan->name, stage_names[cell.stage], side_name);
        TRY(write_table(path_join(folder, path.text).text, &curves->rows[side], error));
        record_add_table(record, &(struct table){"load", subject.text, TABLE_SERIES, path.text,
                                                 title.text, charts, NULL});
    }
    return STATUS_OK;
}

void load_curves_destroy(struct load_curves *curves)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        text_destroy(&curves->rows[side]);
    }
}
