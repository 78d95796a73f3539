// The scheduler: which jobs a block does, and where their boxes are in the operands. A block writes
// its jobs into a table at its start, so the main loop and the store only read Jobs.
#ifndef BRIM_CONTRACT_GPU_BOX_KERNEL_SCHEDULER_CUH
#define BRIM_CONTRACT_GPU_BOX_KERNEL_SCHEDULER_CUH

#include "contract/gpu/box/kernel/index.cuh"

// Where a box starts in two operands, in bytes, and what it adds to their edge words.
struct Origin {
    long long offset[2];
    unsigned edge[2];
};

struct alignas(16) Job {
    Origin inputs; // A and B, at k step 0
    unsigned first_k_step, end_k_step;
    Origin outputs; // C and D, which share edge[0]
};
static_assert(sizeof(Job) == BOX_JOB_BYTES);

// Moves to box number `index` of the grid modes from `begin` to `end`. FIRST is 0 for A and B, or 2
// for C and D.
template <int FIRST>
__device__ inline void move_origin(const box_scheduler_parameters &p, int begin, int end,
                                   unsigned index, Origin &origin) {
#pragma unroll UNROLL_IF_SPECIALIZED
    for (int i = begin; i < end; i++) {
        const box_grid_mode &mode = grid_mode_at(p, i);
        const unsigned coordinate = take_digit(index, mode.count);
        origin.offset[0] += coordinate * mode.stride[FIRST];
        origin.offset[1] += coordinate * mode.stride[FIRST + 1];
        if (coordinate == mode.count.value - 1) {
            origin.edge[0] += mode.last_edge[FIRST];
            if constexpr (FIRST == 0)
                origin.edge[1] += mode.last_edge[1];
        }
    }
}

__device__ inline unsigned count_jobs(const box_scheduler_parameters &p) {
    return blockIdx.x < p.full_blocks ? p.jobs_per_block : p.short_jobs;
}

__device__ inline const Job &job_at(const box_scheduler_parameters &p, unsigned index) {
    return shared_at<Job>(p.job_table)[index];
}

// Fills in each job's `outputs`, or else its other fields. The outputs are needed later, so a
// kernel can compute them while its first copies are in flight.
template <bool OUTPUTS>
__device__ inline void build_job_table(const box_scheduler_parameters &p, TableShare share) {
    if (share.first >= count_jobs(p))
        return;
    const unsigned number = blockIdx.x * p.block_stride + share.first * p.job_stride;
    const unsigned split = quotient(number, p.output_boxes);
    Origin origin = {{0, OUTPUTS ? split * p.split_stride : 0}, {}};
    move_origin<OUTPUTS ? 2 : 0>(p, 0, p.output_grid_modes, number - split * p.output_boxes.value,
                                 origin);
    Job &job = shared_at<Job>(p.job_table)[share.first];
    if constexpr (OUTPUTS) {
        job.outputs = origin;
    } else {
        job.inputs = origin;
        job.first_k_step = split * p.k_steps_per_split;
        job.end_k_step = min(split * p.k_steps_per_split + p.k_steps_per_split, p.k_steps);
    }
}

// Goes through every k step of every job of the block, for the loader, which runs ahead.
struct KStepIterator {
    unsigned job = 0, k_step = 0; // counted from the job's first

    __device__ bool has_started() const {
        return job | k_step;
    }

    __device__ bool has_more(const box_scheduler_parameters &p) const {
        return job < count_jobs(p);
    }

    // Calls `visit` with the origin of the inputs' boxes, and then advances.
    template <class Visit> __device__ void next(const box_scheduler_parameters &p, Visit visit) {
        const Job &current = job_at(p, job);
        Origin origin = current.inputs;
        const unsigned number = current.first_k_step + k_step, end = current.end_k_step;
        move_origin<0>(p, p.output_grid_modes, p.grid_modes, number, origin);
        visit(origin);
        job += number + 1 == end;
        k_step = number + 1 == end ? 0 : k_step + 1;
    }
};

#endif
