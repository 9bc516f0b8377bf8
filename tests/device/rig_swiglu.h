/* SwiGLU of one gate and one value, in double precision. */
#pragma once

struct gated {
    double output;
    double by_gate; /* the output's derivatives */
    double by_value;
    double by_gate_magnitude; /* of its terms, which cancel */
    double error;             /* relative: the exponential's, a sum, a quotient and the products */
};

struct gated reference_swiglu(double gate, double value);
