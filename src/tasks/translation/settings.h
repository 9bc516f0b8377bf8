/* What `assay mt train` is asked to do. The names of its flags are fairseq's. */
#pragma once

#include "base/pool.h"
#include "comm/launcher.h"
#include "comm/rank_flags.h"
#include "model/translator/config.h"
#include "tasks/translate/beam.h"
#include "tasks/translation/batches.h"
#include "train/loss_scale.h"
#include "train/optimizer.h"
#include "train/profile.h"

enum criterion {
    CRITERION_PLAIN,
    CRITERION_SMOOTHED,
};

enum scheduler {
    SCHEDULER_FIXED,
    SCHEDULER_INVERSE_SQRT,
};

/* The release whose habit to follow, where releases differ. */
enum fairseq_release {
    FAIRSEQ_0_12,
    FAIRSEQ_0_9,
};

enum best_metric {
    METRIC_LOSS,
    METRIC_NLL_LOSS,
    METRIC_PERPLEXITY,
    METRIC_BLEU,
};

enum detokenizer {
    DETOKENIZER_SPACE,
    DETOKENIZER_MOSES,
};

enum log_format {
    LOG_SIMPLE,
    LOG_JSON,
};

/* As the flags spell them; NULL-terminated. */
extern const char *const architecture_names[];
extern const char *const criterion_names[];
extern const char *const scheduler_names[];
extern const char *const fairseq_release_names[];
extern const char *const best_metric_names[];
extern const char *const detokenizer_names[];
extern const char *const log_format_names[];
extern const char *const mt_precision_names[];

/* Below, counts are -1 and numbers NaN until they are given or resolved. */
struct stack_flags {
    int64_t width;
    int64_t ffn_width;
    int64_t head_count;
    int64_t layer_count;
};

struct model_flags {
    int architecture;
    struct stack_flags encoder;
    struct stack_flags decoder;
    bool shares_decoder_embeddings;
    bool shares_all_embeddings;
    double dropout;
    double attention_dropout;
    double activation_dropout;
    int ffn_initialisation; /* an enum fairseq_release */
    int activation;
};

struct data_flags {
    const char *folder;
    const char *languages[SIDE_COUNT];
    const char *training_split;
    const char *validation_split;
    int64_t most_tokens;
    int64_t most_validation_tokens;
    int64_t most_sentences;
    int64_t batch_multiple;
    int64_t most_positions[SIDE_COUNT];
    bool skips_long_validation_pairs;
    bool is_synthetic;
    int64_t synthetic_length;
    int64_t synthetic_vocabulary_size;
    int task;
};

struct update_flags {
    int optimizer;
    const char *betas;
    int scheduler;
    int64_t warm_up_updates;
    int criterion;
    double smoothing;
    int smoothing_form; /* an enum fairseq_release */
    int64_t batch_count;
    int64_t most_epochs; /* 0 for no limit, like the next two */
    int64_t most_updates;
    int64_t patience;
    double first_loss_scale;
    double least_loss_scale;
    int64_t loss_scale_window;
};

struct validation_flags {
    bool is_disabled;
    int64_t interval;
    int metric;
    bool maximises;
    bool scores_bleu;
    const char *search;
    int detokenizer;
    const char *detokenizer_arguments;
    const char *removed_bpe;
    bool is_tokenized;
    bool prints_samples;
};

struct save_flags {
    const char *folder;
    bool is_disabled;
    bool skips_epochs;
    int64_t interval;
    int64_t kept_epochs;
    int64_t averaged_epochs;
};

enum {
    REDUCTION_FULLY_SHARDED = 4, /* the choices of --ddp-backend before it are all the same here */
};

struct device_flags {
    const char *choice;
    bool wants_cpu;
    int precision; /* in mt_precision_names */
    bool wants_fp16;
    bool wants_bf16;
    bool is_deterministic;
    int64_t ordinal;
    int64_t rank;
    int64_t rank_count;
    const char *rendezvous;
    int64_t port;
    int transport;
    int reduction;
    bool spawns_nothing;
};

struct mt_settings {
    struct data_flags data;
    struct model_flags model;
    struct update_flags update;
    struct optimizer_settings optimizer;
    struct validation_flags validation;
    struct save_flags save;
    struct device_flags device;
    struct rank_flags ranks;
    int64_t log_interval;
    int log_format;
    bool hides_progress;
    const char *fuse;
    struct profile_settings profile;
    uint64_t seed;
    const char *spec;

    /* Set by resolving. */
    enum precision precision;
    struct beam_settings beam;
    const char *moses_language; /* NULL for no detokenizer */
};

/* Fills in the defaults, and refuses what cannot be or is not implemented. New strings go into
 * `pool`. */
enum status mt_settings_resolve(struct mt_settings *settings, const struct launcher *launcher,
                                struct pool *pool, struct error *error);

/* Fills in what the flags leave to the architecture. */
void architecture_apply(struct model_flags *flags);

/* Of resolved settings, less the sizes of the vocabularies. */
struct translator_config architecture_config(const struct mt_settings *settings);
