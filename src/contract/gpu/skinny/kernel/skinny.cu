// Each thread sums one small tile of D in registers, straight from global memory.
#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/epilogue.cuh"
#include "contract/gpu/skinny/kernel/parameters.h"

// The sum is unsigned, or the compiler would widen each offset, which doubles their registers.
template <class Stored>
__device__ inline char *element_at(const char *data, int first, int second) {
    return (char *)((const Stored *)data + int(unsigned(first) + unsigned(second)));
}

// Where a tile starts: in A, B and D, and along each side's cut mode.
struct Origin {
    int offset[3], along_cut[2];
};

__device__ inline Origin find_origin(const skinny_parameters &p, unsigned tile) {
    Origin origin = {};
#pragma unroll 1
    for (int i = 0; i < p.digit_count; i++) {
        const skinny_digit &digit = p.digits[i];
        const int coordinate = int(take_digit(tile, digit.extent));
#pragma unroll
        for (int operand = 0; operand < 3; operand++)
            origin.offset[operand] += coordinate * digit.stride[operand];
#pragma unroll
        for (int side = 0; side < 2; side++)
            origin.along_cut[side] += coordinate * digit.step[side];
    }
    return origin;
}

// A tile's lines along one side. Those that it lacks read its first, and are never stored.
template <class Stored, int COUNT> struct Lines {
    const skinny_side &p;
    const int room;
    int offsets[COUNT];

    __device__ Lines(const skinny_parameters &whole, const Origin &origin, int side)
        : p(whole.sides[side]), room(p.cut_extent - origin.along_cut[side]) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            offsets[i] = origin.offset[side] + (has(i) ? p.lines[i].input : 0);
    }

    __device__ bool has(int line) const {
        return p.lines[line].along_cut < room;
    }

    __device__ void read(int term_offset, Stored (&values)[COUNT]) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            values[i] = *(const Stored *)element_at<Stored>(p.data, term_offset, offsets[i]);
    }
};

template <class Stored, int ROWS, int COLUMNS, int BLOCKS>
__global__ void __launch_bounds__(SKINNY_THREADS, BLOCKS)
    skinny(const __grid_constant__ skinny_parameters p) {
    using Value = ValueOf<Stored>;
    const unsigned tile = blockIdx.x * blockDim.x + threadIdx.x;
    if (tile >= p.tiles)
        return;
    const Origin origin = find_origin(p, tile);
    const Lines<Stored, ROWS> rows(p, origin, 0);
    const Lines<Stored, COLUMNS> columns(p, origin, 1);

    Value sums[COLUMNS][ROWS];
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; i++)
        sums[i / ROWS][i % ROWS] = empty_sum<Value>();
#pragma unroll 2
    for (int term = 0; term < p.terms; term++) {
        Stored a[ROWS], b[COLUMNS];
        rows.read(p.term_offsets[term][0], a);
        columns.read(p.term_offsets[term][1], b);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            const Value factor = conjugate_if(Value(b[j]), p.conjugate_b);
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                sums[j][i] = multiply_add(Value(a[i]), factor, sums[j][i]);
        }
    }

    const HintedEpilogue<Stored> epilogue(p.epilogue);
#pragma unroll
    for (int j = 0; j < COLUMNS && columns.has(j); j++) {
        const int column = origin.offset[2] + columns.p.lines[j].output;
        epilogue.apply(
            sums[j], [&](int i) { return rows.has(i); },
            [&](int i) { return element_at<Stored>(p.epilogue.c, column, rows.p.lines[i].output); },
            [&](int i) {
                return element_at<Stored>(p.epilogue.d, column, rows.p.lines[i].output);
            });
    }
}
