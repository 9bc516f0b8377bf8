/* A sweep: one training job, timed at each point of a grid of settings.
 *
 * The data is read once. The points are then visited in turn, round after round, so that drift
 * falls on all alike. Each visit declares the model, allocates its memory, takes steps in the one
 * training loop and releases everything, so the memory that it measures is the point's own. The
 * weights are random, since reading them for each visit would take longer than its steps. */
#pragma once

#include "sweep/command_line.h"
#include "sweep/forecast.h"

/* The data at one maximum length. */
struct data_reading {
    json_object *labels; /* of its measurements; NULL if it is the only one */
    struct command_line line;
    struct lengths lengths;
    struct band band;
    struct band whole;
};

/* One value of every axis but the batch. */
struct variant {
    const char *name;    /* "precision=bf16,recompute=full", of the axes that vary; may be empty */
    json_object *labels; /* the same */
    json_object *flags;
    size_t pass_count;
    const struct data_reading *reading;
    const struct variant *baseline; /* the one that differs by having the first --fuse, or NULL */
    size_t largest_batch;           /* found for --batches auto; 0 if none fits */
};

struct timed_step {
    size_t round;
    struct step_metrics metrics;
    struct step_shape shape;
};

/* What a device has to give, once a model is declared on it. */
struct room {
    double capacity_bytes;
    double context_bytes; /* in use already; 0 on a CPU */
    double budget_bytes;  /* the largest plan that a run would accept */
};

struct point {
    const char *name; /* its subject: "batch=8,precision=bf16" */
    const struct variant *variant;
    const struct band *band;
    size_t batch;
    size_t pass_batch;
    struct layout layout; /* with --gpus, which also gives it a forecast */
    struct command_line line;

    struct arena plan;
    struct room room;
    enum precision precision;
    const char *obstacle; /* why it is not run; NULL if it is */
    bool lacks_memory;    /* whether that is the obstacle */
    struct forecast forecast;

    struct timed_step *steps;
    size_t step_count;
    struct cursor cursor; /* of the next step to be timed */
    double peak_bytes;
    const char *divergence; /* NULL unless it diverged */
};

/* Start it with the first five members. */
struct sweep {
    const struct sweep_settings *settings; /* resolved */
    struct training_command command;
    const struct spec *spec;
    const char *folder;
    struct record *record;

    struct job *job;
    struct backend imagined;          /* of a card that is not here; its name is NULL without one */
    struct interconnect interconnect; /* with --gpus */
    struct data_reading *readings;
    size_t reading_count;
    struct variant *variants;
    size_t variant_count;
    struct point *points; /* variant by variant */
    size_t point_count;
    struct point mix; /* the recommended point on all of the data; it owns only its steps */

    double other_process_count; /* the most seen on the GPU; NaN where that cannot be read */
    const char *other_processes;
    struct pool pool;
};

/* Reads the data and plans every point. It leaves no file in the folder. */
enum status sweep_prepare(struct sweep *sweep, struct error *error);

/* Measures, and says in the record how that ended. It fails only where no result can be written. */
enum status sweep_run(struct sweep *sweep, struct error *error);

void sweep_destroy(struct sweep *sweep);

/* The rest is for this folder's own files. */

/* grid.c */
enum status sweep_read_data(struct sweep *sweep, struct error *error);
enum status sweep_plan_points(struct sweep *sweep, struct error *error);

/* layouts.c: in place of the points and their report, with --gpus. */
enum status sweep_plan_layouts(struct sweep *sweep, struct error *error);
void sweep_report_layouts(struct sweep *sweep);

/* point.c. The caller sets the members that come before the command line. */
enum status point_plan(struct sweep *sweep, struct point *point, struct error *error);

/* Declares the point's model, and sets its plan, room and obstacle. Release the job in any case. */
enum status point_declare(struct sweep *sweep, struct point *point, struct error *error);

/* With the context. */
double point_planned_bytes(const struct point *point);

void point_destroy(struct point *point);

/* visit.c */
struct stint {
    size_t round;
    int64_t untimed_steps; /* -1 to go by the clock, like the next */
    int64_t steps;

    /* Not NULL for a probe of the numbers. Each of its steps takes the first one's samples, and its
     * last update dwarfs the weights, so that their norm, which is put here, is the update's. */
    double *update_norm;
};

/* Adds to the point's steps. A signal makes it fail. */
enum status point_visit(struct sweep *sweep, struct point *point, struct stint stint,
                        struct error *error);

/* agreement.c: adds to the record how far each --fuse is from the first, in its numbers. */
enum status sweep_compare_fusions(struct sweep *sweep, struct error *error);

/* data_report.c, point_report.c and tables.c */
void sweep_report_data(struct sweep *sweep);
enum status sweep_report_points(struct sweep *sweep, struct error *error);
void point_report_memory(const struct sweep *sweep, const struct point *point);
void point_recommend(const struct sweep *sweep, const struct point *point, const char *reason,
                     const char *advice);
enum status sweep_write_tables(struct sweep *sweep, struct error *error);

/* Notes any other process on the GPU. */
void sweep_look_for_others(struct sweep *sweep);

/* Without a subject it is of the device. A value that is not finite is left out. */
void sweep_add(const struct sweep *sweep, struct measurement measurement);
