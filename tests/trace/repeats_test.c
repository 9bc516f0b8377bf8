#include "support/testing.h"

#include "device/random.h"
#include "trace/repeats.h"

/* random_word is one to one, so no word comes twice but the planted one. */
struct planted {
    size_t original;
    size_t copy;
    uint64_t mask; /* of the bits that vary */
};

static void fill(const void *context, size_t first, size_t count, uint64_t *words)
{
    const struct planted *planted = context;
    for (size_t place = first; place < first + count; place++) {
        size_t position = place == planted->copy ? planted->original : place;
        words[place - first] = random_word(1, position) & planted->mask;
    }
}

static bool finds(size_t count, struct planted planted)
{
    return repeats_exist(&(struct word_source){count, fill, &planted});
}

TEST(one_repeat_is_found_wherever_it_is_and_none_is_imagined)
{
    static const size_t counts[] = {2, 511, 512, 513, 100000};
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        size_t count = counts[index];
        assert_false(finds(count, (struct planted){0, SIZE_MAX, UINT64_MAX}));
        assert_true(finds(count, (struct planted){0, 1, UINT64_MAX}));
        assert_true(finds(count, (struct planted){0, count - 1, UINT64_MAX}));
        assert_true(finds(count, (struct planted){count - 2, count - 1, UINT64_MAX}));
    }
    assert_false(finds(0, (struct planted){0}));
}

TEST(words_that_crowd_the_filter_are_still_told_apart)
{
    const uint64_t one_cell = UINT64_MAX << 16;
    assert_false(finds(5000, (struct planted){0, SIZE_MAX, one_cell}));
    assert_true(finds(5000, (struct planted){3, 4999, one_cell}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_repeat_is_found_wherever_it_is_and_none_is_imagined),
        cmocka_unit_test(words_that_crowd_the_filter_are_still_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
