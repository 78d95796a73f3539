/* A fresh pool for each test, and work that shows whether its memory is sound. */
#ifndef BRIM_TESTS_POOL_FIXTURE_H
#define BRIM_TESTS_POOL_FIXTURE_H

#include "pool/state.h"
#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>

#define KIB ((size_t)1 << 10)
#define GIB ((size_t)1 << 30)

typedef enum pool_kind { POOL_USUAL, POOL_UNMAPPED, POOL_PINNED } pool_kind;

typedef struct fixture {
    brim_context *context;
    brim_device *device;
    brim_pool *pool;
} fixture;

bool on_sim(void);
bool on_cpu(void);

/* On the simulator the device has `memory` bytes. Any other gets that as its limit. 0 leaves both
 * as they are. Blocks are packed everywhere, since these tests count bytes. */
fixture fixture_open(pool_kind kind, size_t memory);

/* Validates the pool, destroys the context, and on the simulator checks that nothing leaked. */
void fixture_close(fixture *f);

/* Runs a test once for each kind of pool that the device has. */
void for_each_kind(void (*test)(pool_kind kind));

brim_pool_statistics statistics(const fixture *f);
brim_sim_resources sim_resources(void);
brim_stream *new_stream(const fixture *f);

/* These fail the test if the call fails. */
void *take(const fixture *f, size_t bytes, brim_stream *stream);
void give(const fixture *f, void *pointer, brim_stream *stream);

/* Makes a driver call with the device's context current, and requires it to succeed. */
#define CHECK_DRIVER(device, function, ...)                                                        \
    do {                                                                                           \
        CUcontext check_previous;                                                                  \
        CHECK_OK(device_enter(device, &check_previous));                                           \
        CHECK_OK(device_leave(device, check_previous, DRIVER(device, function, __VA_ARGS__)));     \
    } while (0)

/* A stream as other libraries bring it. The test destroys its handle. */
brim_stream new_borrowed_stream(const fixture *f);

/* Queues a memset. */
void fill(const fixture *f, void *pointer, size_t bytes, int value, brim_stream *stream);

/* Makes the stream fall behind the others. The simulator's streams always do. */
void delay(const fixture *f, brim_stream *stream);

/* A copy of a block, queued now and checked later. */
typedef struct reading {
    const fixture *fixture;
    unsigned char *bytes;
    size_t size;
} reading;

reading read_later(const fixture *f, const void *pointer, size_t bytes, brim_stream *stream);

/* Waits for the device, and requires every byte to be `value`. */
void expect_reading(reading copy, int value);

void expect_bytes(const unsigned char *bytes, size_t size, int value);

/* Frees every other of `count` new blocks of `bytes`, and leaves the rest in `blocks`. */
void fragment(const fixture *f, void **blocks, int count, size_t bytes, brim_stream *stream);

#endif
