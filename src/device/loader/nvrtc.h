/* NVRTC as a cuda_compiler. It needs no GPU and no driver. */
#ifndef BRIM_DEVICE_LOADER_NVRTC_H
#define BRIM_DEVICE_LOADER_NVRTC_H

#include "device/api/tables.h"

#include <stdbool.h>

typedef struct nvrtc_program_state *nvrtc_program;

enum { NVRTC_RESULT_OUT_OF_MEMORY = 1 };

/* X(exported symbol, parameters). All return an nvrtcResult. */
// clang-format off
#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion, (int *major, int *minor)) \
    X(nvrtcGetNumSupportedArchs, (int *count)) \
    X(nvrtcGetSupportedArchs, (int *architectures)) \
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

/* Loads the installed NVRTC that best serves GPUs of these architectures, though it may serve none.
 * Not thread-safe, and not to be called again after it has succeeded. `driver_version` is as
 * library_open_toolkit() takes it. */
brim_status nvrtc_load(int driver_version, const int *architectures, int count,
                       const cuda_compiler **compiler);

/* The rest are about the one that is loaded. */

/* Fails, and says what to install, unless it can compile for such a GPU. */
brim_status nvrtc_check_architecture(int architecture);

/* Whether it knows that very architecture, and is no newer than the driver. If not, its cubins
 * should still load, but only by NVIDIA's rules of compatibility, which have exceptions. */
bool nvrtc_matches(int architecture, int driver_version);

#endif
