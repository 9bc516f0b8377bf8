/* Judging one measurement against the rules that match it. Private to this folder. */
#pragma once

#include "result/hardware.h"

/* One subject, with all that its gates may refer to. */
struct scope {
    struct layer_stack stack;
    const struct fabric_spec *fabric;
    struct hardware hardware;
    const struct measurement *const *measurements; /* in the record's order */
    const struct measurement *const *by_name;      /* the same, and in that order within a name */
    size_t measurement_count;
    struct pool *pool; /* holds the gates' sentences */
};

bool scope_has(const struct scope *scope, const char *name);

/* The subject's measurement with this name and these labels, else the one with no labels; NULL if
 * there is neither. */
const struct measurement *scope_find(const struct scope *scope, const char *name,
                                     json_object *labels);

/* Returns false if no rule puts a limit on the measurement. */
bool gate_evaluate(const struct scope *scope, const struct measurement *measurement,
                   struct gate *gate);
