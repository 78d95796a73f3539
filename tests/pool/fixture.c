#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

bool on_sim(void) {
    return strcmp(test_device_name(), "sim") == 0;
}

bool on_cpu(void) {
    return strcmp(test_device_name(), "cpu") == 0;
}

fixture fixture_open(pool_kind kind, size_t memory) {
    if (on_sim()) {
        test_random random = test_random_start(memory);
        brim_sim_options options = {.size = sizeof options,
                                    .memory = memory ? memory : 80 * GIB,
                                    .seed = test_random_bits(&random),
                                    .no_mapping = kind == POOL_UNMAPPED};
        CHECK_OK(brim_sim_configure(&options));
    }
    fixture f;
    /* Keeps CUDA's context, which is slow to make, from one test to the next. */
    if (!on_sim())
        CHECK_OK(brim_device_get(NULL, test_device_name(), &f.device));
    CHECK_OK(brim_context_create(&f.context));
    CHECK_OK(brim_device_get(f.context, test_device_name(), &f.device));
    f.pool = kind == POOL_PINNED ? brim_device_pinned_pool(f.device) : brim_device_pool(f.device);
    if (kind == POOL_UNMAPPED && !on_sim())
        f.pool->source = SOURCE_DEVICE;
    if (!on_sim() || kind == POOL_PINNED)
        CHECK_OK(brim_pool_set_limit(f.pool, memory));
    return f;
}

void fixture_close(fixture *f) {
    CHECK_OK(pool_validate(f->pool));
    CHECK_OK(brim_context_destroy(f->context));
    if (on_sim())
        CHECK_EQUAL(sim_resources().total, 0);
}

void for_each_kind(void (*test)(pool_kind kind)) {
    test(POOL_USUAL);
    if (!on_cpu()) {
        test(POOL_UNMAPPED);
        test(POOL_PINNED);
    }
}

brim_pool_statistics statistics(const fixture *f) {
    brim_pool_statistics counts = {.size = sizeof counts};
    CHECK_OK(brim_pool_query(f->pool, &counts));
    return counts;
}

brim_sim_resources sim_resources(void) {
    brim_sim_resources resources = {.size = sizeof resources};
    CHECK_OK(brim_sim_live(&resources));
    return resources;
}

brim_stream *new_stream(const fixture *f) {
    brim_stream *stream;
    CHECK_OK(brim_stream_create(f->device, &stream));
    return stream;
}

void *take(const fixture *f, size_t bytes, brim_stream *stream) {
    void *pointer = NULL;
    CHECK_OK(brim_alloc(f->pool, bytes, stream, &pointer));
    CHECK(pointer && (uintptr_t)pointer % 256 == 0);
    return pointer;
}

void give(const fixture *f, void *pointer, brim_stream *stream) {
    CHECK_OK(brim_free(f->pool, pointer, stream));
}

brim_stream new_borrowed_stream(const fixture *f) {
    CUstream handle;
    CUcontext previous;
    brim_stream stream;
    CHECK_DRIVER(f->device, cuStreamCreate, &handle, CU_STREAM_NON_BLOCKING);
    CHECK_OK(device_enter(f->device, &previous));
    CHECK_OK(device_leave(f->device, previous, stream_borrow(f->device, handle, &stream)));
    return stream;
}

static brim_stream *or_default(const fixture *f, brim_stream *stream) {
    return stream ? stream : brim_stream_default(f->device);
}

void fill(const fixture *f, void *pointer, size_t bytes, int value, brim_stream *stream) {
    if (on_cpu() || f->pool->source == SOURCE_PINNED)
        memset(pointer, value, bytes);
    else
        CHECK_DRIVER(f->device, cuMemsetD8Async, (CUdeviceptr)pointer, (unsigned char)value, bytes,
                     or_default(f, stream)->handle);
}

static void doze(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

void delay(const fixture *f, brim_stream *stream) {
    if (on_sim())
        brim_sim_stall(true);
    else if (!on_cpu())
        CHECK_DRIVER(f->device, cuLaunchHostFunc, or_default(f, stream)->handle, doze, NULL);
}

/* Into pinned memory, or the copy would wait for its stream. */
reading read_later(const fixture *f, const void *pointer, size_t bytes, brim_stream *stream) {
    void *copy;
    if (on_cpu())
        CHECK((copy = malloc(bytes)));
    else
        CHECK_DRIVER(f->device, cuMemHostAlloc, &copy, bytes, 0);
    CHECK_OK(brim_copy(copy, pointer, bytes, or_default(f, stream)));
    return (reading){f, copy, bytes};
}

void expect_bytes(const unsigned char *bytes, size_t size, int value) {
    if (size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0))
        return;
    size_t at = 0;
    while (bytes[at] == value)
        at++;
    FAIL("byte %zu of %zu is %d, not %d", at, size, bytes[at], value);
}

void expect_reading(reading copy, int value) {
    CHECK_OK(brim_device_synchronize(copy.fixture->device));
    expect_bytes(copy.bytes, copy.size, value);
    if (on_cpu())
        free(copy.bytes);
    else
        CHECK_DRIVER(copy.fixture->device, cuMemFreeHost, copy.bytes);
}

void fragment(const fixture *f, void **blocks, int count, size_t bytes, brim_stream *stream) {
    for (int i = 0; i < count; i++)
        blocks[i] = take(f, bytes, stream);
    for (int i = 0; i < count; i += 2) {
        give(f, blocks[i], stream);
        blocks[i] = NULL;
    }
}
