// Which boxes a block does, and where they are.
#ifndef BRIM_CONTRACT_GPU_REPACK_KERNEL_SCHEDULER_CUH
#define BRIM_CONTRACT_GPU_REPACK_KERNEL_SCHEDULER_CUH

#include "contract/gpu/device/job_queue.cuh"
#include "contract/gpu/repack/kernel/index.cuh"

using Jobs = JobQueue<REPACK_JOB_RING>;

struct Job {
    unsigned box, split, first_k_step, end_k_step;

    __device__ Job(const repack_parameters &p, unsigned number) {
        box = take_digit(number, p.output_boxes);
        split = number;
        first_k_step = split * p.k_steps_per_split;
        end_k_step = min(p.k_steps, first_k_step + p.k_steps_per_split);
    }
};

__device__ inline const repack_mode &mode_of_lane(const repack_parameters &p) {
    return ptx_generic_pointer(p.modes)[min(threadIdx.x % 32, unsigned(REPACK_MAX_MODES))];
}

// A warp finds a box together, with a lane for each mode. This is one lane's part in one operand.
struct Steps {
    unsigned step, back;

    // In elements.
    static __device__ Steps of_tensor(const repack_mode &mode, int operand) {
        return {mode.tile.value * mode.global[operand], mode.overlap * mode.global[operand]};
    }

    // In boxes.
    static __device__ Steps of_packed(const repack_mode &mode, int side) {
        return {mode.packed_place[side].value, 0};
    }
};

// One lane's coordinate of a box. The whole warp must call the functions.
struct Coordinate {
    unsigned value;
    bool is_last;

    __device__ Coordinate(unsigned number, const fast_divisor &place, const fast_divisor &boxes) {
        number = quotient(number, place);
        value = take_digit(number, boxes);
        is_last = value + 1 == boxes.value;
    }

    __device__ unsigned origin(Steps steps) const {
        return __reduce_add_sync(~0u, value * steps.step - (is_last ? steps.back : 0));
    }

    __device__ unsigned edge() const {
        return __ballot_sync(~0u, is_last);
    }
};

// Finds D's boxes.
struct OutputBoxes {
    fast_divisor place, boxes;
    Steps steps;

    __device__ explicit OutputBoxes(const repack_mode &mode)
        : place(mode.place), boxes(mode.boxes), steps(Steps::of_tensor(mode, REPACK_D)) {}

    // The box's offset in elements, and its edge word.
    __device__ uint2 find(const Job &job) const {
        const Coordinate mine(job.box, place, boxes);
        return {mine.origin(steps), mine.edge()};
    }
};

#endif
