/* The scratch file holds one 32-bit word a token: its id, with the top bit set if it is supervised.
 */
#include "tasks/corpus.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/file.h"
#include "base/memory.h"
#include "tasks/corpus_scan.h"

#define SUPERVISED_BIT (UINT32_C(1) << 31)
#define PENDING_BYTES (256 * KIB)

const char *const overlong_names[] = {"truncate", "drop", NULL};

struct corpus_store {
    int descriptor;
    char *name;       /* for errors */
    uint64_t *starts; /* of each sample, in tokens */
};

struct builder {
    struct corpus *corpus;
    uint64_t token_count;
    struct text pending; /* words that are still to be written */
    struct digester *digester;
};

static enum status open_store(struct corpus_store *store, const char *folder, struct error *error)
{
    store->name = string_format("the scratch file for tokens in %s", folder);
    TRY(folder_create(folder, error));

    /* Closing the draft takes the file's name away, and a kill before that leaves only a draft. */
    struct draft draft = {0};
    enum status status = draft_open(folder, &draft, error);
    if (status == STATUS_OK) {
        struct path path = path_join(draft.files.text, "tokens");
        store->descriptor = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    }
    if (status == STATUS_OK && store->descriptor < 0) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot create %s", store->name);
    }
    draft_close(&draft);
    return status;
}

static enum status flush(struct builder *builder, struct error *error)
{
    const struct corpus_store *store = builder->corpus->store;
    struct text *pending = &builder->pending;
    TRY(file_write_all(store->descriptor, store->name, pending->data, pending->length, error));
    text_remove_start(pending, pending->length);
    return STATUS_OK;
}

static void add_to_index(struct builder *builder, const struct scanned_sample *scanned)
{
    const struct chat_sample *sample = scanned->sample;
    struct corpus *corpus = builder->corpus;
    struct corpus_store *store = corpus->store;
    size_t index = corpus->sample_count++;
    corpus->lengths = memory_grow(corpus->lengths, index, sizeof(uint32_t));
    corpus->supervised_counts = memory_grow(corpus->supervised_counts, index, sizeof(uint32_t));
    store->starts = memory_grow(store->starts, index, sizeof(uint64_t));
    corpus->lengths[index] = (uint32_t)sample->tokens.count;
    corpus->supervised_counts[index] = (uint32_t)sample->supervised_count;
    store->starts[index] = builder->token_count;
    builder->token_count += sample->tokens.count;
    if (scanned->input_length > 0) {
        corpus->input_lengths = memory_grow(corpus->input_lengths, index, sizeof(uint32_t));
        corpus->input_lengths[index] = (uint32_t)scanned->input_length;
    }
}

static enum status store_sample(void *context, const struct scanned_sample *scanned,
                                struct error *error)
{
    struct builder *builder = context;
    const struct chat_sample *sample = scanned->sample;
    if (!sample_is_kept(scanned)) {
        return STATUS_OK;
    }
    if (builder->corpus->sample_count == UINT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT, "the data has more than %" PRIu32 " samples; split it",
                    UINT32_MAX);
    }
    add_to_index(builder, scanned);
    struct text *pending = &builder->pending;
    size_t start = pending->length;
    for (size_t position = 0; position < sample->tokens.count; position++) {
        uint32_t word = (uint32_t)sample->tokens.ids[position] |
                        (sample->is_supervised[position] ? SUPERVISED_BIT : 0);
        text_append_bytes(pending, &word, sizeof word);
    }
    uint32_t length = (uint32_t)sample->tokens.count;
    digester_add(builder->digester, &length, sizeof length);
    digester_add(builder->digester, pending->data + start, pending->length - start);
    return pending->length >= PENDING_BYTES ? flush(builder, error) : STATUS_OK;
}

static const char *remedy_for(const struct corpus_request *request,
                              const struct corpus_counts *counts)
{
    if (request->inputs == NULL) {
        return counts->dropped > 0 ? "raise --max-length"
                                   : "loss falls on assistant turns, which assay tokenize shows";
    }
    return counts->dropped > 0
               ? "raise --max-length, or let --overlong truncate cut inputs to the encoder's length"
               : "each needs an input and a target, which in FASTA follows the name after '>'";
}

static enum status refuse_empty(const struct corpus_request *request,
                                const struct corpus_counts *counts, struct error *error)
{
    return FAIL(error, STATUS_BAD_INPUT,
                "%s gives no sample: of %" PRIu64 " rows, %" PRIu64 " have nothing to supervise "
                "and %" PRIu64 " are over %zu tokens (the longest has %" PRIu64 "); %s",
                request->path, counts->rows, counts->empty, counts->dropped, request->max_length,
                counts->longest, remedy_for(request, counts));
}

static enum status build(struct builder *builder, const struct corpus_request *request,
                         struct error *error)
{
    struct corpus *corpus = builder->corpus;
    struct corpus_scan scan = {.request = request, .visit = store_sample, .context = builder};
    TRY(open_store(corpus->store, request->scratch_folder, error));
    TRY(corpus_scan_run(&scan, error));
    corpus->format = scan.format;
    corpus->counts = scan.counts;
    corpus->file_digest = scan.file_digest;
    return corpus->sample_count > 0 ? flush(builder, error)
                                    : refuse_empty(request, &scan.counts, error);
}

enum status corpus_create(const struct corpus_request *request, struct corpus **corpus,
                          struct error *error)
{
    struct corpus *created = memory_allocate(1, sizeof *created);
    created->store = memory_allocate(1, sizeof *created->store);
    created->store->descriptor = -1;
    struct builder builder = {.corpus = created, .digester = digester_create()};
    enum status status = build(&builder, request, error);
    created->token_digest = digester_finish(builder.digester);
    text_destroy(&builder.pending);
    if (status != STATUS_OK) {
        corpus_destroy(created);
        created = NULL;
    }
    *corpus = created;
    return status;
}

enum status corpus_read(const struct corpus *corpus, size_t sample, int32_t *tokens,
                        uint8_t *supervised, struct error *error)
{
    const struct corpus_store *store = corpus->store;
    size_t length = corpus->lengths[sample];
    TRY(file_read_at(store->descriptor, store->name, store->starts[sample] * sizeof *tokens, tokens,
                     length * sizeof *tokens, error));
    for (size_t position = 0; position < length; position++) {
        uint32_t word = (uint32_t)tokens[position];
        supervised[position] = (word & SUPERVISED_BIT) != 0;
        tokens[position] = (int32_t)(word & ~SUPERVISED_BIT);
    }
    return STATUS_OK;
}

void corpus_destroy(struct corpus *corpus)
{
    if (corpus == NULL) {
        return;
    }
    if (corpus->store->descriptor >= 0) {
        close(corpus->store->descriptor);
    }
    free(corpus->store->name);
    free(corpus->store->starts);
    free(corpus->store);
    free(corpus->lengths);
    free(corpus->supervised_counts);
    free(corpus->input_lengths);
    free(corpus);
}
