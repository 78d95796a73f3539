// Bringing the boxes of A and B to shared memory, each in its own order, some steps ahead.

template <int BYTES> struct alignas(BYTES) Chunk { unsigned short halves[BYTES / 2]; };

// One thread's share of copying one box. Elements outside the tensor become zeros.
struct Copy {
    const char *from;
    unsigned to, edge, edge_mask, table, iterations;

    // Through registers, with several loads in flight.
    template <class Stored, class Piece, class Load> __device__ void by_loads(Load load) const {
        constexpr int AT_ONCE = sizeof(Piece) <= 4 ? 8 : 2;
#pragma unroll 1
        for (unsigned first = 0; first < iterations; first += AT_ONCE) {
            Piece pieces[AT_ONCE] = {};
            unsigned targets[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                Place place = shared_at<Place>(table)[min(first + i, iterations - 1)];
                targets[i] = to + place.shared * unsigned(sizeof(Stored));
                if (!((place.edge + edge) & edge_mask))
                    pieces[i] = load(from + place.global);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                *shared_at<Piece>(targets[i]) = pieces[i];
        }
    }

    template <class Stored, int BYTES> __device__ void unchanged() const {
#if __CUDA_ARCH__ >= 800
        if constexpr (BYTES >= 4) {
            const unsigned base = ptx_shared_address(box_shared) + to;
#pragma unroll 4
            for (unsigned i = 0; i < iterations; i++) {
                Place place = shared_at<Place>(table)[i];
                ptx_copy_async<BYTES>(base + place.shared * unsigned(sizeof(Stored)),
                                      from + place.global, !((place.edge + edge) & edge_mask));
            }
        } else
#endif
            by_loads<Stored, Chunk<BYTES>>(
                [](const char *at) { return *(const Chunk<BYTES> *)at; });
    }

    template <class Stored> __device__ void run(const box_input &input) const {
        if (input.copy_bytes == 16) {
            unchanged<Stored, 16>();
        } else if (sizeof(Stored) <= 8 && input.copy_bytes == 8) {
            unchanged<Stored, 8>();
        } else if (sizeof(Stored) <= 4 && input.copy_bytes == 4) {
            unchanged<Stored, 4>();
        } else if constexpr (sizeof(Stored) == 2) {
            unchanged<Stored, 2>();
        } else {
            by_loads<Stored, Stored>(
                [&](const char *at) { return load_any<Stored>(at, input.type); });
        }
    }
};

// Goes through a block's steps ahead of those who compute, and starts each one's copies.
template <class Stored, int INPUTS> struct Feeder {
    Place mine[INPUTS];
    unsigned iterations[INPUTS];
    Job job;
    Corner job_corner;
    unsigned step;
    bool started = false;

    static __device__ void build_tables(const box_parameters &p, Team team) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            const box_walk &walk = p.input[i].walk;
            build_table(p, team, walk.table, walk.iteration_index, walk.iterations);
        }
    }

    __device__ Feeder(const box_parameters &p, unsigned thread) : job(p), step(job.first_step) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            mine[i] = decode(p, p.input[i].walk.thread_index, thread);
            iterations[i] = iterations_of(p.input[i].walk, thread);
        }
    }

    __device__ bool has_more() const {
        return job.left;
    }

    __device__ void feed(const box_parameters &p, unsigned stage) {
        if (step == job.first_step) {
            job_corner = {};
            move_corner<0>(p, 0, p.output_grid_modes, job.box, job_corner);
        }
        Corner corner = job_corner;
        move_corner<0>(p, p.output_grid_modes, p.grid_modes, step, corner);
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            const box_input &input = p.input[i];
            if (started && !input.stage_bytes)
                continue;
            Copy{input.data + corner.offset[i] + mine[i].global,
                 input.buffer + stage * input.stage_bytes +
                     mine[i].shared * unsigned(sizeof(Stored)),
                 corner.edge[i] + mine[i].edge,
                 input.walk.edge_mask,
                 input.walk.table,
                 iterations[i]}
                .template run<Stored>(input);
        }
        started = true;
        if (++step == job.end_step) {
            job.next(p);
            step = job.first_step;
        }
    }
};

// Where a stage's boxes are.
__device__ inline Term stage_buffers(const box_parameters &p, unsigned stage) {
    return {p.input[0].buffer + stage * p.input[0].stage_bytes,
            p.input[1].buffer + stage * p.input[1].stage_bytes};
}

// Every thread copies and computes. Other blocks on the multiprocessor fill the gaps.
template <class Stored, int INPUTS> struct SharedPipeline {
    Feeder<Stored, INPUTS> feeder;
    unsigned stage = 0, unfilled;

    __device__ explicit SharedPipeline(const box_parameters &p)
        : feeder(p, threadIdx.x), unfilled(p.stages) {
        feeder.build_tables(p, {threadIdx.x, blockDim.x});
    }

    // Waits for the next step's boxes. The first call runs `meanwhile` under their latency.
    template <class Work> __device__ Term acquire(const box_parameters &p, Work meanwhile) {
        const bool first = !feeder.started;
        if (feeder.has_more())
            __syncthreads();
#pragma unroll 1
        for (; unfilled; unfilled--) {
            if (feeder.has_more())
                feeder.feed(p, stage);
#if __CUDA_ARCH__ >= 800
            ptx_copy_commit();
#endif
            stage = stage + 1 == p.stages ? 0 : stage + 1;
        }
        if (first)
            meanwhile();
#if __CUDA_ARCH__ >= 800
        if (p.stages == 1)
            ptx_copy_wait<0>();
        else if (p.stages == 2)
            ptx_copy_wait<1>();
        else
            ptx_copy_wait<2>();
#endif
        __syncthreads();
        return stage_buffers(p, stage);
    }

    __device__ void release(const box_parameters &) {
        unfilled = 1;
    }

    __device__ void synchronize() const {
        __syncthreads();
    }
};

#if __CUDA_ARCH__ >= 800

// Four warps copy and eight compute, joined by two barriers a stage at the start of shared memory.
struct SplitPipeline {
    unsigned stage = 0, parity = 0;

    static __device__ unsigned filled(unsigned stage) {
        return ptx_shared_address(box_shared) + 16 * stage;
    }

    static __device__ unsigned emptied(unsigned stage) {
        return filled(stage) + 8;
    }

    static __device__ void build_barriers(const box_parameters &p) {
        if (threadIdx.x < p.stages) {
            ptx_barrier_init(filled(threadIdx.x), BOX_COPYING_THREADS);
            ptx_barrier_init(emptied(threadIdx.x), BOX_MAX_THREADS / 32);
        }
    }

    __device__ void advance(const box_parameters &p) {
        if (++stage == p.stages) {
            stage = 0;
            parity ^= 1;
        }
    }

    template <class Stored> __device__ void feed_all(const box_parameters &p, unsigned thread) {
        Feeder<Stored, 2> feeder(p, thread);
        const bool all_async = p.input[0].copy_bytes >= 4 && p.input[1].copy_bytes >= 4;
        for (unsigned fed = 0; feeder.has_more(); fed++) {
            if (fed >= p.stages)
                ptx_barrier_wait(emptied(stage), parity ^ 1);
            feeder.feed(p, stage);
            if (all_async) {
                ptx_barrier_arrive_after_copies(filled(stage));
            } else {
                wait_for_copies();
                ptx_barrier_arrive(filled(stage));
            }
            advance(p);
        }
        wait_for_copies();
    }

    static __device__ void wait_for_copies() {
        ptx_copy_commit();
        ptx_copy_wait<0>();
    }

    template <class Work> __device__ Term acquire(const box_parameters &p, Work) {
        ptx_barrier_wait(filled(stage), parity);
        return stage_buffers(p, stage);
    }

    __device__ void release(const box_parameters &p) {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            ptx_barrier_arrive(emptied(stage));
        advance(p);
    }

    __device__ void synchronize() const {
        ptx_sync_group(1, BOX_MAX_THREADS);
    }
};

#endif
