#include "sim/rig.h"

#include "kernel/compile/compile.h"

#include <stdlib.h>
#include <string.h>

test_rig rig;
const cuda_driver *cu;

static int attribute(int which) {
    int value;
    CHECK_CU(cu->cuDeviceGetAttribute(&value, which, 0));
    return value;
}

void rig_start_with(brim_sim_options options) {
    bool simulated = strcmp(test_device_name(), "sim") == 0;
    test_random random = test_random_start(options.seed);
    options.size = sizeof options;
    options.seed = test_random_bits(&random);
    if (simulated)
        CHECK_EQUAL(brim_sim_configure(&options), BRIM_OK);
    if (!cu) {
        int count;
        rig.platform = platform_get(simulated ? PLATFORM_SIM : PLATFORM_CUDA);
        CHECK_OK(platform_start(rig.platform, &count));
        cu = rig.platform->driver;
        CHECK_CU(cu->cuDevicePrimaryCtxRetain(&rig.context, 0));
    }
    CHECK_CU(cu->cuCtxSetCurrent(rig.context));
    rig.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

void rig_start(void) {
    rig_start_with((brim_sim_options){0});
}

const char *rig_describe(CUresult result) {
    const char *text = NULL;
    cu->cuGetErrorString(result, &text);
    return text ? text : "no description";
}

void rig_check_fault(const char *file, int line, CUresult code, const char *const *phrases) {
    CUresult result = cu->cuCtxSynchronize();
    const char *text = rig_describe(result);
    if (result != code)
        check_fail(file, line, "got %d, not %d (%s)", result, code, text);
    for (; *phrases; phrases++)
        if (!strstr(text, *phrases))
            check_fail(file, line, "\"%s\" is not in: %s", *phrases, text);
}

CUstream rig_stream(unsigned flags) {
    CUstream stream;
    CHECK_CU(cu->cuStreamCreate(&stream, flags));
    return stream;
}

CUevent rig_event(void) {
    CUevent event;
    CHECK_CU(cu->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUdeviceptr rig_allocate(size_t bytes) {
    CUdeviceptr pointer;
    CHECK_CU(cu->cuMemAlloc(&pointer, bytes));
    return pointer;
}

CUdeviceptr rig_upload(const void *host, size_t bytes) {
    CUdeviceptr pointer = rig_allocate(bytes);
    CHECK_CU(cu->cuMemcpyAsync(pointer, (uintptr_t)host, bytes, NULL));
    CHECK_CU(cu->cuStreamSynchronize(NULL));
    return pointer;
}

void rig_download(void *host, CUdeviceptr from, size_t bytes) {
    CHECK_CU(cu->cuMemcpyAsync((uintptr_t)host, from, bytes, NULL));
    CHECK_CU(cu->cuStreamSynchronize(NULL));
}

int rig_byte_at(CUdeviceptr address) {
    unsigned char byte = 0;
    rig_download(&byte, address, 1);
    return byte;
}

CUmemGenericAllocationHandle rig_create(size_t bytes) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle;
    CHECK_CU(cu->cuMemCreate(&handle, bytes, &properties, 0));
    return handle;
}

void rig_grant(CUdeviceptr address, size_t bytes, int ordinal, int flags) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, ordinal}, flags};
    CHECK_CU(cu->cuMemSetAccess(address, bytes, &access, 1));
}

brim_status rig_compile(const char *source, const char *entry, const char *option,
                        compile_result *result) {
    const cuda_compiler *compiler;
    CHECK_OK(platform_compiler(rig.platform, &compiler));
    const char *options[] = {"--std=c++17", option};
    compile_request request = {source, entry, options, option ? 2 : 1, rig.architecture, NULL};
    *result = (compile_result){0};
    return compiler->compile(&request, result);
}

CUfunction rig_kernel(const char *source, const char *entry) {
    compile_result code;
    if (rig_compile(source, entry, NULL, &code) != BRIM_OK)
        FAIL("%s does not compile:\n%s", entry, code.log);
    CUmodule module;
    CUfunction function;
    CHECK_CU(cu->cuModuleLoadData(&module, code.image));
    CHECK_CU(cu->cuModuleGetFunction(&function, module, code.symbol));
    compile_result_free(&code);
    return function;
}
