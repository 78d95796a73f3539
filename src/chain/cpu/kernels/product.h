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
    bool only_stores;                             /* alpha is 1, and there is no C */
    const product_offsets *columns, *columns_end; /* of the strips that have one width */
} product_call;

/* The constants that a loop is specialized for. */
typedef struct tile_shape {
    int height, width;
    bool is_complex;
    bool is_plain;  /* the sum is one run, and the call only stores */
    bool is_scaled; /* the form is FORM_SCALED */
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
            sums[j][i] += left[i] * right;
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

/* Out of line, it takes no registers from the loop around it. */
static __attribute__((noinline, cold)) void prefetch_due_lines(background_io *background) {
    background_prefetch_for(background, 0);
}

SPECIALIZED void count_plain_tile(const product_call *call) {
    background_io *background = call->background;
    if ((background->cycles += call->tables->run_cycles) > background->prefetch_due)
        prefetch_due_lines(background);
}

SPECIALIZED void outer_tile(const product_call *call, const item_start *at, const char **b,
                            const product_offsets *rows, const product_offsets *columns,
                            tile_shape shape) {
    const product_tables *tables = call->tables;
    const int lanes = shape.height == 1 ? tables->lanes : LANES;
    const char *a[MOST_TILE_ROWS];
    if (shape.is_plain)
        count_plain_tile(call);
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
            background_prefetch_for(call->background, tables->run_cycles);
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
    const product_offsets *rows_end = tables->rows + tables->row_count;
    for (int64_t item = 0; item < tables->item_count; item++) {
        const item_start at = start_of(call, item);
        for (const product_offsets *block = tables->rows, *end; block < rows_end; block = end) {
            end = block + min_i64(tables->block_rows, rows_end - block);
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
            outer_loops(call, (tile_shape){height, width, is_complex, is_plain, false});           \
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
                sums[1][i] += left * shuffle(right, right, lane_numbers() | 1);
                right = shuffle(right, right, lane_numbers() & ~1);
            }
            sums[0][i] += left * right;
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
            background_prefetch_for(call->background, tables->run_cycles);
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

SPECIALIZED void plain_paired_tile(const product_call *call, const item_start *at,
                                   const product_offsets *rows, tile_shape shape) {
    const product_tables *tables = call->tables;
    const char *a[MOST_TILE_ROWS], *b[MOST_TILE_ROWS];
    vector sums[2][MOST_TILE_ROWS];
    count_plain_tile(call);
    UNROLLED for (int i = 0; i < shape.height; i++) {
        a[i] = at->a + rows[i].in[OPERAND_A];
        b[i] = at->b + rows[i].in[OPERAND_B];
        sums[0][i] = load(a[i]) * load_b(b[i], shape, LANES);
    }
    term_run rest = {.a = tables->a_stride, .b = tables->b_stride};
    rest.count = tables->runs->count - 1;
    add_paired_run(sums, tables, &rest, a, b, shape, LANES);
    UNROLLED for (int i = 0; i < shape.height; i++) {
        store(at->d + rows[i].in[OPERAND_D], sums[0][i]);
    }
}

TILE_LOOP void paired_loops(const product_call *call, tile_shape shape) {
    const product_tables *tables = call->tables;
    for (int64_t item = 0; item < tables->item_count; item++) {
        const item_start at = start_of(call, item);
        for (int64_t row = 0; row < tables->row_count; row += shape.height) {
            if (shape.is_plain)
                plain_paired_tile(call, &at, &tables->rows[row], shape);
            else
                paired_tile(call, &at, &tables->rows[row], shape);
        }
    }
}

static __attribute__((noinline)) void run_plain_paired(const product_call *call) {
    if (call->tables->form == FORM_SCALED)
        paired_loops(call, (tile_shape){MOST_TILE_ROWS, .is_plain = true, .is_scaled = true});
    else
        paired_loops(call, (tile_shape){MOST_TILE_ROWS, .is_plain = true});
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
    const product_tables *tables = call->tables;
    int parts = 1 + call->operands->is_complex, kind = 2 * call->operands->is_complex + is_plain;
    int tile = (tables->height - 1) * TILE_COLUMNS + tables->width - 1;
    call->columns = tables->columns;
    call->columns_end = tables->columns + tables->wide_columns;
    loops[tile][kind](call);
    call->columns = call->columns_end;
    call->columns_end = tables->columns + tables->column_count;
    if (call->columns < call->columns_end)
        loops[tile - parts][kind](call);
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
    else if (is_plain && tables->height == MOST_TILE_ROWS && tables->lanes == LANES)
        run_plain_paired(&call);
    else
        run_paired(&call, false);
}

#endif
