// Turning indices into addresses: a block's jobs, its tables, and writing D's box.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_INDEX_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_INDEX_CUH

#include "contract/gpu/box/kernel/specialize.cuh"
#include "contract/gpu/device/block.cuh"

// The sums of a box_digit's fields over an index.
struct alignas(16) Place {
    long long global;
    unsigned shared, edge;
};

// In one read, which the compiler would otherwise split.
__device__ inline Place read_place(unsigned table, unsigned index) {
    const uint4 words = shared_at<uint4>(table)[index];
    return {(long long)((unsigned long long)words.y << 32 | words.x), words.z, words.w};
}

__device__ inline Place decode(const box_parameters &p, digit_range digits, unsigned index,
                               long long *addend = nullptr) {
    Place place = {};
#pragma unroll UNROLL_IF_FIXED
    for (int i = digits.first; i < digits.first + digits.count; i++) {
        const box_digit &digit = arrays_of(p).digits[i];
        unsigned rest = __umulhi(index, digit.reciprocal);
        unsigned coordinate = index - rest * digit.extent;
        place.global += coordinate * digit.global;
        place.shared += coordinate * digit.shared;
        place.edge += coordinate * digit.edge;
        if (addend)
            *addend += coordinate * digit.addend;
        index = rest;
    }
    return place;
}

// The block's threads. Each table starts at another warp, so that small ones are built side by
// side.
struct Team {
    unsigned member, size;

    __device__ explicit Team(unsigned first_warp) : size(blockDim.x) {
        member = (threadIdx.x + 32 * first_warp) % size;
    }
};

// Entries from `count` to `padded` are marked with `padding_edge`.
__device__ inline void build_table(const box_parameters &p, Team team, unsigned table,
                                   digit_range digits, unsigned count, unsigned padded = 0,
                                   unsigned padding_edge = 0) {
#pragma unroll 1
    for (unsigned i = team.member; i < max(count, padded); i += team.size)
        shared_at<Place>(table)[i] = i < count ? decode(p, digits, i) : Place{0, 0, padding_edge};
}

// Where one term of the sum is in the boxes of A and B, in bytes.
struct alignas(8) Term {
    unsigned a, b;

    __device__ Term operator+(Term other) const {
        return {a + other.a, b + other.b};
    }
};

template <class Stored> __device__ inline Term split_offsets(unsigned shared) {
    return {(shared & 0xffff) * unsigned(sizeof(Stored)),
            (shared >> 16) * unsigned(sizeof(Stored))};
}

template <class Stored>
__device__ inline void build_term_table(const box_parameters &p, Team team, unsigned padded) {
#pragma unroll 1
    for (unsigned i = team.member; i < padded; i += team.size)
        shared_at<Term>(p.term_table)[i] =
            split_offsets<Stored>(i < p.terms ? decode(p, p.term_index, i).shared : 0);
}

__device__ inline unsigned iterations_of(const box_walk &walk, unsigned thread) {
    return thread < walk.tail_threads ? walk.iterations
           : thread < walk.threads    ? walk.short_iterations
                                      : 0;
}

// Where a box starts in two operands, and what it adds to their edge words.
struct Corner {
    long long offset[2];
    unsigned edge[2];
};

// FIRST is 0 for A and B, or 2 for C and D, which share edge[0].
template <int FIRST>
__device__ inline void move_corner(const box_parameters &p, int begin, int end, unsigned index,
                                   Corner &corner) {
#pragma unroll UNROLL_IF_FIXED
    for (int i = begin; i < end; i++) {
        const box_grid_mode &mode = arrays_of(p).grid[i];
        const unsigned coordinate = take_digit(index, mode.count);
        corner.offset[0] += coordinate * mode.stride[FIRST];
        corner.offset[1] += coordinate * mode.stride[FIRST + 1];
        if (coordinate == mode.count.value - 1) {
            corner.edge[0] += mode.last_edge[FIRST];
            if constexpr (FIRST == 0)
                corner.edge[1] += mode.last_edge[1];
        }
    }
}

struct alignas(16) Job {
    Corner inputs;
    unsigned first_step, end_step;
    Corner outputs;
};
static_assert(sizeof(Job) == BOX_JOB_BYTES);

__device__ inline unsigned count_jobs(const box_parameters &p) {
    return blockIdx.x < p.full_blocks ? p.jobs_per_block : p.short_jobs;
}

__device__ inline const Job &job_at(const box_parameters &p, unsigned index) {
    return shared_at<Job>(p.job_table)[index];
}

// One thread finds a job's inputs, and another its outputs.
template <bool OUTPUTS> __device__ inline void build_job_table(const box_parameters &p, Team team) {
    if (team.member >= count_jobs(p))
        return;
    const unsigned number = blockIdx.x * p.block_stride + team.member * p.job_stride;
    const unsigned split = quotient(number, p.output_boxes);
    Corner corner = {{0, OUTPUTS ? split * p.split_stride : 0}, {}};
    move_corner<OUTPUTS ? 2 : 0>(p, 0, p.output_grid_modes, number - split * p.output_boxes.value,
                                 corner);
    Job &job = shared_at<Job>(p.job_table)[team.member];
    if constexpr (OUTPUTS) {
        job.outputs = corner;
    } else {
        job.inputs = corner;
        job.first_step = split * p.k_steps_per_split;
        job.end_step = min(split * p.k_steps_per_split + p.k_steps_per_split, p.steps);
    }
}

// For a shifted walk: where the tensor's elements end in the aligned chunk around `address`, in
// bytes from that chunk's start. It may be under 0 or over 16.
template <class Stored>
__device__ inline int chunk_end(const box_walk &walk, const char *address, unsigned edge) {
    const int end = int(walk.run_elements - (edge & walk.run_mask)) * int(sizeof(Stored)) +
                    int((uintptr_t)address & 15);
    return edge & walk.edge_mask ? 0 : end;
}

template <int BYTES> struct alignas(BYTES) Chunk { unsigned words[BYTES / 4]; };
template <> struct Chunk<2> { unsigned short half; };

template <class Value>
__device__ SELDOM_USED void finish_foreign(const epilogue_parameters &out, long long c_offset,
                                           long long d_offset, Value sum) {
    finish_any(out, c_offset, d_offset, sum);
}

// One thread's part in the walk over D's box.
template <class Stored> struct Writer {
    using Value = ValueOf<Stored>;
    Place mine;
    char *d; // with this thread's offset
    long long my_addend = 0;
    unsigned iterations;

    __device__ Writer(const box_parameters &p, unsigned thread)
        : iterations(iterations_of(p.output_walk, thread)) {
        mine = decode(p, p.output_walk.thread_index, thread, &my_addend);
        d = p.output.d + mine.global;
    }

    static __device__ void build_tables(const box_parameters &p, Team team) {
        const box_walk &walk = p.output_walk;
#pragma unroll 1
        for (unsigned i = team.member; i < walk.iterations; i += team.size) {
            long long addend = 0;
            shared_at<Place>(walk.table)[i] = decode(p, walk.iteration_index, i, &addend);
            if (p.addend_table)
                shared_at<long long>(p.addend_table)[i] = addend;
        }
    }

    // Those past this thread's last iteration repeat it.
    template <int COUNT>
    __device__ void find(const box_parameters &p, unsigned first, Place (&places)[COUNT]) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            places[i] = read_place(p.output_walk.table, min(first + i, iterations - 1));
            places[i].shared += mine.shared;
        }
    }

    template <int COUNT>
    __device__ void write(const box_parameters &p, const Corner &corner, unsigned first,
                          const Place (&places)[COUNT], const Value (&sums)[COUNT]) const {
        const epilogue_parameters &out = p.output;
        const long long start = corner.offset[1] + mine.global;
        bool wanted[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            wanted[i] = (first + i < iterations) &
                        !((places[i].edge + mine.edge + corner.edge[0]) & p.output_walk.edge_mask);
        auto c_offset = [&](int i) {
            return corner.offset[0] + my_addend +
                   (p.addend_table ? shared_at<long long>(p.addend_table)[first + i]
                                   : places[i].global);
        };
        if (!out.native) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (wanted[i])
                    finish_foreign(out, c_offset(i), start + places[i].global, sums[i]);
            return;
        }
        Value results[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            results[i] = Scaling<Value>(out)(sums[i]);
        // All of C is read before any of D is written, so that the reads are in flight together.
        if (out.c) {
            Stored addends[COUNT] = {};
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (wanted[i])
                    addends[i] = *(const Stored *)(out.c + c_offset(i));
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                results[i] = plus_beta_times(out, results[i], Value(addends[i]));
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (wanted[i])
                *(Stored *)(d + corner.offset[1] + places[i].global) = Stored(results[i]);
    }
};

#endif
