/* The blocks of a block-sparse tensor, as <brim/blocks.h> describes them. */
#ifndef BRIM_TENSOR_BLOCKS_H
#define BRIM_TENSOR_BLOCKS_H

#include "tensor/overlap.h"

#include <brim/blocks.h>
#include <stdatomic.h>

/* How one mode is divided. */
typedef struct sections {
    int count;
    const int64_t *extents;
} sections;

/* The elements from a block's lowest to its highest, relative to the tensor's data. */
typedef struct block_range {
    int64_t low, high;
    int32_t block;
} block_range;

struct brim_blocks {
    atomic_int references;
    brim_blocks_description described; /* as brim_blocks_query() gives it */
    sections modes[BRIM_BLOCKS_MAX_RANK];
    int64_t extents[BRIM_BLOCKS_MAX_RANK];

    int64_t elements;
    int64_t low, high; /* of all blocks; 0 if none has elements */
    bool is_packed;    /* row-major and end to end, in their order, with no coefficients */
    bool has_complex_coefficients;
    /* Of the blocks that have elements, by rising `low`. NULL if they lie end to end. */
    block_range *ranges;
    int64_t range_count;
    uint64_t fingerprint[2]; /* of all that was described */
    size_t host_bytes;

    int section_counts[BRIM_BLOCKS_MAX_RANK];
    brim_symmetry symmetries[BRIM_BLOCKS_MAX_RANK / 2];
    int symmetric_modes[BRIM_BLOCKS_MAX_RANK];
};

/* The `strides` of every block-sparse layout. */
extern const int64_t BLOCK_SPARSE_MARK[BRIM_BLOCKS_MAX_RANK];

/* NULL for a dense layout. */
static inline const brim_blocks *layout_blocks(const brim_layout *layout) {
    if (layout->strides != BLOCK_SPARSE_MARK)
        return NULL;
    const void *blocks = (const char *)layout->extents - offsetof(brim_blocks, extents);
    if (!blocks) /* so that an analyzer does not take it for a dense layout without extents */
        __builtin_unreachable();
    return blocks;
}

/* As layout_check(), but it accepts a block-sparse layout too. */
brim_status layout_check_any(const brim_layout *layout, const char *name);

/* Gives `self` again, for one more brim_blocks_destroy(). */
brim_blocks *blocks_retain(const brim_blocks *self);

/* The same blocks and symmetries, but packed. */
brim_status blocks_packed_like(const brim_blocks *model, brim_blocks **out);

/* As brim_blocks_create(), for packed blocks whose sections are listed by mode, and whose
 * coordinates are known to be sound. */
brim_status blocks_create_packed(brim_blocks_description description, const sections *modes,
                                 brim_blocks **out);

/* Both may be NULL. */
bool blocks_are_equal(const brim_blocks *first, const brim_blocks *second);

bool sections_are_equal(sections first, sections second);

/* For a message: how two unequal lists differ, as in "3 sections" or "extent 5 in section 2". */
typedef struct section_difference {
    char first[64], second[64];
} section_difference;
section_difference sections_describe_difference(sections first, sections second);

static inline const int32_t *block_coordinates(const brim_blocks *self, int64_t block) {
    return self->described.coordinates + block * self->described.rank;
}

static inline const int64_t *block_strides(const brim_blocks *self, int64_t block) {
    return self->described.strides + block * self->described.rank;
}

static inline int64_t block_extent(const brim_blocks *self, int64_t block, int mode) {
    return self->modes[mode].extents[block_coordinates(self, block)[mode]];
}

/* block_check.c */

/* Checks all that can be checked before the description is copied, and lists each mode's
 * sections. */
brim_status blocks_check_description(const brim_blocks_description *given, sections *modes);
/* Refuses a coordinate that is out of range, out of a symmetry's order, or part of a repeated row.
 */
brim_status blocks_check_coordinates(const brim_blocks *self);

/* block_overlap.c */

/* A footprint for checking bounds: it has the blocks' lowest and highest bytes, and a gap unless
 * they fill that range. Overlaps need blocks_overlap_between(). */
void blocks_footprint(const brim_blocks *self, int element_size, footprint *out);

/* Whether a bounded search finds two blocks, or one with itself, that share an element. */
bool blocks_overlap_themselves(const brim_blocks *self, int culprits[2]);

/* A tensor that has elements. `blocks` is NULL for a dense one. */
typedef struct placed_tensor {
    const char *pointer;
    const brim_blocks *blocks;
    const footprint *footprint;
} placed_tensor;
overlap blocks_overlap_between(placed_tensor first, placed_tensor second);

#endif
