/* A pass on the CPU: an interpreter over tiles. kernels/kernels.h has the words.
 *
 * An operand is read where it lies if it has the kernels' type and suitable strides. Any other is
 * gathered into a buffer, a tile at a time. A value is computed only along the axes where it
 * varies, so a broadcast is never written out. */
#ifndef BRIM_ELEMENTWISE_CPU_SOLUTION_H
#define BRIM_ELEMENTWISE_CPU_SOLUTION_H

#include "contract/cpu/machine.h"
#include "elementwise/cpu/kernels/kernels.h"
#include "elementwise/modes.h"

/* Its modes are all kept or all summed. A tile has the whole of each but the last. */
typedef struct tile_axis {
    mode_order order;
    int64_t length; /* in a full tile */
    bool is_summed;
} tile_axis;

typedef struct cpu_tiling {
    tile_axis axes[AXIS_COUNT];
    int64_t width[PROBLEM_MAX_MODES]; /* of a tile, in each mode */
    int64_t strip_rows;
    mode_order loops; /* the modes that have several tiles, innermost first; summed ones lead */
} cpu_tiling;

/* `most_elements` bounds a tile, so that each thread gets some. */
void cpu_tiling_choose(const elementwise_problem *p, const machine *cpu, int64_t most_elements,
                       cpu_tiling *out);

typedef struct tile_loop {
    int64_t tiles;
    int axis;                                 /* that its last tile shortens, or AXIS_COUNT */
    int64_t last_length;                      /* of that axis then */
    int64_t stride[ELEMENTWISE_MAX_OPERANDS]; /* from tile to tile, in bytes */
} tile_loop;

typedef struct cpu_operand {
    int parts; /* 0 if it is not used, 1 if it is real, 2 if it is complex */
    bool is_buffered;
    place places[2]; /* of each part, in the operand or in its buffer */
    tile_map map;    /* of one that is buffered */
    int64_t *tables; /* which holds the map's offsets */
} cpu_operand;

typedef struct cpu_pass {
    elementwise_solution base;
    const pass_kernels *kernels;
    const char *isa_name;
    int real_bytes, threads;
    size_t scratch_bytes; /* of each thread */

    int64_t length[AXIS_COUNT], strip_rows;
    bool is_summed[AXIS_COUNT];
    int loop_count;
    tile_loop *loops;
    /* Each kept tile has this many summed ones, which threads share in `splits` ranges. */
    int64_t kept_tiles, summed_tiles, splits;

    int operand_count;
    cpu_operand *operands;
    void *numbers;
    /* The first `tile_steps` are the same in each strip, and so run once for a tile. */
    int step_count, tile_steps;
    step *steps;
    int value_parts;
    place value[2];
    place spare; /* a strip for the epilogue's own use */

    /* Only if a mode is summed. The parts lie end to end, in sum_count doubles in all. */
    int64_t sum_count;
    place sums[2], rounded_sums[2];
} cpu_pass;

/* Takes scratch memory for a value that varies along the axes in `axes`, a bit for each. */
place cpu_pass_reserve(cpu_pass *self, unsigned axes, int element_bytes, bool is_strip);

/* Decides where each operand and the sums are. The lengths must be set. */
brim_status cpu_pass_place_operands(cpu_pass *self, const elementwise_problem *p,
                                    const cpu_tiling *tiling, const lowered *code);

/* Makes the steps, once the operands are placed. It changes `code`. */
brim_status cpu_pass_make_steps(cpu_pass *self, lowered *code);

brim_status cpu_pass_run(const elementwise_solution *base, const elementwise_arguments *arguments);

static inline unsigned place_axes(const place *self) {
    unsigned axes = 0;
    for (int i = 0; i < AXIS_COUNT; i++)
        axes |= (unsigned)(self->stride[i] != 0) << i;
    return axes;
}

#endif
