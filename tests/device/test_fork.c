/* A forked child gets a clear error from a GPU that its parent had started, and keeps the CPU. */
#include "runtime/context.h"
#include "support/check.h"

#include <brim.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 120 };

static brim_device *gpu, *cpu;
static brim_kernel *kernel;
static brim_stream *stream;
static int *on_gpu;

static void run_in_child(void (*body)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        body();
        _exit(0);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static void use_the_cpu(void) {
    int from = 7, *to;
    CHECK_OK(brim_device_get(NULL, "cpu", &cpu));
    CHECK_OK(brim_alloc(brim_device_pool(cpu), sizeof *to, NULL, (void **)&to));
    CHECK_OK(brim_copy(to, &from, sizeof from, brim_stream_default(cpu)));
    CHECK_EQUAL(*to, 7);
    CHECK_OK(brim_free(brim_device_pool(cpu), to, NULL));
}

static void start_the_gpu(void) {
    CHECK_OK(brim_device_get(NULL, test_device_name(), &gpu));
    CHECK_OK(brim_device_synchronize(gpu));
}

static void the_cpu_starts_no_gpu(void) {
    use_the_cpu();
    CHECK(!platform_get(PLATFORM_CUDA)->driver && !platform_get(PLATFORM_SIM)->driver);
    run_in_child(start_the_gpu);
}

static atomic_bool stop;

static void *keep_locating(void *devices) {
    for (brim_device *found; !stop;)
        CHECK_OK(device_set_locate(devices, &found, &found));
    return NULL;
}

static void a_fork_during_a_look_up_does_not_hang(void) {
    device_set *devices;
    pthread_t thread;
    CHECK_OK(context_devices(NULL, &devices));
    CHECK_EQUAL(pthread_create(&thread, NULL, keep_locating, devices), 0);
    for (int i = 0; i < 50; i++)
        run_in_child(use_the_cpu);
    stop = true;
    pthread_join(thread, NULL);
}

static brim_status add_one(void) {
    return brim_forall(kernel, 1, 1, (brim_arg[]){BRIM_POINTER(on_gpu)}, stream);
}

static void meet_the_fork_error(void) {
    brim_device *device;
    int count;
    CHECK_ERROR(add_one(), BRIM_ERROR_FORKED, "spawn");
    CHECK_ERROR(brim_stream_synchronize(stream), BRIM_ERROR_FORKED, "spawn");
    CHECK_ERROR(brim_device_get(NULL, test_device_name(), &device), BRIM_ERROR_FORKED, "spawn");
    CHECK_ERROR(brim_device_count(NULL, test_device_name(), &count), BRIM_ERROR_FORKED, "spawn");
    CHECK_ERROR(brim_kernel_destroy(kernel), BRIM_ERROR_FORKED, "spawn");
    CHECK_ERROR(brim_stream_destroy(stream), BRIM_ERROR_FORKED, "spawn");
    use_the_cpu();
    CHECK_ERROR(brim_copy(&count, on_gpu, sizeof count, brim_stream_default(cpu)),
                BRIM_ERROR_FORKED, "spawn");
}

static void the_child_is_told_and_the_parent_goes_on(void) {
    int value = 40;
    start_the_gpu();
    CHECK_OK(brim_stream_create(gpu, &stream));
    CHECK_OK(brim_kernel_create(gpu, "__global__ void add(int *x) { if (threadIdx.x == 0) ++*x; }",
                                "add", NULL, &kernel));
    CHECK_OK(brim_alloc(brim_device_pool(gpu), sizeof value, stream, (void **)&on_gpu));
    CHECK_OK(brim_copy(on_gpu, &value, sizeof value, stream));
    CHECK_OK(add_one());

    pthread_mutex_lock(&gpu->platform->open_lock);
    pthread_mutex_lock(&gpu->platform->load_lock);
    run_in_child(meet_the_fork_error);
    pthread_mutex_unlock(&gpu->platform->load_lock);
    pthread_mutex_unlock(&gpu->platform->open_lock);

    CHECK_OK(add_one());
    CHECK_OK(brim_copy(&value, on_gpu, sizeof value, stream));
    CHECK_OK(brim_stream_synchronize(stream));
    CHECK_EQUAL(value, 42);
    CHECK_OK(brim_free(brim_device_pool(gpu), on_gpu, stream));
    CHECK_OK(brim_kernel_destroy(kernel));
    CHECK_OK(brim_stream_destroy(stream));
}

TEST_MAIN(TEST_CASE(the_cpu_starts_no_gpu), TEST_CASE(a_fork_during_a_look_up_does_not_hang),
          TEST_CASE(the_child_is_told_and_the_parent_goes_on))
