// Kernels that are right on any GPU. test_sim_builtins.c knows what each must give.
const unsigned ALL = 0xffffffff;

struct Odd {
    char letter;
    double values[40];
    short last;
};

__constant__ int weights[3] = {1, 100, 10000};
__device__ unsigned launches;

__global__ void indices(char first, const __grid_constant__ Odd odd, int *out, bool flag) {
    int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    int place = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[place] = first + odd.letter + odd.last + flag + (int)odd.values[thread % 40] +
                 weights[thread % 3] * place;
    if (place == 0)
        out[0] += 1000 * atomicAdd(&launches, 1);
}

template <class T, int N> struct Row { T items[N]; };

#define DYNAMIC extern __shared__ __align__(16)

// Reverses each block's values three times over, through each way to declare shared memory.
template <class T, int N> __global__ void __launch_bounds__(N, 1) reverse(T *values) {
    __shared__ Row<T, (N > 1 ? N : 1)> row, spare[2];
    static __shared__ volatile int offset;
    DYNAMIC unsigned char bytes[];
    T *dynamic = (T *)bytes, *own = values + blockIdx.x * N;
    auto mirror = [] { return offset - threadIdx.x; };
    if (threadIdx.x == 0)
        offset = N - 1;
    row.items[threadIdx.x] = own[threadIdx.x];
    __syncthreads();
    spare[1].items[mirror()] = row.items[threadIdx.x];
    __syncthreads();
    dynamic[mirror()] = spare[1].items[threadIdx.x];
    __syncthreads();
    own[threadIdx.x] = dynamic[mirror()];
}

__global__ void collectives(const int *in, int *out) {
    int lane = threadIdx.x % 32, value = in[threadIdx.x];
    out += 16 * threadIdx.x;
    out[0] = __shfl_sync(ALL, value, 11, 8);
    out[1] = __shfl_up_sync(ALL, value, 3, 16);
    out[2] = (int)__shfl_down_sync(ALL, (double)value, 5);
    out[3] = (int)__shfl_xor_sync(ALL, (long long)value, 12, 8);
    out[4] = __ballot_sync(ALL, value > 0);
    out[5] = __any_sync(ALL, value > 95) + 2 * __all_sync(ALL, value > -95);
    out[6] = __match_any_sync(ALL, value & 3);
    out[7] = __syncthreads_count(value > 0);
    if (lane % 2)
        out[8] = __shfl_sync(0xaaaaaaaa, value, 1);
    else
        out[8] = __ballot_sync(0x55555555, value > 0);
#if __CUDA_ARCH__ >= 800
    out[9] = __reduce_add_sync(ALL, value);
    out[10] = __reduce_min_sync(ALL, value);
    out[11] = __reduce_max_sync(ALL, (unsigned)value);
    out[12] = __reduce_xor_sync(ALL, (unsigned)value);
#endif
    if (threadIdx.x < 32)
        return;
    out[13] = __syncthreads_count(1);
}

struct Totals {
    int sum, least, lock, guarded;
    unsigned wrapped, bits;
    double real;
};

__global__ void atomics(const int *in, Totals *totals) {
    __shared__ int sum;
    int value = in[blockIdx.x * blockDim.x + threadIdx.x];
    __shared__ volatile int go;
    if (threadIdx.x == 0)
        sum = go = 0;
    __syncthreads();
    if (threadIdx.x == 69) // the others spin meanwhile
        go = 1;
    while (!go)
        ;
    for (int turn = 2; go < turn;)
        if (threadIdx.x == 0)
            go = turn;
    atomicAdd(&sum, value);
    atomicMin(&totals->least, value);
    atomicInc(&totals->wrapped, 99);
    atomicXor(&totals->bits, value);
    atomicAdd(&totals->real, value / 4.0);
    while (atomicCAS(&totals->lock, 0, 1) != 0)
        continue;
    int seen = *(volatile int *)&totals->guarded;
    __nanosleep(1);
    *(volatile int *)&totals->guarded = seen + 1;
    __threadfence();
    atomicExch(&totals->lock, 0);
    __syncthreads();
    if (threadIdx.x == 0)
        atomicAdd(&totals->sum, sum);
}

// With a and b as the test gives them, each result differs from its neighbours.
__global__ void intrinsics(unsigned a, unsigned b, double x, long long *whole, double2 *real) {
    unsigned long long wide = (unsigned long long)a << 32 | b;
    long long results[] = {__popc(a),
                           __ffs(b),
                           __clz(b),
                           __brev(a),
                           __umulhi(a, b),
                           __mulhi(a, b),
                           (long long)__umul64hi(wide, 1ull << 40),
                           __byte_perm(a, b, 0x0437),
                           __funnelshift_l(a, b, 36),
                           __float_as_uint(__ldg(&real->x)),
                           __double2hiint(x),
                           __double2int_rn(x),
                           __float2int_rz(1e20f * (float)x),
                           __double2int_rz(sqrt(-x)),
                           __float2int_rz(sqrtf(-(float)x)),
                           min((int)a, 3),
                           max(a, 3),
                           (long long)sizeof(sqrt((float)x)),
                           alignof(double2) + alignof(float4) + alignof(int2) + alignof(uint3)};
    memcpy(whole, results, sizeof results);
    int exponent;
    double s, c;
    sincospi(x, &s, &c);
    __stcs(real, make_double2(fma(x, x, 1.0), rsqrt(x * 1.6)));
    real[1] = make_double2(s, c);
    real[2].x = frexp(x, &exponent);
    real[2].y = exponent + __hiloint2double(0x3fe00000, 0);
}

#if __CUDA_ARCH__ >= 800

// Every third piece is zeroed. Groups are waited for one at a time. Prefixes come last.
__global__ void copies(const int4 *in, int4 *out) {
    __shared__ alignas(16) int words[3][64][4];
    auto stage = (int4(*)[64])words;
    int t = threadIdx.x;
    const int *from = (const int *)&in[t];
    auto to = [&](int i) { return ptx_shared_address(&stage[i][t]); };
    ptx_copy_async<16>(to(0), from, t % 3 != 0);
    ptx_copy_commit();
    for (int i = 0; i < 2; i++)
        ptx_copy_async<8>(to(1) + 8 * i, from + 2 * i, t % 3 != 0);
    ptx_copy_commit();
    for (int i = 0; i < 4; i++)
        ptx_copy_async<4>(to(2) + 4 * i, from + i, t % 3 != 0);
    ptx_copy_commit();
    ptx_copy_wait<2>();
    out[t] = stage[0][t];
    ptx_copy_wait<1>();
    out[64 + t] = stage[1][t];
    ptx_copy_wait<0>();
    __syncthreads();
    out[128 + 63 - t] = stage[2][63 - t];
    ptx_copy_prefix_async<16>(to(0), from, t % 9 * 2, false);
    ptx_copy_commit();
    ptx_copy_wait<0>();
    out[192 + t] = stage[0][t];
}

// Four warps copy rows of 128 through two stages, and four others sum each column.
__global__ void __launch_bounds__(256, 1) pipeline(const int *in, int rows, int *out) {
    __shared__ int stage[2][128], sums[128];
    __shared__ unsigned long long full[2], empty[2];
    int t = threadIdx.x % 128, sum = 0;
    if (threadIdx.x < 2) {
        ptx_barrier_init(ptx_shared_address(&full[t]), 128);
        ptx_barrier_init(ptx_shared_address(&empty[t]), 128);
    }
    __syncthreads();
    for (int row = 0; row < rows; row++) {
        int s = row % 2, parity = row / 2 % 2;
        if (threadIdx.x < 128) {
            ptx_barrier_wait(ptx_shared_address(&empty[s]), parity ^ 1);
            ptx_copy_async<4>(ptx_shared_address(&stage[s][t]), &in[row * 128 + t], true);
            ptx_barrier_arrive_after_copies(ptx_shared_address(&full[s]));
        } else {
            ptx_barrier_wait(ptx_shared_address(&full[s]), parity);
            sum += stage[s][127 - t];
            ptx_barrier_arrive(ptx_shared_address(&empty[s]));
        }
    }
    if (threadIdx.x >= 128) {
        sums[127 - t] = sum;
        ptx_sync_group(1, 128);
        out[t] = sums[t];
    }
    __syncthreads();
}

// Small whole numbers, exactly.
__device__ unsigned pack(bool bfloat, int low, int high) {
    auto bits = [&](int value) {
        unsigned word = __float_as_uint((float)value);
        unsigned half = (word >> 16 & 0x8000) | (((word & 0x7fffffff) >> 13) - (112 << 10));
        return bfloat ? word >> 16 : value ? half : 0;
    };
    return bits(low) | bits(high) << 16;
}

// Three products of 16 x 8, each added to its own element numbers: f64 over K = 4, f16 and bf16.
__global__ void products(const int (*a)[16], const int (*b)[8], double (*out)[16][8]) {
    int g = threadIdx.x / 4, t = threadIdx.x % 4;
    double wide[4] = {0, 1, 2, 3}, column[2] = {(double)a[g][t], (double)a[g + 8][t]};
    ptx_mma_f64(wide, column, b[t][g]);
    for (int kind = 0; kind < 3; kind++) {
        float narrow[4] = {0, 1, 2, 3};
        unsigned left[4], right[2];
        for (int i = 0; i < 4; i++) {
            int row = g + i % 2 * 8, k = 2 * t + i / 2 * 8;
            left[i] = pack(kind == 2, a[row][k], a[row][k + 1]);
            right[i / 2] = pack(kind == 2, b[k][g], b[k + 1][g]);
        }
        if (kind == 2)
            ptx_mma_bf16(narrow, left, right);
        else
            ptx_mma_f16(narrow, left, right);
        for (int i = 0; i < 4; i++)
            out[kind][g + i / 2 * 8][2 * t + i % 2] = (kind ? narrow[i] : wide[i]) - i;
    }
}

#endif
