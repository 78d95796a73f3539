#include "tensor/blocks.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/options.h"
#include "tensor/layout.h"
#include "tensor/scalar.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <math.h>

const int64_t BLOCK_SPARSE_MARK[BRIM_BLOCKS_MAX_RANK] = {0};

/* So many elements of any type are within LAYOUT_MAX_SPAN. */
static const int64_t MOST_ELEMENTS = LAYOUT_MAX_SPAN / 16;

/* The arrays of a new brim_blocks, which follow it in one block of memory. */
typedef struct arrays {
    brim_scalar *coefficients;
    int64_t *section_extents, *offsets, *strides;
    int32_t *coordinates;
} arrays;

static bool has_coefficients(const brim_blocks_description *given) {
    for (int64_t block = 0; given->coefficients && block < given->block_count; block++)
        if (!scalar_is_one(given->coefficients[block]))
            return true;
    return false;
}

static brim_blocks *allocate(const brim_blocks_description *given, size_t section_count,
                             arrays *out) {
    size_t count = given->block_count, entries = count * given->rank;
    size_t scaled = has_coefficients(given) ? count : 0;
    size_t ranges = given->offsets || given->pointers || given->strides ? count : 0;
    size_t bytes = sizeof(brim_blocks) + scaled * sizeof(brim_scalar) +
                   ranges * sizeof(block_range) +
                   (section_count + count + entries) * sizeof(int64_t) + entries * sizeof(int32_t);
    brim_blocks *self = host_calloc(1, bytes);
    if (!self)
        return NULL;
    self->references = 1;
    self->host_bytes = bytes;
    brim_scalar *coefficients = (brim_scalar *)(self + 1);
    block_range *first_range = (block_range *)(coefficients + scaled);
    self->ranges = ranges ? first_range : NULL;
    out->coefficients = scaled ? coefficients : NULL;
    out->section_extents = (int64_t *)(first_range + ranges);
    out->offsets = out->section_extents + section_count;
    out->strides = out->offsets + count;
    out->coordinates = (int32_t *)(out->strides + entries);
    self->described = (brim_blocks_description){.size = sizeof self->described,
                                                .rank = given->rank,
                                                .section_counts = self->section_counts,
                                                .section_extents = out->section_extents,
                                                .block_count = given->block_count,
                                                .coordinates = out->coordinates,
                                                .offsets = out->offsets,
                                                .strides = out->strides,
                                                .coefficients = out->coefficients,
                                                .symmetry_count = given->symmetry_count,
                                                .symmetries = self->symmetries};
    return self;
}

static void copy_structure(brim_blocks *self, const brim_blocks_description *given,
                           const sections *modes, const arrays *own) {
    int64_t *next = own->section_extents;
    for (int mode = 0; mode < given->rank; mode++) {
        self->section_counts[mode] = modes[mode].count;
        self->modes[mode] = (sections){modes[mode].count, next};
        for (int section = 0; section < modes[mode].count; section++)
            self->extents[mode] += *next++ = modes[mode].extents[section];
    }
    int *next_mode = self->symmetric_modes;
    for (int number = 0; number < given->symmetry_count; number++) {
        brim_symmetry each = given->symmetries[number];
        each.modes = memcpy(next_mode, each.modes, each.mode_count * sizeof *next_mode);
        next_mode += each.mode_count;
        self->symmetries[number] = each;
    }
    if (given->block_count > 0 && given->rank > 0)
        memcpy(own->coordinates, given->coordinates,
               given->block_count * given->rank * sizeof(int32_t));
}

static brim_status copy_coefficients(brim_blocks *self, const brim_scalar *given,
                                     brim_scalar *own) {
    for (int64_t block = 0; own && block < self->described.block_count; block++) {
        if (!isfinite(given[block].real) || !isfinite(given[block].imag))
            return fail(BRIM_ERROR_ARGUMENT, "the coefficient of block %" PRId64 " is not finite",
                        block);
        own[block] = given[block];
        self->has_complex_coefficients |= given[block].imag != 0;
    }
    return BRIM_OK;
}

static brim_status refuse_size(int64_t block) {
    return fail(BRIM_ERROR_TOO_LARGE, "block %" PRId64 " takes the tensor past 2^56 elements",
                block);
}

/* Offsets count from *base, the first pointer that is not null. It is 0 until one is met. */
static brim_status offset_of_pointer(const brim_blocks_description *given, int64_t block,
                                     bool is_empty, intptr_t *base, int64_t *offset) {
    intptr_t pointer = (intptr_t)given->pointers[block];
    *base = *base ? *base : pointer;
    *offset = is_empty ? 0 : (pointer - *base) / type_size(given->pointer_type);
    if (!is_empty && !pointer)
        return fail(BRIM_ERROR_ARGUMENT, "the pointer to block %" PRId64 " is null", block);
    if (!is_empty && (pointer - *base) % type_size(given->pointer_type))
        return fail(BRIM_ERROR_ARGUMENT,
                    "block %" PRId64 " is %" PRIdPTR
                    " bytes from the first, which is not a whole number of elements of %s",
                    block, pointer - *base, brim_type_name(given->pointer_type));
    return BRIM_OK;
}

/* For a block that has elements, and whose strides are still row-major. */
static brim_status add_range(brim_blocks *self, const brim_blocks_description *given, int64_t block,
                             const arrays *own) {
    int64_t *strides = own->strides + block * given->rank, offset = own->offsets[block];
    double span = fabs((double)offset);
    block_range range = {offset, offset, (int32_t)block};
    self->is_packed &= offset == self->elements;
    for (int mode = 0; mode < given->rank; mode++) {
        int64_t last = block_extent(self, block, mode) - 1;
        if (given->strides && last > 0) {
            self->is_packed &= strides[mode] == given->strides[block * given->rank + mode];
            strides[mode] = given->strides[block * given->rank + mode];
        }
        if ((span += (double)last * fabs((double)strides[mode])) > (double)MOST_ELEMENTS)
            break;
        *(strides[mode] < 0 ? &range.low : &range.high) += last * strides[mode];
    }
    if (span > (double)MOST_ELEMENTS)
        return refuse_size(block);
    range.high++;
    self->low = self->range_count ? min_i64(self->low, range.low) : range.low;
    self->high = self->range_count ? max_i64(self->high, range.high) : range.high;
    self->ranges[self->range_count++] = range;
    return BRIM_OK;
}

static int by_low(const void *left, const void *right) {
    const block_range *a = left, *b = right;
    return a->low != b->low ? (a->low > b->low) - (a->low < b->low) : a->block - b->block;
}

static brim_status place_blocks(brim_blocks *self, const brim_blocks_description *given,
                                const arrays *own) {
    intptr_t base = 0;
    self->is_packed = true;
    for (int64_t block = 0; block < given->block_count; block++) {
        int64_t elements = 1, *strides = own->strides + block * given->rank;
        bool overflows = false, is_empty = false;
        for (int mode = given->rank - 1; mode >= 0; mode--) {
            strides[mode] = elements;
            is_empty |= block_extent(self, block, mode) == 0;
            overflows |=
                __builtin_mul_overflow(elements, block_extent(self, block, mode), &elements);
        }
        if (!is_empty && (overflows || elements > MOST_ELEMENTS - self->elements))
            return refuse_size(block);
        own->offsets[block] = given->offsets ? given->offsets[block] : self->elements;
        if (given->pointers)
            TRY(offset_of_pointer(given, block, is_empty, &base, &own->offsets[block]));
        if (self->ranges && !is_empty)
            TRY(add_range(self, given, block, own));
        self->elements += elements;
    }
    if (self->is_packed) {
        self->ranges = NULL;
        self->high = self->elements;
    } else {
        qsort(self->ranges, self->range_count, sizeof *self->ranges, by_low);
    }
    self->is_packed &= !own->coefficients;
    return BRIM_OK;
}

/* The second hash sees each word mixed, so what collides in one is unlikely to in the other. */
static void add_to_fingerprint(brim_blocks *self, const void *data, size_t bytes) {
    const char *next = data;
    uint64_t first = hash_word(self->fingerprint[0], bytes), second = self->fingerprint[1];
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (bytes - at >= sizeof word)
            memcpy(&word, next + at, sizeof word);
        else
            memcpy(&word, next + at, bytes - at);
        first = hash_word(first, word);
        second = hash_word(second, hash_word(at, word));
    }
    self->fingerprint[0] = first;
    self->fingerprint[1] = second;
}

static void find_fingerprint(brim_blocks *self) {
    const brim_blocks_description *own = &self->described;
    size_t count = own->block_count, entries = count * own->rank;
    add_to_fingerprint(self, &own->block_count, sizeof own->block_count);
    for (int mode = 0; mode < own->rank; mode++)
        add_to_fingerprint(self, self->modes[mode].extents,
                           self->modes[mode].count * sizeof(int64_t));
    add_to_fingerprint(self, own->coordinates, entries * sizeof(int32_t));
    add_to_fingerprint(self, own->offsets, self->ranges ? count * sizeof(int64_t) : 0);
    add_to_fingerprint(self, own->strides, self->ranges ? entries * sizeof(int64_t) : 0);
    add_to_fingerprint(self, own->coefficients,
                       own->coefficients ? count * sizeof(brim_scalar) : 0);
    for (const brim_symmetry *each = own->symmetries; each < own->symmetries + own->symmetry_count;
         each++) {
        add_to_fingerprint(self, &each->sign, sizeof each->sign);
        add_to_fingerprint(self, each->modes, each->mode_count * sizeof *each->modes);
    }
}

static brim_status create(const brim_blocks_description *given, const sections *modes,
                          bool checks_coordinates, brim_blocks **out) {
    size_t section_count = 0;
    for (int mode = 0; mode < given->rank; mode++)
        section_count += modes[mode].count;
    arrays own;
    brim_blocks *self = allocate(given, section_count, &own);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    copy_structure(self, given, modes, &own);
    brim_status status = checks_coordinates ? blocks_check_coordinates(self) : BRIM_OK;
    if (status == BRIM_OK)
        status = copy_coefficients(self, given->coefficients, own.coefficients);
    if (status == BRIM_OK)
        status = place_blocks(self, given, &own);
    if (status != BRIM_OK) {
        free(self);
        return status;
    }
    find_fingerprint(self);
    *out = self;
    return BRIM_OK;
}

brim_status brim_blocks_create(const brim_blocks_description *description, brim_blocks **blocks) {
    if (!description || !blocks)
        return fail(BRIM_ERROR_ARGUMENT, "the %s is null",
                    blocks ? "description" : "place for the new blocks");
    brim_blocks_description given;
    TRY(options_read(&given, sizeof given, description, "brim_blocks_description"));
    sections modes[BRIM_BLOCKS_MAX_RANK];
    TRY(blocks_check_description(&given, modes));
    return create(&given, modes, true, blocks);
}

brim_status blocks_create_packed(brim_blocks_description description, const sections *modes,
                                 brim_blocks **out) {
    description.offsets = description.strides = NULL;
    description.coefficients = NULL;
    return create(&description, modes, false, out);
}

brim_status blocks_packed_like(const brim_blocks *model, brim_blocks **out) {
    if (!model->is_packed)
        return blocks_create_packed(model->described, model->modes, out);
    *out = blocks_retain(model);
    return BRIM_OK;
}

brim_blocks *blocks_retain(const brim_blocks *self) {
    brim_blocks *own = (brim_blocks *)self;
    own->references++;
    return own;
}

void brim_blocks_destroy(brim_blocks *blocks) {
    if (blocks && --blocks->references == 0)
        free(blocks);
}

bool blocks_are_equal(const brim_blocks *first, const brim_blocks *second) {
    return first && second
               ? memcmp(first->fingerprint, second->fingerprint, sizeof first->fingerprint) == 0
               : first == second;
}

brim_layout brim_blocks_layout(const brim_blocks *blocks, brim_type type) {
    return blocks ? (brim_layout){type, blocks->described.rank, blocks->extents, BLOCK_SPARSE_MARK}
                  : (brim_layout){type, -1, NULL, NULL};
}

brim_status brim_blocks_query(const brim_blocks *blocks, brim_blocks_description *description) {
    if (!blocks)
        return fail(BRIM_ERROR_ARGUMENT, "the blocks are null");
    return options_write(description, &blocks->described, sizeof blocks->described,
                         "brim_blocks_description");
}

int64_t brim_blocks_element_count(const brim_blocks *blocks) {
    return blocks ? blocks->elements : 0;
}
