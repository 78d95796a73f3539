/* The bare tables of the device under test, and short ways to use them. */
#ifndef BRIM_TESTS_SIM_RIG_H
#define BRIM_TESTS_SIM_RIG_H

#include "base/integer.h"
#include "device/loader/platform.h"
#include "support/check.h"

#include <brim/sim.h>

enum { UNIT = 2 << 20 }; /* of mapping */

typedef struct test_rig {
    platform *platform;
    CUcontext context; /* device 0's */
    int architecture;
} test_rig;

extern test_rig rig;
extern const cuda_driver *cu;

/* Makes device 0 current. A simulator is first configured afresh, with a seed that follows from
 * the test's and from that of `options`. */
void rig_start_with(brim_sim_options options);
void rig_start(void);

const char *rig_describe(CUresult result);

#define CHECK_RESULT(call, expected)                                                               \
    do {                                                                                           \
        CUresult check_result = (call);                                                            \
        if (check_result != (expected))                                                            \
            FAIL("%s gave %d, not %d (%s)", #call, check_result, (expected),                       \
                 rig_describe(check_result));                                                      \
    } while (0)
#define CHECK_CU(call) CHECK_RESULT(call, CUDA_SUCCESS)

/* The context must have faulted with `code`, and a description that holds each string given. */
#define CHECK_FAULT(code, ...)                                                                     \
    rig_check_fault(__FILE__, __LINE__, code, (const char *const[]){__VA_ARGS__, NULL})
void rig_check_fault(const char *file, int line, CUresult code, const char *const *phrases);

CUstream rig_stream(unsigned flags);
CUevent rig_event(void);
CUdeviceptr rig_allocate(size_t bytes);

/* These wait, and use the legacy stream. */
CUdeviceptr rig_upload(const void *host, size_t bytes);
void rig_download(void *host, CUdeviceptr from, size_t bytes);
int rig_byte_at(CUdeviceptr address);

CUmemGenericAllocationHandle rig_create(size_t bytes);
void rig_grant(CUdeviceptr address, size_t bytes, int ordinal, int flags);

/* `option` may be NULL. */
brim_status rig_compile(const char *source, const char *entry, const char *option,
                        compile_result *result);
CUfunction rig_kernel(const char *source, const char *entry);

#define LAUNCH(function, blocks, threads, shared_bytes, ...)                                       \
    cu->cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, NULL,                  \
                       (void *[]){__VA_ARGS__}, NULL)

#endif
