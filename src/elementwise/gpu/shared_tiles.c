#include "elementwise/gpu/shared_tiles.h"

#include "base/integer.h"
#include "tensor/type.h"

enum {
    BANK_BYTES = 128,
    TILE_ALIGNMENT = 16,
    OTHER_SHARED_BYTES = 5 << 10, /* of a block: for its sums, and the driver's */
    /* A warp that looks up fewer lines than this for each point is bound by memory. */
    LEAST_LINES = 32,
    /* A processor with fewer points than this loses more by the barriers than it gains. */
    LEAST_POINTS = 8 << 10,
    FIRST_ASYNC_ARCHITECTURE = 80,
    LEAST_ASYNC_BYTES = 4
};

/* The bits of a point's number that make a mode's index within the box, lowest first. */
static unsigned point_bits_of(const gpu_mapping *mapping, int mode) {
    unsigned repeats = mode == mapping->repeat_mode ? (unsigned)mapping->repeats - 1 : 0;
    return mapping->lane_bits[mode] | repeats << PASS_THREAD_BITS;
}

/* Places follow the points' numbers. Each low bit of an element's number that thereby misses the
 * banks also flips a bank bit that no other such bit has. */
bool shared_tile_lay_out(const elementwise_problem *p, const gpu_mapping *mapping, int operand,
                         shared_tile *out) {
    *out = (shared_tile){0};
    mode_order order = pass_memory_order(p, operand);
    int point_bit[POINT_BITS] = {0}, modes = 0;
    unsigned all = 0, used_banks = 0;
    for (const int *mode = order.modes; mode < order.modes + order.count; mode++) {
        out->shift[*mode] = out->bits;
        modes += mapping->lane_bits[*mode] != 0;
        all |= point_bits_of(mapping, *mode);
        for (unsigned rest = point_bits_of(mapping, *mode); rest; rest &= rest - 1)
            point_bit[out->bits++] = __builtin_ctz(rest);
    }
    int bank_bits = (int)min_i64(ceil_log2(BANK_BYTES / type_size(p->type[operand])), WARP_BITS);
    for (int i = 0; i < out->bits; i++) {
        out->by_element[i] = (unsigned)threads_in(all & ((1u << point_bit[i]) - 1));
        used_banks |= i < bank_bits ? out->by_element[i] : 0;
    }
    for (int i = 0; i < out->bits; i++) {
        if (i < bank_bits && out->by_element[i] >> bank_bits) {
            unsigned free_bank = ~used_banks & (used_banks + 1);
            out->by_element[i] |= free_bank;
            used_banks |= free_bank;
        }
        out->by_point[point_bit[i]] = out->by_element[i];
    }
    return modes >= 2;
}

size_t shared_tile_bytes(const elementwise_problem *p, int operand, const shared_tile *tile) {
    return align_size((size_t)type_size(p->type[operand]) << tile->bits, TILE_ALIGNMENT);
}

/* Without a tile. Each half of a warp is served apart. */
static double lines_of_a_warp(const elementwise_problem *p, const gpu_mapping *mapping,
                              int operand) {
    mode_order order = pass_memory_order(p, operand);
    unsigned across = 0, half_warp = (1u << (WARP_BITS - 1)) - 1;
    for (int i = 1; i < order.count; i++)
        across |= mapping->lane_bits[order.modes[i]] & half_warp;
    bool is_repeated = mapping->repeats > 1 && p->modes[mapping->repeat_mode].stride[operand];
    return 2.0 * threads_in(across) / (is_repeated ? 1 : mapping->repeats);
}

size_t shared_tiles_choose(const device_properties *gpu, const elementwise_problem *p,
                           const gpu_mapping *mapping) {
    /* The threads of a block must agree on every digit. */
    if (mapping->kept.bits || mapping->summed.bits ||
        (mapping->repeats > 1 && !mapping->lane_bits[mapping->repeat_mode]))
        return 0;
    if (gpu->architecture < FIRST_ASYNC_ARCHITECTURE ||
        pass_extent(p, false) * pass_extent(p, true) < (int64_t)LEAST_POINTS * gpu->processors)
        return 0;
    size_t bytes = 0;
    double lines = 0;
    for (int operand = ELEMENTWISE_FIRST_INPUT; operand < p->operand_count; operand++) {
        shared_tile tile;
        if (!shared_tile_lay_out(p, mapping, operand, &tile))
            continue;
        int size = type_size(p->type[operand]);
        if (size < LEAST_ASYNC_BYTES || p->alignment[operand] < size)
            return 0;
        bytes += shared_tile_bytes(p, operand, &tile);
        lines += lines_of_a_warp(p, mapping, operand);
    }
    size_t needed = (bytes + OTHER_SHARED_BYTES) * (size_t)mapping->resident_blocks;
    return lines >= LEAST_LINES && needed <= (size_t)gpu->shared_per_processor ? bytes : 0;
}
