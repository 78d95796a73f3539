/* Copies between random layouts and types on each instruction set, against a loop over the
 * elements. Each array touches a forbidden page, and the gaps in the target must stay as they are.
 * BRIM_TEST_SCALE=10 runs ten times the copies. */
#include "contract/cpu/kernels/element.h"
#include "contract/cpu/run/copy.h"
#include "support/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COPIES = 6000, MOST_AXES = 5, MOST_ELEMENTS = 6000, ROOM = 1 << 20, GAP_BYTE = 0x55 };

static test_random source;

static int64_t between(int64_t low, int64_t high) {
    return test_random_between(&source, low, high);
}

static bool chance(double probability) {
    return test_random_chance(&source, probability);
}

/* ROOM bytes between two forbidden pages. */
static char *map_room(void) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *mapping = mmap(NULL, ROOM + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    CHECK_EQUAL(mprotect(mapping + page, ROOM, PROT_READ | PROT_WRITE), 0);
    return mapping + page;
}

static conversion draw_types(void) {
    brim_type half = (brim_type)between(BRIM_F16, BRIM_BF16);
    brim_type any = (brim_type)between(BRIM_F16, BRIM_C128);
    const conversion kinds[] = {{half, BRIM_F32, false},
                                {BRIM_F32, half, false},
                                {any, any, false},
                                {any, BRIM_C128, type_is_complex(any) && chance(0.5)}};
    return kinds[chance(0.9) ? between(0, 2) : 3];
}

/* Gives the axes their strides on one side, in their own order or in another. Returns the bytes
 * from the first element to the end of the last. */
static int64_t draw_strides(axis *axes, int count, int side, int size, bool shuffles) {
    int order[MOST_AXES] = {0}, kept = chance(0.3);
    for (int i = 0; i < count; i++) {
        int place = shuffles && i >= kept ? (int)between(kept, i) : i;
        order[i] = order[place];
        order[place] = i;
    }
    int64_t stride = size, bytes = size;
    for (int i = 0; i < count; i++) {
        axis *next = &axes[order[i]];
        next->stride[side] = stride += chance(0.15) ? size : 0;
        bytes += (next->extent - 1) * stride;
        stride *= next->extent;
    }
    return bytes;
}

static void draw_request(copy_request *request, int64_t bytes[2]) {
    axis axes[MOST_AXES];
    int count = 0;
    for (int64_t elements = 1, left = between(1, MOST_AXES); left > 0; left--) {
        int64_t extent = between(2, chance(0.5) ? 9 : chance(0.8) ? 70 : 600);
        if (elements * extent <= MOST_ELEMENTS) {
            elements *= extent;
            axes[count++] = (axis){.extent = extent};
        }
    }
    request->types = draw_types();
    request->converted_side = ONE_PHASE;
    bytes[SIDE_FROM] = draw_strides(axes, count, SIDE_FROM, type_size(request->types.from), true);
    bytes[SIDE_TO] = draw_strides(axes, count, SIDE_TO, type_size(request->types.to), false);
    CHECK(bytes[SIDE_FROM] <= ROOM && bytes[SIDE_TO] <= ROOM);
    request->shape.count = 0;
    for (int i = 0; i < count; i++)
        loop_nest_append(&request->shape, axes[i]);
}

/* Fills the source as it goes. */
static void copy_each_element(const copy_request *request, char *from, char *to) {
    const conversion *types = &request->types;
    for (int64_t i = loop_nest_points(&request->shape) - 1; i >= 0; i--) {
        int64_t in_from = 0, in_to = 0, rest = i;
        for (int j = 0; j < request->shape.count; j++) {
            const axis *next = &request->shape.axes[j];
            in_from += rest % next->extent * next->stride[SIDE_FROM];
            in_to += rest % next->extent * next->stride[SIDE_TO];
            rest /= next->extent;
        }
        double value = (double)between(-99999, 99999) / 64;
        element_store(from + in_from, 0, types->from, (brim_scalar){value, value + 1});
        element_store(to + in_to, 0, types->to,
                      element_load(from + in_from, 0, types->from, types->conjugate));
    }
}

static _Noreturn void fail_copy(const copy_request *request) {
    for (int i = 0; i < request->shape.count; i++) {
        const axis *next = &request->shape.axes[i];
        printf("  extent %" PRId64 ", strides %" PRId64 " and %" PRId64 "\n", next->extent,
               next->stride[SIDE_FROM], next->stride[SIDE_TO]);
    }
    FAIL("the copy from %s to %s is wrong with %s", brim_type_name(request->types.from),
         brim_type_name(request->types.to), request->isa->name);
}

static void every_copy_agrees_with_a_loop(void) {
    static const char *const sets[] = {"portable", "neon", "avx2", "avx512"};
    static copy_phase phase;
    const char *scale = getenv("BRIM_TEST_SCALE");
    char *sources = map_room(), *targets = map_room(), *wanted = map_room();
    const machine *cpu;
    CHECK_OK(machine_get(&cpu));
    source = test_random_start(0);
    for (int left = (int)(COPIES * (scale ? strtod(scale, NULL) : 1)); left > 0; left--) {
        copy_request request;
        int64_t bytes[2];
        draw_request(&request, bytes);
        bool at_end = chance(0.7);
        char *from = sources + (at_end ? ROOM - bytes[SIDE_FROM] : 0);
        char *to = targets + (at_end ? ROOM - bytes[SIDE_TO] : 0);
        memset(wanted, GAP_BYTE, (size_t)bytes[SIDE_TO]);
        copy_each_element(&request, from, wanted);
        for (int i = 0; i < COUNT_OF(sets); i++) {
            request.isa = instruction_set_named(sets[i]);
            if (!request.isa || request.isa->vector_bytes > cpu->isa->vector_bytes)
                continue;
            memset(to, GAP_BYTE, (size_t)bytes[SIDE_TO]);
            CHECK_EQUAL(copy_prepare(&request, &phase), 1);
            copy_run(&phase, from, to, &(background_io){.prefetch_due = INT64_MAX});
            if (memcmp(to, wanted, (size_t)bytes[SIDE_TO]) != 0)
                fail_copy(&request);
        }
    }
}

TEST_MAIN(TEST_CASE(every_copy_agrees_with_a_loop))
