/* The three tables, filled from the same lists as the real ones. */
#include "device/api/tables.h"

#include "compiler/compile.h"
#include "driver/call.h"
#include "driver/green.h"
#include "driver/memory/blocks.h"

#define ENTRY_POINT_FIELD(field, symbol, parameters) field,

static const cuda_driver driver = {CUDA_DRIVER_FUNCTIONS(ENTRY_POINT_FIELD)
                                       CUDA_LATER_FUNCTIONS(ENTRY_POINT_FIELD)};
static const cuda_gemm gemm = {CUBLAS_FUNCTIONS(ENTRY_POINT_FIELD)};
static const cuda_compiler compiler = {.identity = compiler_identity, .compile = compile_kernel};

const cuda_tables *brim_sim_tables(void) {
    static const cuda_tables tables = {&driver,         &compiler,      &gemm,
                                       &blocks_checker, call_intercept, green_create};
    return &tables;
}
