/* The sweep finds each kind of mistake, when it is planted on a path that only a failure takes. */
#include "faults/sweep.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef enum mistake {
    NONE,
    LEAKS_MEMORY,
    LEAKS_MAPPING,
    LEAKS_DESCRIPTOR,
    LEAKS_FILE,
    LEAKS_BLOCK,
    LEAKS_BUFFER,
    LEAKS_EVENT,
    CHANGES_INPUT,
    ANSWERS_WRONGLY,
    RELABELS,
    SWALLOWS,
    REPORTS_THE_SECOND,
    STAYS_BROKEN,
    CRASHES,
    HANGS,
    MISTAKE_COUNT
} mistake;

static const char *const complaints[MISTAKE_COUNT] = {
    [LEAKS_MEMORY] = "77 bytes from malloc have leaked",
    [LEAKS_MAPPING] = "a mapping of 4096 bytes has leaked",
    [LEAKS_DESCRIPTOR] = "a descriptor has leaked",
    [LEAKS_FILE] = "a temporary file is left",
    [LEAKS_BLOCK] = "77 bytes of a pool's blocks have leaked",
    [LEAKS_BUFFER] = "a buffer has leaked",
    [LEAKS_EVENT] = "1 events",
    [CHANGES_INPUT] = "an input has changed",
    [ANSWERS_WRONGLY] = "the answer is wrong",
    [RELABELS] = "not the first error",
    [SWALLOWS] = "swallowed",
    [REPORTS_THE_SECOND] = "not the first error",
    [STAYS_BROKEN] = "fails again",
    [CRASHES] = "crashes",
    [HANGS] = "hangs"};

static void copy_input(const trial *given, double *outputs) {
    outputs[0] = given->inputs[0];
}

static void open_device(trial *self) {
    CHECK_OK(trial_open(self));
}

static void leak(trial *self, mistake planted) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/temporary", self->folder);
    CUevent event;
    if (planted == LEAKS_MEMORY)
        *(void **)self->state = malloc(77);
    else if (planted == LEAKS_MAPPING)
        CHECK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    else if (planted == LEAKS_DESCRIPTOR)
        CHECK(open("/dev/null", O_RDONLY) >= 0);
    else if (planted == LEAKS_FILE)
        CHECK(close(open(path, O_WRONLY | O_CREAT, 0600)) == 0);
    else if (planted == LEAKS_BLOCK)
        CHECK_OK(brim_alloc(self->device->pool, 77, NULL, self->state));
    else if (planted == LEAKS_BUFFER)
        CHECK_OK(brim_buffer_create(self->context, 1, &(brim_buffer){0}));
    else if (planted == LEAKS_EVENT)
        CHECK(self->device->driver->cuCtxSetCurrent(self->device->context) == 0 &&
              self->device->driver->cuEventCreate(&event, 0) == 0);
}

static brim_status stumble(trial *self, mistake planted, brim_status status) {
    leak(self, planted);
    switch (planted) {
    case CHANGES_INPUT:
        self->inputs[1]++;
        return status;
    case ANSWERS_WRONGLY:
        self->outputs[0]++;
        return BRIM_OK;
    case RELABELS:
        return fail(BRIM_ERROR_OUT_OF_MEMORY, "the host is out of memory");
    case SWALLOWS:
        return BRIM_OK;
    case REPORTS_THE_SECOND:
        TRY(DRIVER(self->device, cuDeviceGetCount, &(int){0}));
        return status;
    case STAYS_BROKEN:
        *(bool *)self->state = true;
        return status;
    case CRASHES:
        raise(SIGKILL);
        return status;
    case HANGS:
        pause();
        return status;
    default:
        return status;
    }
}

static brim_status work(trial *self) {
    mistake planted = *(const mistake *)self->variant;
    if (planted == STAYS_BROKEN && *(bool *)self->state)
        return fail(BRIM_ERROR_ARGUMENT, "it is broken");
    self->outputs[0] = self->inputs[0];
    int version;
    brim_status status = DRIVER(self->device, cuDriverGetVersion, &version);
    return status == BRIM_OK ? status : stumble(self, planted, status);
}

static brim_status clean_up(trial *self, brim_status status) {
    (void)self;
    return status;
}

static void each_planted_mistake_is_found(void) {
    for (mistake planted = NONE; planted < MISTAKE_COUNT; planted++) {
        flow subject = {.name = "a planted mistake",
                        .variant = &planted,
                        .state_bytes = sizeof(void *),
                        .input_count = 2,
                        .output_count = 1,
                        .reference = copy_input,
                        .set_up = open_device,
                        .work = work,
                        .clean_up = clean_up,
                        .telling_call = "cuDriverGetVersion"};
        const char *complaint = sweep_for_complaint(&subject, planted == HANGS ? 1 : 300);
        if (planted == NONE ? complaint != NULL
                            : !complaint || !strstr(complaint, complaints[planted]))
            FAIL("mistake %d gave: %s", (int)planted, complaint ? complaint : "no complaint");
    }
}

TEST_MAIN(TEST_CASE(each_planted_mistake_is_found))
