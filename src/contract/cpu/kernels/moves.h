/* The kernels that copy, transpose and convert. They move bits, so one precision serves all. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_MOVES_H
#define BRIM_CONTRACT_CPU_KERNELS_MOVES_H

#include "contract/cpu/kernels/halves.h"
#include "contract/cpu/kernels/interleave.h"
#include "contract/cpu/kernels/transpose.h"

/* The constants that a loop is specialized for. */
typedef struct move_form {
    lane_format from, to;
} move_form;

SPECIALIZED void move_lanes(const char *from, char *to, int64_t done, int lanes, move_form form) {
    store_as(to + done * format_bytes(form.to),
             load_as(from + done * format_bytes(form.from), lanes, form.from), lanes, form.to);
}

/* For runs of `whole` vectors and a last one. That overlaps the one before, since a masked store
 * can be far slower. */
SPECIALIZED void move_short_runs(const char *from, char *to, move_list runs, int64_t lanes,
                                 int whole, move_form form, background_io *background) {
    enum { VECTORS_BETWEEN_PAUSES = 16 };
    for (int64_t i = 0; i < runs.count;) {
        int64_t stop = min_i64(i + VECTORS_BETWEEN_PAUSES / (whole + 1), runs.count);
        background_advance(background, (stop - i) * (whole + 1) * 3);
        for (; i < stop; i++) {
            const char *source = from + runs.from[i];
            char *target = to + runs.to[i];
            UNROLLED for (int64_t j = 0; j < whole; j++) {
                move_lanes(source, target, j * LANES, LANES, form);
            }
            if (whole > 0)
                move_lanes(source, target, lanes - LANES, LANES, form);
            else if (VECTOR_BYTES == 64 && lanes <= LANES / 2)
                move_few(source, form.from, target, form.to, (int)lanes);
            else
                move_lanes(source, target, 0, (int)lanes, form);
        }
    }
}

SPECIALIZED void move_long_runs(const char *from, char *to, move_list runs, int64_t lanes,
                                move_form form, background_io *background) {
    enum { PIECE = 16 * LANES };
    int64_t whole = (lanes - 1) / LANES * LANES, cycles = min_i64(whole, PIECE) * 3 / LANES + 5;
    for (int64_t i = 0; i < runs.count; i++) {
        const char *source = from + runs.from[i];
        char *target = to + runs.to[i];
        for (int64_t done = 0; done < whole;) {
            background_advance(background, cycles);
            for (int64_t stop = min_i64(done + PIECE, whole); done < stop; done += LANES)
                move_lanes(source, target, done, LANES, form);
        }
        move_lanes(source, target, lanes - LANES, LANES, form);
    }
}

SPECIALIZED void move_runs(const char *from, char *to, move_list runs, int64_t lanes,
                           move_form form, background_io *background) {
    int64_t whole = (lanes - 1) / LANES;
    if (whole == 0)
        move_short_runs(from, to, runs, lanes, 0, form, background);
    else if (whole == 1)
        move_short_runs(from, to, runs, lanes, 1, form, background);
    else if (whole == 2)
        move_short_runs(from, to, runs, lanes, 2, form, background);
    else if (whole == 3)
        move_short_runs(from, to, runs, lanes, 3, form, background);
    else
        move_long_runs(from, to, runs, lanes, form, background);
}

/* Halves are transposed in pairs, and widened afterwards. */
SPECIALIZED int columns_in_a_unit(move_form form) {
    return form.from == AS_FLOATS ? 1 : 2;
}

/* Writes at most `most_columns`: a small constant lets the compiler drop the other shuffles. */
SPECIALIZED void transpose_part(const char *from, const int64_t *row_offsets, int row_count,
                                char *to, const int64_t *column_offsets, int column_count, int unit,
                                int most_columns, move_form form) {
    const int most_bytes = most_columns * unit * format_bytes(form.from);
    vector rows[LANES];
    UNROLLED for (int i = 0; i < LANES / unit; i++) {
        const char *row = from + row_offsets[i];
        rows[i] = form.from == AS_FLOATS ? load_few(row, column_count * unit, most_bytes)
                                         : load_pairs(row, column_count, most_bytes);
    }
    transpose_square(rows, unit);
    UNROLLED for (int i = 0; i < most_columns / columns_in_a_unit(form); i++) {
        UNROLLED for (int second = 0; second < columns_in_a_unit(form); second++) {
            int j = i * columns_in_a_unit(form) + second;
            if (j >= column_count)
                return;
            store_as(to + column_offsets[j],
                     form.from == AS_FLOATS ? rows[i] : one_of_pairs(rows[i], second, form.from),
                     row_count * unit, form.to);
        }
    }
}

/* Transposes `height` rows. `row_offsets` has an entry for each row of a square, even so. */
SPECIALIZED void transpose_band(const char *from, const int64_t *row_offsets, int height, char *to,
                                move_list columns, int unit, move_form form,
                                background_io *background) {
    const int edge = LANES / unit, widest = edge * columns_in_a_unit(form);
    for (int64_t j = 0; j < columns.count; j += widest) {
        int width = (int)min_i64(widest, columns.count - j);
        const char *source = from + j * unit * format_bytes(form.from);
        const int64_t *at = columns.to + j;
        background_advance(background, (int64_t)edge * 3 + (int64_t)width * 3);
        if (height == edge && width == widest)
            transpose_part(source, row_offsets, edge, to, at, widest, unit, widest, form);
        else if (edge >= 16 && width <= widest / 4)
            transpose_part(source, row_offsets, height, to, at, width, unit, widest / 4, form);
        else if (edge >= 8 && width <= widest / 2)
            transpose_part(source, row_offsets, height, to, at, width, unit, widest / 2, form);
        else
            transpose_part(source, row_offsets, height, to, at, width, unit, widest, form);
    }
}

/* A short last band overlaps the one before. If it is the only one, it reads its last row again,
 * which costs less than a branch for each row. */
SPECIALIZED void transpose_units(const char *from, char *to, move_list rows, move_list columns,
                                 int unit, move_form form, background_io *background) {
    const int edge = LANES / unit, height = (int)min_i64(edge, rows.count);
    int64_t padded[LANES];
    if (height < edge) {
        for (int i = 0; i < edge; i++)
            padded[i] = rows.from[min_i64(i, height - 1)];
        rows.from = padded;
    }
    for (int64_t i = 0; i < rows.count; i += edge) {
        int64_t first = min_i64(i, rows.count - height);
        transpose_band(from, rows.from + first, height, to + first * unit * format_bytes(form.to),
                       columns, unit, form, background);
    }
}

/* Copies runs of `count` lanes if there are no `columns`, and else transposes single lanes. */
SPECIALIZED void move_in_form(const char *from, char *to, move_list rows, const move_list *columns,
                              int64_t count, move_form form, background_io *background) {
    if (columns)
        transpose_units(from, to, rows, *columns, 1, form, background);
    else
        move_runs(from, to, rows, count, form, background);
}

static void move_halves(const char *from, char *to, move_list rows, const move_list *columns,
                        int64_t count, const conversion *types, background_io *background) {
    if (types->from == types->to)
        move_in_form(from, to, rows, columns, count, (move_form){AS_BARE_HALVES, AS_BARE_HALVES},
                     background);
    else if (types->from == BRIM_F16)
        move_in_form(from, to, rows, columns, count, (move_form){AS_F16, AS_FLOATS}, background);
    else if (types->from == BRIM_BF16)
        move_in_form(from, to, rows, columns, count, (move_form){AS_BF16, AS_FLOATS}, background);
    else if (types->to == BRIM_F16)
        move_in_form(from, to, rows, columns, count, (move_form){AS_FLOATS, AS_F16}, background);
    else
        move_in_form(from, to, rows, columns, count, (move_form){AS_FLOATS, AS_BF16}, background);
}

static void transpose_kernel(const char *from, char *to, move_list rows, move_list columns,
                             int unit, const conversion *types, background_io *background) {
    const move_form plain = {AS_FLOATS, AS_FLOATS};
    if (unit == 2 || types->from != types->to)
        move_halves(from, to, rows, &columns, 1, types, background);
    else if (unit == REAL_BYTES)
        transpose_units(from, to, rows, columns, 1, plain, background);
    else if (unit == 2 * REAL_BYTES)
        transpose_units(from, to, rows, columns, 2, plain, background);
    else
        transpose_units(from, to, rows, columns, 4, plain, background);
}

static void convert_run(const void *from, void *to, int64_t count, conversion types) {
    bool parts_match = type_is_complex(types.from) == type_is_complex(types.to) && !types.conjugate;
    bool single_or_double = !type_is_16_bit(types.from) && !type_is_16_bit(types.to);
    bool from_double = type_is_double(types.from), to_double = type_is_double(types.to);
    int64_t parts = count << type_is_complex(types.from);
    if (parts_match && single_or_double && !from_double && to_double) {
        for (int64_t i = 0; i < parts; i++)
            ((double *)to)[i] = ((const float *)from)[i];
    } else if (parts_match && single_or_double && from_double && !to_double) {
        for (int64_t i = 0; i < parts; i++)
            ((float *)to)[i] = (float)((const double *)from)[i];
    } else if (types.from == BRIM_F64 && types.to == BRIM_C128) {
        for (int64_t i = 0; i < count; i++)
            element_store(to, i, BRIM_C128, element_load(from, i, BRIM_F64, false));
    } else if (types.from == BRIM_F32 && types.to == BRIM_C64) {
        for (int64_t i = 0; i < count; i++)
            element_store(to, i, BRIM_C64, element_load(from, i, BRIM_F32, false));
    } else {
        for (int64_t i = 0; i < count; i++)
            element_store(to, i, types.to, element_load(from, i, types.from, types.conjugate));
    }
}

static void copy_runs_kernel(const char *from, char *to, move_list runs, int64_t count,
                             const conversion *types, background_io *background) {
    enum { PIECE = 256 };
    int from_size = type_size(types->from), to_size = type_size(types->to);
    if (!conversion_changes(types) && count * from_size % REAL_BYTES == 0) {
        move_runs(from, to, runs, count * from_size / REAL_BYTES, (move_form){AS_FLOATS, AS_FLOATS},
                  background);
        return;
    }
    if (conversion_is_in_lanes(types)) {
        move_halves(from, to, runs, NULL, count, types, background);
        return;
    }
    for (int64_t i = 0; i < runs.count; i++) {
        for (int64_t done = 0; done < count; done += PIECE) {
            int64_t piece = min_i64(count - done, PIECE);
            background_advance(background, 20 + piece / 2);
            convert_run(from + runs.from[i] + done * from_size, to + runs.to[i] + done * to_size,
                        piece, *types);
        }
    }
}

#define MOVE_KERNELS                                                                               \
    { copy_runs_kernel, transpose_kernel, INTERLEAVE_KERNEL }

#endif
