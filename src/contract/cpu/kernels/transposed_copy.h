/* The copy that transposes. It cuts the rows into *bands*, and a band into parts that it transposes
 * in registers. Halves travel in pairs: of columns when they are loaded, and of rows when floats
 * are rounded to them. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_TRANSPOSED_COPY_H
#define BRIM_CONTRACT_CPU_KERNELS_TRANSPOSED_COPY_H

#include "contract/cpu/kernels/halves.h"
#include "contract/cpu/kernels/transpose.h"

/* The constants that a band's loop is specialized for. */
typedef struct band_form {
    move_form formats;
    int unit;     /* in lanes */
    int capacity; /* in rows */
} band_form;

/* `offsets` has an entry for each row of the band's capacity. */
typedef struct band {
    const int64_t *offsets;
    int height;
} band;

SPECIALIZED int columns_in_a_unit(move_form form) {
    return form.from == AS_FLOATS ? 1 : 2;
}

SPECIALIZED int rows_in_a_unit(move_form form) {
    return form_narrows(form) ? 2 : 1;
}

/* Writes at most `most_columns`: a small constant lets the compiler drop the other shuffles. A band
 * of few rows takes few vectors, each of which ends up with several columns, one to a piece. */
SPECIALIZED void transpose_part(const char *from, band rows, char *to, const int64_t *columns,
                                int width, int most_columns, band_form form) {
    const move_form formats = form.formats;
    const int unit = form.unit, most_bytes = most_columns * unit * format_bytes(formats.from);
    const int count = form.capacity / rows_in_a_unit(formats), pieces = LANES / (count * unit);
    vector held[LANES];
    UNROLLED for (int i = 0; i < count; i++) {
        const int64_t *at = &rows.offsets[(int64_t)i * rows_in_a_unit(formats)];
        held[i] = formats.from == AS_FLOATS ? load_few(from + at[0], width * unit, most_bytes)
                                            : load_pairs(from + at[0], width, most_bytes);
        if (form_narrows(formats))
            held[i] = rounded_pairs(held[i], load_few(from + at[1], width, most_bytes), formats.to);
    }
    transpose_squares(held, unit, count * unit);
    UNROLLED for (int i = 0; i < most_columns / columns_in_a_unit(formats); i++) {
        UNROLLED for (int second = 0; second < columns_in_a_unit(formats); second++) {
            int j = i * columns_in_a_unit(formats) + second, lanes = rows.height * unit;
            if (j >= width)
                return;
            vector value = held[i % count];
            if (formats.from != AS_FLOATS)
                value = one_of_pairs(value, second, formats.from);
            if (pieces == 1 && !form_narrows(formats))
                store_as(to + columns[j], value, lanes, formats.to);
            else
                store_piece(to + columns[j], value, i / count, pieces,
                            lanes * format_bytes(formats.to) / 2);
        }
    }
}

SPECIALIZED void transpose_band(const char *from, band rows, char *to, move_list columns,
                                band_form form, background_io *background) {
    const int edge = LANES / form.unit, widest = edge * columns_in_a_unit(form.formats);
    for (int64_t j = 0; j < columns.count; j += widest) {
        int width = (int)min_i64(widest, columns.count - j);
        const char *source = from + j * form.unit * format_bytes(form.formats.from);
        const int64_t *at = columns.to + j;
        background_advance(background, ((int64_t)form.capacity + width) * 3);
        /* Only without AVX-512 is a mask dearer than none. */
        if (VECTOR_BYTES < 64 && rows.height == form.capacity && width == widest)
            transpose_part(source, (band){rows.offsets, form.capacity}, to, at, widest, widest,
                           form);
        else if (edge >= 16 && width <= widest / 4)
            transpose_part(source, rows, to, at, width, widest / 4, form);
        else if (edge >= 8 && width <= widest / 2)
            transpose_part(source, rows, to, at, width, widest / 2, form);
        else
            transpose_part(source, rows, to, at, width, widest, form);
    }
}

/* A short last band reads its last row again, which costs less than a branch for each row. Without
 * AVX-512 it overlaps the band before instead, if there is one, to avoid masked stores. */
SPECIALIZED void transpose_units(const char *from, char *to, const transposition *shape, int unit,
                                 move_form formats, background_io *background) {
    const bool has_masks = VECTOR_BYTES == 64;
    const int tallest = LANES / unit * (has_masks ? rows_in_a_unit(formats) : 1);
    const int lowest = has_masks && formats.to != AS_BARE_HALVES && unit < 4 ? 8 / unit : tallest;
    const move_list rows = shape->rows, columns = shape->columns, starts = shape->starts;
    const int64_t last =
        has_masks ? (rows.count - 1) / tallest * tallest : max_i64(rows.count - tallest, 0);
    int64_t padded[2 * LANES];
    for (int i = 0; i < tallest; i++)
        padded[i] = rows.from[min_i64(last + i, rows.count - 1)];
    for (int64_t i = 0; i < starts.count; i++) {
        const char *source = from + starts.from[i];
        for (int64_t done = 0; done < rows.count; done += tallest) {
            int64_t first = min_i64(done, last);
            band some = {first < last ? rows.from + first : padded,
                         (int)min_i64(tallest, rows.count - first)};
            char *target = to + starts.to[i] + first * unit * format_bytes(formats.to);
            if (lowest <= tallest / 4 && some.height <= tallest / 4)
                transpose_band(source, some, target, columns,
                               (band_form){formats, unit, tallest / 4}, background);
            else if (lowest <= tallest / 2 && some.height <= tallest / 2)
                transpose_band(source, some, target, columns,
                               (band_form){formats, unit, tallest / 2}, background);
            else
                transpose_band(source, some, target, columns, (band_form){formats, unit, tallest},
                               background);
        }
    }
}

#endif
