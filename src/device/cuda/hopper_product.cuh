/* A warpgroup's matrix products in bf16 ("wgmma"), and the layouts of their operands.
 *
 * A product has 64 rows, 16 in each warp, and runs while its warps go on. Its sum, and a left
 * operand in registers, must be left alone until it has been awaited. (PTX ISA, "Asynchronous
 * Warpgroup Level Matrix Multiply-Accumulate Instructions".) */
#pragma once

#include <cuda_bf16.h>

#include "device/cuda/hopper_roles.cuh"
#include "device/cuda/tensor_map.h"

namespace hopper
{

constexpr int GROUP_ROWS = 64;
constexpr int WARP_ROWS = 16;
constexpr int DEPTH = 16; /* of one instruction */

/* A warp's 16 rows in bf16: a left operand, or a result on its way out. */
template <int COLUMNS> struct packed_rows {
    uint32_t pairs[COLUMNS / 4];
};

/* A warp's 16 rows of a sum. Of each 8 columns a lane has two, in its upper and its lower row. */
template <int COLUMNS> struct sum_rows {
    static constexpr int CELLS = COLUMNS / 2;
    float cells[CELLS];

    /* Calls visit(cell, half, column), where the place in the warp's rows is
     * lane_row() + 8 half, lane_column() + column. */
    template <typename Visit> __device__ void for_each(Visit visit)
    {
#pragma unroll
        for (int index = 0; index < CELLS; index++) {
            visit(cells[index], index / 2 % 2, index / 4 * 8 + index % 2);
        }
    }

    __device__ void clear()
    {
        for_each([](float &cell, int, int) { cell = 0; });
    }

    __device__ void scale(float factor)
    {
        for_each([=](float &cell, int, int) { cell *= factor; });
    }

    /* The compiler moves no use of the cells across this. */
    __device__ void pin()
    {
        for_each([](float &cell, int, int) { asm volatile("" : "+f"(cell) : : "memory"); });
    }

    __device__ sum_rows<PANEL_COLUMNS> panel(int number) const
    {
        sum_rows<PANEL_COLUMNS> part;
#pragma unroll
        for (int index = 0; index < part.CELLS; index++) {
            part.cells[index] = cells[number * part.CELLS + index];
        }
        return part;
    }

    __device__ packed_rows<COLUMNS> pack() const
    {
        packed_rows<COLUMNS> packed;
#pragma unroll
        for (int index = 0; index < CELLS / 2; index++) {
            asm("cvt.rn.bf16x2.f32 %0, %2, %1;"
                : "=r"(packed.pairs[index])
                : "f"(cells[2 * index]), "f"(cells[2 * index + 1]));
        }
        return packed;
    }
};

__device__ inline int lane_row()
{
    return threadIdx.x % WARP_THREADS / 4;
}

__device__ inline int lane_column()
{
    return threadIdx.x % 4 * 2;
}

/* An operand in shared memory. Its depth runs along a tile's rows, or down its columns. */
template <int TILE_ROWS, bool IS_DOWN> struct shared_operand {
    static constexpr uint32_t ROW_UNITS = 8; /* a descriptor counts in 16 bytes */
    static constexpr uint32_t PANEL_UNITS = TILE_ROWS * ROW_UNITS;
    uint32_t start_units;

    __device__ uint64_t descriptor(int depth) const
    {
        constexpr uint64_t SWIZZLE_128 = uint64_t{1} << 62;
        constexpr uint64_t EIGHT_ROWS = uint64_t{8 * ROW_UNITS} << 32;
        constexpr uint32_t NEXT_PANEL = PANEL_UNITS << 16;
        uint32_t offset = IS_DOWN ? depth * ROW_UNITS
                                  : depth / PANEL_COLUMNS * PANEL_UNITS + depth % PANEL_COLUMNS / 8;
        return SWIZZLE_128 | EIGHT_ROWS | (start_units + (NEXT_PANEL + offset));
    }
};

/* bf16 in shared memory, as a tensor map copies it: panels of 64 columns, in which the 16-byte
 * chunk c of row r lies at c ^ (r % 8). */
template <int ROWS, int COLUMNS> struct alignas(1024) swizzled_tile {
    uint4 chunks[COLUMNS / PANEL_COLUMNS][ROWS][8];

    /* The rows from `first_row` on, as a left operand or as the transpose of a right one. */
    __device__ shared_operand<ROWS, false> along(int first_row = 0) const
    {
        return {shared_address(chunks[0][first_row]) / 16};
    }

    /* The columns from that panel on, as a right operand or as the transpose of a left one. */
    __device__ shared_operand<ROWS, true> down(int first_panel = 0) const
    {
        return {shared_address(chunks[first_panel]) / 16};
    }

    /* These move a warp's rows, from a multiple of 8 on. */
    template <int WIDTH>
    __device__ void store(const packed_rows<WIDTH> &rows, int first_row, int first_panel = 0)
    {
#pragma unroll
        for (int column = 0; column < WIDTH; column += DEPTH) {
            store_matrices(rows.pairs + column / 4, lane_address(first_row, first_panel, column));
        }
    }

    __device__ packed_rows<COLUMNS> load(int first_row) const
    {
        packed_rows<COLUMNS> rows;
#pragma unroll
        for (int column = 0; column < COLUMNS; column += DEPTH) {
            load_matrices(rows.pairs + column / 4, lane_address(first_row, 0, column));
        }
        return rows;
    }

    /* The chunk that this lane names, of a square of 16 x 16. */
    __device__ uint32_t lane_address(int first_row, int first_panel, int column) const
    {
        unsigned lane = threadIdx.x % WARP_THREADS;
        uint32_t first =
            shared_address(&chunks[first_panel][first_row + lane % 16][lane / 16 ^ lane % 8]);
        return (first ^ column % PANEL_COLUMNS * 2) + column / PANEL_COLUMNS * sizeof chunks[0];
    }
};

#define HOPPER_8_CELLS(first)                                                                      \
    "+f"(sum.cells[first]), "+f"(sum.cells[first + 1]), "+f"(sum.cells[first + 2]),                \
        "+f"(sum.cells[first + 3]), "+f"(sum.cells[first + 4]), "+f"(sum.cells[first + 5]),        \
        "+f"(sum.cells[first + 6]), "+f"(sum.cells[first + 7])
#define HOPPER_32_CELLS(first)                                                                     \
    HOPPER_8_CELLS(first), HOPPER_8_CELLS(first + 8), HOPPER_8_CELLS(first + 16),                  \
        HOPPER_8_CELLS(first + 24)
#define HOPPER_FIRST_32                                                                            \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "   \
    "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HOPPER_SECOND_32                                                                           \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, "   \
    "%50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

/* One instruction each: 16 of the depth, from `depth` on. Unless `adds`, the sum is set. */
template <int LEFT_DEPTH, int ROWS, bool IS_DOWN>
__device__ void multiply_slice(sum_rows<128> &sum, const packed_rows<LEFT_DEPTH> &left,
                               shared_operand<ROWS, IS_DOWN> right, int depth, bool adds)
{
    const uint32_t *pairs = left.pairs + depth / 4;
    asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %69, 0;"
                 "  wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16"
                 "  {" HOPPER_FIRST_32 ", " HOPPER_SECOND_32 "},"
                 "  {%64, %65, %66, %67}, %68, adds, 1, 1, %70; }"
                 : HOPPER_32_CELLS(0), HOPPER_32_CELLS(32)
                 : "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]),
                   "l"(right.descriptor(depth)), "r"(int{adds}), "n"(int{IS_DOWN}));
}

template <int LEFT_DEPTH, int ROWS, bool IS_DOWN>
__device__ void multiply_slice(sum_rows<64> &sum, const packed_rows<LEFT_DEPTH> &left,
                               shared_operand<ROWS, IS_DOWN> right, int depth, bool adds)
{
    const uint32_t *pairs = left.pairs + depth / 4;
    asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %37, 0;"
                 "  wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16"
                 "  {" HOPPER_FIRST_32 "}, {%32, %33, %34, %35}, %36, adds, 1, 1, %38; }"
                 : HOPPER_32_CELLS(0)
                 : "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]),
                   "l"(right.descriptor(depth)), "r"(int{adds}), "n"(int{IS_DOWN}));
}

template <int LEFT_ROWS, bool IS_LEFT_DOWN, int ROWS, bool IS_DOWN>
__device__ void multiply_slice(sum_rows<128> &sum, shared_operand<LEFT_ROWS, IS_LEFT_DOWN> left,
                               shared_operand<ROWS, IS_DOWN> right, int depth, bool adds)
{
    asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %66, 0;"
                 "  wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16"
                 "  {" HOPPER_FIRST_32 ", " HOPPER_SECOND_32 "}, %64, %65, adds, 1, 1, %67, %68; }"
                 : HOPPER_32_CELLS(0), HOPPER_32_CELLS(32)
                 : "l"(left.descriptor(depth)), "l"(right.descriptor(depth)), "r"(int{adds}),
                   "n"(int{IS_LEFT_DOWN}), "n"(int{IS_DOWN}));
}

template <int LEFT_ROWS, bool IS_LEFT_DOWN, int ROWS, bool IS_DOWN>
__device__ void multiply_slice(sum_rows<64> &sum, shared_operand<LEFT_ROWS, IS_LEFT_DOWN> left,
                               shared_operand<ROWS, IS_DOWN> right, int depth, bool adds)
{
    asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %34, 0;"
                 "  wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16"
                 "  {" HOPPER_FIRST_32 "}, %32, %33, adds, 1, 1, %35, %36; }"
                 : HOPPER_32_CELLS(0)
                 : "l"(left.descriptor(depth)), "l"(right.descriptor(depth)), "r"(int{adds}),
                   "n"(int{IS_LEFT_DOWN}), "n"(int{IS_DOWN}));
}

#undef HOPPER_8_CELLS
#undef HOPPER_32_CELLS
#undef HOPPER_FIRST_32
#undef HOPPER_SECOND_32

__device__ inline void begin_products()
{
    asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

__device__ inline void commit_products()
{
    asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

enum class onto {
    NOTHING,
    SUM,
};

/* Starts sum = left right, or +=, over a depth of WHOLE_DEPTH. */
template <int WHOLE_DEPTH, int COLUMNS, typename Left, typename Right>
__device__ void start_product(sum_rows<COLUMNS> &sum, onto base, const Left &left, Right right)
{
    if (base == onto::SUM) {
        sum.pin();
    }
    begin_products();
#pragma unroll
    for (int depth = 0; depth < WHOLE_DEPTH; depth += DEPTH) {
        multiply_slice(sum, left, right, depth, depth > 0 || base == onto::SUM);
    }
    commit_products();
}

/* The assembler moves a wait for products ahead of any arithmetic. This keeps it behind what leads
 * to `value`, which is never negative. */
__device__ inline void finish_first(float value)
{
    asm volatile("{ .reg .pred never; setp.lt.f32 never, %0, 0.0; @never nanosleep.u32 0; }"
                 :
                 : "f"(value)
                 : "memory");
}

/* Waits for all of this warp's products but the latest PENDING. `sums` are theirs. */
template <int PENDING, typename... Sums> __device__ void await_products(Sums &...sums)
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(PENDING) : "memory");
    (sums.pin(), ...);
}

} // namespace hopper
