// Kernels with one mistake each, chosen at run time so that they are compiled only once.
struct Pair {
    double first, second, third;
};

__device__ __attribute__((noinline)) Pair make_pair(int value) {
    return {1.0 * value, 2, 3};
}

__global__ void stray(mistake kind, char *data, int offset) {
    __shared__ __align__(16) char fixed[64];
    __shared__ unsigned long long barrier;
    extern __shared__ char dynamic[];
    switch (kind) {
    case GLOBAL_READ:
        fixed[0] = data[offset];
        break;
    case GLOBAL_WRITE:
        *(int *)(data + offset) = 1;
        break;
    case STRUCT_RESULT:
        *(Pair *)(data + offset) = make_pair(offset);
        break;
    case LIBRARY_COPY:
        memcpy(data + offset, fixed, 23);
        break;
    case VECTOR_READ: {
        double2 pair = *(double2 *)(data + offset);
        fixed[0] = pair.x + pair.y > 0;
        break;
    }
    case ATOMIC:
        atomicAdd((int *)(data + offset), 1);
        break;
    case STATIC_SHARED:
        fixed[offset] = 1;
        break;
    case DYNAMIC_SHARED:
        dynamic[offset] = 1;
        break;
    case ASYNC_SOURCE:
        ptx_copy_async<16>(ptx_shared_address(fixed), data + offset, true);
        break;
    case ASYNC_TARGET:
        ptx_copy_async<16>(ptx_shared_address(fixed) + offset, data, true);
        break;
    case DIVISION:
        fixed[0] = 100 / offset;
        break;
    case ASSERTION:
        assert(offset > 0);
        break;
    case PRINTING:
        printf("%d %.1f %s\n", offset, 0.5f, data + offset);
        break;
    case SPLIT_BARRIER:
        if (threadIdx.x == 40)
            __syncwarp();
        __syncthreads();
        break;
    case LONELY_MBARRIER:
        if (threadIdx.x == 0)
            ptx_barrier_init(ptx_shared_address(&barrier), blockDim.x + 1);
        __syncthreads();
        [[fallthrough]];
    case RAW_MBARRIER:
        ptx_barrier_arrive(ptx_shared_address(&barrier));
        ptx_barrier_wait(ptx_shared_address(&barrier), 0);
        break;
    case SPIN_ON_BLOCK:
        if (threadIdx.x == 0)
            atomicAdd((unsigned *)data, 1);
        while (atomicAdd((unsigned *)data, 0) < gridDim.x)
            continue;
        break;
    case FOREIGN_MASK:
        __syncwarp(1);
        break;
    default:
        break;
    }
}

// Passes two rows of 64 through shared memory. Each thread must end with the sum of a column.
__global__ void racy(mistake kind, const int *in, int *out) {
    __shared__ int row[64], sums[64];
    int t = threadIdx.x;
    if (kind != NO_INITIAL_VALUE)
        sums[t] = 0;
    for (int i = 0; i < 2; i++) {
        ptx_copy_async<4>(ptx_shared_address(&row[63 - t]), &in[64 * i + 63 - t], true);
        ptx_copy_commit();
        if (kind != NO_COPY_WAIT)
            ptx_copy_wait<0>();
        if (kind != NO_BARRIER)
            __syncthreads();
        sums[t] += row[t];
        if (kind != NO_BARRIER_BEFORE_REUSE)
            __syncthreads();
    }
    __syncthreads();
    row[t ^ 1] = sums[t];
    if (kind != NO_WARP_BARRIER)
        __syncwarp();
    out[t ^ 1] = row[t];
}
