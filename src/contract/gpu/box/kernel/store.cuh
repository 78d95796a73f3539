// Writing D's box in D's own memory order, through its thread map.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_STORE_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_STORE_CUH

#include "contract/gpu/box/kernel/scheduler.cuh"
#include "contract/gpu/device/epilogue.cuh"

// Out of line, since mixed types are rare and their code is long.
template <class Value>
__device__ SELDOM_USED void store_converted(const epilogue_parameters &p, long long c_offset,
                                            long long d_offset, Value sum) {
    epilogue_of_any_type(p, c_offset, d_offset, sum);
}

// One thread's elements of D's box.
template <class Stored> struct BoxWriter {
    using Value = ValueOf<Stored>;
    Position mine;
    char *d; // with this thread's offset
    long long my_addend = 0;
    unsigned iterations;

    __device__ BoxWriter(const box_parameters &p, unsigned thread)
        : iterations(iterations_of(p.store.map, thread)) {
        mine = decode(p, p.store.map.thread_index, thread, &my_addend);
        d = p.epilogue.d + mine.global;
    }

    static __device__ void build_tables(const box_parameters &p, TableShare share) {
        const box_thread_map &map = p.store.map;
#pragma unroll 1
        for (unsigned i = share.first; i < map.iterations; i += share.stride) {
            long long addend = 0;
            shared_at<Position>(map.table)[i] = decode(p, map.iteration_index, i, &addend);
            if (p.store.addend_table)
                shared_at<long long>(p.store.addend_table)[i] = addend;
        }
    }

    // The positions of the iterations from `first` on. Those past the thread's last repeat it.
    template <int COUNT>
    __device__ void find(const box_parameters &p, unsigned first,
                         Position (&positions)[COUNT]) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            positions[i] = read_position(p.store.map.table, min(first + i, iterations - 1));
            positions[i].shared += mine.shared;
        }
    }

    // Runs the epilogue on the sums of those iterations, which it overwrites.
    template <int COUNT>
    __device__ void write(const box_parameters &p, const Origin &origin, unsigned first,
                          const Position (&positions)[COUNT], Value (&sums)[COUNT]) const {
        const long long start = origin.offset[1] + mine.global;
        bool wanted[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            wanted[i] = (first + i < iterations) &
                        !((positions[i].edge + mine.edge + origin.edge[0]) & p.store.map.edge_mask);
        auto c_offset = [&](int i) {
            return origin.offset[0] + my_addend +
                   (p.store.addend_table ? shared_at<long long>(p.store.addend_table)[first + i]
                                         : positions[i].global);
        };
        if (!p.epilogue.has_kernel_type) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (wanted[i])
                    store_converted(p.epilogue, c_offset(i), start + positions[i].global, sums[i]);
            return;
        }
        HintedEpilogue<Stored>(p.epilogue)
            .apply(
                sums, [&](int i) { return wanted[i]; },
                [&](int i) { return p.epilogue.c + c_offset(i); },
                [&](int i) { return d + origin.offset[1] + positions[i].global; });
    }

    // Copies A's box to D, for a permutation whose epilogue is the identity. Narrow types reach the
    // memory's bandwidth only without arithmetic.
    __device__ void copy_from(const box_parameters &p, const Origin &origin,
                              unsigned buffer) const {
        char *const to = d + origin.offset[1];
        const unsigned from = buffer + mine.shared * unsigned(sizeof(Stored));
        const unsigned edge = mine.edge + origin.edge[0];
        const unsigned edge_mask = warp_uniform(p.store.map.edge_mask);
        auto move = [&](const Position &at, Stored value) {
            if (!((at.edge + edge) & edge_mask))
                *(Stored *)(to + at.global) = value;
        };
        auto read = [&](const Position &at) {
            return *shared_at<Stored>(from + at.shared * unsigned(sizeof(Stored)));
        };
        constexpr int AT_ONCE = sizeof(Stored) <= 4 ? 6 : 4;
        unsigned first = 0;
#pragma unroll 1
        for (; first + AT_ONCE <= iterations; first += AT_ONCE) {
            Position positions[AT_ONCE];
            Stored values[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                positions[i] = read_position(p.store.map.table, first + i);
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                values[i] = read(positions[i]);
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                move(positions[i], values[i]);
        }
#pragma unroll 1
        for (; first < iterations; first++) {
            const Position at = read_position(p.store.map.table, first);
            move(at, read(at));
        }
    }
};

#endif
