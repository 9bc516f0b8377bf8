/* What every rendering says first, worked out once from a record: its title, the gates that need a
 * reader's attention, how each node stands, and its headline figures. */
#pragma once

#include "base/statistics.h"
#include "result/record.h"

/* Gates with one verdict and one explanation: eight slow GPUs are one finding. The subject with the
 * most gates comes first, since a bad part also spoils its neighbours' tests. */
struct finding {
    const struct gate **gates;
    size_t gate_count;
    const char *title; /* "link.errors and 2 other gates on gpu2, gpu0" */
    bool has_one_name; /* with its labels */
    bool has_one_subject;
    bool titles_every_subject;
};

/* A node by the gates on it and its parts. Those of a group belong to no one node. */
struct standing {
    const char *node;
    enum verdict worst;
    size_t gate_count;
    struct strings troubles; /* the names of the gates that are in a finding */
};

struct point {
    const char *label; /* the subject, as short as is clear */
    const struct measurement *measurement;
    const struct gate *gate; /* NULL if no limit is set */
    double ceiling;          /* of a collective; NaN if it has none */
};

/* One headline measurement over its subjects. */
struct figure {
    const char *name;
    const char *unit;
    enum origin origin;
    struct point *points;
    size_t point_count;
    struct summary summary;
    bool is_judged;
    enum verdict worst;
    double minimum;       /* the highest floor among its gates; NaN if there is none */
    struct summary share; /* of the ceiling, in percent; NaN unless every point has one */
};

struct outline {
    const struct record *record;
    const char *title;      /* "node1: 8 x NVIDIA H100 80GB HBM3" */
    struct standing *nodes; /* worst first */
    size_t node_count;
    struct finding *findings; /* worst first */
    size_t finding_count;
    struct figure *figures; /* the headlines, and every bus bandwidth of a collective */
    size_t figure_count;
    struct strings cautions; /* what limits the verdict: a planted fault, checks left out, notes */
    const char *gate_counts; /* "2 warn, 61 pass" */
    bool names_runs;         /* a node is in several of the merged runs */
    struct pool pool;
};

/* The order in which gates are counted and listed. */
extern const enum verdict verdicts_worst_first[VERDICT_COUNT];

/* The record must outlive it. */
struct outline outline_create(const struct record *record);
void outline_destroy(struct outline *outline);

/* The strings below live as long as the outline. */

/* "code=79", or "2x8, 16 GiB" for 2 nodes of 8 GPUs and a size. */
const char *outline_labels(struct outline *outline, json_object *labels);

/* "xid.new [code=79]". */
const char *outline_name(struct outline *outline, const char *name, json_object *labels);

/* "gpu3" or "node1/gpu3". `run` may be NULL. */
const char *outline_subject(struct outline *outline, const char *subject, const char *run);
const char *outline_gate_subject(struct outline *outline, const struct gate *gate);

/* "692.1", or "688.0 to 701.3". */
const char *outline_range(struct outline *outline, struct summary summary);

/* "a, b, c and 5 more". */
const char *outline_list(struct outline *outline, const struct strings *names, size_t most);

bool figure_is_collective(const struct figure *figure);

/* The parts of outline_create that have files of their own. */
void outline_gather_findings(struct outline *outline);
void outline_gather_figures(struct outline *outline);

/* Makes one finding of gates from the outline's record. It takes over the array. */
struct finding finding_create(struct outline *outline, const struct gate **gates, size_t count);
