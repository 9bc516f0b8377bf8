/* A warp's softmax over the keys so far, and the output that it weighs. */
#pragma once

#include "device/cuda/attention_tiles.cuh"

namespace attention
{

template <int ROWS, int HEAD_SIZE> struct running_softmax {
    static constexpr int OWN_QUERIES = ROWS / 8;

    float peaks[OWN_QUERIES]; /* the largest scaled score, times log2(e) */
    float sums[OWN_QUERIES];  /* of this lane's weights, which are relative to the peak */
    warp_matrix<ROWS, HEAD_SIZE> output;

    /* Peaks must start finite unless every query sees a key in the first step. */
    __device__ explicit running_softmax(float first_peak = -INFINITY)
    {
#pragma unroll
        for (int own_row = 0; own_row < OWN_QUERIES; own_row++) {
            peaks[own_row] = first_peak;
            sums[own_row] = 0;
        }
    }

    /* Turns scores into weights, and brings the sums and the output to the new peaks. */
    template <int KEYS> __device__ void weigh(warp_matrix<ROWS, KEYS> &scores)
    {
        float largest[OWN_QUERIES] = {};
        scores.for_each([&](float score, int own_row, int own_column) {
            largest[own_row] = own_column == 0 ? score : fmaxf(largest[own_row], score);
        });
        float decays[OWN_QUERIES];
        bool has_new_peak = false;
#pragma unroll
        for (int own_row = 0; own_row < OWN_QUERIES; own_row++) {
            float score = lanes_max<QUAD_LANES>(largest[own_row]);
            float peak = fmaxf(peaks[own_row], score * (SCORE_SCALE<HEAD_SIZE> * LOG2_E));
            decays[own_row] = fast_exp2(peaks[own_row] - peak);
            has_new_peak |= peak > peaks[own_row];
            peaks[own_row] = peak;
            sums[own_row] *= decays[own_row];
        }
        if (__any_sync(WHOLE_WARP, has_new_peak)) {
            output.for_each([&](float &cell, int own_row, int) { cell *= decays[own_row]; });
        }
        scores.for_each([&](float &score, int own_row, int) {
            score = softmax_weight<HEAD_SIZE>(score, peaks[own_row]);
            sums[own_row] += score;
        });
    }

    /* Divides the output by the sums, and stores their logs. */
    __device__ void finish(const work_tile &tile, float *log_sums)
    {
        float reciprocals[OWN_QUERIES];
#pragma unroll
        for (int own_row = 0; own_row < OWN_QUERIES; own_row++) {
            float sum = lanes_sum<QUAD_LANES>(sums[own_row]);
            reciprocals[own_row] = has_empty_side(tile) ? 0 : __fdividef(1, sum);
            int query = tile.first_row + warp() * ROWS + matrix_row(own_row);
            if (query < tile.end_row && lane() % QUAD_LANES == 0) {
                log_sums[query] = (peaks[own_row] + __log2f(sum)) * LN_2;
            }
        }
        output.for_each([&](float &cell, int own_row, int) { cell *= reciprocals[own_row]; });
    }
};

} // namespace attention
