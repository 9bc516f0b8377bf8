/* Orders the tiles of a batch for the sm_90a kernels.
 *
 * A strip is the tiles of one head of one sequence. They read the same operands, so they should run
 * at about the same time; but no heavy tile should start late. So longer sequences come first. The
 * strips of one length are cut into sections, and a section lists the heaviest tile of each of its
 * strips, then the next, and so on. The last section is wider, so that its light tiles can fill the
 * time that its heaviest take. A block for each sequence works out its places alone. */
#include <string.h>

#include "device/cuda/attention_hopper.cuh"

namespace attention
{
namespace
{

constexpr int LISTING_THREADS = 256;

struct listing {
    const int32_t *offsets;
    int sequence_count;
    int head_count;
    queue_order order;
    tile_queue queue;
};

/* A sequence among the others. Its peers have as many tiles as it has, and include itself. */
struct standing {
    int longer_tiles;
    int shorter_tiles;
    int peers;
    int earlier_peers;
};

__device__ int tiles_of(const listing &list, int sequence)
{
    return (list.offsets[sequence + 1] - list.offsets[sequence] + TILE_ROWS - 1) / TILE_ROWS;
}

__device__ void add_over_block(int *total, int value)
{
    int sum = __reduce_add_sync(WHOLE_WARP, value);
    if (threadIdx.x % WARP_THREADS == 0) {
        atomicAdd(total, sum);
    }
}

__device__ standing find_standing(const listing &list, int sequence, int tiles)
{
    __shared__ standing total;
    if (threadIdx.x == 0) {
        total = {};
    }
    __syncthreads();
    standing own = {};
    for (int other = threadIdx.x; other < list.sequence_count; other += LISTING_THREADS) {
        int other_tiles = tiles_of(list, other);
        own.longer_tiles += other_tiles > tiles ? other_tiles : 0;
        own.shorter_tiles += other_tiles < tiles ? other_tiles : 0;
        own.peers += other_tiles == tiles;
        own.earlier_peers += other_tiles == tiles && other < sequence;
    }
    add_over_block(&total.longer_tiles, own.longer_tiles);
    add_over_block(&total.shorter_tiles, own.shorter_tiles);
    add_over_block(&total.peers, own.peers);
    add_over_block(&total.earlier_peers, own.earlier_peers);
    __syncthreads();
    return total;
}

/* The heaviest tile of a strip has rank 0. */
__device__ int place_in_queue(const listing &list, const standing &among, int tiles, int head,
                              int rank)
{
    int strips = among.peers * list.head_count;
    int strip = among.earlier_peers * list.head_count + head;
    int width = max(1, list.order.section_tiles / tiles);
    int last_tiles = list.order.last_section_tiles - among.shorter_tiles * list.head_count;
    int last_start = max(0, strips - max(1, last_tiles / tiles)) / width * width;
    int start = min(strip / width * width, last_start);
    int abreast = start == last_start ? strips - last_start : width;
    return among.longer_tiles * list.head_count + start * tiles + rank * abreast + strip - start;
}

__global__ void __launch_bounds__(LISTING_THREADS) queue_tiles_kernel(listing list)
{
    take_turn_in_chain();
    int sequence = blockIdx.x;
    int tiles = tiles_of(list, sequence);
    if (tiles == 0 && sequence > 0) {
        return;
    }
    const standing among = find_standing(list, sequence, tiles);
    if (sequence == 0 && threadIdx.x == 0) {
        unsigned all_tiles = among.longer_tiles + among.peers * tiles + among.shorter_tiles;
        *list.queue.count = {0, all_tiles * list.head_count};
    }
    span rows = {list.offsets[sequence], list.offsets[sequence + 1] - list.offsets[sequence]};
    for (int index = threadIdx.x; index < tiles * list.head_count; index += LISTING_THREADS) {
        int head = index % list.head_count;
        int rank = index / list.head_count;
        int tile = list.order.owned == side::KEYS ? rank : tiles - 1 - rank;
        list.queue.tiles[place_in_queue(list, among, tiles, head, rank)] = {rows, tile * TILE_ROWS,
                                                                            head};
    }
}

} // namespace

status queue_tiles(cuda_stream *stream, const attention_forward_args &args, queue_order order,
                   tile_queue *queue, error *error)
{
    size_t heads = order.owned == side::KEYS ? args.shape.key_heads : args.shape.query_heads;
    *queue = {workspace_of<tile_queue::counts>(&stream->base),
              workspace_of<queued_tile>(&stream->base) + 1};
    listing list = {args.offsets, static_cast<int>(args.sequence_count), static_cast<int>(heads),
                    order, *queue};
    grid blocks = {static_cast<unsigned>(args.sequence_count), LISTING_THREADS, 0};
    return launch_chained(queue_tiles_kernel, blocks, &stream->base, error, list);
}

} // namespace attention

bool cuda_attention_suits_hopper(const cuda_stream *stream, const attention_forward_args *args)
{
    using namespace attention;
    size_t most_tiles =
        (args->token_count / TILE_ROWS + args->sequence_count) * args->shape.query_heads;
    return strcmp(stream->base.device->facts.architecture, "sm_90") == 0 &&
           args->shape.type == ELEMENT_BF16 && args->shape.head_size >= 64 && !args->sees_ahead &&
           args->dropout.probability == 0 && args->token_count > 0 &&
           most_tiles < CUDA_WORKSPACE_BYTES / sizeof(queued_tile);
}
