/* The outer-product kernel for a real sum of a few terms. Starting and ending a tile then costs as
 * much as its products, so this does for a whole panel what outer.h does for each tile, and has
 * none of its rarer cases. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_SHORT_SUMS_H
#define BRIM_CONTRACT_CPU_KERNELS_SHORT_SUMS_H

#include "contract/cpu/kernels/tile.h"

enum { MOST_SHORT_TERMS = 32 };

/* What a panel's tiles share. */
typedef struct short_panel {
    const char *a, *b;
    int64_t terms, a_stride, b_stride;
    char *d[TILE_VECTORS];
    int lanes[TILE_VECTORS];
    real alpha;
} short_panel;

SPECIALIZED void multiply_short_tile(const short_panel *at, const table *columns, int64_t first,
                                     int column_count, int height, int width) {
    const char *a = at->a;
    tile_inputs from;
    vector sums[TILE_COLUMNS][TILE_VECTORS];
    UNROLLED for (int j = 0; j < width; j++) {
        from.b[j] = opaque(at->b + columns->offset[SIDE_B][first + j]);
    }
    UNROLLED for (int i = 0; i < height; i++) {
        from.row[i] = (int64_t)i * VECTOR_BYTES;
        UNROLLED for (int j = 0; j < width; j++) {
            sums[j][i] = load(a + from.row[i]) * splat(*(const real *)from.b[j]);
        }
    }
    for (int64_t more = at->terms - 1, in_b = 0; more > 0; more--) {
        step_to_next_term(&a, at->a_stride, &in_b, at->b_stride);
        add_term(sums, &from, a, in_b, height, width, false);
    }
    if (__builtin_expect(at->alpha != 1, 0)) {
        UNROLLED for (int j = 0; j < width; j++) {
            UNROLLED for (int i = 0; i < height; i++) {
                sums[j][i] *= at->alpha;
            }
        }
    }
    UNROLLED for (int j = 0; j < width; j++) {
        if (j == width - 1 && j == column_count)
            break;
        int64_t column = columns->offset[SIDE_D][first + j];
        UNROLLED for (int i = 0; i < height; i++) {
            store_part(at->d[i] + column, sums[j][i], at->lanes[i]);
        }
    }
}

SPECIALIZED void multiply_short_strips(const block_tables *tables, const kernel_operands *item,
                                       const panel *rows, int height, background_io *background) {
    short_panel at = {.a = item->a + tables->rows.offset[SIDE_A][rows->first_vector],
                      .b = item->b,
                      .terms = tables->run_terms,
                      .a_stride = tables->term_stride[SIDE_A],
                      .b_stride = tables->term_stride[SIDE_B],
                      .alpha = (real)item->alpha.real};
    UNROLLED for (int i = 0; i < height; i++) {
        at.d[i] = item->d + tables->segments[rows->first_segment + i].offset;
        at.lanes[i] = tables->segments[rows->first_segment + i].lanes;
    }
    const int64_t count = tables->columns.count;
    for (int64_t first = 0; first < count; first += TILE_COLUMNS) {
        int width = (int)min_i64(count - first, TILE_COLUMNS);
        background_advance(background, (at.terms + TERMS_OF_WRITING) * height * width / 2);
        if (width > 4)
            multiply_short_tile(&at, &tables->columns, first, width, height, 6);
        else if (width > 2)
            multiply_short_tile(&at, &tables->columns, first, width, height, 4);
        else
            multiply_short_tile(&at, &tables->columns, first, width, height, 2);
    }
}

/* `item` points to one item of the batch. */
static __attribute__((noinline)) void multiply_short_panels(const block_tables *tables,
                                                            const kernel_operands *item,
                                                            background_io *background) {
    for (const panel *rows = tables->panels; rows < tables->panels + tables->panel_count; rows++) {
        int height = rows[1].first_vector - rows->first_vector;
        if (height == 1)
            multiply_short_strips(tables, item, rows, 1, background);
#if TILE_VECTORS == 4
        else if (height == 2)
            multiply_short_strips(tables, item, rows, 2, background);
        else if (height == 3)
            multiply_short_strips(tables, item, rows, 3, background);
#endif
        else
            multiply_short_strips(tables, item, rows, TILE_VECTORS, background);
    }
}

static bool has_short_sum(const block_tables *tables, const kernel_operands *operands) {
    bool suits = tables->terms.count == 1 && tables->run_terms <= MOST_SHORT_TERMS &&
                 !operands->c && !operands->is_complex && !operands->streams;
    for (int i = 0; suits && i < tables->panel_count; i++)
        suits = tables->panels[i].regular && !tables->panels[i].scattered;
    return suits;
}

static void multiply_short_sums(const block_tables *tables, const kernel_operands *operands,
                                background_io *background) {
    kernel_operands item = *operands;
    for (int64_t i = 0; i < tables->outputs.count; i++) {
        item.a = operands->a + tables->outputs.offset[SIDE_A][i];
        item.b = operands->b + tables->outputs.offset[SIDE_B][i];
        item.d = operands->d + tables->outputs.offset[SIDE_D][i];
        multiply_short_panels(tables, &item, background);
    }
}

#endif
