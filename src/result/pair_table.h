/* The pair table: what was measured between two hosts, one row an attempt. `fabric --pairs` and
 * `import` write it, as a table of kind TABLE_PAIRS; faults are located from it when judging. */
#pragma once

#include "base/text.h"
#include "result/name_index.h"

enum pair_outcome {
    PAIR_MEASURED,
    PAIR_WRONG_DATA,
    PAIR_INCOMPLETE, /* planned, and it hung, died, was cut short or never ran */
};

/* Rows are compared with each other if they agree in test, rail, variant and size. A later attempt
 * at a pair is a repeat of the earlier ones; a later row of the same attempt replaces the earlier.
 */
struct pair_sample {
    const char *first;
    const char *second;
    const char *test;    /* the figure's name: "nccl.alltoall.busbw", "rdma.write.bandwidth" */
    const char *rail;    /* a port's name if it was tested alone; NULL for all rails together */
    const char *variant; /* whatever else sets the test apart; may be NULL */
    double size_bytes;   /* NaN if unknown, like the value */
    int attempt;         /* from 1; 0 for a pair that never started */
    double value;        /* higher is better */
    const char *unit;
    enum pair_outcome outcome;
    const char *detail; /* why it is incomplete, or where its log is; may be NULL */
};

/* As the table spells them; NULL-terminated. */
extern const char *const pair_outcome_names[];

void pair_table_append_header(struct text *table);
void pair_table_append_row(struct text *table, const struct pair_sample *sample);

/* Start it as `{0}`. Empty cells are NULL or NaN. */
struct pair_rows {
    struct pair_sample *items;
    size_t count;
    size_t cut_count;        /* last lines left out because their run was killed in writing them */
    struct strings contents; /* of the files, which the items point into */
};

/* Adds a table's rows to those already there, or none of them if it fails. */
enum status pair_table_read(const char *path, struct pair_rows *rows, struct error *error);
void pair_rows_destroy(struct pair_rows *rows);

/* In the order that people count, which is often that of the racks. The caller destroys it. */
struct name_index pair_rows_index_hosts(const struct pair_rows *rows);
