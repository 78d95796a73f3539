/* The vector kernels of a pass. Each is written once, in a header of this folder, and isa/ compiles
 * it for every instruction set and precision.
 *
 * A *tile* has three *axes*: columns, which lie along a vector's lanes, rows and planes. A *strip*
 * is a few rows of one plane. A *step* computes one value for a whole strip, so that the cost of
 * interpreting it is shared, and its result is still in L1 for the next. */
#ifndef BRIM_ELEMENTWISE_CPU_KERNELS_KERNELS_H
#define BRIM_ELEMENTWISE_CPU_KERNELS_KERNELS_H

#include "elementwise/lower.h"

enum { COLUMNS, ROWS, PLANES, AXIS_COUNT };

/* What a place's offset counts from: an operand's element at the tile's start, or one of these. */
enum { BASE_SCRATCH = ELEMENTWISE_MAX_OPERANDS, BASE_NUMBERS, BASE_FACTORS, BASE_COUNT };

/* Where a real value is. Its strides are in bytes, and 0 along an axis where it is uniform. Along
 * the columns it is uniform or dense. */
typedef struct place {
    int base;
    bool is_strip; /* it holds only the present strip, and not the tile */
    int64_t offset, stride[AXIS_COUNT];
} place;

/* Of a product's factors, only the second may be uniform along the columns, unless the result is.
 * In scratch memory, every row of a result has room for whole vectors. */
typedef struct step {
    opcode code;
    place result, arguments[MOST_ARGUMENTS];
} step;

typedef struct strip {
    char *const *bases;
    int64_t plane, first_row, rows, columns;
} strip;

static inline char *place_in_strip(const place *self, const strip *at) {
    char *start = at->bases[self->base] + self->offset;
    if (self->is_strip)
        return start;
    return start + at->plane * self->stride[PLANES] + at->first_row * self->stride[ROWS];
}

/* How an operand that cannot be used where it lies maps to a *buffer* of real numbers in scratch
 * memory, which holds its tile. */
typedef struct tile_map {
    brim_type type;
    const int64_t *offsets[AXIS_COUNT]; /* in the operand, in bytes, of each index */
    int dense_axis;                     /* along which its elements adjoin, or AXIS_COUNT */
    int64_t stride[AXIS_COUNT];         /* in the buffer, as in a place */
    int64_t part_bytes;                 /* from the buffer's real parts to its imaginary ones */
} tile_map;

typedef struct pass_kernels {
    int lanes;
    void (*run_steps)(const step *steps, int count, const strip *at);
    /* Adds a value that is not uniform along the columns to sums, which are doubles. */
    void (*add_up)(const place *value, const place *sums, const strip *at);
    /* Both take counts that are 1 along an axis that the operand lacks. */
    void (*gather)(const tile_map *map, const int64_t *counts, char *operand, char *buffer);
    void (*scatter)(const tile_map *map, const int64_t *counts, char *operand, char *buffer);
} pass_kernels;

extern const pass_kernels portable_pass_f32, portable_pass_f64, avx2_pass_f32, avx2_pass_f64,
    avx512_pass_f32, avx512_pass_f64;

/* Runs a step for which opcode_is_complex_part(). No instruction set has its own. */
void run_complex_part(const step *self, const strip *at, bool is_double);

#endif
