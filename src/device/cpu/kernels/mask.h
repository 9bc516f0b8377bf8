/* Dropout's factors, a vector at a time. They are those of dropout_factor. */
#pragma once

#include "device/cpu/kernels/vector.h"
#include "device/dropout.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's lanes lie in order in memory");

struct mask {
    bool is_active;
    uint64_t seed;
    int32_t threshold; /* the least draw that is kept */
    float kept_factor;
};

ALWAYS_INLINE struct mask mask_of(const struct dropout *dropout)
{
    bool is_active = dropout->probability > 0;
    return (struct mask){.is_active = is_active,
                         .seed = is_active ? dropout_seed(dropout) : 0,
                         .threshold = (int32_t)(dropout->probability * 0x10000),
                         .kept_factor = 1 / (1 - dropout->probability)};
}

typedef uint64_t vector_words __attribute__((vector_size(sizeof(vector_halves))));

/* Joined in a register: a wide load has to wait for several narrow stores. */
ALWAYS_INLINE vector_words mask_words(struct mask mask, uint64_t first_group)
{
    vector_words words = {0};
#pragma GCC unroll 4
    for (size_t word = 0; word < LANES / DROPOUT_LANES; word++) {
        words[word] = dropout_word(mask.seed, first_group + word);
    }
    return words;
}

/* For the elements from `index` on, which need not start a word. */
ALWAYS_INLINE vector mask_factors(struct mask mask, uint64_t index)
{
    if (!mask.is_active) {
        return vector_of(1);
    }
    vector_words words = mask_words(mask, index / DROPOUT_LANES);
    uint64_t skipped_bits = index % DROPOUT_LANES * 16;
    if (skipped_bits > 0) {
        vector_words later = mask_words(mask, index / DROPOUT_LANES + 1);
        words = words >> skipped_bits | later << (64 - skipped_bits);
    }
    vector_mask draws = (vector_mask)vector_bits_of_halves((vector_halves)words);
    return vector_select(draws >= mask.threshold, vector_of(mask.kept_factor), vector_of(0));
}
