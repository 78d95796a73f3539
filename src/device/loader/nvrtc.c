#include "device/loader/nvrtc.h"

#include "base/error.h"
#include "base/integer.h"
#include "device/loader/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator takes none
#define NVRTC_FIELD(symbol, parameters) int(*symbol) parameters;
#define NVRTC_SYMBOL(symbol, parameters) {#symbol, offsetof(struct nvrtc_table, symbol)},

static struct nvrtc_table {
    NVRTC_FUNCTIONS(NVRTC_FIELD)
    const char *(*nvrtcGetErrorString)(int result);
} nvrtc;

static int version; /* 1209 for 12.9 */
static char identity_text[64];

static const char *identity(void) {
    return identity_text;
}

static int run_compiler(nvrtc_program program, const compile_request *request) {
    const char **options = calloc((size_t)request->option_count + 2, sizeof *options);
    if (!options)
        return NVRTC_RESULT_OUT_OF_MEMORY;
    /* Hopper's warpgroup instructions exist only in its "a" target. */
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d%s", request->architecture,
             request->architecture == 90 ? "a" : "");
    int count = 0;
    options[count++] = architecture;
    /* NVRTC's own cache would start the driver. */
    if (version >= 1209)
        options[count++] = "--no-cache";
    for (int i = 0; i < request->option_count; i++)
        options[count++] = request->options[i];
    int code = nvrtc.nvrtcCompileProgram(program, count, options);
    free(options);
    return code;
}

static char *copy_log(nvrtc_program program) {
    size_t bytes;
    if (nvrtc.nvrtcGetProgramLogSize(program, &bytes) != 0 || bytes <= 1)
        return NULL;
    char *log = calloc(bytes, 1);
    if (log)
        nvrtc.nvrtcGetProgramLog(program, log);
    return log;
}

static int copy_code(nvrtc_program program, const char *entry, compile_result *result) {
    const char *symbol;
    int code = nvrtc.nvrtcGetLoweredName(program, entry, &symbol);
    if (code == 0)
        code = nvrtc.nvrtcGetCUBINSize(program, &result->image_size);
    if (code != 0)
        return code;
    result->symbol = strdup(symbol);
    result->image = malloc(result->image_size + 1);
    if (!result->symbol || !result->image)
        return NVRTC_RESULT_OUT_OF_MEMORY;
    return nvrtc.nvrtcGetCUBIN(program, result->image);
}

static brim_status compile(const compile_request *request, compile_result *result) {
    *result = (compile_result){0};
    nvrtc_program program;
    int code = nvrtc.nvrtcCreateProgram(&program, request->source, "brim.cu", 0, NULL, NULL);
    if (code == 0) {
        code = nvrtc.nvrtcAddNameExpression(program, request->entry);
        if (code == 0)
            code = run_compiler(program, request);
        result->log = copy_log(program);
        if (code == 0)
            code = copy_code(program, request->entry, result);
        nvrtc.nvrtcDestroyProgram(&program);
    }
    if (code == 0)
        return BRIM_OK;
    if (!result->log)
        result->log = strdup(nvrtc.nvrtcGetErrorString(code));
    return code == NVRTC_RESULT_OUT_OF_MEMORY ? BRIM_ERROR_OUT_OF_MEMORY : BRIM_ERROR_COMPILE;
}

brim_status nvrtc_load(int driver_version, const cuda_compiler **compiler) {
    static const cuda_compiler table = {identity, compile};
    static const library_symbol symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)
                                                 NVRTC_SYMBOL(nvrtcGetErrorString, )};
    void *library;
    TRY(library_open_toolkit("nvrtc", "cuda_nvrtc", driver_version, &library));
    TRY(library_bind(library, "NVRTC", symbols, COUNT_OF(symbols), &nvrtc));
    int major = 0, minor = 0;
    nvrtc.nvrtcVersion(&major, &minor);
    version = major * 100 + minor;

    /* NVRTC opens its builtins library by name alone. In a wheel that works only if it is
     * loaded. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    TRY(library_open_beside(library, builtins));

    /* The version omits the patch release, so the identity also describes the library's file. */
    struct stat file = {0};
    stat(library_path(library), &file);
    snprintf(identity_text, sizeof identity_text, "NVRTC %d.%d (%lld bytes)", major, minor,
             (long long)file.st_size);
    *compiler = &table;
    return BRIM_OK;
}
