/* A name stays text in the timeline, whatever it holds. */
#include "support/check.h"
#include "timing/timeline.h"

#include <brim.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void names_stay_text(void) {
    int file = memfd_create("timeline", 0);
    char path[32], written[1024] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    CHECK_OK(timeline_open(path));
    CHECK_OK(timeline_span(1, 2, "\"},{\"\\\n%s \xc3\xa9", 0, 0));
    CHECK(read(file, written, sizeof written - 1) > 0);
    CHECK(strstr(written, "\"name\":\"\\u0022},{\\u0022\\u005c\\u000a%s \xc3\xa9\",\"tid\":2,"));
}

/* A kernel's name is the only one that a user gives. Being ASCII, it can be cut anywhere. */
static void a_kernels_name_is_ascii(void) {
    brim_device *gpu;
    brim_kernel *kernel;
    CHECK_OK(brim_device_get(NULL, "sim", &gpu));
    for (int byte = 0x80; byte <= 0xff; byte++)
        CHECK_ERROR(brim_kernel_create(gpu, "", (char[]){'k', (char)byte, 0}, NULL, &kernel),
                    BRIM_ERROR_ARGUMENT, "offset 1");
}

TEST_MAIN(TEST_CASE(names_stay_text), TEST_CASE(a_kernels_name_is_ascii))
