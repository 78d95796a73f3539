/* The three tables through which all GPU code reaches CUDA, or the simulator in its place. */
#ifndef BRIM_DEVICE_TABLES_H
#define BRIM_DEVICE_TABLES_H

#include "device/cublas.h"
#include "device/cuda.h"

#include <brim/status.h>

typedef struct compile_request {
    const char *source; /* whole, with #line directives where the log should name a file */
    /* A C++ constant expression for the one kernel wanted, such as "scale" or "axpy<float>". */
    const char *entry;
    const char *const *options; /* as NVRTC takes them; the architecture is not among them */
    int option_count;
    int architecture; /* 90 for sm_90 */
} compile_request;

/* The caller frees each with free(), after a failure too. */
typedef struct compile_result {
    void *image; /* for cuModuleLoadData; holds the source's __device__ constants unchanged */
    size_t image_size;
    char *symbol; /* for cuModuleGetFunction */
    char *log;    /* may be NULL */
} compile_result;

typedef struct cuda_compiler {
    /* Its name and version: differs whenever the same request could give another image. */
    const char *(*identity)(void);
    /* Sets no message: a failure's cause is in the log. Thread-safe. */
    brim_status (*compile)(const compile_request *request, compile_result *result);
} cuda_compiler;

typedef struct cuda_tables {
    const cuda_driver *driver;
    const cuda_compiler *compiler;
    const cuda_gemm *gemm;
} cuda_tables;

/* What libbrim_sim.so exports for libbrim.so alone. It starts nothing. */
const cuda_tables *brim_sim_tables(void);

#endif
