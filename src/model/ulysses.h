/* Context parallelism, as in DeepSpeed-Ulysses (Jacobs et al., 2023).
 *
 * Round attention, an all-to-all turns a matrix "by rows", with this rank's run of the rows and all
 * the heads, into one "by heads", with every row and this rank's heads; and another turns it back.
 * Neither knows where sequences start, so a packed batch is cut anywhere, and every rank attends to
 * the same pairs of tokens however uneven their lengths are. */
#pragma once

#include "model/compute.h"
#include "model/split.h"

enum cargo {
    CARGO_PROJECTED, /* queries, keys and values */
    CARGO_ATTENDED,
    CARGO_COUNT,
};

/* A matrix by rows is sent as a part for each rank, and the parts that a rank receives are a matrix
 * by heads as they lie. Both are counted in pieces, of the most heads that always stay together. */
struct route {
    size_t piece_width;
    size_t row_pieces;  /* in a row of a matrix by rows */
    size_t part_pieces; /* in a row of a part */
    size_t *columns;    /* [context rank][part_pieces]: where in its row each piece comes from */

    /* On the device, for each piece of the parts of a pass. */
    int32_t *origins; /* its place in the matrix by rows */
    int32_t *order;   /* the pieces, sorted by origin */
};

/* Start it as `{0}`. */
struct ulysses {
    size_t rank_count;
    struct route routes[CARGO_COUNT];
    size_t table_length; /* of the four tables together */
    int32_t *host_tables;
    struct device *device;

    void *parts;
    float *wide_parts; /* these two sum the gradients of copied key heads; NULL without copies */
    float *wide_rows;
};

/* Here and below, the number of rows is that of a matrix by rows. */
void ulysses_lay_out(struct ulysses *ulysses, const struct decoder_config *config,
                     const struct work_split *split, const struct cutter *cutter);
enum status ulysses_open(struct ulysses *ulysses, struct compute *compute, struct error *error);
void ulysses_destroy(struct ulysses *ulysses);

/* Once a pass, when the one before it has ended. */
enum status ulysses_begin_pass(const struct ulysses *ulysses, struct compute *compute,
                               size_t row_count, struct error *error);

struct shipment {
    enum cargo cargo;
    size_t row_count;
    void *by_rows; /* the two may be one buffer */
    void *by_heads;
};

/* Each of these is the other's backward pass. */
enum status ulysses_to_heads(const struct ulysses *ulysses, struct compute *compute,
                             const struct shipment *shipment, struct error *error);
enum status ulysses_to_rows(const struct ulysses *ulysses, struct compute *compute,
                            const struct shipment *shipment, struct error *error);
