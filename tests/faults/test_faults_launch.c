/* A user's kernel under every failure: compiled, stored on disk, found there again, and launched.
 */
#include "faults/sweep.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROWS = 3, COLUMNS = 4, COUNT = ROWS * COLUMNS };

static const char SOURCE[] =
    "template <class T> __global__ void scale(const T *x, const int64_t *rows, T *y) {"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;"
    "    if (i >= 12) return;"
    "    int64_t at = rows[i / 4] + i % 4;"
    "    y[at] = FACTOR * x[at];"
    "}";

typedef struct state {
    brim_kernel *kernel;
    brim_subtensors *rows;
    brim_buffer x, y;
} state;

static void triple(const trial *given, double *outputs) {
    for (int i = 0; i < COUNT; i++)
        outputs[i] = 3 * given->inputs[i];
}

/* The old entry is too large to stay. */
static void fill_cache(trial *self) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/brim-0123456789abcdef.kernel", self->folder);
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, 8 << 20) == 0 &&
          futimens(file, (struct timespec[2]){0}) == 0 && close(file) == 0);
    setenv("BRIM_CACHE_DIR", self->folder, 1);
    setenv("BRIM_CACHE_LIMIT", "4M", 1);
}

static brim_status launch(trial *self) {
    state *own = self->state;
    brim_kernel_options options = {sizeof options, .signature = self->variant,
                                   .compiler_options = (const char *[]){"-DFACTOR=3", "-w", NULL}};
    brim_tensor x = {{BRIM_F64, 2, (int64_t[]){ROWS, COLUMNS}, NULL}, {.pointer = self->inputs}};
    TRY(trial_open(self));
    if (!own->kernel)
        TRY(brim_kernel_create(self->device, SOURCE, "scale", &options, &own->kernel));
    if (!own->rows)
        TRY(brim_subtensors_create(&x, 1, (int[]){1}, &own->rows));
    if (!own->x.record)
        TRY(brim_buffer_wrap(self->context, self->inputs, sizeof(double[COUNT]), &own->x));
    if (!own->y.record)
        TRY(brim_buffer_wrap(self->context, self->outputs, sizeof(double[COUNT]), &own->y));
    brim_arg args[] = {brim_arg_buffer(BRIM_ARG_F64, own->x, BRIM_READ),
                       brim_arg_offsets(own->rows),
                       brim_arg_buffer(BRIM_ARG_F64, own->y, BRIM_WRITE)};
    brim_launch_config config = {{1, {ROWS}}, {1, {COLUMNS}}, 0};
    TRY(self->variant ? brim_launch(own->kernel, &config, 3, args, NULL)
                      : brim_forall(own->kernel, COUNT, 3, args, NULL));
    void *pointer;
    TRY(brim_buffer_acquire(own->y, BRIM_READ, NULL, &pointer));
    return brim_buffer_release(own->y, NULL);
}

static brim_status clean_up(trial *self, brim_status status) {
    state *own = self->state;
    CLEAN_UP(status, brim_kernel_destroy(own->kernel));
    CLEAN_UP(status, brim_buffer_destroy(own->x));
    CLEAN_UP(status, brim_buffer_destroy(own->y));
    brim_subtensors_destroy(own->rows);
    return status;
}

static flow launch_flow(const char *name, const char *signature, void (*set_up)(trial *),
                        const char *telling_call) {
    return (flow){.name = name,
                  .variant = signature,
                  .state_bytes = sizeof(state),
                  .input_count = COUNT,
                  .output_count = COUNT,
                  .reference = triple,
                  .set_up = set_up,
                  .work = launch,
                  .clean_up = clean_up,
                  .telling_call = telling_call,
                  .cached_constants = 1};
}

static void a_generic_kernel_is_compiled_and_stored(void) {
    flow subject = launch_flow("a first launch", NULL, fill_cache, "unlinkat");
    sweep(&subject);
}

static void launch_beforehand(trial *self) {
    trial earlier = *self;
    earlier.state = &(state){0};
    fill_cache(self);
    CHECK_OK(clean_up(&earlier, launch(&earlier)));
    CHECK_OK(brim_context_destroy(earlier.context));
}

static void a_declared_kernel_comes_from_the_disk(void) {
    flow subject =
        launch_flow("a launch from the disk cache", "const double *, const int64_t *, double *",
                    launch_beforehand, "futimens");
    sweep(&subject);
}

TEST_MAIN(TEST_CASE(a_generic_kernel_is_compiled_and_stored),
          TEST_CASE(a_declared_kernel_comes_from_the_disk))
