/* Making the parts is a gather of pieces by `origins`. Its transpose is a scatter by the same
 * table, and where no piece is sent twice, that is a gather by `order`. */
#include "model/ulysses.h"

#include <stdlib.h>

#include "base/memory.h"

/* Whether some pieces go to several ranks. */
static bool has_copies(const struct ulysses *ulysses, const struct route *route)
{
    return ulysses->rank_count * route->part_pieces > route->row_pieces;
}

static size_t piece_count_of(const struct ulysses *ulysses, const struct route *route,
                             size_t row_count)
{
    return ulysses->rank_count * row_count * route->part_pieces;
}

/* For a row of kinds side by side, each with this many pieces. A kind with fewer pieces than there
 * are ranks gives each piece to a run of them. */
static struct route plan_route(size_t rank_count, size_t piece_width, const size_t *kind_pieces,
                               size_t kind_count)
{
    struct route route = {.piece_width = piece_width};
    size_t count = 0;
    for (size_t rank = 0; rank < rank_count; rank++) {
        route.row_pieces = 0;
        for (size_t kind = 0; kind < kind_count; kind++) {
            size_t first = route.row_pieces + rank * kind_pieces[kind] / rank_count;
            size_t share = (kind_pieces[kind] + rank_count - 1) / rank_count;
            for (size_t column = first; column < first + share; column++) {
                APPEND(route.columns, count, column);
            }
            route.row_pieces += kind_pieces[kind];
        }
        route.part_pieces = count / (rank + 1);
    }
    return route;
}

static void plan_routes(struct ulysses *ulysses, const struct decoder_config *config,
                        const struct work_split *split)
{
    size_t rank_count = ulysses->rank_count;
    size_t piece_heads = split_key_heads(split, config);
    size_t query_pieces = config->query_heads / split->tensor_count / piece_heads;
    size_t key_pieces = config->key_heads / split->tensor_count / piece_heads;
    const size_t projected[] = {query_pieces, key_pieces, key_pieces};
    ulysses->routes[CARGO_PROJECTED] =
        plan_route(rank_count, piece_heads * config->head_size, projected, COUNT_OF(projected));
    ulysses->routes[CARGO_ATTENDED] = plan_route(
        rank_count, split_query_heads(split, config) * config->head_size, &rank_count, 1);
}

void ulysses_lay_out(struct ulysses *ulysses, const struct decoder_config *config,
                     const struct work_split *split, const struct cutter *cutter)
{
    *ulysses = (struct ulysses){.rank_count = split->context_count};
    plan_routes(ulysses, config, split);
    for (size_t cargo = 0; cargo < CARGO_COUNT; cargo++) {
        struct route *route = &ulysses->routes[cargo];
        size_t length = piece_count_of(ulysses, route, cutter->row_count);
        route->origins = arena_take(cutter->arena, cutter->use, length, sizeof(int32_t));
        route->order = arena_take(cutter->arena, cutter->use, length, sizeof(int32_t));
        ulysses->table_length += 2 * length;
    }
    const struct route *widest = &ulysses->routes[CARGO_PROJECTED];
    size_t parts_width = piece_count_of(ulysses, widest, 1) * widest->piece_width;
    ulysses->parts = cut_elements(cutter, parts_width);
    if (has_copies(ulysses, widest)) {
        ulysses->wide_parts = cut_floats(cutter, parts_width);
        ulysses->wide_rows = cut_floats(cutter, widest->row_pieces * widest->piece_width);
    }
}

enum status ulysses_open(struct ulysses *ulysses, struct compute *compute, struct error *error)
{
    void *memory = NULL;
    ulysses->device = compute->device;
    TRY(compute->device->runtime.allocate(compute->device, MEMORY_HOST,
                                          ulysses->table_length * sizeof(int32_t), &memory, error));
    ulysses->host_tables = memory;
    return STATUS_OK;
}

void ulysses_destroy(struct ulysses *ulysses)
{
    if (ulysses->host_tables != NULL) {
        ulysses->device->runtime.release(ulysses->device, MEMORY_HOST, ulysses->host_tables);
    }
    for (size_t cargo = 0; cargo < CARGO_COUNT; cargo++) {
        free(ulysses->routes[cargo].columns);
    }
    *ulysses = (struct ulysses){0};
}

/* How many of the pieces that one row sends come before this one, when they are sorted by origin.
 */
static size_t sorted_place(const struct route *route, size_t sent_count, size_t sent)
{
    size_t place = 0;
    for (size_t other = 0; other < sent_count; other++) {
        place += route->columns[other] < route->columns[sent] ||
                 (route->columns[other] == route->columns[sent] && other < sent);
    }
    return place;
}

static void fill_tables(const struct ulysses *ulysses, const struct route *route, size_t row_count,
                        int32_t *origins, int32_t *order)
{
    size_t sent_count = piece_count_of(ulysses, route, 1);
    for (size_t sent = 0; sent < sent_count; sent++) {
        size_t rank = sent / route->part_pieces;
        size_t first = rank * row_count * route->part_pieces + sent % route->part_pieces;
        size_t place = sorted_place(route, sent_count, sent);
        for (size_t row = 0; row < row_count; row++) {
            size_t piece = first + row * route->part_pieces;
            origins[piece] = (int32_t)(row * route->row_pieces + route->columns[sent]);
            order[row * sent_count + place] = (int32_t)piece;
        }
    }
}

enum status ulysses_begin_pass(const struct ulysses *ulysses, struct compute *compute,
                               size_t row_count, struct error *error)
{
    int32_t *origins = ulysses->host_tables;
    for (size_t cargo = 0; cargo < CARGO_COUNT; cargo++) {
        const struct route *route = &ulysses->routes[cargo];
        size_t length = piece_count_of(ulysses, route, row_count);
        int32_t *order = origins + length;
        fill_tables(ulysses, route, row_count, origins, order);
        TRY(compute_copy(compute, route->origins, origins, length * sizeof *origins, error));
        TRY(compute_copy(compute, route->order, order, length * sizeof *order, error));
        origins = order + length;
    }
    return STATUS_OK;
}

static enum status trade(struct compute *compute, const struct route *route, size_t row_count,
                         const void *send, void *receive, struct error *error)
{
    struct transmission transmission = {
        .axis = AXIS_CONTEXT,
        .collective = COLLECTIVE_ALLTOALL,
        .type = compute->type,
        .send = send,
        .receive = receive,
        .part_length = row_count * route->part_pieces * route->piece_width,
    };
    return mesh_run(compute->mesh, compute->stream, &transmission, error);
}

enum status ulysses_to_heads(const struct ulysses *ulysses, struct compute *compute,
                             const struct shipment *shipment, struct error *error)
{
    const struct route *route = &ulysses->routes[shipment->cargo];
    struct gather_args gather = {
        .target = ulysses->parts,
        .target_type = compute->type,
        .source = shipment->by_rows,
        .source_type = compute->type,
        .rows = route->origins,
        .row_count = piece_count_of(ulysses, route, shipment->row_count),
        .width = route->piece_width,
    };
    TRY(compute->tensor->gather(compute->stream, &gather, error));
    return trade(compute, route, shipment->row_count, ulysses->parts, shipment->by_heads, error);
}

static enum status sum_parts(const struct ulysses *ulysses, struct compute *compute,
                             const struct shipment *shipment, struct error *error)
{
    const struct route *route = &ulysses->routes[shipment->cargo];
    size_t length = shipment->row_count * route->row_pieces * route->piece_width;
    struct scatter_args scatter = {
        .target = ulysses->wide_rows,
        .source = ulysses->wide_parts,
        .rows = route->origins,
        .order = route->order,
        .row_count = piece_count_of(ulysses, route, shipment->row_count),
        .width = route->piece_width,
    };
    struct convert_args widen = {ulysses->wide_parts,
                                 ELEMENT_FP32,
                                 ulysses->parts,
                                 compute->type,
                                 scatter.row_count * scatter.width,
                                 1};
    struct convert_args narrow = {shipment->by_rows, compute->type, ulysses->wide_rows,
                                  ELEMENT_FP32,      length,        1};
    TRY(compute->tensor->convert(compute->stream, &widen, error));
    TRY(compute_clear(compute, ulysses->wide_rows, length * sizeof(float), error));
    TRY(compute->tensor->scatter(compute->stream, &scatter, error));
    return compute->tensor->convert(compute->stream, &narrow, error);
}

enum status ulysses_to_rows(const struct ulysses *ulysses, struct compute *compute,
                            const struct shipment *shipment, struct error *error)
{
    const struct route *route = &ulysses->routes[shipment->cargo];
    TRY(trade(compute, route, shipment->row_count, shipment->by_heads, ulysses->parts, error));
    if (has_copies(ulysses, route)) {
        return sum_parts(ulysses, compute, shipment, error);
    }
    struct gather_args gather = {
        .target = shipment->by_rows,
        .target_type = compute->type,
        .source = ulysses->parts,
        .source_type = compute->type,
        .rows = route->order,
        .row_count = piece_count_of(ulysses, route, shipment->row_count),
        .width = route->piece_width,
    };
    return compute->tensor->gather(compute->stream, &gather, error);
}
