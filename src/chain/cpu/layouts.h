/* Choosing, for a tiling, how each step lays out its tensor and what lies along its vectors. */
#ifndef BRIM_CHAIN_CPU_LAYOUTS_H
#define BRIM_CHAIN_CPU_LAYOUTS_H

#include "chain/cpu/product.h"
#include "chain/cpu/tiling.h"

typedef struct step_layout {
    view buffer; /* of the step's tensor */
    int64_t bytes;
    /* A, B or C is first copied to a buffer. For D, the last step does not write the result itself.
     */
    bool packs[OPERAND_COUNT];
    /* The rest is for a product of two operands. Any other step is a pass. */
    product_form form;
    bool swapped; /* its second operand is A */
    mode_order lanes;
} step_layout;

/* One step of a tiled chain, once the earlier steps are laid out. */
typedef struct tiled_step {
    const chain_survey *survey;
    const chain_tiling *tiling;
    const step_layout *const *earlier;
    int number;
    step_box box; /* of a full tile */
} tiled_step;

/* A tensor that a step reads, or the result. */
typedef struct step_source {
    view seen;
    int level;
    int writer; /* the step that makes it, or negative */
    int stream; /* if it is not inner */
} step_source;

static inline bool step_is_pass(const chain_step *self) {
    return self->operation_count > 0 || self->operand_count != 2;
}

/* The operand after the last is the step's addend. */
void step_source_of(const tiled_step *step, int operand, step_source *out);

/* Lays out the buffer to which one side of a product is packed, and returns its bytes. `sources`
 * has A, B and any C. */
int64_t step_packed_view(const tiled_step *step, const step_layout *layout,
                         const step_source *const *sources, int side, view *out);

/* Fills in a layout for each step. *cycles gets their time in all tiles, with operands in L1. */
brim_status chain_choose_layouts(const chain_survey *survey, const chain_tiling *tiling,
                                 step_layout *out, double *cycles);

#endif
