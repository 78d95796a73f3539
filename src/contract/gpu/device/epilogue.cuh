// The epilogue of every kernel: D = alpha * sum + beta * C, conjugated as asked and rounded once.
//
// A thread hands it a few sums, in *pieces* of WIDTH elements that are adjacent in memory, and
// three functions of a piece's number:
//     wanted(i)   whether the piece is inside the tensor
//     c_at(i)     its address in C; called only if the piece is wanted and C is read
//     d_at(i)     its address in D
// So a kernel family only says where its sums go. See store.cuh in each.
#ifndef BRIM_CONTRACT_GPU_DEVICE_EPILOGUE_CUH
#define BRIM_CONTRACT_GPU_DEVICE_EPILOGUE_CUH

#include "contract/gpu/device/block.cuh"
#include "contract/gpu/device/element.cuh"
#include "contract/gpu/device/epilogue_parameters.h"
#include "contract/gpu/device/ptx.cuh"

// Stores to global memory, with `store_policy`.
template <class T>
__device__ inline void store_with_hint(const epilogue_parameters &p, char *to, const T &value) {
#if __CUDA_ARCH__ == 900
    ptx_store_with_policy(to, value, p.store_policy);
#else
    *(T *)to = value;
#endif
}

// C and D have the type Stored. With ANY_TYPE they have any types, which is slower.
template <class Stored, int WIDTH = 1, bool ANY_TYPE = false, bool HINTED = false> struct Epilogue {
    using Value = ValueOf<Stored>;
    static_assert(!ANY_TYPE || WIDTH == 1);

    const epilogue_parameters &p;
    Value alpha;
    bool conjugate_sum, scaled;

    __device__ explicit Epilogue(const epilogue_parameters &given)
        : p(given), alpha(scalar(p.alpha, p.alpha_f32)), conjugate_sum(p.conjugate_sum),
          scaled(p.scaled) {}

    // Keeps alpha in a register, for threads with many sums. The whole warp must call it.
    static __device__ Epilogue for_warp(const epilogue_parameters &given) {
        Epilogue self(given);
        self.alpha = warp_uniform(self.alpha);
        return self;
    }

    // The whole epilogue. It overwrites the sums.
    template <int COUNT, class Wanted, class CAt, class DAt>
    __device__ void apply(Value (&sums)[COUNT], Wanted wanted, CAt c_at, DAt d_at) const {
        combine(sums, p.c != nullptr, wanted, c_at);
        store(sums, wanted, d_at);
    }

    // One result, not yet rounded, of a run that does not read C.
    __device__ Value without_c(Value sum) const {
        Value sums[1] = {sum};
        combine(
            sums, false, [](int) { return true; }, [](int) { return nullptr; });
        return sums[0];
    }

    // The whole epilogue for one element, in such a run.
    __device__ void apply_without_c(Value sum, char *to) const {
        const Value results[1] = {without_c(sum)};
        store(
            results, [](int) { return true; }, [&](int) { return to; });
    }

    // The first half: turns the sums into results. `adds_c` must be whether p.c is set; a caller
    // that has branched on that passes a constant.
    template <int COUNT, class Wanted, class CAt>
    __device__ void combine(Value (&sums)[COUNT], bool adds_c, Wanted wanted, CAt c_at) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            sums[i] = conjugate_if(sums[i], conjugate_sum);
        // A real product is cheaper than the branch.
        if (!Element<Value>::is_complex || scaled) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                sums[i] = scale_add(alpha, sums[i], empty_sum<Value>());
        }
        if (!adds_c)
            return;
        // All the pieces are read before any is used, so that the reads are in flight together.
        Piece addends[COUNT / WIDTH] = {};
#pragma unroll
        for (int i = 0; i < COUNT / WIDTH; i++)
            if (wanted(i))
                addends[i] = read_piece(c_at(i));
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const Value c = Value(addends[i / WIDTH].elements[i % WIDTH]);
            sums[i] =
                scale_add(scalar(p.beta, p.beta_f32), conjugate_if(c, p.conjugate_c), sums[i]);
        }
    }

    // The second half: rounds the results and stores them.
    template <int COUNT, class Wanted, class DAt>
    __device__ void store(const Value (&results)[COUNT], Wanted wanted, DAt d_at) const {
#pragma unroll
        for (int i = 0; i < COUNT / WIDTH; i++) {
            Piece piece;
#pragma unroll
            for (int j = 0; j < WIDTH; j++)
                piece.elements[j] = Stored(results[i * WIDTH + j]);
            char *const to = d_at(i);
            if (wanted(i))
                write_piece(to, piece);
        }
    }

  private:
    struct alignas(WIDTH * sizeof(Stored)) Piece {
        Stored elements[WIDTH];
    };

    static __device__ Value scalar(const double (&f64)[2], const float (&f32)[2]) {
        if constexpr (sizeof(typename Element<Value>::Real) == sizeof(double))
            return make_value<Value>(f64[0], f64[1]);
        else
            return make_value<Value>(f32[0], f32[1]);
    }

    __device__ Piece read_piece(const char *from) const {
        if constexpr (ANY_TYPE)
            return {{load_any<Value>(from, p.type_c)}};
        else
            return *(const Piece *)from;
    }

    __device__ void write_piece(char *to, const Piece &piece) const {
        if constexpr (ANY_TYPE)
            store_any(to, p.type_d, piece.elements[0]);
        else if constexpr (HINTED)
            store_with_hint(p, to, piece);
        else
            *(Piece *)to = piece;
    }
};

template <class Stored, int WIDTH = 1> using HintedEpilogue = Epilogue<Stored, WIDTH, false, true>;

// The epilogue for one element, whatever the types of C and D. The offsets are in bytes.
template <class Value>
__device__ inline void epilogue_of_any_type(const epilogue_parameters &p, long long c_offset,
                                            long long d_offset, Value sum) {
    Value sums[1] = {sum};
    Epilogue<Value, 1, true>(p).apply(
        sums, [](int) { return true; }, [&](int) { return p.c + c_offset; },
        [&](int) { return p.d + d_offset; });
}

// Whether the epilogue would store each sum as it is, so that a copy may skip it.
__device__ inline bool epilogue_is_identity(const epilogue_parameters &p) {
    return p.has_kernel_type && !p.c && !p.scaled && !p.conjugate_sum;
}

#endif
