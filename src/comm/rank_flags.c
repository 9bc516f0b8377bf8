#include "comm/rank_flags.h"

#include <inttypes.h>

#include "base/text.h"

/* `taken` says what has a part of the ranks already, and `left` is how many that leaves. */
static enum status require_divisor(const char *flag, int64_t value, int left, int rank_count,
                                   const char *taken, struct error *error)
{
    if (value > 0 && left % value == 0) {
        return STATUS_OK;
    }
    if (rank_count == 1 && value > 1) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s %" PRId64 " needs that many ranks, and there is one; start them with "
                    "mpirun -np %" PRId64 " or srun",
                    flag, value, value);
    }
    struct text divisors = {0};
    for (int divisor = 1; divisor <= left; divisor++) {
        if (left % divisor == 0) {
            text_separate(&divisors, divisor == left ? " or " : ", ");
            text_format(&divisors, "%d", divisor);
        }
    }
    error_format(error, "%s %" PRId64 " cannot work: with %d rank%s%s, it can be %s", flag, value,
                 rank_count, rank_count > 1 ? "s" : "", taken, text_string(&divisors));
    text_destroy(&divisors);
    return STATUS_BAD_INPUT;
}

enum status rank_flags_lay_out(const struct rank_flags *flags, int rank_count,
                               struct layout *layout, struct error *error)
{
    TRY(require_divisor("--tp", flags->tensor, rank_count, rank_count, "", error));
    int left = rank_count / (int)flags->tensor;
    const char *taken = flags->tensor > 1 ? " and this --tp" : "";
    TRY(require_divisor("--cp", flags->context, left, rank_count, taken, error));
    TRY(require_divisor("--fsdp", flags->shard, left, rank_count, taken, error));
    *layout =
        (struct layout){rank_count, (int)flags->tensor, (int)flags->context, (int)flags->shard};
    return STATUS_OK;
}
