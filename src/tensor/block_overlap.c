/* Whether blocks share an address. Blocks that were allocated one by one lie among those of other
 * tensors, so a sweep finds the ranges that meet, and only those are searched. */
#include "tensor/blocks.h"

/* The searches are bounded, since blocks cut from one dense array have ranges that all meet. */
enum { MOST_SEARCHES = 1 << 14 };

void blocks_footprint(const brim_blocks *self, int element_size, footprint *out) {
    int64_t span = self->high - self->low;
    footprint_start(out, element_size);
    if (span > 1 && span == self->elements)
        footprint_add_mode(out, span, 1);
    else if (span > 1)
        footprint_add_mode(out, 2, span - 1);
    out->low += self->low * element_size;
    out->high += self->low * element_size;
}

/* False if the block repeats elements by a stride of 0. The footprint leaves such a mode out. */
static bool block_footprint(const brim_blocks *self, int block, int element_size, footprint *out) {
    bool steps = true;
    footprint_start(out, element_size);
    for (int mode = 0; mode < self->described.rank; mode++) {
        int64_t extent = block_extent(self, block, mode), stride = block_strides(self, block)[mode];
        if (extent > 1 && stride)
            footprint_add_mode(out, extent, stride);
        steps &= extent == 1 || stride;
    }
    out->low += self->described.offsets[block] * element_size;
    out->high += self->described.offsets[block] * element_size;
    return steps;
}

bool blocks_overlap_themselves(const brim_blocks *self, int culprits[2]) {
    const block_range *ranges = self->ranges;
    int searches = 0;
    for (int64_t i = 0; ranges && i < self->range_count; i++) {
        footprint own, other;
        culprits[0] = culprits[1] = ranges[i].block;
        if (!block_footprint(self, ranges[i].block, 1, &own) ||
            overlap_with_itself(&own) == OVERLAP_YES)
            return true;
        for (int64_t j = i + 1; j < self->range_count && ranges[j].low < ranges[i].high; j++) {
            culprits[1] = ranges[j].block;
            if (ranges[j].low == ranges[i].low)
                return true;
            if (searches == MOST_SEARCHES)
                break;
            searches++;
            (void)block_footprint(self, ranges[j].block, 1, &other);
            if (overlap_between(NULL, &own, NULL, &other) == OVERLAP_YES)
                return true;
        }
    }
    return false;
}

/* A tensor as a list of pieces by rising address: its blocks, or else the whole of it. */
static bool is_in_pieces(const placed_tensor *self) {
    return self->blocks && self->blocks->ranges;
}

static int64_t piece_count(const placed_tensor *self) {
    return is_in_pieces(self) ? self->blocks->range_count : 1;
}

static intptr_t piece_low(const placed_tensor *self, int64_t piece) {
    return (intptr_t)self->pointer +
           (is_in_pieces(self) ? self->blocks->ranges[piece].low * self->footprint->element_size
                               : self->footprint->low);
}

static intptr_t piece_high(const placed_tensor *self, int64_t piece) {
    return (intptr_t)self->pointer +
           (is_in_pieces(self) ? self->blocks->ranges[piece].high * self->footprint->element_size
                               : self->footprint->high);
}

static const footprint *piece_footprint(const placed_tensor *self, int64_t piece,
                                        footprint *storage) {
    if (!is_in_pieces(self))
        return self->footprint;
    (void)block_footprint(self->blocks, self->blocks->ranges[piece].block,
                          self->footprint->element_size, storage);
    return storage;
}

/* Each step takes the piece that starts lowest, and meets the other tensor's that start within it.
 */
overlap blocks_overlap_between(placed_tensor first, placed_tensor second) {
    const placed_tensor sides[] = {first, second};
    int64_t next[] = {0, 0};
    int searches = 0;
    overlap found = OVERLAP_NO;
    if ((intptr_t)first.pointer + first.footprint->high <= piece_low(&second, 0) ||
        (intptr_t)second.pointer + second.footprint->high <= piece_low(&first, 0))
        return OVERLAP_NO;
    while (next[0] < piece_count(&first) && next[1] < piece_count(&second)) {
        int side = piece_low(&second, next[1]) < piece_low(&first, next[0]);
        const placed_tensor *own = &sides[side], *other = &sides[!side];
        int64_t piece = next[side]++;
        for (int64_t met = next[!side];
             met < piece_count(other) && piece_low(other, met) < piece_high(own, piece); met++) {
            footprint storage[2];
            if (searches++ == MOST_SEARCHES)
                return OVERLAP_UNDECIDED;
            overlap here =
                overlap_between(own->pointer, piece_footprint(own, piece, &storage[0]),
                                other->pointer, piece_footprint(other, met, &storage[1]));
            if (here == OVERLAP_YES)
                return here;
            found = here > found ? here : found;
        }
    }
    return found;
}
