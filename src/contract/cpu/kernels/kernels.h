/* The vector kernels. Each is written once, in a header of this folder, and isa/ compiles it for
 * every instruction set and precision. They know no strides, only tables of offsets in bytes, so
 * one kernel serves an operand in place and its packed copy alike.
 *
 * A *lane* is one real number of a vector, and a *term* is one index of the sum. The outer kernel
 * keeps a *register tile* of D in registers: a few vectors along M, called a *panel*, by a few
 * columns along N, called a *strip*. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_KERNELS_H
#define BRIM_CONTRACT_CPU_KERNELS_KERNELS_H

#include "contract/cpu/kernels/background_io.h"
#include "tensor/type.h"

#include <brim/plan.h>

/* The slack lets a kernel read a whole tile's entries at the end of a table. */
enum { TABLE_LIMIT = 4096, TABLE_SLACK = 8, TABLE_CAPACITY = TABLE_LIMIT + TABLE_SLACK };

/* The widest register tile of the outer-product kernel, in real columns. */
enum { TILE_COLUMNS = 6 };

/* The outputs that the elementwise and dot kernels work on at once. */
enum { OUTPUT_GROUP = 4 };

/* A list of elements or of vectors, with the offset of each in every side. */
typedef struct table {
    int64_t count;
    int64_t offset[SIDE_COUNT][TABLE_CAPACITY];
    uint8_t lanes[TABLE_CAPACITY]; /* of each vector, that are in use */
} table;

/* Lanes of a register tile that lie side by side in D. */
typedef struct segment {
    int64_t offset;
    int32_t first_lane, lanes;
} segment;

/* A panel's vectors and segments. Each list ends where the next panel's starts. */
typedef struct panel {
    int32_t first_vector, first_segment;
    bool scattered; /* the vectors are not whole and side by side in A */
    bool regular;   /* each vector is one segment */
} panel;

/* All the offsets of a block. */
typedef struct block_tables {
    table outputs; /* for the outer-product kernel, the batch */
    table terms;   /* for the outer-product kernel, the first of each run */
    /* The rest is for the outer-product kernel. */
    table rows, columns; /* in B, a complex column is listed as two real ones */
    int64_t run_terms, term_stride[SIDE_D];
    /* The loop over panels is outside the loop over strips. */
    bool panels_outside;
    bool reads_padding; /* of a packed A, to the end of a vector */
    int panel_count;
    panel panels[TABLE_CAPACITY];
    segment segments[TABLE_CAPACITY];
} block_tables;

/* D = alpha * sum(A * B) + beta * C, all in the kernel's type. C is laid out as D. */
typedef struct kernel_operands {
    const char *a, *b, *c; /* NULL if absent */
    char *d;
    brim_scalar alpha, beta;
    bool is_complex, conjugate_a, conjugate_b;
    bool streams; /* there is no C, and every vector of D is whole and aligned */
} kernel_operands;

typedef void block_kernel(const block_tables *tables, const kernel_operands *operands,
                          background_io *background);

/* The offsets of a problem small enough to list whole, in elements. */
typedef struct tiny_tables {
    int output_count, term_count;
    const int64_t *output[SIDE_COUNT], *term[SIDE_D];
} tiny_tables;

typedef struct arithmetic_kernels {
    int tile_vectors;          /* the height of the outer-product kernel's register tile */
    block_kernel *outer;       /* vectors of A times single elements of B */
    block_kernel *elementwise; /* vectors of A times vectors of B, giving vectors of D */
    block_kernel *dot;         /* the same, summed across the lanes */
    void (*tiny)(const tiny_tables *tables, const kernel_operands *operands);
    /* sum += term, and total += running with the rounding error left in `running`. Both take whole,
     * aligned vectors. */
    void (*add)(void *sum, const void *term, int64_t bytes);
    void (*carry)(void *total, void *running, int64_t bytes);
} arithmetic_kernels;

/* Offsets on both sides of a copy. */
typedef struct move_list {
    int64_t count;
    const int64_t *from, *to;
} move_list;

/* From each of the starts, some runs at constant strides. A stride costs no load, unlike a list. */
typedef struct run_list {
    move_list starts;
    int64_t repeats, from_stride, to_stride;
} run_list;

/* From each of the starts, unit j of the run at rows.from[i] becomes unit i of the run at
 * columns.to[j]. */
typedef struct transposition {
    move_list starts, rows, columns;
    int unit; /* 2, 4, 8 or 16 bytes, and less than a vector; with a conversion, one element */
} transposition;

enum { MOST_FIELDS = 5 };

/* A copy between a dense array of records and one contiguous row for each of their fields. */
typedef struct interleaving {
    int64_t records, row_stride;
    int fields, unit; /* the bytes of a field, as for a transpose */
    bool to_rows;
} interleaving;

typedef struct conversion {
    brim_type from, to;
    bool conjugate;
} conversion;

static inline bool conversion_changes(const conversion *self) {
    return self->from != self->to || self->conjugate;
}

/* Whether a conversion can be done in registers during a copy: none, or between f32 and 16 bits. */
static inline bool conversion_is_in_lanes(const conversion *self) {
    return !conversion_changes(self) || (self->from == BRIM_F32 && type_is_16_bit(self->to)) ||
           (self->to == BRIM_F32 && type_is_16_bit(self->from));
}

typedef struct move_kernels {
    /* Copies `count` elements of each run. */
    void (*copy_runs)(const char *from, char *to, run_list runs, int64_t count,
                      const conversion *types, background_io *background);
    void (*transpose)(const char *from, char *to, const transposition *shape,
                      const conversion *types, background_io *background);
    /* NULL if the instruction set has no shuffle by variable indices. */
    void (*interleave)(const char *from, char *to, const interleaving *shape,
                       background_io *background);
} move_kernels;

extern const arithmetic_kernels portable_f32, portable_f64, avx2_f32, avx2_f64, avx512_f32,
    avx512_f64;
extern const move_kernels portable_moves, avx2_moves, avx512_moves;

#endif
