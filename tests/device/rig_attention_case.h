/* One case of attention. The backward pass is given the reference's forward results, so that each
 * is judged alone. */
#pragma once

#include "device/rig_trial.h"

enum {
    END = -1,
};

enum scores {
    SCORES_PLAIN,
    SCORES_LARGE,    /* in the hundreds, of either sign: e^score overflows */
    SCORES_NEGATIVE, /* all far below zero, where a padded key's score of zero would win */
    SCORES_RISING,   /* so that every block of keys brings a new largest */
    SCORES_FAINT,    /* plain, but the values and the output's gradient are fp16's subnormals */
    SCORES_LOST,     /* plain, but all of the second sequence is NaN */
};

struct batch {
    const char *name;
    int lengths[12];
    int repeats;
    enum scores scores;
};

enum pass {
    PASS_FORWARD,
    PASS_BACKWARD,
};

/* What is wrong with the second sequence's last head. Only some of what must then be NaN or
 * infinite is judged: a kernel's blocks may spread it further. */
enum spoiler {
    SPOILER_NONE,
    SPOILER_NAN_QUERY, /* these three are for the forward pass */
    SPOILER_NAN_KEY,
    SPOILER_INFINITE_VALUE,
    SPOILER_INFINITE_GRADIENT,
    SPOILER_LOUD_GRADIENTS, /* whose sum overflows fp16, given several queries and one key */
};

struct attention_setting {
    struct attention_shape shape;
    const struct batch *batch;
    const struct batch *key_batch; /* for cross attention */
    bool sees_ahead;
    float dropout;
    bool is_fused; /* keys and values lie in one matrix, and queries too if they are as many */
    bool lacks_query_sums;
    enum spoiler spoiler;
    bool tells_longest;
};

void check_attention(struct rig *rig, enum pass pass, const struct attention_setting *setting);
