/* The record: the one kind of result that every command fills and every report is made from.
 *
 * Measuring adds subjects, checks, measurements and tables. Judging adds gates and the verdict.
 * docs/results.md describes its form as result.json. The record owns its strings: `record_add_*`
 * copies them and takes its own reference to JSON members. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "base/pool.h"

enum {
    RECORD_SCHEMA = 1,
};

/* From best to worst. A run's own verdict is only ever pass, incomplete or fail. */
enum verdict {
    VERDICT_PASS,
    VERDICT_NOT_APPLICABLE,
    VERDICT_WAIVED,
    VERDICT_WARN,
    VERDICT_INCOMPLETE,
    VERDICT_UNREACHABLE,
    VERDICT_FAIL,
    VERDICT_COUNT,
};

/* What is measured: a node ("node1"), a part of one ("node1/gpu0") or a group ("node1+node2"). */
struct subject {
    const char *name;
    const char *kind;     /* "node", "gpu", "cpu", "port", "group", "plan" */
    const char *model;    /* for people; may be NULL */
    const char *model_id; /* a GPU's PCI device id, which selects its spec; may be NULL */
};

/* Of the checks, tables and gates that belong to no one host. */
#define CLUSTER_SUBJECT "cluster"

enum check_status {
    CHECK_NOT_RUN, /* planned, and never started */
    CHECK_RUNNING, /* seen in a finished record only if the run was killed */
    CHECK_COMPLETED,
    CHECK_SKIPPED, /* left out by the user */
    CHECK_ERROR,
    CHECK_TIMED_OUT,
    CHECK_CRASHED,
    CHECK_INTERRUPTED,
};

struct check {
    const char *name;
    const char *subject;
    enum check_status status;
    const char *reason; /* may be NULL */
    double duration_s;
    const char *log; /* a path in the run folder; may be NULL */
    const char *run; /* set in a merged record */
};

enum origin {
    ORIGIN_MEASURED,
    ORIGIN_DERIVED, /* worked out from attributes; `detail` holds the arithmetic */
    ORIGIN_IMPORTED,
    ORIGIN_SIMULATED,
};

/* A check that has no value for a measurement says why. Saying nothing is judged incomplete. */
enum absence {
    ABSENCE_NONE,
    ABSENCE_NOT_APPLICABLE, /* it has no meaning here, like the spread of one GPU */
    ABSENCE_UNSUPPORTED,    /* the hardware cannot do it */
    ABSENCE_UNREADABLE,     /* it could not be found out */
};

/* Its key is its name, subject and labels. */
struct measurement {
    const char *name;
    const char *subject;
    json_object *labels; /* an object; may be NULL */
    double value;
    const char *unit; /* may be NULL */
    enum origin origin;
    enum absence absence;
    const char *detail;    /* what else a reader needs, or why it is absent; may be NULL */
    json_object *samples;  /* the numbers that `value` is the median of; may be NULL */
    bool is_headline;      /* shown in the summary, and charted */
    json_object *interval; /* the two ends of a 95% confidence interval; may be NULL */
};

enum table_kind {
    TABLE_SERIES, /* the first column is time in seconds, unless it is called "step" */
    TABLE_MATRIX, /* the first column and the header name subjects */
    TABLE_PAIRS,  /* see pair_table.h */
    TABLE_ROWS,   /* any other rows: listed in the report, and not drawn */
};

/* A CSV file in the run folder. */
struct table {
    const char *name;
    const char *subject;
    enum table_kind kind;
    const char *path;
    const char *title;
    json_object *charts; /* of a series: an object from column name to chart title */
    const char *run;     /* set in a merged record */
};

/* Numbers are NaN and strings NULL where they do not apply. */
struct gate {
    const char *name;
    const char *subject;
    json_object *labels;
    enum verdict verdict;
    double value;
    const char *unit;
    double minimum;
    double maximum;
    const char *reason;
    const char *source; /* of the threshold */
    const char *cause;
    const char *next_step;
    const char *waiver; /* the reason given for waiving it */
};

/* A file that the command read. */
struct input {
    const char *path;
    const char *sha256;
};

/* One of the runs in a merged record, kept whole in a folder below it. */
struct member {
    const char *name;
    const char *path;
    enum verdict verdict;
};

struct record {
    enum verdict verdict;
    const char *started;  /* UTC; may be NULL */
    double duration_s;    /* NaN if unknown */
    const char *injected; /* the fault planted in this run; NULL in a real one */
    struct strings command;
    struct strings measured_by; /* the original command, once another has judged or reported it */
    struct strings notes;       /* what a reader must know about how the run was made */
    struct strings judge_notes; /* what judging found odd in the spec */
    json_object *settings;
    json_object *environment;

    struct input *inputs;
    size_t input_count;
    struct member *members;
    size_t member_count;
    struct subject *subjects;
    size_t subject_count;
    struct check *checks;
    size_t check_count;
    struct measurement *measurements;
    size_t measurement_count;
    struct table *tables;
    size_t table_count;
    struct gate *gates;
    size_t gate_count;

    struct pool pool;
};

/* These are NULL-terminated, and spelt as in result.json. */
extern const char *const verdict_names[];
extern const char *const check_status_names[];
extern const char *const origin_names[];
extern const char *const absence_names[];
extern const char *const table_kind_names[];

/* Its verdict starts as incomplete. */
struct record *record_create(void);
void record_destroy(struct record *record);

/* Reads a file for its digest, and adds it as an input. */
enum status record_add_file(struct record *record, const char *path, struct error *error);

void record_add_input(struct record *record, const struct input *input);
void record_add_member(struct record *record, const struct member *member);
void record_add_subject(struct record *record, const struct subject *subject);
void record_add_check(struct record *record, const struct check *check);
void record_add_measurement(struct record *record, const struct measurement *measurement);
void record_add_table(struct record *record, const struct table *table);
void record_add_gate(struct record *record, const struct gate *gate);

/* Adds a note unless the record has it already. */
void record_add_note(struct record *record, const char *format, ...) PRINTF_LIKE(2);

/* The check with this name on the subject or on its node; NULL if there is none. */
struct check *record_find_check(const struct record *record, const char *name, const char *subject);

/* Whether this command ("accept") measured it, whichever has judged or reported it since. */
bool record_is_made_by(const struct record *record, const char *command);

bool record_is_of_training(const struct record *record);

/* A gate with no numbers set. */
struct gate gate_make(const char *name, const char *subject, enum verdict verdict);

/* A failure outranks incomplete, and with no gates nothing has passed. */
enum verdict record_conclude(const struct record *record);

/* Appends "size=8, rail=2". */
void labels_describe(json_object *labels, struct text *description);

/* "gpu0" of "node1/gpu0"; a node's own name stays whole. */
const char *subject_short_name(const char *name);
