/* The product kernel, in each form. The including file defines REAL_BYTES and VECTOR_BYTES. */
#ifndef BRIM_CHAIN_CPU_KERNELS_PRODUCT_H
#define BRIM_CHAIN_CPU_KERNELS_PRODUCT_H

#include "chain/cpu/kernels/kernels.h"
#include "contract/cpu/kernels/epilogue.h"

#ifndef TILE_LOOP
#define TILE_LOOP SPECIALIZED
#endif

typedef struct product_call {
    epilogue finish;
    const product_tables *tables;
    const kernel_operands *operands;
    background_io *background;
    bool only_stores; /* alpha is 1, and there is no C */
    /* Of the register tiles that have one size. */
    const product_offsets *rows, *rows_end, *columns, *columns_end;
} product_call;

/* The constants that a loop is specialized for. */
typedef struct tile_shape {
    int height, width;
    bool is_complex;
    bool is_plain;  /* the sum is one run, and the call only stores */
    bool is_scaled; /* the form is FORM_SCALED */
    /* The rest is for a plain paired tile. */
    bool is_partial; /* not all lanes are in use */
    bool has_one_term;
} tile_shape;

/* Where one item's operands start. */
typedef struct item_start {
    const char *a, *b, *c;
    char *d;
} item_start;

SPECIALIZED item_start start_of(const product_call *call, int64_t item) {
    const kernel_operands *all = call->operands;
    const int64_t *offsets = call->tables->items[item].in;
    return (item_start){all->a + offsets[OPERAND_A], all->b + offsets[OPERAND_B],
                        all->c ? all->c + offsets[OPERAND_C] : NULL, all->d + offsets[OPERAND_D]};
}

SPECIALIZED vector load_lanes(const char *from, int lanes) {
    return __builtin_constant_p(lanes) && lanes == LANES ? load(from) : load_part(from, lanes);
}

SPECIALIZED void store_lanes(char *to, vector value, int lanes) {
    if (lanes == LANES)
        store(to, value);
    else if (lanes == 1)
        *(loose_real *)to = value[0];
    else
        store_part(to, value, lanes);
}

/* The same without a branch, where masked stores are cheap. */
SPECIALIZED void store_vector(char *to, vector value, int lanes) {
    if (VECTOR_BYTES == 64 && !__builtin_constant_p(lanes))
        store_part(to, value, lanes);
    else
        store_lanes(to, value, lanes);
}

SPECIALIZED vector finished(const product_call *call, vector sum, const char *c, int64_t offset,
                            int lanes, bool is_complex) {
    vector result = scaled(&call->finish.alpha, sum, is_complex);
    if (c)
        result += scaled(&call->finish.beta, load_lanes(c + offset, lanes), is_complex);
    return result;
}

SPECIALIZED void write_outer(const product_call *call, const item_start *at,
                             vector sums[][MOST_TILE_ROWS], const product_offsets *rows,
                             const product_offsets *columns, tile_shape shape, int lanes,
                             bool only_stores) {
    char *d[MOST_TILE_ROWS];
    UNROLLED for (int i = 0; i < shape.height; i++) {
        d[i] = at->d + rows[i].in[OPERAND_D];
    }
    const int column_count = shape.width >> shape.is_complex;
    UNROLLED for (int j = 0; j < column_count; j++) {
        int64_t in_c = columns[j].in[OPERAND_C], in_d = columns[j].in[OPERAND_D];
        UNROLLED for (int i = 0; i < shape.height; i++) {
            vector sum = shape.is_complex
                             ? joined(&call->finish, sums[j + j][i], sums[j + j + 1][i])
                             : sums[j][i];
            if (!only_stores)
                sum = finished(call, sum, at->c, rows[i].in[OPERAND_C] + in_c, lanes,
                               shape.is_complex);
            store_lanes(d[i] + in_d, sum, lanes);
        }
    }
}

/* Stops the compiler from giving registers to what a pointer leads to, or to the pointer's terms.
 */
#define HIDE(pointer) __asm__("" : "+r"(pointer))

SPECIALIZED void clear_sums(vector sums[][MOST_TILE_ROWS], tile_shape shape) {
    UNROLLED for (int j = 0; j < shape.width; j++) {
        UNROLLED for (int i = 0; i < shape.height; i++) {
            sums[j][i] = empty_sum();
        }
    }
}

SPECIALIZED void add_outer_term(vector sums[][MOST_TILE_ROWS], const char **a, const char **b,
                                int64_t in_a, int64_t in_b, tile_shape shape, int lanes) {
    vector left[MOST_TILE_ROWS];
    UNROLLED for (int i = 0; i < shape.height; i++) {
        HIDE(a[i]);
        left[i] = load_lanes(a[i] + in_a, lanes);
    }
    UNROLLED for (int j = 0; j < shape.width; j++) {
        HIDE(b[j]);
        vector right = splat(*(const real *)(b[j] + in_b));
        UNROLLED for (int i = 0; i < shape.height; i++) {
            sums[j][i] = multiply_add(sums[j][i], left[i], right);
        }
    }
}

SPECIALIZED void add_outer_run(vector sums[][MOST_TILE_ROWS], const product_tables *tables,
                               term_run run, const char **a, const char **b, tile_shape shape,
                               int lanes) {
    for (; run.count > 0; run.count--) {
        add_outer_term(sums, a, b, run.a, run.b, shape, lanes);
        run.a += tables->a_stride;
        run.b += tables->b_stride;
        HIDE(run.a);
        HIDE(run.b);
    }
}

/* Few chains write in the background, and the others' pauses are spared its registers. */
static __attribute__((noinline)) void pause_with_writes(background_io *background) {
    background_pause(background);
}

/* Out of line, it takes no registers from the loop around it. */
static __attribute__((noinline)) void pause_for(background_io *background) {
    if (background->written < background->write_count) {
        pause_with_writes(background);
        return;
    }
    (void)background_prefetch_for(background, 0);
    background->pause_due = background->prefetch_due;
}

SPECIALIZED void count_cycles(background_io *background, int64_t cycles) {
    if (__builtin_expect((background->cycles += cycles) > background->pause_due, 0))
        pause_for(background);
}

SPECIALIZED void outer_tile(const product_call *call, const item_start *at, const char **b,
                            const product_offsets *rows, const product_offsets *columns,
                            tile_shape shape) {
    const product_tables *tables = call->tables;
    const int lanes = shape.height == 1 ? tables->lanes : LANES;
    const char *a[MOST_TILE_ROWS];
    if (shape.is_plain)
        count_cycles(call->background, tables->run_cycles);
    UNROLLED for (int i = 0; i < shape.height; i++) {
        a[i] = at->a + rows[i].in[OPERAND_A];
    }
    vector sums[TILE_COLUMNS][MOST_TILE_ROWS], earlier_pieces[TILE_COLUMNS * MOST_TILE_ROWS];
    if (shape.is_plain) {
        /* The first term is a mere product, since the compiler knows the empty sum. */
        clear_sums(sums, shape);
        add_outer_term(sums, a, b, 0, 0, shape, lanes);
        term_run rest = {.a = tables->a_stride, .b = tables->b_stride};
        rest.count = tables->runs->count - 1;
        add_outer_run(sums, tables, rest, a, b, shape, lanes);
        write_outer(call, at, sums, rows, columns, shape, lanes, true);
        return;
    }
    vector *totals = NULL;
    for (const term_run *run = tables->runs;;) {
        clear_sums(sums, shape);
        do {
            add_outer_run(sums, tables, *run, a, b, shape, lanes);
            background_advance(call->background, tables->run_cycles);
        } while (!run++->ends_piece);
        if (__builtin_expect(totals != NULL, 0)) {
            UNROLLED for (int j = 0; j < shape.width; j++) {
                UNROLLED for (int i = 0; i < shape.height; i++) {
                    sums[j][i] += totals[j * shape.height + i];
                }
            }
        }
        if (__builtin_expect(run == tables->runs + tables->run_count, 1))
            break;
        totals = earlier_pieces;
        HIDE(totals);
        UNROLLED for (int j = 0; j < shape.width; j++) {
            UNROLLED for (int i = 0; i < shape.height; i++) {
                totals[j * shape.height + i] = sums[j][i];
            }
        }
    }
    if (call->only_stores)
        write_outer(call, at, sums, rows, columns, shape, lanes, true);
    else
        write_outer(call, at, sums, rows, columns, shape, lanes, false);
}

TILE_LOOP void outer_loops(const product_call *call, tile_shape shape) {
    const product_tables *tables = call->tables;
    const product_offsets *rows_end = call->rows_end;
    const int64_t block_rows = tables->block_panels * shape.height;
    for (int64_t item = 0; item < tables->item_count; item++) {
        const item_start at = start_of(call, item);
        for (const product_offsets *block = call->rows, *end; block < rows_end; block = end) {
            end = block + min_i64(block_rows, rows_end - block);
            for (const product_offsets *columns = call->columns; columns < call->columns_end;
                 columns += shape.width >> shape.is_complex) {
                const char *b[TILE_COLUMNS];
                UNROLLED for (int j = 0; j < shape.width; j++) {
                    b[j] = at.b + columns[j >> shape.is_complex].in[OPERAND_B] +
                           (int64_t)(j & shape.is_complex) * REAL_BYTES;
                }
                for (const product_offsets *rows = block; rows < end; rows += shape.height)
                    outer_tile(call, &at, b, rows, columns, shape);
            }
        }
    }
}

/* Functions for each register tile, so that each loop has the registers to itself. */
#define DEFINE_LOOPS(kind, height, width, is_complex, is_plain)                                    \
    static void kind##_##height##_##width(const product_call *call) {                              \
        if (register_tile_fits(VECTOR_BYTES, height, width) && !((width) & (is_complex)))          \
            outer_loops(call,                                                                      \
                        (tile_shape){height, width, is_complex, is_plain, .is_scaled = false});    \
    }
#define DEFINE_OUTER(height, width)                                                                \
    DEFINE_LOOPS(real, height, width, false, false)                                                \
    DEFINE_LOOPS(plain, height, width, false, true)                                                \
    DEFINE_LOOPS(complex, height, width, true, false)                                              \
    DEFINE_LOOPS(plain_complex, height, width, true, true)
#define NAME_OUTER(height, width)                                                                  \
    {real_##height##_##width, plain_##height##_##width, complex_##height##_##width,                \
     plain_complex_##height##_##width},
#define EACH_WIDTH(use, height)                                                                    \
    use(height, 1) use(height, 2) use(height, 3) use(height, 4) use(height, 5) use(height, 6)
#define EACH_TILE(use) EACH_WIDTH(use, 1) EACH_WIDTH(use, 2) EACH_WIDTH(use, 3) EACH_WIDTH(use, 4)

EACH_TILE(DEFINE_OUTER)

SPECIALIZED void pass_held_columns(vector held[][MOST_HELD_ROWS], const item_start *at,
                                   int64_t b_stride, int64_t second_row,
                                   const product_offsets *columns, int height, int terms,
                                   int lanes) {
    const int count = held_columns(VECTOR_BYTES, height, terms);
    vector sums[MOST_HELD_COLUMNS][MOST_HELD_ROWS];
    const char *b[MOST_HELD_COLUMNS];
    int64_t in_b = 0;
    UNROLLED for (int j = 0; j < count; j++) {
        b[j] = at->b + columns[j].in[OPERAND_B];
        HIDE(b[j]);
    }
    UNROLLED for (int term = 0; term < terms; term++) {
        UNROLLED for (int j = 0; j < count; j++) {
            vector right = splat(*(const real *)(b[j] + in_b));
            UNROLLED for (int i = 0; i < height; i++) {
                sums[j][i] = held[term][i] * right + (term > 0 ? sums[j][i] : empty_sum());
            }
        }
        in_b += b_stride;
        HIDE(in_b);
    }
    UNROLLED for (int j = 0; j < count; j++) {
        char *d = at->d + columns[j].in[OPERAND_D];
        UNROLLED for (int i = 0; i < height; i++) {
            store_vector(d + i * second_row, sums[j][i], lanes);
        }
    }
}

/* Each multiply-add then needs only an element of B. */
TILE_LOOP void held_loops(const product_call *call, int height, int terms) {
    enum { COLUMNS_BETWEEN_COUNTS = 8 * MOST_HELD_COLUMNS };
    const product_tables *tables = call->tables;
    const product_offsets *rows = tables->rows, *end = tables->columns + tables->column_count;
    const int lanes = height == 1 ? tables->lanes : LANES;
    const int64_t b_stride = tables->b_stride, second_row = rows[height - 1].in[OPERAND_D];
    for (int64_t item = 0; item < tables->item_count; item++) {
        const item_start at = start_of(call, item);
        for (const product_offsets *columns = tables->columns; columns < end;) {
            int64_t count = min_i64(end - columns, COLUMNS_BETWEEN_COUNTS);
            count_cycles(call->background, count * tables->held_column_cycles);
            vector held[MOST_HELD_TERMS][MOST_HELD_ROWS];
            const char *a = at.a;
            UNROLLED for (int term = 0; term < terms; term++, a += tables->a_stride) {
                UNROLLED for (int i = 0; i < height; i++) {
                    held[term][i] = load_lanes(a + rows[i].in[OPERAND_A], lanes);
                }
            }
            for (const product_offsets *stop = columns + count; columns < stop;
                 columns += held_columns(VECTOR_BYTES, height, terms))
                pass_held_columns(held, &at, b_stride, second_row, columns, height, terms, lanes);
        }
    }
}

#define DEFINE_HELD(height, terms)                                                                 \
    static void held_##height##_##terms(const product_call *call) {                                \
        if (held_columns(VECTOR_BYTES, height, terms) > 0)                                         \
            held_loops(call, height, terms);                                                       \
    }
#define NAME_HELD(height, terms) held_##height##_##terms,
#define EACH_LENGTH(use, height)                                                                   \
    EACH_WIDTH(use, height)                                                                        \
    use(height, 7) use(height, 8) use(height, 9) use(height, 10) use(height, 11) use(height, 12)

EACH_LENGTH(DEFINE_HELD, 1)
EACH_LENGTH(DEFINE_HELD, 2)

SPECIALIZED vector load_b(const char *from, tile_shape shape, int lanes) {
    return shape.is_scaled ? splat(*(const real *)from) : load_lanes(from, lanes);
}

/* In a complex product, sums[0] is of A times B's real part, and sums[1] of the imaginary part. */
SPECIALIZED void add_paired_run(vector sums[][MOST_TILE_ROWS], const product_tables *tables,
                                const term_run *run, const char *const *a, const char *const *b,
                                tile_shape shape, int lanes) {
    int64_t in_a = run->a, in_b = run->b;
    for (int terms = run->count; terms > 0; terms--) {
        UNROLLED for (int i = 0; i < shape.height; i++) {
            vector left = load_lanes(a[i] + in_a, lanes), right = load_b(b[i] + in_b, shape, lanes);
            if (shape.is_complex) {
                sums[1][i] =
                    multiply_add(sums[1][i], left, shuffle(right, right, lane_numbers() | 1));
                right = shuffle(right, right, lane_numbers() & ~1);
            }
            sums[0][i] = multiply_add(sums[0][i], left, right);
        }
        in_a += tables->a_stride;
        in_b += tables->b_stride;
    }
}

SPECIALIZED void paired_tile(const product_call *call, const item_start *at,
                             const product_offsets *rows, tile_shape shape) {
    const product_tables *tables = call->tables;
    const char *a[MOST_TILE_ROWS], *b[MOST_TILE_ROWS];
    vector totals[MOST_TILE_ROWS];
    UNROLLED for (int i = 0; i < shape.height; i++) {
        a[i] = at->a + rows[i].in[OPERAND_A];
        b[i] = at->b + rows[i].in[OPERAND_B];
        totals[i] = empty_sum();
    }
    for (const term_run *run = tables->runs; run < tables->runs + tables->run_count;) {
        vector sums[2][MOST_TILE_ROWS];
        UNROLLED for (int i = 0; i < shape.height; i++) {
            sums[0][i] = sums[1][i] = empty_sum();
        }
        do {
            if (run->lanes == LANES)
                add_paired_run(sums, tables, run, a, b, shape, LANES);
            else
                add_paired_run(sums, tables, run, a, b, shape, run->lanes);
            background_advance(call->background, tables->run_cycles);
        } while (!run++->ends_piece);
        UNROLLED for (int i = 0; i < shape.height; i++) {
            totals[i] +=
                shape.is_complex ? joined(&call->finish, sums[0][i], sums[1][i]) : sums[0][i];
        }
    }
    const int lanes = tables->lanes;
    UNROLLED for (int i = 0; i < shape.height; i++) {
        vector sum = tables->form == FORM_DOT ? folded(totals[i], shape.is_complex) : totals[i];
        if (!call->only_stores)
            sum = finished(call, sum, at->c, rows[i].in[OPERAND_C], lanes, shape.is_complex);
        store_lanes(at->d + rows[i].in[OPERAND_D], sum, lanes);
    }
}

SPECIALIZED void plain_paired_tile(const product_tables *tables, const item_start *at,
                                   const product_offsets *rows, const term_run *rest,
                                   tile_shape shape, int lanes) {
    const char *a[MOST_TILE_ROWS], *b[MOST_TILE_ROWS];
    vector sums[2][MOST_TILE_ROWS];
    UNROLLED for (int i = 0; i < shape.height; i++) {
        a[i] = at->a + rows[i].in[OPERAND_A];
        b[i] = at->b + rows[i].in[OPERAND_B];
        sums[0][i] = load_lanes(a[i], lanes) * load_b(b[i], shape, lanes);
    }
    add_paired_run(sums, tables, rest, a, b, shape, lanes);
    UNROLLED for (int i = 0; i < shape.height; i++) {
        store_vector(at->d + rows[i].in[OPERAND_D], sums[0][i], lanes);
    }
}

/* A tile is so little work that the loop keeps its own copies of all that the stores might alias.
 */
TILE_LOOP void plain_paired_loops(const product_call *call, tile_shape shape) {
    enum { TILES_BETWEEN_COUNTS = 4 };
    const product_tables tables = *call->tables;
    const product_offsets *end = tables.rows + tables.row_count;
    const int lanes = shape.is_partial ? tables.lanes : LANES;
    const term_run rest = {tables.a_stride, tables.b_stride,
                           .count = shape.has_one_term ? 0 : tables.runs->count - 1};
    const int64_t stretch = shape.has_one_term ? TILES_BETWEEN_COUNTS * shape.height : shape.height;
    for (int64_t item = 0; item < tables.item_count; item++) {
        const item_start at = start_of(call, item);
        for (const product_offsets *rows = tables.rows; rows < end;) {
            int64_t count = min_i64(end - rows, stretch);
            count_cycles(call->background, count / shape.height * tables.run_cycles);
            for (const product_offsets *stop = rows + count; rows < stop; rows += shape.height)
                plain_paired_tile(&tables, &at, rows, &rest, shape, lanes);
        }
    }
}

TILE_LOOP void paired_loops(const product_call *call, tile_shape shape) {
    const product_tables *tables = call->tables;
    for (int64_t item = 0; item < tables->item_count; item++) {
        const item_start at = start_of(call, item);
        for (int64_t row = 0; row < tables->row_count; row += shape.height)
            paired_tile(call, &at, &tables->rows[row], shape);
    }
}

SPECIALIZED void run_plain_paired(const product_call *call, bool is_scaled, bool has_one_term) {
    tile_shape shape = {MOST_TILE_ROWS, .is_scaled = is_scaled, .has_one_term = has_one_term};
    if (call->tables->lanes == LANES) {
        plain_paired_loops(call, shape);
    } else {
        shape.is_partial = true;
        plain_paired_loops(call, shape);
    }
}

static __attribute__((noinline)) void run_plain(const product_call *call) {
    bool is_scaled = call->tables->form == FORM_SCALED;
    if (call->tables->runs->count == 1 && is_scaled)
        run_plain_paired(call, true, true);
    else if (call->tables->runs->count == 1)
        run_plain_paired(call, false, true);
    else if (is_scaled)
        run_plain_paired(call, true, false);
    else
        run_plain_paired(call, false, false);
}

SPECIALIZED void run_paired(const product_call *call, bool is_complex) {
    if (!is_complex && call->tables->form == FORM_SCALED)
        paired_loops(call, (tile_shape){MOST_TILE_ROWS, .is_scaled = true});
    else if (call->tables->height == MOST_TILE_ROWS)
        paired_loops(call, (tile_shape){MOST_TILE_ROWS, .is_complex = is_complex});
    else
        paired_loops(call, (tile_shape){1, .is_complex = is_complex});
}

static void run_outer(product_call *call, bool is_plain) {
    static void (*const loops[][4])(const product_call *) = {EACH_TILE(NAME_OUTER)};
    static void (*const held[][MOST_HELD_TERMS])(const product_call *) = {
        {EACH_LENGTH(NAME_HELD, 1)}, {EACH_LENGTH(NAME_HELD, 2)}};
    const product_tables *tables = call->tables;
    if (is_plain && tables->holds_a) {
        held[tables->row_count - 1][tables->runs->count - 1](call);
        return;
    }
    int parts = 1 + call->operands->is_complex, kind = 2 * call->operands->is_complex + is_plain;
    const int64_t rows[] = {0, tables->tall_rows, tables->row_count};
    const int64_t columns[] = {0, tables->wide_columns, tables->column_count};
    for (int lower = 0; lower < 2; lower++) {
        for (int narrower = 0; narrower < 2; narrower++) {
            call->rows = tables->rows + rows[lower];
            call->rows_end = tables->rows + rows[lower + 1];
            call->columns = tables->columns + columns[narrower];
            call->columns_end = tables->columns + columns[narrower + 1];
            int height = tables->height - lower, width = tables->width - narrower * parts;
            if (call->rows < call->rows_end && call->columns < call->columns_end)
                loops[(height - 1) * TILE_COLUMNS + width - 1][kind](call);
        }
    }
}

SPECIALIZED void run_product(const product_tables *tables, const kernel_operands *operands,
                             background_io *background) {
    product_call call = {.finish = epilogue_of(operands),
                         .tables = tables,
                         .operands = operands,
                         .background = background,
                         .only_stores = !operands->c && operands->alpha.real == 1 &&
                                        operands->alpha.imag == 0};
    bool is_plain = call.only_stores && tables->run_count == 1;
    if (tables->form == FORM_OUTER)
        run_outer(&call, is_plain);
    else if (operands->is_complex)
        run_paired(&call, true);
    else if (is_plain && tables->height == MOST_TILE_ROWS && tables->form != FORM_DOT)
        run_plain(&call);
    else
        run_paired(&call, false);
}

#endif
