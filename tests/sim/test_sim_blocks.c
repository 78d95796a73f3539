/* Work is held to the pool's blocks that were live when it was queued. */
#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>

enum { BYTES = 1024, MIB = 1 << 20 };

static const char SOURCE[] = "__global__ void poke(char *first, char *second, long at) {"
                             "    *second = 1;"
                             "    first[at] = 2;"
                             "}\n";

static struct {
    brim_context *context;
    brim_device *device;
    brim_pool *pool;
    brim_stream *stream;
    brim_kernel *kernel;
    char *spare;
} rig;

static char *take(size_t bytes) {
    void *pointer;
    CHECK_OK(brim_alloc(rig.pool, bytes, rig.stream, &pointer));
    return pointer;
}

static void give(char *block) {
    CHECK_OK(brim_free(rig.pool, block, rig.stream));
}

typedef enum pool_kind { MAPPED, UNMAPPED, PINNED, POOL_KINDS } pool_kind;

static void begin(pool_kind kind, size_t limit) {
    brim_sim_options options = {.size = sizeof options, .no_mapping = kind == UNMAPPED};
    brim_kernel_options declared = {sizeof declared, .signature = "char *, char *, long"};
    CHECK_OK(brim_sim_configure(&options));
    CHECK_OK(brim_context_create(&rig.context));
    CHECK_OK(brim_device_get(rig.context, "sim", &rig.device));
    CHECK_OK(brim_stream_create(rig.device, &rig.stream));
    CHECK_OK(brim_kernel_create(rig.device, SOURCE, "poke", &declared, &rig.kernel));
    rig.pool = kind == PINNED ? brim_device_pinned_pool(rig.device) : brim_device_pool(rig.device);
    CHECK_OK(brim_pool_set_limit(rig.pool, limit));
    rig.spare = take(1);
}

static void poke(char *block, char *neighbour, long at) {
    brim_arg args[] = {BRIM_POINTER(block), BRIM_POINTER(neighbour), BRIM_VALUE(at)};
    brim_launch_config one = {.grid = {1, {1}}, .block = {1, {1}}};
    CHECK_OK(brim_launch(rig.kernel, &one, 3, args, rig.stream));
}

static void touch(char *block, long at) {
    poke(block, rig.spare, at);
}

/* With no `phrase`, the queued work must succeed. */
static void end(const char *phrase) {
    if (phrase)
        CHECK_ERROR(brim_stream_synchronize(rig.stream), BRIM_ERROR_DEVICE_LOST,
                    "kernel poke, block", "write of 1 bytes", phrase);
    else
        CHECK_OK(brim_stream_synchronize(rig.stream));
    CHECK_OK(brim_sim_configure(NULL));
    CHECK_OK(brim_kernel_destroy(rig.kernel));
    CHECK_OK(brim_stream_destroy(rig.stream));
    CHECK_OK(brim_context_destroy(rig.context));
}

static void a_kernel_cannot_run_into_the_next_block(void) {
    static const struct {
        size_t bytes;
        long at;
        const char *phrase;
    } cases[] = {
        {BYTES, BYTES - 1, NULL},
        {BYTES, BYTES, "0 bytes past the end of a pool's block of 1024 bytes"},
        {BYTES, -1, "1 bytes before a pool's block of 1024 bytes"},
        {400, 400, "0 bytes past the end of a pool's block of 400 bytes"},
        {0, 0, "0 bytes past the end of a pool's block of 0 bytes"},
        {(size_t)2 * MIB, 2L * MIB + 7, "7 bytes past the end of a pool's block of 2097152"}};
    for (pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
            begin(kind, 0);
            char *block = take(cases[i].bytes);
            poke(block, take(BYTES), cases[i].at);
            end(cases[i].phrase);
        }
    }
}

static void a_pool_with_a_limit_packs_its_blocks_and_still_checks_them(void) {
    begin(MAPPED, (size_t)2 * MIB);
    char *first = take(BYTES), *second = take(BYTES - 1);
    CHECK(second == first + BYTES);
    poke(second, first, BYTES - 1);
    end("0 bytes past the end of a pool's block of 1023 bytes");
}

static void a_freed_block_serves_only_the_work_queued_before(void) {
    for (pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        for (int late = 0; late < 2; late++) {
            begin(kind, 0);
            char *block = take(BYTES);
            touch(block, 5);
            give(block);
            if (late)
                touch(block, 8);
            /* Its next owner excuses nothing. */
            CHECK(take(BYTES) == block || kind == PINNED);
            end(late ? "8 bytes into a pool's freed block of 1024 bytes" : NULL);
        }
    }
}

static void a_stitched_block_has_bounds_too(void) {
    const size_t piece = (size_t)2 * MIB;
    begin(MAPPED, 5 * piece);
    give(rig.spare);
    char *blocks[5];
    for (int i = 0; i < 5; i++)
        blocks[i] = take(piece);
    rig.spare = blocks[0];
    give(blocks[1]);
    give(blocks[3]);
    char *stitched = take(2 * piece - 3);
    brim_pool_statistics counts = {.size = sizeof counts};
    CHECK_OK(brim_pool_query(rig.pool, &counts));
    CHECK(counts.remaps > 0);
    touch(stitched, 2 * (long)piece - 4);
    CHECK_OK(brim_stream_synchronize(rig.stream));
    touch(stitched, 2 * (long)piece - 3);
    end("0 bytes past the end of a pool's block of 4194301 bytes");
}

static void a_copy_is_refused(void) {
    static char host[BYTES + 1];
    begin(MAPPED, 0);
    char *block = take(BYTES);
    CHECK_ERROR(brim_copy(block, host, BYTES + 1, rig.stream), BRIM_ERROR_DRIVER,
                "running off the end of, a pool's block of 1024 bytes");
    CHECK_OK(brim_copy(host, block, BYTES, rig.stream));
    give(block);
    CHECK_ERROR(brim_copy(host, block, BYTES, rig.stream), BRIM_ERROR_DRIVER, "freed block");
    end(NULL);
}

/* Many versions of the map are alive at once, and each keeps its own blocks. */
static void random_lives_raise_no_false_alarm(void) {
    enum { SLOTS = 64 };
    test_random random = test_random_start(0);
    char *blocks[SLOTS] = {0};
    begin(MAPPED, 0);
    for (int step = 0; step < 3000; step++) {
        char **slot = &blocks[test_random_between(&random, 0, SLOTS - 1)];
        long bytes = test_random_between(&random, 1, 20000);
        give(*slot);
        *slot = take((size_t)bytes);
        touch(*slot, bytes - 1);
    }
    end(NULL);
}

TEST_MAIN(TEST_CASE(a_kernel_cannot_run_into_the_next_block),
          TEST_CASE(a_pool_with_a_limit_packs_its_blocks_and_still_checks_them),
          TEST_CASE(a_freed_block_serves_only_the_work_queued_before),
          TEST_CASE(a_stitched_block_has_bounds_too), TEST_CASE(a_copy_is_refused),
          TEST_CASE(random_lives_raise_no_false_alarm))
