/* The settings of `assay sft`. docs/training.md says what each means. */
#pragma once

#include "comm/rank_flags.h"
#include "train/optimizer.h"
#include "train/profile.h"

enum tuning_kind {
    TUNING_FULL,
    TUNING_LORA,
    TUNING_PROJECTOR,
};

enum number_format {
    FORMAT_FP32,
    FORMAT_BF16,
    FORMAT_FP8, /* only as a precision: the weights are then those of bf16 */
};

/* NULL-terminated. */
extern const char *const tuning_names[];
extern const char *const number_format_names[];
extern const char *const saved_format_names[];

/* What was not given is NULL, -1 or NaN. The ints are positions among an option's choices. */
struct sft_settings {
    const char *model;
    const char *preset;
    const char *tokenizer;

    const char *data;
    const char *eval_data;
    bool is_synthetic;
    const char *chat_template;
    int reasoning;
    int64_t max_length;
    int overlong;
    int packing;
    bool keeps_order;

    int64_t batch_tokens;
    int64_t pass_tokens;
    int64_t steps;
    int64_t epochs;
    struct optimizer_settings optimizer;
    int precision;
    int recompute;
    bool is_deterministic;
    const char *fuse;
    struct profile_settings profile;

    int tuning;
    int64_t lora_rank;
    double lora_alpha;
    const char *lora_targets;
    bool merges;

    const char *encoder;
    int projector_kind;
    const char *input_field;
    const char *target_field;
    const char *instruction;

    int64_t evaluate_every;
    int64_t save_every;
    int64_t kept_count;
    int saved_format;
    bool saves_nothing;
    bool resumes;

    struct rank_flags ranks;
    const char *device;
    uint64_t seed;
    const char *spec;
};

/* Refuses what makes no sense, and fills in the defaults that depend only on other settings. */
enum status sft_settings_resolve(struct sft_settings *settings, struct error *error);

/* The same for a job that reads no samples, with its own default rate for each kind of tuning. */
enum status sft_settings_resolve_without_data(struct sft_settings *settings,
                                              const double *learning_rates, struct error *error);
