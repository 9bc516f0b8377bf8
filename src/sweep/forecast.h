/* A prediction of a decoder's step on many GPUs. docs/sweep.md says what it leaves out. */
#pragma once

#include "sweep/interconnect.h"
#include "sweep/job.h"

struct forecast {
    double tokens; /* of the whole step */
    double pass_count;
    double compute_s;
    double communication_s;
    double exposed_s;  /* the part of that which computing does not hide */
    double sent_bytes; /* by each rank */
};

struct forecast_request {
    const struct interconnect *interconnect;
    double flops_per_s; /* that a GPU keeps up while it computes */
    struct layout layout;
    struct batch_shape shape;
};

/* Of the model that an sft job has declared for that layout. */
struct forecast forecast_step(struct job *job, const struct forecast_request *request);

double forecast_step_s(const struct forecast *forecast);
