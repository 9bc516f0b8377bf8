#include "device/rig_swiglu.h"

#include <math.h>

#include "device/rig_numbers.h"

struct gated reference_swiglu(double gate, double value)
{
    double sigmoid = 1 / (1 + exp(-gate));
    return (struct gated){.output = gate * sigmoid * value,
                          .by_gate = value * sigmoid * (1 + gate * (1 - sigmoid)),
                          .by_value = gate * sigmoid,
                          .by_gate_magnitude = fabs(value) * sigmoid * (1 + fabs(gate)),
                          .error = exp_error(fmin(fabs(gate), 100)) + 8 * ROUNDING};
}
