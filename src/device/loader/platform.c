#include "device/loader/platform.h"

#include "base/error.h"
#include "base/integer.h"
#include "device/loader/library.h"
#include "device/loader/nvrtc.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#define DRIVER_SYMBOL(field, symbol, parameters) {#symbol, offsetof(cuda_driver, field)},
#define GEMM_SYMBOL(field, symbol, parameters) {#symbol, offsetof(cuda_gemm, field)},

static bool process_has_cuda(void);

static brim_status load_cuda(platform *self) {
    static const library_symbol symbols[] = {CUDA_DRIVER_FUNCTIONS(DRIVER_SYMBOL)};
    static cuda_driver driver;
    /* A failure is remembered, since the search is slow. But another library may yet load it. */
    static bool absent;
    library_search search = {0};
    if (!absent || process_has_cuda())
        library_try(&search, "libcuda.so.1");
    absent = !search.library && search.status == BRIM_OK;
    if (absent)
        return fail(BRIM_ERROR_UNAVAILABLE,
                    "no NVIDIA driver is installed: libcuda.so.1 is not on the library path");
    if (!search.library)
        return library_blocked(&search, "the NVIDIA driver");
    TRY(library_bind(search.library, "the NVIDIA driver", symbols, COUNT_OF(symbols), &driver));
    *(void **)&driver.cuStreamGetCtx_v2 = dlsym(search.library, "cuStreamGetCtx_v2");
    self->driver = &driver;
    return BRIM_OK;
}

static brim_status load_sim(platform *self) {
    static const library_symbol symbol = {"brim_sim_tables", 0};
    void *library;
    const cuda_tables *(*get_tables)(void);
    TRY(library_open_sibling(BRIM_SIM_FILE, &library));
    TRY(library_bind(library, "the simulator", &symbol, 1, &get_tables));
    const cuda_tables *tables = get_tables();
    self->compiler = tables->compiler;
    self->gemm = tables->gemm;
    self->checker = tables->checker;
    self->driver = tables->driver;
    return BRIM_OK;
}

static platform platforms[PLATFORM_COUNT] = {
    {"cuda", load_cuda, .load_lock = PTHREAD_MUTEX_INITIALIZER,
     .open_lock = PTHREAD_MUTEX_INITIALIZER},
    {"sim", load_sim, .load_lock = PTHREAD_MUTEX_INITIALIZER,
     .open_lock = PTHREAD_MUTEX_INITIALIZER},
};

/* What the last walk over the process's libraries saw. */
static struct {
    /* Held across a fork, or a child could inherit the dynamic loader's lock from a walk. */
    pthread_mutex_t lock;
    unsigned long long loads;
    bool saw_cuda;
} walk = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void before_fork(void) {
    pthread_mutex_lock(&walk.lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&walk.lock);
}

static void after_fork_in_child(void) {
    after_fork();
    for (int i = 0; i < PLATFORM_COUNT; i++) {
        platforms[i].in_child = true;
        platforms[i].forked = platforms[i].started;
        pthread_mutex_init(&platforms[i].load_lock, NULL);
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

platform *platform_get(int index) {
    return &platforms[index];
}

static brim_status load_locked(platform *self, brim_status (*load)(platform *)) {
    pthread_mutex_lock(&self->load_lock);
    brim_status status = load(self);
    pthread_mutex_unlock(&self->load_lock);
    return status;
}

static brim_status load_driver(platform *self) {
    return self->driver ? BRIM_OK : self->load(self);
}

brim_status platform_fork_error(const platform *self) {
    return fail(BRIM_ERROR_FORKED,
                "%s was started before this process was forked, so its GPUs cannot be used here; "
                "start child processes with spawn instead of fork, or use the CPU",
                self->kind);
}

/* The CUresults after which, by cuda.h, the context cannot be used again. */
static bool is_fatal(CUresult result) {
    static const CUresult fatal[] = {226, 700, 702, 710, 714, 715, 716,
                                     717, 718, 719, 721, 810, 911};
    for (int i = 0; i < COUNT_OF(fatal); i++)
        if (result == fatal[i])
            return true;
    return false;
}

brim_status platform_driver_error(const platform *self, const char *subject, CUresult result,
                                  const char *call) {
    const cuda_driver *driver = self->driver;
    const char *name, *meaning;
    if (driver->cuGetErrorName(result, &name) != CUDA_SUCCESS)
        name = "an unnamed error";
    if (driver->cuGetErrorString(result, &meaning) != CUDA_SUCCESS)
        meaning = "the driver does not explain it";
    bool fatal = is_fatal(result);
    brim_status status = result == CUDA_ERROR_OUT_OF_MEMORY ? BRIM_ERROR_OUT_OF_MEMORY
                         : fatal                            ? BRIM_ERROR_DEVICE_LOST
                                                            : BRIM_ERROR_DRIVER;
    (void)fail(status, "%s: %s gave %s (%d): %s%s", subject, call, name, result, meaning,
               fatal ? "; the fault may be an earlier kernel's, and the device is now unusable"
                     : "");
    error_set_driver_code(result);
    return status;
}

static brim_status start_error(const platform *self, CUresult result) {
    /* cuInit's answer in the child of a process in which any library had called it. */
    if (result == CUDA_ERROR_NOT_INITIALIZED) {
        brim_status status = platform_fork_error(self);
        error_set_driver_code(result);
        return status;
    }
    if (result == CUDA_ERROR_STUB_LIBRARY) {
        (void)fail(BRIM_ERROR_UNAVAILABLE,
                   "libcuda.so.1 is the CUDA toolkit's stub, not a driver; take its stubs folder "
                   "off the library path");
        error_set_driver_code(result);
        return BRIM_ERROR_UNAVAILABLE;
    }
    brim_status status = platform_driver_error(self, self->kind, result, "cuInit");
    status = status == BRIM_ERROR_DRIVER ? BRIM_ERROR_UNAVAILABLE : status;
    error_set_status(status);
    return status;
}

brim_status platform_start(platform *self, int *count) {
    *count = 0;
    if (self->forked)
        return platform_fork_error(self);
    if (!self->driver)
        TRY(load_locked(self, load_driver));
    const cuda_driver *driver = self->driver;
    /* Set first, so that a fork during cuInit counts. */
    bool was_started = atomic_exchange(&self->started, true);
    CUresult result = driver->cuInit(0);
    if (result != CUDA_SUCCESS) {
        self->started = was_started;
        return start_error(self, result);
    }
    self->started = true;
    result = driver->cuDeviceGetCount(count);
    if (result != CUDA_SUCCESS)
        return platform_driver_error(self, self->kind, result, "cuDeviceGetCount");
    if (*count == 0)
        return fail(BRIM_ERROR_UNAVAILABLE, "the %s driver sees no GPU", self->kind);
    return BRIM_OK;
}

/* Stops at once unless a library has been loaded since the last walk. */
static int visit_library(struct dl_phdr_info *library, size_t size, void *loads_before) {
    (void)size;
    if (library->dlpi_adds == *(unsigned long long *)loads_before)
        return 1;
    walk.loads = library->dlpi_adds;
    walk.saw_cuda |= strncmp(basename(library->dlpi_name), "libcuda.so", strlen("libcuda.so")) == 0;
    return 0;
}

static bool process_has_cuda(void) {
    pthread_mutex_lock(&walk.lock);
    unsigned long long loads_before = walk.loads;
    dl_iterate_phdr(visit_library, &loads_before);
    bool saw_cuda = walk.saw_cuda;
    pthread_mutex_unlock(&walk.lock);
    return saw_cuda;
}

/* Any library may have loaded CUDA, but only Brim gives out simulated memory. */
bool platform_is_in_process(const platform *self) {
    return self->driver || (self == &platforms[PLATFORM_CUDA] && process_has_cuda());
}

brim_status platform_loaded_driver(platform *self, const cuda_driver **driver) {
    *driver = NULL;
    if (!self->driver && platform_is_in_process(self))
        TRY(load_locked(self, load_driver));
    *driver = self->driver;
    return BRIM_OK;
}

/* The driver's CUDA version, which limits the toolkit's. It is 0 if there is no driver. */
static brim_status driver_version(const platform *self, int *version) {
    const cuda_driver *driver = self->driver;
    *version = 0;
    CUresult result = driver ? driver->cuDriverGetVersion(version) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_STUB_LIBRARY)
        return BRIM_OK;
    return platform_driver_error(self, self->kind, result, "cuDriverGetVersion");
}

brim_status platform_architecture(const platform *self, int ordinal, int *architecture) {
    const cuda_driver *driver = self->driver;
    CUdevice gpu;
    int major, minor;
    CUresult result = driver->cuDeviceGet(&gpu, ordinal);
    if (result != CUDA_SUCCESS)
        return platform_driver_error(self, self->kind, result, "cuDeviceGet");
    result =
        driver->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu);
    if (result == CUDA_SUCCESS)
        result =
            driver->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu);
    if (result != CUDA_SUCCESS)
        return platform_driver_error(self, self->kind, result, "cuDeviceGetAttribute");
    *architecture = major * 10 + minor;
    return BRIM_OK;
}

/* What the toolkit's libraries have to serve. */
typedef struct toolkit_needs {
    int driver_version;
    int count, architectures[64];
} toolkit_needs;

/* A card that is too old for Brim's kernels is left out, unless all are. */
static brim_status find_needs(const platform *self, toolkit_needs *needs) {
    int gpus = 0, too_old = 0;
    needs->count = 0;
    TRY(driver_version(self, &needs->driver_version));
    CUresult result =
        self->started && !self->forked ? self->driver->cuDeviceGetCount(&gpus) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        return platform_driver_error(self, self->kind, result, "cuDeviceGetCount");
    for (int i = 0; i < gpus && i < COUNT_OF(needs->architectures); i++) {
        int architecture = 0;
        TRY(platform_architecture(self, i, &architecture));
        if (architecture < OLDEST_ARCHITECTURE)
            too_old = architecture;
        else
            needs->architectures[needs->count++] = architecture;
    }
    if (too_old && needs->count == 0)
        needs->architectures[needs->count++] = too_old;
    return BRIM_OK;
}

/* The rest are for CUDA alone: the simulator's tables all come with its driver. */
static brim_status load_compiler(platform *self) {
    if (self->compiler)
        return BRIM_OK;
    const cuda_compiler *compiler;
    toolkit_needs needs;
    TRY(find_needs(self, &needs));
    int version = needs.driver_version;
    brim_status status = nvrtc_load(version, needs.architectures, needs.count, &compiler);
    if (status == BRIM_ERROR_UNAVAILABLE && version / 1000 == 12)
        return fail_within(status, "a driver of CUDA 12.%d needs NVRTC 12", version % 1000 / 10);
    TRY(status);
    self->compiler = compiler;
    return BRIM_OK;
}

/* cuBLAS 13 has dropped the GPUs before sm_75. Any version serves those newer than itself. */
static brim_status open_cublas(platform *self, void **library) {
    enum { CUDA_12 = 12000 };
    toolkit_needs needs;
    TRY(find_needs(self, &needs));
    int dropped = 0;
    for (int i = 0; i < needs.count; i++)
        dropped += needs.architectures[i] < OLDEST_OF_CUDA_13;
    if (dropped > 0) {
        brim_status status = library_open_toolkit("cublas", "cublas", CUDA_12, NULL, library);
        if (status == BRIM_ERROR_UNAVAILABLE && dropped == needs.count)
            return fail_within(status, "sm_%d needs cuBLAS 12", needs.architectures[0]);
        if (status != BRIM_ERROR_UNAVAILABLE)
            return status;
    }
    return library_open_toolkit("cublas", "cublas", needs.driver_version, NULL, library);
}

static brim_status load_gemm(platform *self) {
    static const library_symbol symbols[] = {CUBLAS_FUNCTIONS(GEMM_SYMBOL)};
    static cuda_gemm gemm;
    if (self->gemm)
        return BRIM_OK;
    void *library;
    TRY(open_cublas(self, &library));
    TRY(library_bind(library, "cuBLAS", symbols, COUNT_OF(symbols), &gemm));
    self->cublas_major = strstr(library_path(library), "libcublas.so.13") ? 13 : 12;
    self->gemm = &gemm;
    return BRIM_OK;
}

brim_status platform_compiler(platform *self, const cuda_compiler **compiler) {
    if (!self->compiler)
        TRY(load_locked(self, load_compiler));
    *compiler = self->compiler;
    return BRIM_OK;
}

brim_status platform_compiler_for(platform *self, int architecture,
                                  const cuda_compiler **compiler) {
    TRY(platform_compiler(self, compiler));
    return self == &platforms[PLATFORM_CUDA] ? nvrtc_check_architecture(architecture) : BRIM_OK;
}

brim_status platform_gemm(platform *self, const cuda_gemm **gemm) {
    if (!self->gemm)
        TRY(load_locked(self, load_gemm));
    *gemm = self->gemm;
    return BRIM_OK;
}
