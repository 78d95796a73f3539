#include "chain/cpu/product.h"

#include "base/integer.h"
#include "base/memory.h"

#include <math.h>

enum {
    MOST_TERMS_IN_A_RUN = 128, /* so that prefetches are not far apart */
    MOST_TERMS_IN_ONE_PIECE = 256,
    TERMS_IN_A_PIECE = 128,
    ENOUGH_PAIRED_ROWS = 32, /* to repay the start of an item */
    SHORT_SUM_TERMS = 12,
    SUMS_THAT_HIDE_LATENCY = 9,
    BLOCK_BYTES = L1_BYTES / 3
};

typedef struct product_axis {
    int64_t extent;
    product_offsets stride;
} product_axis;

/* The first axis is the innermost. */
typedef struct axis_list {
    int count;
    int64_t points;
    product_axis axes[PROBLEM_MAX_MODES];
} axis_list;

typedef struct product_loops {
    int size, lanes;      /* of an element in bytes, and of a vector in elements */
    int64_t run, vectors; /* the elements along the lanes, and the vectors that cover them */
    axis_list items, rows, columns; /* `rows` leaves out the vectors of a run */
    /* Each point of `terms` starts a loop over `inner_terms`. */
    axis_list terms;
    product_axis inner_terms;
    int64_t row_count, tall_rows, wide_columns, runs_in_a_loop;
    int height, width;
    bool holds_a;
    double load_cycles, store_cycles; /* of a vector of D, and beyond an aligned one of A */
    double cycles, run_cycles;        /* of an item, and of one run of a register tile */
} product_loops;

static void append_label(axis_list *list, const tile_product *self, int label) {
    product_axis next = {.extent = self->box->extent[label]};
    product_axis *last = &list->axes[list->count > 0 ? list->count - 1 : 0];
    bool continues = list->count > 0;
    for (int side = 0; side < OPERAND_COUNT; side++) {
        next.stride.in[side] = self->sides[side]->stride[label];
        continues = continues && next.stride.in[side] == last->stride.in[side] * last->extent;
    }
    list->points *= next.extent;
    if (continues)
        last->extent *= next.extent;
    else
        list->axes[list->count++] = next;
}

/* Lists them as they lie in one side, and then any that it lacks. */
static void list_labels(axis_list *list, const tile_product *self, label_set labels, int side) {
    mode_order order;
    view_order(self->sides[side], labels, &order);
    list->count = 0;
    list->points = 1;
    for (int i = 0; i < order.count; i++)
        append_label(list, self, order.modes[i]);
    for (labels &= ~self->sides[side]->labels; labels; labels &= labels - 1)
        append_label(list, self, __builtin_ctzll(labels));
}

/* Returns the labels of the run. A ragged tile's may be fewer than a full one's. */
static label_set find_run(const tile_product *self, product_loops *loops) {
    label_set labels = 0;
    loops->run = 1;
    for (int i = 0; i < self->lanes->count; i++) {
        int label = self->lanes->modes[i];
        bool continues = true;
        for (int side = 0; side < OPERAND_COUNT; side++)
            if (form_has_vectors(self->form, side))
                continues &= self->sides[side]->stride[label] == loops->run * loops->size;
        if (!continues)
            break;
        labels |= label_bit(label);
        loops->run *= self->box->extent[label];
    }
    loops->vectors = ceil_div(loops->run, loops->lanes);
    return labels;
}

static void list_terms(const tile_product *self, label_set labels, product_loops *loops) {
    axis_list *terms = &loops->terms;
    list_labels(terms, self, labels, OPERAND_A);
    loops->inner_terms = (product_axis){.extent = 1};
    if (self->form == FORM_DOT) {
        int64_t bytes = self->isa->vector_bytes;
        loops->inner_terms = (product_axis){loops->run / loops->lanes, {{bytes, bytes}}};
    } else if (terms->count > 0) {
        product_axis *longest = terms->axes;
        for (int i = 1; i < terms->count; i++)
            longest = terms->axes[i].extent > longest->extent ? &terms->axes[i] : longest;
        loops->inner_terms = *longest;
        terms->points /= longest->extent;
        longest->extent = 1;
    }
    loops->runs_in_a_loop = ceil_div(loops->inner_terms.extent, MOST_TERMS_IN_A_RUN) +
                            (self->form == FORM_DOT && loops->run % loops->lanes);
}

static void list_paired_rows(const tile_product *self, label_set labels, product_loops *loops) {
    mode_order order;
    view_order(self->sides[OPERAND_D], labels, &order);
    label_set rows = 0;
    int64_t count = self->form == FORM_DOT ? 1 : loops->vectors;
    for (int i = 0; i < order.count && count < ENOUGH_PAIRED_ROWS; i++) {
        rows |= label_bit(order.modes[i]);
        count *= self->box->extent[order.modes[i]];
    }
    list_labels(&loops->rows, self, rows, OPERAND_D);
    list_labels(&loops->items, self, labels & ~rows, OPERAND_D);
    list_labels(&loops->columns, self, 0, OPERAND_D);
    loops->row_count = count;
}

/* The share of a side's vectors that straddle two cache lines, if it starts on one. */
static double split_share(const tile_product *self, const product_loops *loops, int side) {
    const view *seen = self->sides[side];
    int64_t run_bytes = loops->run * loops->size, starts = CACHE_LINE;
    int64_t bytes = min_i64(run_bytes, self->isa->vector_bytes);
    if (!form_has_vectors(self->form, side))
        return 0;
    for (label_set left = seen->labels; left; left &= left - 1) {
        int64_t stride = abs_i64(seen->stride[__builtin_ctzll(left)]);
        starts |= stride >= run_bytes ? stride : 0;
    }
    double share = (double)max_i64(bytes - lowest_bit(starts), 0) / CACHE_LINE;
    bool overlaps = run_bytes > bytes && run_bytes % bytes;
    return fmax(share, overlaps * (double)bytes / CACHE_LINE / (double)loops->vectors);
}

static void weigh_vectors(const tile_product *self, product_loops *loops) {
    const cpu_chain_weights *w = self->weights;
    bool is_masked = loops->run < loops->lanes && loops->run > 1 && self->form != FORM_DOT;
    loops->load_cycles =
        w->split_load * (split_share(self, loops, OPERAND_A) + split_share(self, loops, OPERAND_B));
    loops->store_cycles =
        w->store + w->masked_store * is_masked +
        w->split_store * split_share(self, loops, OPERAND_D) +
        w->finish * (self->has_addend + type_is_complex(self->sides[OPERAND_D]->type));
}

/* The bytes of L1 that are of use to terms that lie this far apart and each take `bytes`. */
static double usable_l1(int64_t apart, int64_t bytes) {
    int64_t period = apart ? min_i64(lowest_bit(apart), PAGE) : 1;
    return L1_BYTES * fmin((double)round_up(bytes, CACHE_LINE) / (double)period, 1);
}

static int64_t block_panels(const tile_product *self, const product_loops *loops, int height) {
    int64_t row_bytes = loops->terms.points * loops->inner_terms.extent * self->isa->vector_bytes;
    return max_i64(BLOCK_BYTES / max_i64(row_bytes, 1) / height, 1);
}

/* The cache lines that one term of a register tile brings from L2, on average. */
static double lines_a_term(const tile_product *self, const product_loops *loops, int height,
                           int width) {
    double terms = (double)(loops->terms.points * loops->inner_terms.extent);
    int64_t a_apart = abs_i64(loops->inner_terms.stride.in[OPERAND_A]);
    int64_t b_apart = abs_i64(loops->inner_terms.stride.in[OPERAND_B]);
    int64_t a_bytes = (int64_t)height * self->isa->vector_bytes;
    int64_t block =
        min_i64(block_panels(self, loops, height) * height, round_up(loops->row_count, height));
    double of_a = (double)a_bytes / CACHE_LINE + (a_apart % CACHE_LINE ? 0.5 : 0);
    double of_b = width * (double)min_i64(max_i64(b_apart, loops->size), CACHE_LINE) / CACHE_LINE;
    if (loops->columns.count > 0)
        of_b = fmin(of_b, 1 + (width - 1) *
                                  (double)abs_i64(loops->columns.axes[0].stride.in[OPERAND_B]) /
                                  CACHE_LINE);
    double held = terms * (of_a + of_b) * CACHE_LINE;
    if (held > 0.9 * L1_BYTES || terms * (double)a_bytes > 0.6 * usable_l1(a_apart, a_bytes))
        return of_a + of_b;
    return of_a * fmin(width / (double)loops->columns.points, 1) + of_b * height / (double)block;
}

static double latency_cycles(const tile_product *self, int sums) {
    return self->weights->latency * fmax(SUMS_THAT_HIDE_LATENCY - sums, 0);
}

static double outer_tile_cycles(const tile_product *self, const product_loops *loops, int height,
                                int width) {
    const cpu_chain_weights *w = self->weights;
    double terms = (double)(loops->terms.points * loops->inner_terms.extent);
    double runs = (double)(loops->terms.points * loops->runs_in_a_loop);
    double a_term =
        w->multiply_add * height * width + w->load * (height + width) + loops->load_cycles * height;
    /* A long sum waits for the latency of each multiply-add, and for its operands. */
    if (terms > SHORT_SUM_TERMS)
        a_term += latency_cycles(self, height * width) +
                  w->line * lines_a_term(self, loops, height, width);
    return terms * (w->term + a_term) + height * width * loops->store_cycles +
           (runs == 1 && !self->has_addend ? w->plain_tile : w->tile + w->run * runs);
}

/* Pieces that differ by one at most: so many of `size`, and so many that are one smaller. */
typedef struct even_pieces {
    int size;
    int64_t count[2];
} even_pieces;

static even_pieces cut_evenly(int64_t whole, int most) {
    int64_t pieces = ceil_div(whole, most), size = ceil_div(whole, pieces);
    int64_t smaller = pieces * size - whole;
    return (even_pieces){(int)size, {pieces - smaller, smaller}};
}

static void try_outer_tile(const tile_product *self, product_loops *loops, even_pieces panels) {
    const cpu_chain_weights *w = self->weights;
    int parts = 1 + type_is_complex(self->sides[OPERAND_D]->type), widest = TILE_COLUMNS;
    while (widest % parts || !register_tile_fits(self->isa->vector_bytes, panels.size, widest))
        widest--;
    even_pieces strips = cut_evenly(loops->columns.points, widest / parts);
    double cycles = 0, tiles = 0;
    for (int lower = 0; lower < 2 && panels.count[lower]; lower++) {
        int height = panels.size - lower;
        int64_t blocks = ceil_div(panels.count[lower], block_panels(self, loops, panels.size));
        for (int narrower = 0; narrower < 2 && strips.count[narrower]; narrower++) {
            double a_strip =
                (double)panels.count[lower] *
                outer_tile_cycles(self, loops, height, (strips.size - narrower) * parts);
            cycles +=
                w->item + (double)strips.count[narrower] * (w->strip * (double)blocks + a_strip);
            tiles += (double)(panels.count[lower] * strips.count[narrower]);
        }
    }
    if (loops->height > 0 && cycles >= loops->cycles)
        return;
    loops->cycles = cycles;
    loops->run_cycles = cycles / tiles / (double)(loops->terms.points * loops->runs_in_a_loop);
    loops->height = panels.size;
    loops->width = strips.size * parts;
    loops->tall_rows = panels.count[0] * panels.size;
    loops->wide_columns = strips.count[0] * strips.size;
}

static void try_holding_a(const tile_product *self, product_loops *loops) {
    const cpu_chain_weights *w = self->weights;
    int64_t terms = loops->inner_terms.extent, rows = loops->row_count;
    if (type_is_complex(self->sides[OPERAND_D]->type) || self->has_addend ||
        loops->terms.points > 1 || terms > MOST_HELD_TERMS || rows > MOST_HELD_ROWS ||
        (rows > 1 && loops->run < loops->lanes))
        return;
    int at_once = held_columns(self->isa->vector_bytes, (int)rows, (int)terms);
    if (at_once == 0)
        return;
    double a_column = w->held_column +
                      (double)rows * (w->held_multiply_add * (double)terms + loops->store_cycles);
    double cycles = w->item + (double)(rows * terms) * (w->load + loops->load_cycles) +
                    (double)round_up(loops->columns.points, at_once) * a_column;
    loops->holds_a = cycles < loops->cycles;
    loops->cycles = fmin(cycles, loops->cycles);
}

static void choose_outer_tile(const tile_product *self, product_loops *loops) {
    int tallest = loops->run < loops->lanes ? 1 : MOST_TILE_ROWS;
    even_pieces panels = cut_evenly(loops->row_count, tallest);
    loops->height = 0;
    try_outer_tile(self, loops, panels);
    while (panels.size > 2)
        try_outer_tile(self, loops, panels = cut_evenly(loops->row_count, panels.size - 1));
    try_holding_a(self, loops);
}

static void choose_paired_tile(const tile_product *self, product_loops *loops) {
    const cpu_chain_weights *w = self->weights;
    bool is_dot = self->form == FORM_DOT,
         is_complex = type_is_complex(self->sides[OPERAND_D]->type);
    double runs = (double)(loops->terms.points * loops->runs_in_a_loop);
    double terms =
        (double)(loops->terms.points * (is_dot ? loops->vectors : loops->inner_terms.extent));
    bool has_few_rows = loops->row_count < MOST_TILE_ROWS - 1 && self->form != FORM_SCALED;
    loops->height = has_few_rows ? 1 : MOST_TILE_ROWS;
    loops->width = 1;
    loops->wide_columns = 1;
    bool is_plain = runs == 1 && !self->has_addend && !is_complex && !is_dot && !has_few_rows;
    double a_term = loops->height * (w->paired_term * (is_complex ? 1.4 : 1) + loops->load_cycles);
    double a_tile =
        terms * (a_term + (terms > SHORT_SUM_TERMS) * latency_cycles(self, 2 * loops->height)) +
        (is_plain ? w->plain_tile : w->tile + w->run * runs) +
        loops->height * (w->paired_row + loops->store_cycles + w->fold * is_dot);
    loops->run_cycles = a_tile / runs;
    loops->cycles = w->item + (double)ceil_div(loops->row_count, loops->height) * a_tile;
}

static void find_loops(const tile_product *self, product_loops *loops) {
    loops->size = type_size(self->sides[OPERAND_D]->type);
    loops->lanes = self->isa->vector_bytes / loops->size;
    label_set rest = ~find_run(self, loops), kept = self->box->kept & rest;
    list_terms(self, self->box->summed & rest, loops);
    weigh_vectors(self, loops);
    loops->holds_a = false;
    loops->tall_rows = 0;
    if (self->form == FORM_OUTER) {
        label_set in_a = self->sides[OPERAND_A]->labels, in_b = self->sides[OPERAND_B]->labels;
        list_labels(&loops->rows, self, kept & in_a & ~in_b, OPERAND_A);
        list_labels(&loops->columns, self, kept & ~in_a, OPERAND_D);
        list_labels(&loops->items, self, kept & in_a & in_b, OPERAND_D);
        loops->row_count = loops->vectors * loops->rows.points;
        choose_outer_tile(self, loops);
    } else {
        list_paired_rows(self, kept, loops);
        choose_paired_tile(self, loops);
    }
}

double product_cycles(const tile_product *self) {
    product_loops loops;
    find_loops(self, &loops);
    return self->weights->call + (double)loops.items.points * loops.cycles;
}

/* Extends a table of `count` entries with outer axes, and repeats its last entry up to `total`. */
static void extend_table(product_offsets *entries, int64_t count, const axis_list *list,
                         int64_t total) {
    for (const product_axis *along = list->axes; along < list->axes + list->count; along++) {
        for (int64_t i = count; i < count * along->extent; i++)
            for (int side = 0; side < OPERAND_COUNT; side++)
                entries[i].in[side] = entries[i - count].in[side] + along->stride.in[side];
        count *= along->extent;
    }
    for (; count < total; count++)
        entries[count] = entries[count - 1];
}

static void tabulate_rows(const tile_product *self, const product_loops *loops,
                          product_tables *tables) {
    int64_t vectors = self->form == FORM_DOT ? 1 : loops->vectors;
    for (int64_t i = 1; i < vectors; i++)
        for (int side = 0; side < OPERAND_COUNT; side++)
            if (form_has_vectors(self->form, side))
                tables->rows[i].in[side] =
                    min_i64(i * loops->lanes, loops->run - loops->lanes) * loops->size;
    extend_table(tables->rows, vectors, &loops->rows, tables->row_count);
}

/* Rounding errors grow with a sum's length, so a long one has about as many pieces as a piece has
 * terms. */
static void mark_pieces(product_tables *tables) {
    int64_t terms = 0, piece = TERMS_IN_A_PIECE, so_far = 0;
    for (int64_t i = 0; i < tables->run_count; i++)
        terms += tables->runs[i].count;
    while (piece * piece < terms)
        piece *= 2;
    for (int64_t i = 0; terms > MOST_TERMS_IN_ONE_PIECE && i < tables->run_count; i++) {
        so_far += tables->runs[i].count;
        tables->runs[i].ends_piece = so_far >= piece;
        so_far = so_far >= piece ? 0 : so_far;
    }
    tables->runs[tables->run_count - 1].ends_piece = true;
}

static void tabulate_terms(const tile_product *self, const product_loops *loops,
                           product_tables *tables) {
    int parts = 1 + type_is_complex(self->sides[OPERAND_D]->type);
    int64_t terms = loops->inner_terms.extent, runs = ceil_div(terms, MOST_TERMS_IN_A_RUN);
    tables->a_stride = loops->inner_terms.stride.in[OPERAND_A];
    tables->b_stride = loops->inner_terms.stride.in[OPERAND_B];
    for (int64_t i = 0; i < loops->runs_in_a_loop; i++) {
        /* Only a dot product has one more, for the lanes that are left. */
        bool is_rest = i == runs;
        int64_t first = is_rest ? terms : even_share_start(terms, runs, i);
        int64_t count = is_rest ? 1 : even_share_start(terms, runs, i + 1) - first;
        int64_t lanes = is_rest ? loops->run % loops->lanes : min_i64(loops->run, loops->lanes);
        tables->runs[i] = (term_run){first * tables->a_stride, first * tables->b_stride,
                                     (int32_t)count, (uint8_t)(lanes * parts), false};
    }
    int64_t count = loops->runs_in_a_loop;
    for (int at = 0; at < loops->terms.count; at++) {
        const product_axis *along = &loops->terms.axes[at];
        for (int64_t i = count; i < count * along->extent; i++) {
            tables->runs[i] = tables->runs[i - count];
            tables->runs[i].a += along->stride.in[OPERAND_A];
            tables->runs[i].b += along->stride.in[OPERAND_B];
        }
        count *= along->extent;
    }
    mark_pieces(tables);
}

product_tables *product_tabulate(const tile_product *self) {
    product_loops loops;
    find_loops(self, &loops);
    int parts = 1 + type_is_complex(self->sides[OPERAND_D]->type);
    product_tables shape = {
        .form = self->form,
        .height = loops.height,
        .width = loops.width,
        .lanes = self->form == FORM_DOT ? parts : (int)min_i64(loops.run, loops.lanes) * parts,
        .item_count = loops.items.points,
        .row_count = round_up(loops.row_count, self->form == FORM_OUTER ? 1 : loops.height),
        .column_count = loops.columns.points,
        .tall_rows = loops.tall_rows,
        .wide_columns = loops.wide_columns,
        .holds_a = loops.holds_a,
        .run_count = loops.terms.points * loops.runs_in_a_loop,
        .block_panels = block_panels(self, &loops, loops.height),
        .run_cycles = (int64_t)loops.run_cycles,
        .held_column_cycles = (int64_t)ceil(loops.cycles / (double)loops.columns.points)};
    int64_t columns = round_up(shape.column_count, MOST_HELD_COLUMNS);
    size_t entries = (size_t)(shape.item_count + shape.row_count + columns);
    product_tables *tables = host_calloc(1, sizeof shape + entries * sizeof(product_offsets) +
                                                (size_t)shape.run_count * sizeof(term_run));
    if (!tables)
        return NULL;
    *tables = shape;
    tables->items = (product_offsets *)(tables + 1);
    tables->rows = tables->items + shape.item_count;
    tables->columns = tables->rows + shape.row_count;
    tables->runs = (term_run *)(tables->columns + columns);
    extend_table(tables->items, 1, &loops.items, shape.item_count);
    extend_table(tables->columns, 1, &loops.columns, columns);
    tabulate_rows(self, &loops, tables);
    tabulate_terms(self, &loops, tables);
    return tables;
}

product_kernel *product_kernel_for(const instruction_set *isa, brim_type type) {
    bool is_double = type_is_double(type);
#ifdef __x86_64__
    if (isa->vector_bytes > 16)
        return isa->vector_bytes == 64 ? (is_double ? avx512_product_f64 : avx512_product_f32)
                                       : (is_double ? avx2_product_f64 : avx2_product_f32);
#endif
    (void)isa;
    return is_double ? portable_product_f64 : portable_product_f32;
}
