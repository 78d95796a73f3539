/* Checking a caller's description of blocks. */
#include "base/error.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "tensor/blocks.h"
#include "tensor/layout.h"

#include <inttypes.h>
#include <stdio.h>

bool sections_are_equal(sections first, sections second) {
    return first.count == second.count &&
           (first.count == 0 ||
            memcmp(first.extents, second.extents, first.count * sizeof *first.extents) == 0);
}

section_difference sections_describe_difference(sections first, sections second) {
    section_difference out;
    char *texts[] = {out.first, out.second};
    const sections lists[] = {first, second};
    int at = 0;
    while (first.count == second.count && first.extents[at] == second.extents[at])
        at++;
    for (int i = 0; i < 2; i++) {
        if (first.count != second.count)
            snprintf(texts[i], sizeof out.first, "%d section%s", lists[i].count,
                     lists[i].count == 1 ? "" : "s");
        else
            snprintf(texts[i], sizeof out.first, "extent %" PRId64 " in section %d",
                     lists[i].extents[at], at);
    }
    return out;
}

static brim_status check_sections(const brim_blocks_description *given, sections *modes) {
    const int64_t *next = given->section_extents;
    if (given->rank > 0 && !given->section_counts)
        return fail(BRIM_ERROR_ARGUMENT, "the rank is %d, but the section counts are null",
                    given->rank);
    for (int mode = 0; mode < given->rank; mode++) {
        int count = given->section_counts[mode];
        if (count < 0 || (count > 0 && !next))
            return fail(BRIM_ERROR_ARGUMENT, "mode %d has %d sections%s", mode, count,
                        count < 0 ? "" : ", but their extents are null");
        modes[mode] = (sections){count, next};
        for (int64_t section = 0, total = 0; section < count; section++, next++) {
            if (*next < 0)
                return fail(BRIM_ERROR_ARGUMENT,
                            "section %" PRId64 " of mode %d has a negative extent, %" PRId64,
                            section, mode, *next);
            if (__builtin_add_overflow(total, *next, &total))
                return fail(BRIM_ERROR_TOO_LARGE, "the sections of mode %d add up to over 2^63",
                            mode);
        }
    }
    return BRIM_OK;
}

/* `taken` has a bit for each mode of the earlier symmetries. */
static brim_status check_symmetry(const brim_blocks_description *given, const sections *modes,
                                  int number, uint64_t *taken) {
    const brim_symmetry *own = &given->symmetries[number];
    if (own->sign != 1 && own->sign != -1)
        return fail(BRIM_ERROR_ARGUMENT, "symmetry %d has the sign %d, which is not 1 or -1",
                    number, own->sign);
    if (own->mode_count < 2 || !own->modes)
        return fail(BRIM_ERROR_ARGUMENT, "symmetry %d needs two modes or more", number);
    for (int i = 0; i < own->mode_count; i++) {
        int mode = own->modes[i];
        if (mode < 0 || mode >= given->rank)
            return fail(BRIM_ERROR_ARGUMENT, "symmetry %d has mode %d, but the rank is %d", number,
                        mode, given->rank);
        if (*taken >> mode & 1)
            return fail(BRIM_ERROR_ARGUMENT, "the symmetries have mode %d twice", mode);
        if (i > 0 && mode < own->modes[i - 1])
            return fail(BRIM_ERROR_ARGUMENT, "symmetry %d lists mode %d after mode %d", number,
                        mode, own->modes[i - 1]);
        *taken |= UINT64_C(1) << mode;
        if (sections_are_equal(modes[own->modes[0]], modes[mode]))
            continue;
        section_difference found = sections_describe_difference(modes[own->modes[0]], modes[mode]);
        return fail(BRIM_ERROR_SHAPE,
                    "modes of one symmetry need the same sections, but mode %d has %s and mode %d "
                    "has %s",
                    own->modes[0], found.first, mode, found.second);
    }
    return BRIM_OK;
}

brim_status blocks_check_description(const brim_blocks_description *given, sections *modes) {
    if (given->rank < 0 || given->rank > BRIM_BLOCKS_MAX_RANK)
        return fail(given->rank < 0 ? BRIM_ERROR_ARGUMENT : BRIM_ERROR_TOO_LARGE,
                    "the rank of a block-sparse tensor is %d, which is not from 0 to %d",
                    given->rank, BRIM_BLOCKS_MAX_RANK);
    if (given->block_count < 0 || given->block_count > BRIM_BLOCKS_MAX_COUNT)
        return fail(given->block_count < 0 ? BRIM_ERROR_ARGUMENT : BRIM_ERROR_TOO_LARGE,
                    "the count of blocks is %" PRId64 ", which is not from 0 to %d",
                    given->block_count, BRIM_BLOCKS_MAX_COUNT);
    if (given->block_count > 0 && given->rank > 0 && !given->coordinates)
        return fail(BRIM_ERROR_ARGUMENT, "there are blocks, but their coordinates are null");
    if (given->pointers && given->offsets)
        return fail(BRIM_ERROR_ARGUMENT, "give either offsets or pointers, not both");
    if (given->pointers && !brim_type_name(given->pointer_type))
        return fail(BRIM_ERROR_ARGUMENT, "the pointers have type %d, which is not a brim_type",
                    (int)given->pointer_type);
    if (given->symmetry_count < 0 || (given->symmetry_count > 0 && !given->symmetries))
        return fail(BRIM_ERROR_ARGUMENT, "the count of symmetries is %d, and their array is %s",
                    given->symmetry_count, given->symmetries ? "given" : "null");
    uint64_t taken = 0;
    TRY(check_sections(given, modes));
    for (int number = 0; number < given->symmetry_count; number++)
        TRY(check_symmetry(given, modes, number, &taken));
    return BRIM_OK;
}

typedef struct block_name {
    char text[24 + 13 * BRIM_BLOCKS_MAX_RANK];
} block_name;

/* As in "block 7, at (0, 2)". */
static block_name name_block(const brim_blocks *self, int64_t block) {
    block_name name;
    int length = snprintf(name.text, sizeof name.text, "block %d, at (", (int)block);
    for (int mode = 0; mode < self->described.rank; mode++)
        length += snprintf(name.text + length, sizeof name.text - length, "%s%d", mode ? ", " : "",
                           block_coordinates(self, block)[mode]);
    snprintf(name.text + length, sizeof name.text - length, ")");
    return name;
}

static brim_status check_block(const brim_blocks *self, int64_t block) {
    const int32_t *at = block_coordinates(self, block);
    for (int mode = 0; mode < self->described.rank; mode++)
        if (at[mode] < 0 || at[mode] >= self->modes[mode].count)
            return fail(BRIM_ERROR_ARGUMENT, "%s, is out of range: mode %d has %d section%s",
                        name_block(self, block).text, mode, self->modes[mode].count,
                        self->modes[mode].count == 1 ? "" : "s");
    for (int number = 0; number < self->described.symmetry_count; number++) {
        const int *modes = self->symmetries[number].modes;
        for (int i = 1; i < self->symmetries[number].mode_count; i++)
            if (at[modes[i]] < at[modes[i - 1]])
                return fail(BRIM_ERROR_ARGUMENT,
                            "%s, follows by symmetry from another, and cannot be stored: its "
                            "coordinate falls from mode %d to mode %d",
                            name_block(self, block).text, modes[i - 1], modes[i]);
    }
    return BRIM_OK;
}

static bool sorts_after_previous(const brim_blocks *self, int64_t block) {
    const int32_t *last = block_coordinates(self, block - 1), *own = block_coordinates(self, block);
    int mode = 0;
    while (mode < self->described.rank && last[mode] == own[mode])
        mode++;
    return mode < self->described.rank && last[mode] < own[mode];
}

/* Each slot of the open hash table is 0, or a block's number plus 1. */
static brim_status check_for_repeats(const brim_blocks *self, int32_t *slots, uint64_t mask) {
    size_t bytes = self->described.rank * sizeof(int32_t);
    for (int32_t block = 0; block < self->described.block_count; block++) {
        const int32_t *own = block_coordinates(self, block);
        uint64_t at = hash_bytes(0, own, bytes) & mask;
        for (; slots[at]; at = (at + 1) & mask)
            if (memcmp(own, block_coordinates(self, slots[at] - 1), bytes) == 0)
                return fail(BRIM_ERROR_ARGUMENT, "%s, is listed twice: it is block %d too",
                            name_block(self, block).text, slots[at] - 1);
        slots[at] = block + 1;
    }
    return BRIM_OK;
}

brim_status blocks_check_coordinates(const brim_blocks *self) {
    bool is_sorted = true;
    for (int64_t block = 0; block < self->described.block_count; block++) {
        TRY(check_block(self, block));
        is_sorted = is_sorted && (block == 0 || sorts_after_previous(self, block));
    }
    if (is_sorted)
        return BRIM_OK;
    size_t slot_count = (size_t)2 << ceil_log2(self->described.block_count);
    int32_t *slots = host_calloc(slot_count, sizeof *slots);
    brim_status status =
        slots ? check_for_repeats(self, slots, slot_count - 1) : BRIM_ERROR_OUT_OF_MEMORY;
    free(slots);
    return status;
}

brim_status layout_check_any(const brim_layout *layout, const char *name) {
    const brim_blocks *blocks = layout->extents ? layout_blocks(layout) : NULL;
    if (!blocks)
        return layout_check(layout, name);
    if (layout->rank != blocks->described.rank)
        return fail(BRIM_ERROR_ARGUMENT, "%s has rank %d, but its blocks have rank %d", name,
                    layout->rank, blocks->described.rank);
    TRY(layout_check(&(brim_layout){.type = layout->type}, name));
    double elements = 1;
    for (int mode = 0; mode < layout->rank; mode++)
        elements *= (double)layout->extents[mode];
    if (elements >= 0x1p62)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "the product of the extents of %s is %.3g, and the limit is 2^62", name,
                    elements);
    if (blocks->has_complex_coefficients && layout->type != BRIM_C64 && layout->type != BRIM_C128)
        return fail(BRIM_ERROR_ARGUMENT, "%s has the real type %s, but a complex coefficient", name,
                    brim_type_name(layout->type));
    return BRIM_OK;
}
