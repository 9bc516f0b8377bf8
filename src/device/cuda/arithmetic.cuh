/* Arithmetic that kernels share: on packs, across threads, and the special functions. */
#pragma once

#include "device/cuda/pack.cuh"

constexpr unsigned WARP_THREADS = 32;
constexpr unsigned WHOLE_WARP = 0xffffffff;

/* The pack whose element i is `formula(i)`. */
template <unsigned Count, typename Formula> __device__ floats<Count> tabulate(Formula formula)
{
    floats<Count> values;
#pragma unroll
    for (unsigned index = 0; index < Count; index++) {
        values.at[index] = formula(index);
    }
    return values;
}

template <unsigned Count>
__device__ floats<Count> operator+(const floats<Count> &left, const floats<Count> &right)
{
    return tabulate<Count>([&](unsigned index) { return left.at[index] + right.at[index]; });
}

template <unsigned Count>
__device__ floats<Count> operator-(const floats<Count> &left, const floats<Count> &right)
{
    return tabulate<Count>([&](unsigned index) { return left.at[index] - right.at[index]; });
}

template <unsigned Count>
__device__ floats<Count> operator*(const floats<Count> &left, const floats<Count> &right)
{
    return tabulate<Count>([&](unsigned index) { return left.at[index] * right.at[index]; });
}

template <unsigned Count> __device__ floats<Count> operator*(const floats<Count> &left, float right)
{
    return tabulate<Count>([&](unsigned index) { return left.at[index] * right; });
}

template <unsigned Count> __device__ floats<Count> operator-(const floats<Count> &left, float right)
{
    return tabulate<Count>([&](unsigned index) { return left.at[index] - right; });
}

template <unsigned Count> __device__ float sum_of(const floats<Count> &values)
{
    float sum = values.at[0];
#pragma unroll
    for (unsigned index = 1; index < Count; index++) {
        sum += values.at[index];
    }
    return sum;
}

/* Passes over a NaN. */
template <unsigned Count> __device__ float largest_of(const floats<Count> &values)
{
    float largest = values.at[0];
#pragma unroll
    for (unsigned index = 1; index < Count; index++) {
        largest = fmaxf(largest, values.at[index]);
    }
    return largest;
}

template <unsigned Count>
__device__ float dot(const floats<Count> &left, const floats<Count> &right)
{
    float sum = 0;
#pragma unroll
    for (unsigned index = 0; index < Count; index++) {
        sum += left.at[index] * right.at[index];
    }
    return sum;
}

/* Combines the values of each `Lanes` neighbouring threads, in a fixed order, and gives each of
 * them the result. The whole warp must call it. */
template <unsigned Lanes, typename Value, typename Combine>
__device__ Value lanes_reduce(Value value, Combine combine)
{
#pragma unroll
    for (unsigned distance = Lanes / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

template <unsigned Lanes> __device__ float lanes_sum(float value)
{
    return lanes_reduce<Lanes>(value, [](float left, float right) { return left + right; });
}

template <unsigned Lanes> __device__ float lanes_max(float value)
{
    return lanes_reduce<Lanes>(value, [](float left, float right) { return fmaxf(left, right); });
}

/* The same over a block of whole warps, for which it is a barrier. */
template <typename Value, typename Combine>
__device__ Value block_reduce(Value value, Value neutral, Combine combine)
{
    __shared__ Value of_warp[WARP_THREADS];
    unsigned lane = threadIdx.x % WARP_THREADS;
    value = lanes_reduce<WARP_THREADS>(value, combine);
    __syncthreads(); /* the previous call's values have been read */
    if (lane == 0) {
        of_warp[threadIdx.x / WARP_THREADS] = value;
    }
    __syncthreads();
    value = lane < blockDim.x / WARP_THREADS ? of_warp[lane] : neutral;
    return lanes_reduce<WARP_THREADS>(value, combine);
}

template <typename Value> __device__ Value block_sum(Value value)
{
    return block_reduce(value, Value{0}, [](Value left, Value right) { return left + right; });
}

constexpr float LOG2_E = 1.44269504088896341F;
constexpr float LN_2 = 0.69314718055994531F;

/* 2 to the power, within 2 ulp. Minus infinity gives 0. */
__device__ inline float fast_exp2(float exponent)
{
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

/* For results of type `Element`. With 16 bits, the hardware's approximations are far finer than
 * the rounding that follows; fp32 gets the accurate routines. */
template <typename Element> __device__ float exponential(float power)
{
    if constexpr (std::is_same_v<Element, float>) {
        return expf(power);
    } else {
        /* __expf spends three more instructions on results below 1e-38. */
        return fast_exp2(power * LOG2_E);
    }
}

template <typename Element> __device__ float reciprocal(float value)
{
    return std::is_same_v<Element, float> ? 1 / value : __fdividef(1, value);
}

template <typename Element> __device__ float reciprocal_root(float value)
{
    return std::is_same_v<Element, float> ? 1 / sqrtf(value) : rsqrtf(value);
}
