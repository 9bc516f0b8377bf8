/* The option tables of the commands that train. */
#pragma once

#include "base/options.h"
#include "comm/rank_flags.h"

/* The rows that fill a struct rank_flags, which lies at `offset` in a command's settings. */
#define RANK_OPTION(name, type, offset, field, value_name, default_value, help)                    \
    {                                                                                              \
        name, type, (offset) + offsetof(struct rank_flags, field), value_name, default_value,      \
            NULL, help                                                                             \
    }
#define RANK_OPTIONS(offset)                                                                       \
    RANK_OPTION("fsdp", OPTION_COUNT, offset, shard, "N", "1",                                     \
                "ranks that shard one copy of the weights, gradients and optimizer state"),        \
        RANK_OPTION("tp", OPTION_COUNT, offset, tensor, "N", "1",                                  \
                    "ranks that split each layer of a decoder"),                                   \
        RANK_OPTION("cp", OPTION_COUNT, offset, context, "N", "1",                                 \
                    "ranks that split each sequence of a decoder"),                                \
        RANK_OPTION("rank-timeout", OPTION_SECONDS, offset, timeout_s, "TIME", NULL,               \
                    "end the job if a rank holds the others up this long (default: 10m)")

extern const struct option sft_options[];      /* fills a struct sft_settings */
extern const struct option mt_train_options[]; /* fills a struct mt_settings */

/* These fill a struct sweep_settings, and each borrows from one of those above. */
extern const struct option sweep_options[];
extern const struct option sweep_mt_options[];
extern const char *const sweep_unlisted_options[];
