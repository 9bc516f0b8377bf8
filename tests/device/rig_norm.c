#include "device/rig_norm.h"

#include <math.h>

double reference_norm(const double *input, size_t width, double epsilon, double *normalised)
{
    double scale = 1 / sqrt(dot(input, input, width) / (double)width + epsilon);
    for (size_t column = 0; column < width; column++) {
        normalised[column] = input[column] * scale;
    }
    return scale;
}

/* The root halves the error of the mean. A GPU's reciprocal root may err by four roundings, and the
 * residual's sum, the mean, epsilon and two products make six more at most. */
double norm_error(size_t width)
{
    return sum_error(width) / 2 + 10 * ROUNDING;
}

void reference_norm_backward(const struct norm_gradient *row)
{
    double overlap = 0;
    double overlap_magnitude = 0;
    for (size_t column = 0; column < row->width; column++) {
        double factor = row->weight[column] * row->normalised[column] / (double)row->width;
        overlap += row->incoming[column] * factor;
        overlap_magnitude += fabs(row->magnitudes[column] * factor);
    }
    for (size_t column = 0; column < row->width; column++) {
        double weight = row->weight[column];
        double normalised = row->normalised[column];
        row->result[column] = row->scale * (row->incoming[column] * weight - normalised * overlap);
        row->result_magnitudes[column] = row->scale * (fabs(row->magnitudes[column] * weight) +
                                                       fabs(normalised) * overlap_magnitude);
    }
}

void expect_norm_weight_gradient(struct matrix *weight_gradient,
                                 const struct matrix *output_gradient,
                                 const struct matrix *normalised)
{
    size_t rows = normalised->rows;
    for (size_t column = 0; column < normalised->columns; column++) {
        double sum = matrix_row(weight_gradient, 0)[column];
        double magnitude = fabs(sum);
        for (size_t row = 0; row < rows; row++) {
            double term =
                matrix_row(output_gradient, row)[column] * matrix_row(normalised, row)[column];
            sum += term;
            magnitude += fabs(term);
        }
        matrix_expect(weight_gradient, 0, column, sum, sum_error(rows + 1) * magnitude);
    }
}
