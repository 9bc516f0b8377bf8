/* Orders the tiles of a batch for the sm_90a kernels.
 *
 * A strip is the tiles of one head of one sequence. They read the same operands, so they should run
 * at about the same time; but no heavy tile should start late. So longer sequences come first. The
 * strips of one length are cut into sections, and a section lists the heaviest tile of each of its
 * strips, then the next, and so on. The last section is wider, so that its light tiles can fill the
 * time that its heaviest take.
 *
 * A tile of keys serves a whole group of query heads. Where that would outlast all the work behind
 * it in the queue, the group is cut into shares, each with a strip of its own.
 *
 * A block for each sequence works out its places alone. Lengths here are in tiles. */
#include "device/cuda/attention_hopper.cuh"
#include "device/cuda/hopper_target.h"

namespace attention
{
namespace
{

constexpr int LISTING_THREADS = 256;
constexpr size_t MOST_LENGTH = 1 << 15; /* a block has a count for each */

/* In the backward pass a tile follows the one before it in its strip. In narrower sections it would
 * wait for that one's terms, and in wider ones they would have left the cache. */
constexpr int SECTION_TILES = 192;
constexpr int MOST_SECTION_STRIPS = 32;

/* Work is counted in pairs of tiles of one head. */
constexpr int LEAST_WORK_TO_SHARE = 8;
constexpr float LATENESS_TO_SHARE = 1.1F;

struct listing {
    const int32_t *offsets;
    int sequence_count;
    int most_length;
    int query_heads;
    int tile_heads; /* before any sharing */
    int multiprocessors;
    side owned;
    tile_queue *queue;
};

struct census {
    int longest;
    int earlier_peers;           /* sequences as long as the block's own, and before it */
    int counts[MOST_LENGTH + 1]; /* of the sequences of each length; there up to `most_length` */
};

/* Where the sequences of one length stand. */
struct standing {
    int tile_heads;
    int first_slot;
    int tiles_before;
    int tiles_after;
    int all_tiles;
};

__device__ int length_of(const listing &list, int sequence)
{
    return (list.offsets[sequence + 1] - list.offsets[sequence] + TILE_ROWS - 1) / TILE_ROWS;
}

__device__ const census &take_census(const listing &list, int sequence, int length)
{
    census &all = shared_storage<census>();
    for (int index = threadIdx.x; index <= list.most_length; index += LISTING_THREADS) {
        all.counts[index] = 0;
    }
    if (threadIdx.x == 0) {
        all.longest = 0;
        all.earlier_peers = 0;
    }
    __syncthreads();
    for (int other = threadIdx.x; other < list.sequence_count; other += LISTING_THREADS) {
        int other_length = length_of(list, other);
        atomicAdd(&all.counts[other_length], 1);
        atomicMax(&all.longest, other_length);
        if (other_length == length && other < sequence) {
            atomicAdd(&all.earlier_peers, 1);
        }
    }
    __syncthreads();
    return all;
}

/* `work_left` is that of one head of the sequences of this length and less. */
__device__ int choose_tile_heads(const listing &list, int length, float work_left)
{
    float most_work = fmaxf(LATENESS_TO_SHARE * work_left * list.query_heads / list.multiprocessors,
                            LEAST_WORK_TO_SHARE);
    int heads = list.tile_heads;
    while (heads > 1 && (list.tile_heads % heads != 0 || heads * length > most_work)) {
        heads--;
    }
    return heads;
}

__device__ standing find_standing(const listing &list, const census &all, int own_length)
{
    standing own = {};
    float work_left = 0;
    int slots_taken = 0;
    for (int length = 1; length <= all.longest; length++) {
        int tiles = all.counts[length] * length;
        if (tiles == 0) {
            continue;
        }
        work_left += 0.5F * tiles * (length + 1);
        int slots = tiles * (list.query_heads / list.tile_heads);
        bool can_share = slots_taken + slots <= SUM_SLOTS;
        int heads = can_share ? choose_tile_heads(list, length, work_left) : list.tile_heads;
        int queued = tiles * (list.query_heads / heads);
        if (length == own_length) {
            own = {heads, slots_taken, 0, own.all_tiles, own.all_tiles};
        } else {
            own.tiles_before += queued;
        }
        own.all_tiles += queued;
        slots_taken += heads < list.tile_heads ? slots : 0;
    }
    return own;
}

/* The heaviest tile of a strip has rank 0. */
__device__ int place_in_queue(const standing &own, int length, int strip, int rank)
{
    int strips = (own.all_tiles - own.tiles_before - own.tiles_after) / length;
    int width = min(max(1, SECTION_TILES / length), MOST_SECTION_STRIPS);
    int last_width = max(1, 2 * width - own.tiles_after / length);
    int last_start = max(0, strips - last_width) / width * width;
    int start = min(strip / width * width, last_start);
    int abreast = start == last_start ? strips - last_start : width;
    return own.tiles_before + start * length + rank * abreast + strip - start;
}

__global__ void __launch_bounds__(LISTING_THREADS) queue_tiles_kernel(listing list)
{
    take_turn_in_chain();
    int sequence = blockIdx.x;
    int length = length_of(list, sequence);
    if (length == 0) {
        return;
    }
    const census &all = take_census(list, sequence, length);
    const standing own = find_standing(list, all, length);
    if (own.tiles_before == 0 && all.earlier_peers == 0 && threadIdx.x == 0) {
        list.queue->drawn = 0;
        list.queue->listed = own.all_tiles;
    }
    span rows = {list.offsets[sequence], list.offsets[sequence + 1] - list.offsets[sequence]};
    int strips = list.query_heads / own.tile_heads;
    for (int index = threadIdx.x; index < length * strips; index += LISTING_THREADS) {
        int rank = index / strips;
        int strip = all.earlier_peers * strips + index % strips;
        int first_row = (list.owned == side::KEYS ? rank : length - 1 - rank) * TILE_ROWS;
        int slot = own.first_slot + strip * own.tile_heads / list.tile_heads * length + rank;
        list.queue->tiles[place_in_queue(own, length, strip, rank)] = {
            rows, first_row, index % strips * own.tile_heads, own.tile_heads, slot};
    }
}

} // namespace

status queue_tiles(cuda_stream *stream, const attention_forward_args &args, side owned,
                   error *error)
{
    const attention_shape &shape = args.shape;
    listing list;
    list.offsets = args.offsets;
    list.sequence_count = static_cast<int>(args.sequence_count);
    list.most_length = static_cast<int>(divide_up(args.token_count, TILE_ROWS));
    list.query_heads = static_cast<int>(shape.query_heads);
    list.tile_heads =
        owned == side::KEYS ? static_cast<int>(shape.query_heads / shape.key_heads) : 1;
    list.multiprocessors = static_cast<int>(multiprocessor_count(&stream->base));
    list.owned = owned;
    list.queue = &workspace_of<hopper_workspace>(&stream->base)->queue;
    grid blocks = {static_cast<unsigned>(args.sequence_count), LISTING_THREADS,
                   sizeof(census) - (MOST_LENGTH - list.most_length) * sizeof(int)};
    return launch_chained(queue_tiles_kernel, blocks, &stream->base, error, list);
}

} // namespace attention

bool cuda_attention_suits_hopper(const attention_forward_args *args)
{
    using namespace attention;
    size_t length = divide_up(args->token_count, TILE_ROWS);
    return args->shape.type == ELEMENT_BF16 && args->shape.head_size >= 64 && !args->sees_ahead &&
           args->dropout.probability == 0 && length > 0 && length <= MOST_LENGTH &&
           (length + args->sequence_count) * args->shape.query_heads <= tile_queue::CAPACITY &&
           cuda_runs_sm_90a();
}
