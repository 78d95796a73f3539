// The kernels that multiply tiles of groups: those of the paths `tiles` and `warps`, and the one
// that finishes their split tiles.
#include "contract/gpu/device/ring.cuh"
#include "sparse/gpu/kernel/store.cuh"

#if __CUDA_ARCH__ >= 800

// The offsets in the shared memory of sparse_tiles(). tiles_shared_bytes() must agree.
template <class Value> struct TilesMemory {
    static constexpr unsigned MESSAGES = RING_MAX_STAGES * RING_STAGE_BYTES;
    static constexpr unsigned AREAS = MESSAGES + RING_MAX_STAGES * PART_MESSAGE_BYTES;
    static constexpr unsigned TABLES = AREAS + CONSUMER_THREADS / 32 * STORE_BYTES(sizeof(Value));
    static_assert(sizeof(PartMessage<Value>) <= PART_MESSAGE_BYTES);
    static_assert(TABLES % K_STEP_BYTES == 0 && PANEL_TABLE_BYTES % K_STEP_BYTES == 0);

    static __device__ PartMessage<Value> &message(const Ring &ring) {
        return *shared_at<PartMessage<Value>>(MESSAGES + ring.stage * PART_MESSAGE_BYTES);
    }

    static __device__ unsigned stage(const group_parameters &p, const Ring &ring) {
        return TABLES + p.panels * (PANEL_TABLE_BYTES + ring.stage * PANEL_BYTES);
    }
};

template <class Value, int METHOD>
__device__ inline void produce(const group_parameters &p, const table_job &job, Ring &ring) {
    using Memory = TilesMemory<Value>;
    const unsigned warp = warp_uniform(threadIdx.x / 32) - CONSUMER_THREADS / 32;
    Loader<Value, PRODUCER_THREADS / 32> loader(p, job, Memory::TABLES, warp);
    while (loader.next_part()) {
        bool tells = threadIdx.x == CONSUMER_THREADS + PRODUCER_THREADS - 32;
#pragma unroll 1
        for (; loader.has_step(); loader.next_step(), tells = false) {
            ring.wait_until_empty();
            loader.template copy<METHOD>(Memory::stage(p, ring));
            ptx_barrier_arrive_after_copies(ring.full_barrier());
            if (tells) {
                Memory::message(ring).terms = loader.walk.end - loader.walk.first;
                if (p.weights)
                    Memory::message(ring).set_weight(p, loader.walk.part);
            }
            // This arrival covers the warp's plain stores.
            __syncwarp();
            if (threadIdx.x % 32 == 0)
                ptx_barrier_arrive(ring.full_barrier());
            ring.advance(p.stages);
        }
    }
}

// The consumers form a grid, and share each side's fragments evenly. Warps w and w + 4 use the same
// tensor core, so the side with more warps takes the low bits.
__device__ inline WarpTile consumer_tile(const table_job &job, unsigned warp) {
    const unsigned log_warps[2] = {job.log_row_warps, 3u - job.log_row_warps};
    const bool rows_first = log_warps[0] > log_warps[1];
    WarpTile tile;
#pragma unroll
    for (int side = 0; side < 2; side++) {
        const unsigned width = side ? 8 : 16, fragments = (job.lines[side] + width - 1) / width;
        const unsigned mask = (1u << log_warps[side]) - 1;
        const unsigned number = warp >> (rows_first == !side ? 0 : log_warps[!side]) & mask;
        const unsigned each = fragments >> log_warps[side], with_more = fragments & mask;
        tile.first[side] =
            min((number * each + min(number, with_more)) * width, unsigned(job.lines[side]));
        tile.lines[side] =
            min((each + (number < with_more)) * width, job.lines[side] - tile.first[side]);
    }
    return tile;
}

template <class Value> struct RingPipeline {
    static constexpr bool HAS_REGISTERS = true; // to spare for unrolling
    const group_parameters &p;
    Ring &ring;

    __device__ unsigned acquire() const {
        ring.wait_until_full();
        return TilesMemory<Value>::stage(p, ring);
    }

    __device__ void release() const {
        ring.release(p.stages);
    }

    // A warp with an empty tile must still release each stage.
    __device__ void skip(unsigned terms) const {
        for (unsigned first = 0; first < terms; first += K_STEP_TERMS<Value>) {
            acquire();
            release();
        }
    }
};

template <class Value, class Loop>
__device__ inline void consume(const group_parameters &p, const table_job &job, Ring &ring) {
    using Memory = TilesMemory<Value>;
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    Loop loop(p, consumer_tile(job, warp), job.lines[0]);
    RingPipeline<Value> pipeline = {p, ring};
#pragma unroll 1
    for (unsigned left = job.terms, terms; left; left -= terms) {
        ring.wait_until_full();
        const PartMessage<Value> &message = Memory::message(ring);
        terms = warp_uniform(message.terms);
        if (p.weights)
            loop.change_weight(message.weight, message.inverse);
        if (loop.row_count)
            loop.add(terms, pipeline);
        else
            pipeline.skip(terms);
    }
    loop.finish();
    if (loop.row_count)
        store_warp_tile(p, job, consumer_tile(job, warp),
                        shared_at<StoreArea<Value>>(Memory::AREAS)[warp], loop);
}

// Leaves the number of the job after it.
__device__ inline const table_job &take_job(const group_parameters &p, unsigned &number) {
    const table_job &job = p.jobs[number];
    number = job.next;
    ptx_prefetch(&p.jobs[number].next);
    return job;
}

// Warp-specialized and persistent. A block starts with the job of its own number.
template <class Value, int METHOD>
__global__ void __launch_bounds__(CONSUMER_THREADS + PRODUCER_THREADS, 1)
    sparse_tiles(const __grid_constant__ group_parameters p) {
    using Loop = MainLoop<Value, TILES_WARP_ROWS(Element<Value>::is_complex) / 16, METHOD>;
    // A producer and a consumer share 256 registers. Sums of f32 need half as many.
    constexpr int PRODUCER_REGISTERS = METHOD == METHOD_MMA_TF32 ? 104 : 56;
    Ring{}.build(p.stages, PRODUCER_THREADS + PRODUCER_THREADS / 32);
    __syncthreads();
    unsigned number = blockIdx.x;
    if (threadIdx.x >= CONSUMER_THREADS) {
        ptx_lower_registers<PRODUCER_REGISTERS>();
        Ring ring;
        do
            produce<Value, METHOD>(p, take_job(p, number), ring);
        while (number);
        wait_for_copies();
    } else {
        ptx_raise_registers<256 - PRODUCER_REGISTERS>();
        Ring ring;
        do
            consume<Value, Loop>(p, take_job(p, number), ring);
        while (number);
    }
}

#endif

// One k step that is in shared memory already.
struct SingleStep {
    static constexpr bool HAS_REGISTERS = false;
    unsigned stage;

    __device__ unsigned acquire() const {
        return stage;
    }

    __device__ void release() const {}
};

// A warp does one job alone. The other warps of its multiprocessor work while it waits.
template <class Value, int METHOD>
__global__ void __launch_bounds__(GROUP_THREADS, 4)
    sparse_warps(const __grid_constant__ group_parameters p) {
    using Loop = MainLoop<Value, WARPS_WARP_ROWS(Element<Value>::is_complex) / 16, METHOD>;
    static_assert(sizeof(StoreArea<Value>) <= WARPS_PATH_BYTES);
    const unsigned warp = warp_uniform(threadIdx.x / 32);
    const unsigned number = blockIdx.x * (GROUP_THREADS / 32) + warp;
    if (number >= p.job_count)
        return;
    const table_job &job = p.jobs[number];
    const unsigned stage = warp * WARPS_PATH_BYTES;
    const WarpTile tile = {{}, {job.lines[0], job.lines[1]}};
    Loop loop(p, tile, tile.lines[0]);
    Loader<Value, 1> loader(p, job, stage + 2 * PANEL_BYTES, 0);
    while (loader.next_part()) {
        if (p.weights) {
            PartMessage<Value> own;
            own.set_weight(p, loader.walk.part);
            loop.change_weight(own.weight, own.inverse);
        }
#pragma unroll 1
        for (; loader.has_step(); loader.next_step()) {
            loader.template copy<METHOD>(stage);
#if __CUDA_ARCH__ >= 800
            wait_for_copies();
#endif
            __syncwarp();
            SingleStep step = {stage};
            loop.add(loader.walk.step_terms(), step);
            __syncwarp();
        }
    }
    loop.finish();
    store_warp_tile(p, job, tile, *shared_at<StoreArea<Value>>(stage), loop);
}

// Adds the partial sums of each split tile in order, a strip to a warp, and runs the epilogue.
template <class Value>
__global__ void __launch_bounds__(GROUP_THREADS)
    sparse_finish(const __grid_constant__ group_parameters p) {
    const unsigned warp = warp_uniform(threadIdx.x / 32), lane = threadIdx.x % 32;
    const unsigned number = blockIdx.x * (GROUP_THREADS / 32) + warp;
    if (number / p.warps_per_finish >= p.job_count)
        return;
    const table_job &job = p.jobs[number / p.warps_per_finish];
    const unsigned rows = job.lines[0], columns = job.lines[1], splits = job.terms;
    const unsigned across = (columns + WARP_COLUMNS - 1) / WARP_COLUMNS;
    WarpTile tile = {{number % p.warps_per_finish / across * FINISH_ROWS,
                      number % p.warps_per_finish % across * WARP_COLUMNS}};
    if (tile.first[0] >= rows)
        return;
    tile.lines[0] = min(rows - tile.first[0], unsigned(FINISH_ROWS));
    tile.lines[1] = min(columns - tile.first[1], unsigned(WARP_COLUMNS));
    Value sums[FINISH_ROWS] = {};
    const Value *from = partial_sums<Value>(p, job, tile);
#pragma unroll 2
    for (unsigned split = 0; split < splits; split++, from += rows * columns) {
        Value partial[FINISH_ROWS] = {};
#pragma unroll
        for (unsigned i = 0; i < FINISH_ROWS; i++)
            if (i < tile.lines[0] && lane < tile.lines[1])
                partial[i] = from[i * columns];
#pragma unroll
        for (unsigned i = 0; i < FINISH_ROWS; i++)
            sums[i] = sums[i] + partial[i];
    }
    StoreArea<Value> &area = shared_at<StoreArea<Value>>(0)[warp];
    store_in_blocks(p, job, tile, area, [&](unsigned, Value *) {
#pragma unroll
        for (unsigned i = 0; i < FINISH_ROWS; i++)
            area.strip[i][lane] = sums[i];
    });
}
