#include "device/rig_numbers.h"

#include <math.h>

#include "support/testing.h"

const enum element_type model_types[2] = {ELEMENT_FP32, ELEMENT_BF16};
const enum element_type sublayer_types[3] = {ELEMENT_FP32, ELEMENT_BF16, ELEMENT_FP16};

const char *type_name(enum element_type type)
{
    static const char *const names[] = {
        [ELEMENT_FP64] = "fp64",   [ELEMENT_FP32] = "fp32",     [ELEMENT_FP16] = "fp16",
        [ELEMENT_BF16] = "bf16",   [ELEMENT_FP8_E4M3] = "fp8",  [ELEMENT_INT8] = "int8",
        [ELEMENT_INT32] = "int32", [ELEMENT_FP8_E5M2] = "e5m2",
    };
    return names[type];
}

static double decode(unsigned bits, int exponent_bits, int fraction_bits)
{
    unsigned top_exponent = (1U << exponent_bits) - 1;
    unsigned exponent = bits >> fraction_bits & top_exponent;
    double fraction = (double)(bits & ((1U << fraction_bits) - 1)) / (1U << fraction_bits);
    double sign = bits >> (exponent_bits + fraction_bits) != 0 ? -1 : 1;
    int bias = (int)(top_exponent / 2);
    if (exponent == top_exponent && (exponent_bits > 4 || fraction == 0.875)) {
        return exponent_bits > 4 && fraction == 0 ? sign * INFINITY : NAN;
    }
    return sign *
           (exponent == 0 ? ldexp(fraction, 1 - bias) : ldexp(1 + fraction, (int)exponent - bias));
}

/* bf16 is the upper half of fp32. */
union single {
    float value;
    uint32_t bits;
};

double reference_load(const void *elements, enum element_type type, size_t index)
{
    switch (type) {
    case ELEMENT_FP64:
        return ((const double *)elements)[index];
    case ELEMENT_FP32:
        return ((const float *)elements)[index];
    case ELEMENT_FP16:
        return decode(((const uint16_t *)elements)[index], 5, 10);
    case ELEMENT_BF16:
        return (union single){.bits = (uint32_t)((const uint16_t *)elements)[index] << 16}.value;
    case ELEMENT_FP8_E4M3:
        return decode(((const uint8_t *)elements)[index], 4, 3);
    case ELEMENT_FP8_E5M2:
        return decode(((const uint8_t *)elements)[index], 5, 2);
    case ELEMENT_INT8:
        return ((const int8_t *)elements)[index];
    default:
        return ((const int32_t *)elements)[index];
    }
}

static double round_to_format(double value, int digits, int lowest_exponent, double largest)
{
    if (!isfinite(value)) {
        return value;
    }
    int exponent = 0;
    frexp(value, &exponent);
    double spacing = ldexp(1, (exponent > lowest_exponent ? exponent : lowest_exponent) - digits);
    double rounded = rint(value / spacing) * spacing;
    return fabs(rounded) > largest ? copysign(INFINITY, value) : rounded;
}

double reference_round(double value, enum element_type type)
{
    switch (type) {
    case ELEMENT_FP32:
        return (float)value;
    case ELEMENT_FP16:
        return round_to_format(value, 11, -13, 65504);
    case ELEMENT_BF16:
        return round_to_format(value, 8, -125, 0x1.fep127);
    case ELEMENT_FP8_E4M3:
        return round_to_format(value, 4, -5, 448);
    case ELEMENT_FP8_E5M2:
        return round_to_format(value, 3, -13, 57344);
    default:
        return value;
    }
}

/* Of a value that fp16 holds. */
static uint16_t encode_fp16(double value)
{
    unsigned sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value)) {
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    }
    if (fabs(value) < 0x1p-14) {
        return (uint16_t)(sign | (unsigned)(fabs(value) * 0x1p24));
    }
    int exponent = 0;
    double fraction = 2 * frexp(fabs(value), &exponent) - 1;
    return (uint16_t)(sign | (unsigned)(exponent + 14) << 10 | (unsigned)(fraction * 1024));
}

/* Of a finite value that the type holds. Codes rise with the magnitudes that they stand for. */
static uint8_t encode_fp8(double value, enum element_type type)
{
    int exponent_bits = type == ELEMENT_FP8_E4M3 ? 4 : 5;
    uint8_t code = 0;
    for (uint8_t bit = 0x40; bit > 0; bit /= 2) {
        uint8_t higher = code | bit;
        code = decode(higher, exponent_bits, 7 - exponent_bits) <= fabs(value) ? higher : code;
    }
    assert_true(decode(code, exponent_bits, 7 - exponent_bits) == fabs(value));
    return signbit(value) ? code | 0x80 : code;
}

double reference_store(void *elements, enum element_type type, size_t index, double value)
{
    value = reference_round(value, type);
    switch (type) {
    case ELEMENT_FP64:
        ((double *)elements)[index] = value;
        break;
    case ELEMENT_FP32:
        ((float *)elements)[index] = (float)value;
        break;
    case ELEMENT_FP16:
        ((uint16_t *)elements)[index] = encode_fp16(value);
        break;
    case ELEMENT_BF16:
        ((uint16_t *)elements)[index] = (uint16_t)((union single){(float)value}.bits >> 16);
        break;
    case ELEMENT_FP8_E4M3:
    case ELEMENT_FP8_E5M2:
        ((uint8_t *)elements)[index] = encode_fp8(value, type);
        break;
    default:
        assert_int_equal(type, ELEMENT_INT32);
        ((int32_t *)elements)[index] = (int32_t)value;
    }
    return value;
}

double reference_epsilon(enum element_type type)
{
    static const double epsilons[] = {
        [ELEMENT_FP64] = 0x1p-52,    [ELEMENT_FP32] = 0x1p-23,    [ELEMENT_FP16] = 0x1p-10,
        [ELEMENT_BF16] = 0x1p-7,     [ELEMENT_FP8_E4M3] = 0x1p-3, [ELEMENT_INT32] = 0,
        [ELEMENT_FP8_E5M2] = 0x1p-2,
    };
    return epsilons[type];
}

double subnormal_error(enum element_type type)
{
    switch (type) {
    case ELEMENT_FP16:
        return 0x1p-25;
    case ELEMENT_FP8_E4M3:
        return 0x1p-10;
    case ELEMENT_FP8_E5M2:
        return 0x1p-17;
    default:
        return 0;
    }
}

double sum_error(size_t count)
{
    return ROUNDING * fmin((double)count + 1, 8 * sqrt((double)count));
}

double exp_error(double magnitude)
{
    return ROUNDING * (8 + 4 * magnitude);
}

/* The formula errs by about step^2, and the doubles by about 2^-52 / step: both near 1e-10. */
void assert_gradient(double (*function)(void *context), void *context, double *inputs,
                     const double *gradient, size_t count)
{
    const double step = 1e-5;
    for (size_t index = 0; index < count; index++) {
        double input = inputs[index];
        inputs[index] = input + step;
        double above = function(context);
        inputs[index] = input - step;
        double below = function(context);
        inputs[index] = input;
        assert_near(gradient[index], (above - below) / (2 * step), 1e-8);
    }
}

void fill_irregular(double *values, size_t count, double seed)
{
    for (size_t index = 0; index < count; index++) {
        values[index] = 1.5 * sin(seed * (double)((index + 1) * (index + 3)));
    }
}

double dot(const double *left, const double *right, size_t count)
{
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += left[index] * right[index];
    }
    return sum;
}
