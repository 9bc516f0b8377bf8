/* One pass over a data file, for a corpus and for `assay tokenize`: rows are tokenized a batch at a
 * time on all of OpenMP's threads, then cut to length, counted and handed on in the file's order.
 */
#pragma once

#include "tasks/corpus.h"
#include "text/chat.h"

enum sample_fate {
    SAMPLE_WHOLE,
    SAMPLE_TRUNCATED,
    SAMPLE_DROPPED,
    SAMPLE_EMPTY,
};

struct scanned_sample {
    size_t line;
    enum sample_fate fate;
    size_t full_length;  /* in tokens, before any cut */
    size_t input_length; /* of a projector's kept sample, in characters; otherwise 0 */

    /* Its tokens, marks and their count are as training gets them: cut, and with the first token
     * unsupervised. Its text and spans are the encoder's, uncut; ready-made ids have neither. */
    const struct chat_sample *sample;
};

struct corpus_scan {
    const struct corpus_request *request; /* its scratch folder is not used */
    uint64_t row_limit;                   /* 0 for none */

    /* Called on the scanning thread for every sample, whatever its fate. */
    enum status (*visit)(void *context, const struct scanned_sample *scanned, struct error *error);
    void *context;

    /* Filled by the scan. The digest is the file's only if no limit stopped it. */
    const char *format;
    struct corpus_counts counts;
    struct digest file_digest;
};

/* Stops at the first bad row. A file without rows is an error too. */
enum status corpus_scan_run(struct corpus_scan *scan, struct error *error);

static inline bool sample_is_kept(const struct scanned_sample *scanned)
{
    return scanned->fate == SAMPLE_WHOLE || scanned->fate == SAMPLE_TRUNCATED;
}
