#include "device/cpu/convert.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A binary floating-point format narrower than float. */
struct format {
    int exponent_bits;
    int fraction_bits;
    unsigned largest;  /* the bits of the largest finite value */
    bool has_infinity; /* in the code after it; all higher codes are NaN */
};

static const struct format fp16 = {5, 10, 0x7bff, true};
static const struct format bf16 = {8, 7, 0x7f7f, true};
static const struct format fp8_e4m3 = {4, 3, 0x7e, false};
static const struct format fp8_e5m2 = {5, 2, 0x7b, true};

static unsigned sign_bit(const struct format *format)
{
    return 1U << (format->exponent_bits + format->fraction_bits);
}

static int lowest_exponent(const struct format *format)
{
    return 2 - (1 << (format->exponent_bits - 1));
}

static double decode(const struct format *format, unsigned bits)
{
    double sign = (bits & sign_bit(format)) != 0 ? -1 : 1;
    unsigned code = bits & (sign_bit(format) - 1);
    if (code > format->largest) {
        return format->has_infinity && code == format->largest + 1 ? sign * INFINITY : NAN;
    }
    /* Codes count up through the binades, and the subnormal one shares the first's spacing. */
    int field = (int)(code >> format->fraction_bits);
    int binade = field > 0 ? field - 1 : 0;
    unsigned significand = code - ((unsigned)binade << format->fraction_bits);
    return sign * ldexp(significand, binade + lowest_exponent(format) - format->fraction_bits);
}

static unsigned encode(const struct format *format, double value)
{
    if (isnan(value)) {
        return sign_bit(format) - 1;
    }
    unsigned overflow = format->largest + format->has_infinity;
    double magnitude = fmin(fabs(value), 0x1p200);
    int exponent = magnitude > 0 ? ilogb(magnitude) : lowest_exponent(format);
    exponent = exponent > lowest_exponent(format) ? exponent : lowest_exponent(format);
    unsigned significand = (unsigned)nearbyint(ldexp(magnitude, format->fraction_bits - exponent));
    unsigned binade = (unsigned)(exponent - lowest_exponent(format));
    unsigned code = (binade << format->fraction_bits) + significand;
    return (signbit(value) ? sign_bit(format) : 0) | (code < overflow ? code : overflow);
}

double element_load(const void *elements, enum element_type type, size_t index)
{
    switch (type) {
    case ELEMENT_FP64:
        return ((const double *)elements)[index];
    case ELEMENT_FP32:
        return ((const float *)elements)[index];
    case ELEMENT_FP16:
        return decode(&fp16, ((const uint16_t *)elements)[index]);
    case ELEMENT_BF16:
        return bf16_at(elements, index);
    case ELEMENT_FP8_E4M3:
        return decode(&fp8_e4m3, ((const uint8_t *)elements)[index]);
    case ELEMENT_FP8_E5M2:
        return decode(&fp8_e5m2, ((const uint8_t *)elements)[index]);
    case ELEMENT_INT8:
        return ((const int8_t *)elements)[index];
    case ELEMENT_INT32:
        return ((const int32_t *)elements)[index];
    }
    return NAN;
}

static double saturate(double value, double lowest, double highest)
{
    return nearbyint(fmin(fmax(value, lowest), highest));
}

void element_store(void *elements, enum element_type type, size_t index, double value)
{
    switch (type) {
    case ELEMENT_FP64:
        ((double *)elements)[index] = value;
        break;
    case ELEMENT_FP32:
        ((float *)elements)[index] = (float)value;
        break;
    case ELEMENT_FP16:
        ((uint16_t *)elements)[index] = (uint16_t)encode(&fp16, value);
        break;
    case ELEMENT_BF16:
        ((uint16_t *)elements)[index] = (uint16_t)encode(&bf16, value);
        break;
    case ELEMENT_FP8_E4M3:
        ((uint8_t *)elements)[index] = (uint8_t)encode(&fp8_e4m3, value);
        break;
    case ELEMENT_FP8_E5M2:
        ((uint8_t *)elements)[index] = (uint8_t)encode(&fp8_e5m2, value);
        break;
    case ELEMENT_INT8:
        ((int8_t *)elements)[index] = (int8_t)saturate(value, INT8_MIN, INT8_MAX);
        break;
    case ELEMENT_INT32:
        ((int32_t *)elements)[index] = (int32_t)saturate(value, INT32_MIN, INT32_MAX);
        break;
    }
}
