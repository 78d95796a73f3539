// A warp tile's sums, and the tensor-core instructions that add one k group of TERMS terms to them.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_FRAGMENTS_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_FRAGMENTS_CUH

#include "contract/gpu/box/kernel/index.cuh"
#include "contract/gpu/device/mma_f64.cuh"

// Where a lane's rows start in A's box and its columns in B's, in bytes.
template <int ROWS, int COLUMNS> struct FragmentStarts { unsigned row[ROWS][2], column[COLUMNS]; };

template <class Stored, int ROWS, int COLUMNS, bool IS_16_BIT = sizeof(Stored) == 2>
struct Fragments : F64Sums<Stored, ROWS, COLUMNS> {
    static constexpr unsigned TERMS = 4;

    // Where this lane's term of a k group is.
    static __device__ InputOffsets find(const box_main_loop_parameters &p, InputOffsets buffers,
                                        unsigned k_group) {
        return buffers + shared_at<InputOffsets>(p.term_table)[TERMS * k_group + threadIdx.x % 4];
    }

    // With RAGGED, the terms past the box's last count as zeros.
    template <bool RAGGED>
    __device__ void multiply(const box_main_loop_parameters &p,
                             const FragmentStarts<ROWS, COLUMNS> &starts, InputOffsets term) {
        const bool past_end = RAGGED && threadIdx.x % 4 >= p.terms % TERMS;
        F64Rows<Stored, ROWS, 1> rows;
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++)
            rows.set(i, 0,
                     past_end
                         ? Stored{}
                         : read_by_parts(shared_at<Stored>(starts.row[i / 2][i % 2] + term.a)));
#pragma unroll
        for (int j = 0; j < COLUMNS; j++)
            rows.add_products({past_end ? Stored{} : *shared_at<Stored>(starts.column[j] + term.b)},
                              p.conjugate_b, *this, j);
    }
};

__device__ inline void mma_16_bit(brim_f16, float (&d)[4], const unsigned (&a)[4],
                                  const unsigned (&b)[2]) {
    ptx_mma_f16(d, a, b);
}
__device__ inline void mma_16_bit(brim_bf16, float (&d)[4], const unsigned (&a)[4],
                                  const unsigned (&b)[2]) {
    ptx_mma_bf16(d, a, b);
}

template <class Stored, int ROWS, int COLUMNS> struct Fragments<Stored, ROWS, COLUMNS, true> {
    static constexpr unsigned TERMS = 16;
    float sums[ROWS][COLUMNS][4];

    struct alignas(16) TermPair {
        InputOffsets low, high;
    };

    // As F64Sums::get().
    __device__ float get(int i, int j) const {
        return sums[i / 2][j / 2][2 * (i % 2) + j % 2];
    }

    // A lane's two pairs of terms, and the bits of each that are inside the box.
    struct LaneTerms {
        TermPair pairs[2];
        unsigned kept[2];
    };

    template <bool PAIRED> static __device__ unsigned read_pair(unsigned low, unsigned high) {
        if constexpr (PAIRED)
            return *shared_at<unsigned>(low);
        else
            return *shared_at<unsigned short>(low) | unsigned(*shared_at<unsigned short>(high))
                                                         << 16;
    }

    template <bool PAIRED>
    static __device__ void read_rows(const FragmentStarts<ROWS, COLUMNS> &starts,
                                     const LaneTerms &terms, unsigned (&a)[ROWS][4]) {
#pragma unroll
        for (int i = 0; i < 4 * ROWS; i++) {
            const unsigned start = starts.row[i / 4][i % 2], half = i / 2 % 2;
            const TermPair &pair = terms.pairs[half];
            a[i / 4][i % 4] =
                read_pair<PAIRED>(start + pair.low.a, start + pair.high.a) & terms.kept[half];
        }
    }

    template <bool PAIRED>
    static __device__ void read_columns(const FragmentStarts<ROWS, COLUMNS> &starts,
                                        const LaneTerms &terms, unsigned (&b)[COLUMNS][2]) {
#pragma unroll
        for (int j = 0; j < 2 * COLUMNS; j++) {
            const unsigned start = starts.column[j / 2], half = j % 2;
            const TermPair &pair = terms.pairs[half];
            b[j / 2][half] =
                read_pair<PAIRED>(start + pair.low.b, start + pair.high.b) & terms.kept[half];
        }
    }

    static __device__ LaneTerms find(const box_main_loop_parameters &p, InputOffsets buffers,
                                     unsigned k_group) {
        const TermPair *pairs =
            shared_at<TermPair>(p.term_table) + TERMS / 2 * k_group + threadIdx.x % 4;
        const TermPair first = pairs[0], second = pairs[4];
        return {{{buffers + first.low, buffers + first.high},
                 {buffers + second.low, buffers + second.high}},
                {}};
    }

    template <bool RAGGED>
    __device__ void multiply(const box_main_loop_parameters &p,
                             const FragmentStarts<ROWS, COLUMNS> &starts, LaneTerms terms) {
        unsigned a[ROWS][4], b[COLUMNS][2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const unsigned k = 8 * half + 2 * (threadIdx.x % 4), end = p.terms % TERMS;
            terms.kept[half] = !RAGGED || k + 1 < end ? ~0u : k < end ? 0xffff : 0;
        }
        if (p.paired_terms[0])
            read_rows<true>(starts, terms, a);
        else
            read_rows<false>(starts, terms, a);
        if (p.paired_terms[1])
            read_columns<true>(starts, terms, b);
        else
            read_columns<false>(starts, terms, b);
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++)
            mma_16_bit(Stored{}, sums[i % ROWS][i / ROWS], a[i % ROWS], b[i / ROWS]);
    }
};

#endif
