/* The outer-product kernel: a tile of D stays in registers while each term adds a few vectors of A
 * times a few single elements of B. A complex column of B counts as two real ones. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_OUTER_H
#define BRIM_CONTRACT_CPU_KERNELS_OUTER_H

#include "contract/cpu/kernels/epilogue.h"
#include "contract/cpu/kernels/short_sums.h"

enum { FEWEST_TERMS_BETWEEN_PAUSES = 12, TERMS_FETCHED_AHEAD = 8 };

/* Rounding errors grow with a sum's length, so a block of over MOST_TERMS_IN_ONE_PIECE is summed
 * in pieces of TERMS_IN_A_PIECE, or of the square root of its length. */
enum { MOST_TERMS_IN_ONE_PIECE = REAL_BYTES == 4 ? 256 : 512, TERMS_IN_A_PIECE = 128 };

typedef struct tile {
    epilogue finish;
    const block_tables *tables;
    background_io *background; /* NULL if there is none */
    /* Runs of terms are cut into stretches, before some of which the tile pauses. */
    int64_t stretch_terms, stretches_between_pauses, terms_between_pauses;
    int64_t piece_terms; /* no fewer than a stretch has */
    const char *a, *b, *c;
    char *d;
    const panel *rows;
    int64_t first_column;
    int column_count;
    bool is_complex, has_real_factors;
} tile;

/* The constants that a tile's loop is specialized for, beside its size. */
typedef struct tile_form {
    bool scattered, in_pieces;
} tile_form;

/* A term of AVX2's largest tile takes only six cycles, so the rest of its loop counts too. */
SPECIALIZED bool is_tight(int height, int width) {
    return VECTOR_BYTES == 32 && height == TILE_VECTORS && width == TILE_COLUMNS;
}

/* The general way to write a tile. Its sums have been spilled to memory, from where a segment can
 * start at any lane. */
SPECIALIZED void write_segments(const tile *at, const vector *sums, int64_t height,
                                bool is_complex) {
    const int64_t *columns = &at->tables->columns.offset[SIDE_D][at->first_column];
    const segment *last = &at->tables->segments[at->rows[1].first_segment];
    const epilogue finish = at->finish;
    const char *c = at->c;
    char *d = at->d;
    int64_t column_count = at->column_count;
    for (const segment *next = &at->tables->segments[at->rows->first_segment]; next < last;
         next++) {
        const segment piece = *next;
        const real *from = (const real *)sums + piece.first_lane;
        if (!is_complex && piece.lanes == 1 && !c) {
            const epilogue plain = {.alpha = finish.alpha};
            for (int64_t j = 0; j < column_count; j++)
                epilogue_write(&plain, splat(from[j * height * LANES]), NULL, d,
                               piece.offset + columns[j], 1, false);
            continue;
        }
        for (int64_t j = 0; j < column_count; j++)
            epilogue_write(&finish, load(from + j * height * LANES), c, d,
                           piece.offset + columns[j], piece.lanes, is_complex);
    }
}

static __attribute__((noinline)) void write_spilled(const tile *at, const vector *sums,
                                                    int height) {
    if (at->is_complex)
        write_segments(at, sums, height, true);
    else
        write_segments(at, sums, height, false);
}

/* The quick way, straight from the registers, for a regular panel with real alpha and beta.
 * Its vectors may be known to be `whole`. */
SPECIALIZED void write_vectors(const tile *at, vector sums[][TILE_VECTORS], int height, int width,
                               const char *c, bool streams, bool whole) {
    const int64_t *columns = &at->tables->columns.offset[SIDE_D][at->first_column];
    const epilogue finish = {.alpha.real_part = at->finish.alpha.real_part,
                             .beta.real_part = at->finish.beta.real_part,
                             .streams = streams};
    char *d = at->d;
    int column_count = at->column_count;
    segment rows[TILE_VECTORS];
    UNROLLED for (int i = 0; i < height; i++) {
        rows[i] = at->tables->segments[at->rows->first_segment + i];
    }
    UNROLLED for (int j = 0; j < width; j++) {
        if (j == column_count)
            break;
        int64_t column = columns[j];
        UNROLLED for (int i = 0; i < height; i++) {
            epilogue_write(&finish, sums[j][i], c, d, column + rows[i].offset,
                           whole ? LANES : rows[i].lanes, false);
        }
    }
}

SPECIALIZED void write_tile(const tile *at, vector sums[][TILE_VECTORS], int height, int width) {
    if (at->is_complex) {
        UNROLLED for (int j = 0; j < width; j += 2) {
            UNROLLED for (int i = 0; i < height; i++) {
                sums[j / 2][i] = joined(&at->finish, sums[j][i], sums[j + 1][i]);
            }
        }
    }
    if (!at->rows->regular || !at->has_real_factors) {
        /* Lanes past a segment's end are scaled too, so none may hold stray bits: those could be
         * slow, or raise an exception that the program traps. */
        vector spilled[TILE_COLUMNS * TILE_VECTORS + 1];
        spilled[(int64_t)width * height] = splat(0);
        UNROLLED for (int j = 0; j < width; j++) {
            UNROLLED for (int i = 0; i < height; i++) {
                spilled[j * height + i] = sums[j][i];
            }
        }
        write_spilled(at, spilled, height);
    } else if (at->c && is_tight(height, width) && !at->rows->scattered &&
               !at->tables->reads_padding) {
        write_vectors(at, sums, height, width, at->c, false, true);
    } else if (at->c) {
        write_vectors(at, sums, height, width, at->c, false, false);
    } else if (at->finish.streams) {
        write_vectors(at, sums, height, width, NULL, true, false);
    } else {
        write_vectors(at, sums, height, width, NULL, false, false);
    }
}

/* Moves the sums of a piece to the totals. */
SPECIALIZED void end_piece(vector sums[][TILE_VECTORS], vector *totals, bool is_first, int height,
                           int width) {
    UNROLLED for (int j = 0; j < width; j++) {
        UNROLLED for (int i = 0; i < height; i++) {
            totals[j * height + i] = is_first ? sums[j][i] : totals[j * height + i] + sums[j][i];
            sums[j][i] = empty_sum();
        }
    }
}

SPECIALIZED void multiply_tile(const tile *at, int height, int width, tile_form form) {
    const block_tables *tables = at->tables;
    const int64_t *rows = &tables->rows.offset[SIDE_A][at->rows->first_vector];
    const int64_t *columns = &tables->columns.offset[SIDE_B][at->first_column << at->is_complex];
    const char *first_row = at->a + rows[0];
    tile_inputs from;
    vector sums[TILE_COLUMNS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < height; i++) {
        from.row[i] = form.scattered && i > 0 ? rows[i] - rows[0] : (int64_t)i * VECTOR_BYTES;
        from.lanes[i] = tables->rows.lanes[at->rows->first_vector + i];
    }
    UNROLLED for (int j = 0; j < width; j++) {
        from.b[j] = opaque(at->b + columns[j]);
        UNROLLED for (int i = 0; i < height; i++) {
            sums[j][i] = empty_sum();
        }
    }

    const int64_t a_stride = tables->term_stride[SIDE_A], b_stride = tables->term_stride[SIDE_B];
    const int64_t pause_cycles = at->terms_between_pauses * (height * width / 2);
    /* One pointer walks the runs' offsets in both A and B, since the loop has no spare register. */
    const int64_t *run = (const int64_t *)tables->terms.offset, *end = run + tables->terms.count;
    int64_t until_pause = at->background ? 0 : INT64_MAX, left_in_piece = at->piece_terms;
    /* These are passed through opaque(), so that the compiler gives them no registers. */
    vector piece_totals[TILE_COLUMNS * TILE_VECTORS], *totals = NULL;
    do {
        const char *a = first_row + run[0];
        int64_t in_b = run[TABLE_CAPACITY], left_in_run = tables->run_terms;
        do {
            if (--until_pause < 0) {
                background_advance(at->background, pause_cycles);
                until_pause = at->stretches_between_pauses - 1;
            }
            int64_t terms = min_i64(left_in_run, at->stretch_terms);
            left_in_run -= terms;
            if (form.in_pieces && __builtin_expect((left_in_piece -= terms) < 0, 0)) {
                end_piece(sums, (vector *)opaque((const char *)piece_totals), !totals, height,
                          width);
                totals = piece_totals;
                left_in_piece = at->piece_terms - terms;
            }
            if (is_tight(height, width) && !form.scattered) {
#pragma GCC unroll 4
                do {
                    __builtin_prefetch(a + TERMS_FETCHED_AHEAD * a_stride);
                    add_term(sums, &from, a, in_b, height, width, form.scattered);
                    step_to_next_term(&a, a_stride, &in_b, b_stride);
                } while (--terms);
            } else {
                do {
                    add_term(sums, &from, a, in_b, height, width, form.scattered);
                    step_to_next_term(&a, a_stride, &in_b, b_stride);
                } while (--terms);
            }
        } while (left_in_run);
    } while (++run < end);
    if (totals) {
        UNROLLED for (int j = 0; j < width; j++) {
            UNROLLED for (int i = 0; i < height; i++) {
                sums[j][i] += totals[j * height + i];
            }
        }
    }
    write_tile(at, sums, height, width);
}

SPECIALIZED void multiply_by_width(const tile *at, int height, tile_form form) {
    int width = at->column_count << at->is_complex;
    if (width > 4)
        multiply_tile(at, height, 6, form);
    else if (width > 2)
        multiply_tile(at, height, 4, form);
    else
        multiply_tile(at, height, 2, form);
}

SPECIALIZED void multiply_by_height(const tile *at, tile_form form) {
    int height = at->rows[1].first_vector - at->rows->first_vector;
#if TILE_VECTORS == 4
    if (height == 4) {
        multiply_by_width(at, 4, form);
        return;
    }
    if (height == 3) {
        multiply_by_width(at, 3, form);
        return;
    }
#endif
    if (height == 2)
        multiply_by_width(at, 2, form);
    else
        multiply_by_width(at, 1, form);
}

static __attribute__((noinline)) void multiply_dense(const tile *at) {
    multiply_by_height(at, (tile_form){.scattered = false});
}

static __attribute__((noinline)) void multiply_scattered(const tile *at) {
    multiply_by_height(at, (tile_form){.scattered = true});
}

static __attribute__((noinline)) void multiply_in_pieces(const tile *at) {
    if (at->rows->scattered)
        multiply_by_height(at, (tile_form){.scattered = true, .in_pieces = true});
    else
        multiply_by_height(at, (tile_form){.in_pieces = true});
}

/* Spaces the pauses so that about one prefetch is due at each, which makes its branches
 * predictable. */
static void plan_pauses(tile *at, background_io *background) {
    const block_tables *tables = at->tables;
    int64_t cycles = min_i64(background->prefetch_interval, background->write_interval);
    int64_t wanted =
        max_i64(cycles / (TILE_VECTORS * TILE_COLUMNS / 2), FEWEST_TERMS_BETWEEN_PAUSES);
    int64_t in_a_run = max_i64((tables->run_terms + wanted / 2) / wanted,
                               ceil_div(tables->run_terms, at->piece_terms));
    int64_t stretches = in_a_run * tables->terms.count;
    at->background = background;
    at->stretch_terms = ceil_div(tables->run_terms, in_a_run);
    at->stretches_between_pauses = max_i64(wanted / at->stretch_terms, 1);
    at->terms_between_pauses = (tables->run_terms * tables->terms.count + TERMS_OF_WRITING) /
                               ceil_div(stretches, at->stretches_between_pauses);
}

static int64_t piece_terms(const block_tables *tables) {
    int64_t terms = tables->run_terms * tables->terms.count, piece = TERMS_IN_A_PIECE;
    if (terms <= MOST_TERMS_IN_ONE_PIECE)
        return terms;
    while (piece * piece < terms)
        piece *= 2;
    return piece;
}

/* A long sum has time to bring the tile of C into L1. */
static void prefetch_addend(const tile *at) {
    const int64_t *columns = &at->tables->columns.offset[SIDE_D][at->first_column];
    const segment *last = &at->tables->segments[at->rows[1].first_segment];
    for (const segment *next = &at->tables->segments[at->rows->first_segment]; next < last; next++)
        for (int j = 0; j < at->column_count; j++)
            __builtin_prefetch(at->c + next->offset + columns[j], 0, 3);
}

static void outer_kernel(const block_tables *tables, const kernel_operands *operands,
                         background_io *background) {
    if (has_short_sum(tables, operands)) {
        multiply_short_sums(tables, operands, background);
        return;
    }
    tile at = {.finish = epilogue_of(operands),
               .tables = tables,
               .piece_terms = piece_terms(tables),
               .is_complex = operands->is_complex,
               .has_real_factors = operands->alpha.imag == 0 && operands->beta.imag == 0};
    at.stretch_terms = min_i64(tables->run_terms, at.piece_terms);
    if (background->group < background->groups_end || background->write_count > 0)
        plan_pauses(&at, background);
    int64_t terms = tables->run_terms * tables->terms.count;
    bool in_pieces = at.piece_terms < terms, is_long = terms >= TERMS_IN_A_PIECE;
    int64_t width = TILE_COLUMNS >> at.is_complex, columns = tables->columns.count;
    int64_t strips = ceil_div(columns, width);
    int64_t outer_count = tables->panels_outside ? tables->panel_count : strips;
    int64_t inner_count = tables->panels_outside ? strips : tables->panel_count;
    for (int64_t item = 0; item < tables->outputs.count; item++) {
        at.a = operands->a + tables->outputs.offset[SIDE_A][item];
        at.b = operands->b + tables->outputs.offset[SIDE_B][item];
        at.c = operands->c ? operands->c + tables->outputs.offset[SIDE_D][item] : NULL;
        at.d = operands->d + tables->outputs.offset[SIDE_D][item];
        for (int64_t outer = 0; outer < outer_count; outer++) {
            for (int64_t inner = 0; inner < inner_count; inner++) {
                at.rows = &tables->panels[tables->panels_outside ? outer : inner];
                at.first_column = (tables->panels_outside ? inner : outer) * width;
                at.column_count = (int)min_i64(width, columns - at.first_column);
                if (at.c && is_long && at.rows->regular)
                    prefetch_addend(&at);
                if (in_pieces)
                    multiply_in_pieces(&at);
                else if (at.rows->scattered)
                    multiply_scattered(&at);
                else
                    multiply_dense(&at);
            }
        }
    }
}

#endif
