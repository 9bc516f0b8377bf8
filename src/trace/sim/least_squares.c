#include "trace/sim/least_squares.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    MOST = LEAST_SQUARES_MOST_UNKNOWNS,
    MOST_ITERATIONS = 40,
    MOST_TRIES = 8, /* at ever greater damping, before an iteration gives up */
};

#define LEAST_GAIN 0.002 /* as a share of the sum of squares */

struct search {
    const struct least_squares *problem;
    double *unknowns;
    double *residuals;
    double *trial_residuals;
    double *derivatives; /* a row for each unknown */
    double sum;
    double damping;
};

/* The normal equations, with their right side as the last column. */
struct equations {
    double cells[MOST][MOST + 1];
};

static double dot(const double *left, const double *right, size_t count)
{
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += left[index] * right[index];
    }
    return sum;
}

static struct equations linearize(struct search *search)
{
    const struct least_squares *problem = search->problem;
    size_t count = problem->residual_count;
    struct equations equations = {0};
    for (size_t row = 0; row < problem->unknown_count; row++) {
        double *derivative = search->derivatives + row * count;
        double kept = search->unknowns[row];
        search->unknowns[row] += problem->nudge;
        problem->evaluate(problem->context, search->unknowns, derivative);
        search->unknowns[row] = kept;
        for (size_t index = 0; index < count; index++) {
            derivative[index] = (derivative[index] - search->residuals[index]) / problem->nudge;
        }
        for (size_t column = 0; column <= row; column++) {
            double product = dot(derivative, search->derivatives + column * count, count);
            equations.cells[row][column] = product;
            equations.cells[column][row] = product;
        }
        equations.cells[row][MOST] = -dot(derivative, search->residuals, count);
    }
    return equations;
}

/* Damping makes the matrix positive definite, so Gauss and Jordan's method needs no pivoting. */
static void solve(struct equations equations, size_t count, double damping, double *moves)
{
    for (size_t row = 0; row < count; row++) {
        equations.cells[row][row] += damping;
    }
    for (size_t pivot = 0; pivot < count; pivot++) {
        for (size_t row = 0; row < count; row++) {
            double factor = equations.cells[row][pivot] / equations.cells[pivot][pivot];
            for (size_t column = 0; row != pivot && column <= MOST; column++) {
                equations.cells[row][column] -= factor * equations.cells[pivot][column];
            }
        }
    }
    for (size_t row = 0; row < count; row++) {
        moves[row] = equations.cells[row][MOST] / equations.cells[row][row];
    }
}

static bool try_move(struct search *search, const struct equations *equations)
{
    const struct least_squares *problem = search->problem;
    double trial[MOST];
    solve(*equations, problem->unknown_count, search->damping, trial);
    for (size_t index = 0; index < problem->unknown_count; index++) {
        double move = fmax(-problem->most_move, fmin(trial[index], problem->most_move));
        trial[index] = search->unknowns[index] + move;
    }
    problem->evaluate(problem->context, trial, search->trial_residuals);
    double sum = dot(search->trial_residuals, search->trial_residuals, problem->residual_count);
    if (!(sum < search->sum)) {
        search->damping *= 5;
        return false;
    }
    memcpy(search->unknowns, trial, problem->unknown_count * sizeof *trial);
    memcpy(search->residuals, search->trial_residuals, problem->residual_count * sizeof(double));
    search->sum = sum;
    search->damping /= 5;
    return true;
}

double least_squares_solve(const struct least_squares *problem, double *unknowns)
{
    size_t count = problem->residual_count;
    double *memory = memory_allocate((2 + problem->unknown_count) * count, sizeof *memory);
    struct search search = {problem,        unknowns,           memory,
                            memory + count, memory + 2 * count, .damping = 0.01 * (double)count};
    problem->evaluate(problem->context, unknowns, search.residuals);
    search.sum = dot(search.residuals, search.residuals, count);
    double sum_before = INFINITY;
    for (int iteration = 0;
         iteration < MOST_ITERATIONS && search.sum < (1 - LEAST_GAIN) * sum_before; iteration++) {
        struct equations equations = linearize(&search);
        sum_before = search.sum;
        for (int tries = 0; tries < MOST_TRIES && !try_move(&search, &equations);) {
            tries++;
        }
    }
    free(memory);
    return search.sum;
}
