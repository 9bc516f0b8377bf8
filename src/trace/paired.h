/* A paired trace: the requests that a simulator and a real server are both given.
 *
 * On disk it is a folder: PAIRED_REQUESTS for a replay, PAIRED_FRONTIER for Frontier, and
 * PAIRED_MANIFEST, which holds the digest that says two runs had the same requests.
 *
 * A prompt is a run of segments, which are the source's blocks. A segment's number stands for its
 * tokens and all before them, so two prompts agree exactly as far as their segments do. An engine's
 * blocks of any size, and synthetic token ids, are both worked out from the segments when they are
 * needed, which is why the two sides find the same tokens reusable. */
#pragma once

#include "base/digest.h"
#include "trace/reader.h"

#define PAIRED_MANIFEST "manifest.json"
#define PAIRED_REQUESTS "real_requests.jsonl"
#define PAIRED_FRONTIER "frontier.csv"

#define NO_PARENT SIZE_MAX

enum {
    PAIRED_VERSION = 1,
};

enum workload_mode {
    WORKLOAD_PREFILL_DECODE,
    WORKLOAD_PREFILL_ONLY, /* every `output_tokens` is 1 */
    WORKLOAD_DECODE_ONLY,  /* whoever runs it must put each prompt's KV in place first */
};

extern const char *const workload_mode_names[]; /* NULL-terminated */

struct paired_request {
    uint64_t id;      /* its row's number in the source: the same at every rho */
    double arrival_s; /* from the source's first arrival, in whole microseconds */
    uint32_t input_tokens;
    uint32_t output_tokens;   /* both are above zero */
    uint64_t session;         /* a small number, the same at every rho */
    size_t parent;            /* the index of the turn before, a lower one; or NO_PARENT */
    double sampling_u;        /* its session's, in [0, 1) */
    const uint32_t *segments; /* enough to cover the prompt; the last may be partly used */
    const int32_t *tokens;    /* the real prompt; NULL if it is synthetic */
};

/* Start it as `{0}`. */
struct paired_trace {
    struct paired_request *requests; /* in order of arrival, as the rows of both files are */
    size_t request_count;
    uint32_t segment_tokens;
    bool has_hashes;     /* else the source had none, and no two prompts share anything */
    uint32_t block_size; /* the engine's that Frontier's file is for; 0 for a raw trace */
    enum workload_mode mode;
    double rho;
    double duration_s; /* of the source, so that rates at different rho compare */

    /* paired_seal fills these. */
    uint32_t most_total_tokens; /* the max-model-len that it needs */
    size_t synthetic_count;     /* of requests with no real prompt */
    struct digest digest;       /* of the requests and the mode; not of `block_size` */

    uint32_t *segment_store; /* NULL in a sample, which borrows them */
    int32_t *token_store;
};

/* `source->path` is a paired folder or a file in one, the folder of a `trace pair` run with one
 * rho, or a raw trace of any format, which is taken whole, as at rho 1. A paired trace that differs
 * from its digest, or is of a newer version, is refused. `record` gets the inputs, and notes on
 * rows left out; it may be NULL. Destroy the trace even on failure. */
enum status paired_open(const struct trace_source *source, struct paired_trace *trace,
                        struct record *record, struct error *error);

void paired_destroy(struct paired_trace *trace);

/* The sessions whose `sampling_u` is below rho, sealed. `whole` must outlive the sample. */
void paired_sample(const struct paired_trace *whole, double rho, struct paired_trace *sample);

/* The same for any choice of requests. One whose parent is left out follows its grandparent. */
void paired_select(const struct paired_trace *whole, const bool *is_kept,
                   struct paired_trace *sample);

/* Works out the digest and its neighbours. Call it again after changing the requests. */
void paired_seal(struct paired_trace *trace);

/* Sets `trace` in the record's environment: digest, workload_mode, rho, requests and prompts
 * ("synthetic", "real" or "mixed"). */
void paired_describe(const struct paired_trace *trace, struct record *record);

size_t paired_segment_count(const struct paired_trace *trace, const struct paired_request *request);

/* How many requests have a prompt and an output that together pass `most_length`. */
size_t paired_count_longer(const struct paired_trace *trace, size_t most_length);

/* One more than the highest number of a segment. */
size_t paired_segment_limit(const struct paired_trace *trace);

/* Fills in the ids of the prompt's full blocks and returns how many: input_tokens / block_size. An
 * id stands for its block and all before it, as scheduler_add_hashes and Frontier require. Ids are
 * small, nearly consecutive numbers above zero: mix one before using it as a hash. */
size_t paired_block_ids(const struct paired_trace *trace, const struct paired_request *request,
                        size_t block_size, uint64_t *ids);

/* Where synthetic tokens are drawn from: `count` ids from `first` on. */
struct token_range {
    int32_t first;
    int32_t count;
    uint64_t seed; /* prompts under different seeds share nothing, as a warm-up's must not */
};

/* Fills in the prompt's `input_tokens` ids: the real ones, or else synthetic ones. */
void paired_expand(const struct paired_trace *trace, const struct paired_request *request,
                   const struct token_range *range, int32_t *tokens);

/* The share of prompt tokens that a cache without limit would serve, in blocks of this size and
 * always leaving a token to compute: the most that an engine could report. NaN with no requests. */
double paired_hit_ratio(const struct paired_trace *trace, size_t block_size);

/* Writes the folder, whole or not at all. The manifest also gets the members of `facts`. With an
 * `expansion`, synthetic prompts are written out too, for other tools to send. */
enum status paired_write(const struct paired_trace *trace, const struct token_range *expansion,
                         json_object *facts, const char *folder, struct error *error);
