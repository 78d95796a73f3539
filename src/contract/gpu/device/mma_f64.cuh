// Products on the f64 tensor cores. A *fragment* is the 16 x 8 sums of one mma instruction, and a
// *k group* is the 4 terms that it adds.
//
// f32 and c64 are converted to f64 as they are read. On the GPUs where this is used, the f64 tensor
// cores are as fast as the f32 units, and need far fewer reads of shared memory.
#ifndef BRIM_CONTRACT_GPU_DEVICE_MMA_F64_CUH
#define BRIM_CONTRACT_GPU_DEVICE_MMA_F64_CUH

#include "contract/gpu/device/element.cuh"
#include "contract/gpu/device/ptx.cuh"

#if __CUDA_ARCH__ >= 800

// The mma instruction wants the two parts of a c128 in registers that are not adjacent, so two
// 8-byte reads are cheaper than one of 16 bytes and the moves after it.
template <class Stored> __device__ inline Stored read_by_parts(const Stored *from) {
    if constexpr (sizeof(Stored) == 16)
        return {((const volatile double *)from)[0], ((const volatile double *)from)[1]};
    else
        return *from;
}

// A lane's share of a warp's fragments: two rows and two columns of each.
template <class Stored, int ROW_FRAGMENTS, int COLUMN_FRAGMENTS> struct F64Sums {
    static constexpr int PARTS = Element<Stored>::is_complex ? 2 : 1;
    static constexpr int ROWS = ROW_FRAGMENTS, COLUMNS = COLUMN_FRAGMENTS;
    double parts[PARTS][ROWS][COLUMNS][4];

    // By the lane's own rows and columns: i < 2 * ROWS, and j < 2 * COLUMNS.
    __device__ Stored get(int i, int j) const {
        const int at = 2 * (i % 2) + j % 2;
        return make_value<Stored>(parts[0][i / 2][j / 2][at], parts[PARTS - 1][i / 2][j / 2][at]);
    }

    __device__ void scale(double by) {
#pragma unroll
        for (int i = 0; i < PARTS * ROWS * COLUMNS * 4; i++)
            parts[i / 4 / COLUMNS / ROWS][i / 4 / COLUMNS % ROWS][i / 4 % COLUMNS][i % 4] *= by;
    }
};

// A lane's share of A for ROWS fragments. A real type takes one or two k groups at once, and a
// complex type takes one.
template <class Stored, int ROWS, int K_GROUPS> struct F64Rows {
    static constexpr int PARTS = Element<Stored>::is_complex ? 2 : 1;
    static_assert(PARTS * K_GROUPS <= 2);
    double a[ROWS][PARTS * K_GROUPS][2];

    __device__ void set(int row, int k_group, Stored value) {
        a[row / 2][k_group][row % 2] = real_part(value);
        if constexpr (PARTS == 2)
            a[row / 2][1][row % 2] = value.imag;
    }

    // Adds these rows times `b`, or its conjugate, to one column of an F64Sums' fragments, from the
    // row `first` down.
    template <class Sums>
    __device__ void add_products(const Stored (&b)[K_GROUPS], bool conjugate, Sums &sums,
                                 int column, int first = 0) const {
        auto add = [&](int part, double early, double late) {
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                if constexpr (PARTS * K_GROUPS == 2)
                    ptx_mma_f64_twice(sums.parts[part][first + i][column], a[i], early, late);
                else
                    ptx_mma_f64(sums.parts[part][first + i][column], a[i][0], early);
            }
        };
        if constexpr (PARTS == 2 && Sums::COLUMNS >= 2 * Sums::ROWS) {
            // With many columns it is cheaper to swap and negate the rows' parts, since all the
            // columns share those.
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                const double(&real)[2] = a[i][0], (&imag)[2] = a[i][1];
                ptx_mma_f64_twice(
                    sums.parts[0][first + i][column],
                    {{real[0], real[1]},
                     {negate_if(imag[0], !conjugate), negate_if(imag[1], !conjugate)}},
                    b[0].real, b[0].imag);
                ptx_mma_f64_twice(sums.parts[1][first + i][column],
                                  {{imag[0], imag[1]},
                                   {negate_if(real[0], conjugate), negate_if(real[1], conjugate)}},
                                  b[0].real, b[0].imag);
            }
        } else if constexpr (PARTS == 2) {
            const double real = b[0].real, imag = b[0].imag;
            add(0, real, negate_if(imag, !conjugate));
            add(1, negate_if(imag, conjugate), real);
        } else {
            add(0, b[0], b[K_GROUPS - 1]);
        }
    }
};

#endif

#endif
