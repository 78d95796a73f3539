/* PyTorch's memory snapshot: a pickle, protocol 2, of dicts, lists, strings and integers. The
 * viewer reads only binary opcodes. Each stretch of backed addresses is one of its segments, and
 * each piece one of its blocks. */
#include "base/error.h"
#include "base/memory.h"
#include "pool/inspect/record.h"

#include <string.h>

static const char PROTOCOL[] = "\x80\x02", STOP[] = ".";
static const char BEGIN_DICT[] = "}(", END_DICT[] = "u", BEGIN_LIST[] = "](", END_LIST[] = "e";
static const char EMPTY_LIST[] = "]";
static const char PAIR_OF_ZEROS[] = {'K', 0, 'K', 0, '\x86'};

static void put_little_endian(FILE *out, uint64_t value, int bytes) {
    for (int i = 0; i < bytes; i++)
        fputc((int)(value >> 8 * i & 0xff), out);
}

static void put_string(FILE *out, const char *string) {
    fputc('X', out);
    put_little_endian(out, strlen(string), 4);
    fputs(string, out);
}

static void put_raw(FILE *out, const char *key, const char *opcodes) {
    put_string(out, key);
    fputs(opcodes, out);
}

static void put_text(FILE *out, const char *key, const char *value) {
    put_string(out, key);
    put_string(out, value);
}

static void put_number(FILE *out, const char *key, uint64_t value) {
    put_raw(out, key, "\x8a\x08");
    put_little_endian(out, value, 8);
}

/* What a block that is not free holds for its allocation. */
typedef struct piece {
    uintptr_t address;
    size_t requested;
    bool deferred;
} piece;

typedef struct piece_list {
    piece *pieces;
    size_t count;
} piece_list;

static int by_address(const void *left, const void *right) {
    uintptr_t a = ((const piece *)left)->address, b = ((const piece *)right)->address;
    return (a > b) - (a < b);
}

static void add_pieces(piece_list *list, const pool_block *chain) {
    for (; chain; chain = chain->next) {
        size_t left = chain->requested;
        for (const pool_block *block = chain; block; block = block->next_piece) {
            size_t size = min_size(block->size, left);
            left -= size;
            list->pieces[list->count++] = (piece){block->address, size, chain->deferred};
        }
    }
}

static brim_status list_pieces(const brim_pool *pool, piece_list *list) {
    size_t count = 0;
    for (const pool_segment *segment = pool->segments; segment; segment = segment->next)
        for (const pool_block *block = segment->first; block; block = block->after)
            count += !block->cache;
    *list = (piece_list){host_calloc(count, sizeof(piece)), 0};
    if (!list->pieces)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (size_t chain = 0; chain < (size_t)1 << pool->live_bits; chain++)
        add_pieces(list, pool->live[chain]);
    add_pieces(list, pool->deferred);
    qsort(list->pieces, list->count, sizeof(piece), by_address);
    return BRIM_OK;
}

/* Returns the first block after the stretch. */
static const pool_block *put_stretch(FILE *out, const brim_pool *pool, const piece_list *list,
                                     const pool_block *block) {
    size_t total = 0, allocated = 0, active = 0, requested = 0;
    fputs(BEGIN_DICT, out);
    put_number(out, "device", (uint64_t)pool->device->ordinal);
    put_number(out, "address", block->address);
    put_raw(out, "blocks", BEGIN_LIST);
    for (; block && block->cache != &pool->holes; block = block->after) {
        const piece *used = bsearch(&(piece){.address = block->address}, list->pieces, list->count,
                                    sizeof(piece), by_address);
        total += block->size;
        active += used ? block->size : 0;
        allocated += used && !used->deferred ? block->size : 0;
        requested += used ? used->requested : 0;
        fputs(BEGIN_DICT, out);
        put_number(out, "address", block->address);
        put_number(out, "size", block->size);
        put_number(out, "requested_size", used ? used->requested : 0);
        put_text(out, "state",
                 !used            ? "inactive"
                 : used->deferred ? "active_pending_free"
                                  : "active_allocated");
        put_raw(out, "frames", EMPTY_LIST);
        fputs(END_DICT, out);
    }
    fputs(END_LIST, out);
    put_number(out, "total_size", total);
    put_number(out, "allocated_size", allocated);
    put_number(out, "active_size", active);
    put_number(out, "requested_size", requested);
    put_number(out, "stream", 0); /* a segment serves every stream */
    put_text(out, "segment_type", "large");
    put_string(out, "segment_pool_id");
    fwrite(PAIR_OF_ZEROS, 1, sizeof PAIR_OF_ZEROS, out);
    put_raw(out, "frames", EMPTY_LIST);
    fputs(END_DICT, out);
    return block;
}

static void put_event(FILE *out, const brim_pool *pool, const pool_event *event) {
    bool mapped = pool->source == SOURCE_MAPPED;
    const char *actions[] = {[ACTION_ALLOC] = "alloc",
                             [ACTION_FREE_REQUESTED] = "free_requested",
                             [ACTION_FREE_COMPLETED] = "free_completed",
                             [ACTION_RESERVE] = mapped ? "segment_map" : "segment_alloc",
                             [ACTION_RELEASE] = mapped ? "segment_unmap" : "segment_free",
                             [ACTION_OUT_OF_MEMORY] = "oom"};
    fputs(BEGIN_DICT, out);
    put_text(out, "action", actions[event->action]);
    put_number(out, event->action == ACTION_OUT_OF_MEMORY ? "device_free" : "addr", event->address);
    put_number(out, "size", event->size);
    put_number(out, "stream", event->stream_id);
    put_number(out, "time_us", event->time_us);
    put_raw(out, "frames", EMPTY_LIST);
    fputs(END_DICT, out);
}

static brim_status print_snapshot(const brim_pool *pool, FILE *out) {
    piece_list list;
    TRY(list_pieces(pool, &list));
    fputs(PROTOCOL, out);
    fputs(BEGIN_DICT, out);
    put_raw(out, "segments", BEGIN_LIST);
    for (const pool_segment *segment = pool->segments; segment; segment = segment->next)
        for (const pool_block *block = segment->first; block;)
            block =
                block->cache == &pool->holes ? block->after : put_stretch(out, pool, &list, block);
    fputs(END_LIST, out);
    free(list.pieces);

    put_raw(out, "device_traces", BEGIN_LIST);
    for (int other = 0; other < pool->device->ordinal; other++)
        fputs(EMPTY_LIST, out);
    fputs(BEGIN_LIST, out);
    for (size_t i = 0; pool->recording && i < pool->recording->count; i++)
        put_event(out, pool, &pool->recording->events[i]);
    fputs(END_LIST, out);
    fputs(END_LIST, out);
    fputs(END_DICT, out);
    fputs(STOP, out);
    return BRIM_OK;
}

brim_status brim_pool_write_snapshot(brim_pool *pool, const char *path) {
    return record_export(pool, path, print_snapshot);
}
