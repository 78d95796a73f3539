// Products on the f64 tensor cores. f32 and c64 are widened as they are read: where this is used,
// those cores are as fast as the f32 units, and need a fraction of their reads of shared memory.
#ifndef BRIM_CONTRACT_GPU_DEVICE_MMA_F64_CUH
#define BRIM_CONTRACT_GPU_DEVICE_MMA_F64_CUH

#include "contract/gpu/device/element.cuh"
#include "contract/gpu/device/ptx.cuh"

#if __CUDA_ARCH__ >= 800

// A tensor core takes c128's parts in registers that one 16-byte read cannot fill.
template <class Stored> __device__ inline Stored read_by_parts(const Stored *from) {
    if constexpr (sizeof(Stored) == 16)
        return {((const volatile double *)from)[0], ((const volatile double *)from)[1]};
    else
        return *from;
}

// A lane's part of ROWS fragments of A: every eighth row, in SLICES slices of 4 terms. A real type
// takes one or two slices at once, and a complex type one.
template <class Stored, int ROWS, int SLICES> struct Widened {
    static constexpr int PARTS = Element<Stored>::is_complex ? 2 : 1;
    static_assert(PARTS * SLICES <= 2);
    double a[ROWS][PARTS * SLICES][2];

    __device__ void set(int row, int slice, Stored value) {
        a[row / 2][slice][row % 2] = real_part(value);
        if constexpr (PARTS == 2)
            a[row / 2][1][row % 2] = value.imag;
    }

    // Adds to one column of fragments.
    template <int ALL_ROWS, int COLUMNS>
    __device__ void add_products(const Stored (&b)[SLICES], bool conjugate,
                                 double (&sums)[PARTS][ALL_ROWS][COLUMNS][4], int column) const {
        auto add = [&](int part, double first, double second) {
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                if constexpr (PARTS * SLICES == 2)
                    ptx_mma_f64_twice(sums[part][i][column], a[i], first, second);
                else
                    ptx_mma_f64(sums[part][i][column], a[i][0], first);
            }
        };
        if constexpr (PARTS == 2) {
            const double real = b[0].real, imag = b[0].imag;
            add(0, real, negate_if(imag, !conjugate));
            add(1, negate_if(imag, conjugate), real);
        } else {
            add(0, b[0], b[SLICES - 1]);
        }
    }
};

#endif

#endif
