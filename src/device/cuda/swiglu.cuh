/* SwiGLU's arithmetic, for results of type `Element`. */
#pragma once

#include "device/cuda/arithmetic.cuh"

template <typename Element, unsigned Count>
__device__ floats<Count> sigmoid(const floats<Count> &gates)
{
    return tabulate<Count>([&](unsigned index) {
        return reciprocal<Element>(1 + exponential<Element>(-gates.at[index]));
    });
}

template <typename Element, unsigned Count>
__device__ floats<Count> swiglu(const floats<Count> &gates, const floats<Count> &values)
{
    return gates * sigmoid<Element>(gates) * values;
}

template <unsigned Count> struct swiglu_gradients {
    floats<Count> of_gates;
    floats<Count> of_values;
    floats<Count> output; /* rebuilt */
};

template <typename Element, unsigned Count>
__device__ swiglu_gradients<Count> swiglu_backward(const floats<Count> &gates,
                                                   const floats<Count> &values,
                                                   const floats<Count> &gradients)
{
    floats<Count> sigmoids = sigmoid<Element>(gates);
    floats<Count> activations = gates * sigmoids;
    floats<Count> slopes = tabulate<Count>([&](unsigned index) {
        return sigmoids.at[index] + activations.at[index] * (1 - sigmoids.at[index]);
    });
    return {gradients * values * slopes, gradients * activations, activations * values};
}
