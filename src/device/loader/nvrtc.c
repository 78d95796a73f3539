#include "device/loader/nvrtc.h"

#include "base/error.h"
#include "base/integer.h"
#include "device/loader/library.h"
#include "device/loader/platform.h"

#include <dlfcn.h>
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

enum { MOST_ARCHITECTURES = 128 };

typedef struct architecture_list {
    int count, items[MOST_ARCHITECTURES];
} architecture_list;

static int version; /* 1209 for 12.9 */
static architecture_list known;
static const char *path;
static char identity_text[64];

/* The list is empty if the library cannot tell. */
static void read_architectures(const struct nvrtc_table *table, architecture_list *list) {
    if (!table->nvrtcGetNumSupportedArchs || !table->nvrtcGetSupportedArchs ||
        table->nvrtcGetNumSupportedArchs(&list->count) != 0 || list->count > MOST_ARCHITECTURES ||
        table->nvrtcGetSupportedArchs(list->items) != 0)
        list->count = 0;
}

static bool lists(const architecture_list *list, int architecture) {
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == architecture)
            return true;
    return false;
}

/* What to compile for, or 0. A cubin also runs on the later minor versions of its architecture. */
static int find_target(const architecture_list *list, int architecture) {
    int first_minor = architecture / 10 * 10;
    return lists(list, architecture) ? architecture : lists(list, first_minor) ? first_minor : 0;
}

typedef struct gpu_list {
    const int *architectures;
    int count;
} gpu_list;

/* One GPU that cannot be served counts for more than all that get an earlier minor version. */
static int shortfall(void *library, const void *needs) {
    const gpu_list *gpus = needs;
    struct nvrtc_table table = {0};
    *(void **)&table.nvrtcGetNumSupportedArchs = dlsym(library, "nvrtcGetNumSupportedArchs");
    *(void **)&table.nvrtcGetSupportedArchs = dlsym(library, "nvrtcGetSupportedArchs");
    architecture_list list;
    read_architectures(&table, &list);
    int total = 0;
    for (int i = 0; i < gpus->count; i++) {
        int target = find_target(&list, gpus->architectures[i]);
        total += target == 0 ? gpus->count + 1 : target != gpus->architectures[i];
    }
    return total;
}

static const char *what_to_install(int architecture) {
    if (architecture < OLDEST_OF_CUDA_13 && version >= 1300)
        return "CUDA 13 has dropped such GPUs, so install NVRTC 12.9 (pip install --upgrade "
               "nvidia-cuda-nvrtc-cu12)";
    if (version < 1209)
        return "install NVRTC 12.9 (pip install --upgrade nvidia-cuda-nvrtc-cu12), or with a "
               "driver of CUDA 13 the newest (pip install --upgrade nvidia-cuda-nvrtc)";
    return "install a newer NVRTC (pip install --upgrade nvidia-cuda-nvrtc)";
}

brim_status nvrtc_check_architecture(int architecture) {
    if (find_target(&known, architecture))
        return BRIM_OK;
    return fail(BRIM_ERROR_UNAVAILABLE, "NVRTC %d.%d (%s) cannot compile for sm_%d; %s",
                version / 100, version % 100, path, architecture, what_to_install(architecture));
}

bool nvrtc_matches(int architecture, int driver_version) {
    return lists(&known, architecture) &&
           version <= driver_version / 1000 * 100 + driver_version % 1000 / 10;
}

static const char *identity(void) {
    return identity_text;
}

static int run_compiler(nvrtc_program program, const compile_request *request) {
    const char **options = calloc((size_t)request->option_count + 2, sizeof *options);
    if (!options)
        return NVRTC_RESULT_OUT_OF_MEMORY;
    int target = find_target(&known, request->architecture);
    /* Hopper's warpgroup instructions exist only in its "a" target. */
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d%s",
             target ? target : request->architecture, request->architecture == 90 ? "a" : "");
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

brim_status nvrtc_load(int driver_version, const int *architectures, int count,
                       const cuda_compiler **compiler) {
    static const cuda_compiler table = {identity, compile};
    static const library_symbol symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)
                                                 NVRTC_SYMBOL(nvrtcGetErrorString, )};
    void *library;
    library_judge judge = {shortfall, &(gpu_list){architectures, count}};
    TRY(library_open_toolkit("nvrtc", "cuda_nvrtc", driver_version, &judge, &library));
    TRY(library_bind(library, "NVRTC", symbols, COUNT_OF(symbols), &nvrtc));
    int major = 0, minor = 0;
    nvrtc.nvrtcVersion(&major, &minor);
    version = major * 100 + minor;
    path = library_path(library);
    read_architectures(&nvrtc, &known);

    /* NVRTC opens its builtins library by name alone. In a wheel that works only if it is
     * loaded. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    TRY(library_open_beside(library, builtins));

    /* The version omits the patch release, so the identity also describes the library's file. */
    struct stat file = {0};
    stat(path, &file);
    snprintf(identity_text, sizeof identity_text, "NVRTC %d.%d (%lld bytes)", major, minor,
             (long long)file.st_size);
    *compiler = &table;
    return BRIM_OK;
}
