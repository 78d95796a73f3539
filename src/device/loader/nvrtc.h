/* NVRTC as a cuda_compiler. It needs no GPU and no driver. */
#ifndef BRIM_DEVICE_LOADER_NVRTC_H
#define BRIM_DEVICE_LOADER_NVRTC_H

#include "device/api/tables.h"

typedef struct nvrtc_program_state *nvrtc_program;

enum { NVRTC_RESULT_OUT_OF_MEMORY = 1 };

/* X(exported symbol, parameters). All return an nvrtcResult. */
// clang-format off
#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion, (int *major, int *minor)) \
    X(nvrtcCreateProgram, \
      (nvrtc_program *program, const char *source, const char *name, int header_count, \
       const char *const *headers, const char *const *header_names)) \
    X(nvrtcDestroyProgram, (nvrtc_program *program)) \
    X(nvrtcAddNameExpression, (nvrtc_program program, const char *expression)) \
    X(nvrtcCompileProgram, (nvrtc_program program, int count, const char *const *options)) \
    X(nvrtcGetProgramLogSize, (nvrtc_program program, size_t *bytes)) \
    X(nvrtcGetProgramLog, (nvrtc_program program, char *log)) \
    X(nvrtcGetCUBINSize, (nvrtc_program program, size_t *bytes)) \
    X(nvrtcGetCUBIN, (nvrtc_program program, char *cubin)) \
    X(nvrtcGetLoweredName, (nvrtc_program program, const char *expression, const char **symbol))
// clang-format on

/* Not thread-safe, and not to be called again after it has succeeded. `driver_version` is as
 * library_open_toolkit() takes it. */
brim_status nvrtc_load(int driver_version, const cuda_compiler **compiler);

#endif
