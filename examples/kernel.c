/* One CUDA kernel, run unchanged on a GPU (`kernel cuda`) or on the simulator (`kernel sim`).
 * It sums a matrix's rows, and then, through other strides, its columns. */
#include <brim.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 5, COLUMNS = 1000, THREADS = 128 };

static const char SOURCE[] =
    "template <class T> __global__ void sum_rows(brim_view<const T, 2> matrix, T *sums) {\n"
    "    __shared__ T parts[32];\n"
    "    T sum = 0;\n"
    "    for (int64_t j = threadIdx.x; j < matrix.extents[1]; j += blockDim.x)\n"
    "        sum += matrix(blockIdx.x, j);\n"
    "    for (int distance = 16; distance > 0; distance /= 2)\n"
    "        sum += __shfl_down_sync(~0u, sum, distance);\n"
    "    if (threadIdx.x % 32 == 0)\n"
    "        parts[threadIdx.x / 32] = sum;\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x == 0) {\n"
    "        for (int warp = 1; warp < blockDim.x / 32; warp++)\n"
    "            sum += parts[warp];\n"
    "        sums[blockIdx.x] = sum;\n"
    "    }\n"
    "}\n";

static void check(brim_status status) {
    if (status != BRIM_OK) {
        fprintf(stderr, "%s\n", brim_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Sums ROWS rows of `length` elements on the device, and holds the sums against the host's. */
static void sum_rows(brim_device *device, brim_kernel *kernel, const double *on_host,
                     double *on_device, int64_t length, const int64_t strides[2]) {
    brim_stream *stream = brim_stream_default(device);
    double results[ROWS], *sums;
    check(brim_alloc(brim_device_pool(device), sizeof results, stream, (void **)&sums));

    brim_tensor matrix = {{BRIM_F64, 2, (int64_t[]){ROWS, length}, strides},
                          {.pointer = on_device}};
    brim_arg args[] = {brim_arg_tensor(&matrix), BRIM_POINTER(sums)};
    brim_launch_config config = {.grid = {1, {ROWS}}, .block = {1, {THREADS}}};
    check(brim_launch(kernel, &config, 2, args, stream));

    check(brim_copy(results, sums, sizeof results, stream));
    check(brim_free(brim_device_pool(device), sums, stream));
    check(brim_stream_synchronize(stream));
    for (int i = 0; i < ROWS; i++) {
        double expected = 0;
        for (int j = 0; j < length; j++)
            expected += on_host[i * strides[0] + j * strides[1]];
        printf(" %.0f", results[i]);
        if (results[i] != expected) {
            printf(", which should be %.0f\n", expected);
            exit(EXIT_FAILURE);
        }
    }
    printf("\n");
}

int main(int argc, char **argv) {
    brim_device *device;
    brim_kernel *kernel;
    check(brim_device_get(NULL, argc > 1 ? argv[1] : NULL, &device));
    check(brim_kernel_create(device, SOURCE, "sum_rows", NULL, &kernel));

    static double on_host[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        on_host[i] = i;
    double *on_device;
    check(brim_alloc(brim_device_pool(device), sizeof on_host, NULL, (void **)&on_device));
    check(brim_copy(on_device, on_host, sizeof on_host, brim_stream_default(device)));

    printf("the rows' sums:");
    sum_rows(device, kernel, on_host, on_device, COLUMNS, (int64_t[]){COLUMNS, 1});
    printf("the first columns' sums:");
    sum_rows(device, kernel, on_host, on_device, ROWS, (int64_t[]){1, COLUMNS});

    /* A launch needs a configuration. */
    if (brim_launch(kernel, NULL, 0, NULL, NULL) != BRIM_OK)
        printf("refused: %s\n", brim_last_error());

    check(brim_free(brim_device_pool(device), on_device, NULL));
    check(brim_kernel_destroy(kernel));
    return EXIT_SUCCESS;
}
