/* Moving a tile between an operand and its buffer, in either direction. */
#ifndef BRIM_ELEMENTWISE_CPU_KERNELS_MOVES_H
#define BRIM_ELEMENTWISE_CPU_KERNELS_MOVES_H

#include "base/integer.h"
#include "contract/cpu/kernels/element.h"
#include "contract/cpu/kernels/transpose.h"
#include "elementwise/cpu/kernels/kernels.h"

static const brim_type REAL_TYPE = REAL_BYTES == 4 ? BRIM_F32 : BRIM_F64;
static const brim_type COMPLEX_TYPE = REAL_BYTES == 4 ? BRIM_C64 : BRIM_C128;

SPECIALIZED void move_elements(const tile_map *map, int64_t first, int64_t count, char *operand,
                               char *buffer, brim_type type, bool gathers) {
    const int64_t *offsets = map->offsets[COLUMNS];
    real *reals = (real *)buffer, *imags = (real *)(buffer + map->part_bytes);
    for (int64_t i = first; i < count; i++) {
        if (gathers) {
            brim_scalar value = element_load(operand + offsets[i], 0, type, false);
            reals[i] = (real)value.real;
            if (type_is_complex(type))
                imags[i] = (real)value.imag;
        } else {
            element_store(operand + offsets[i], 0, type,
                          (brim_scalar){reals[i], type_is_complex(type) ? imags[i] : 0});
        }
    }
}

/* Returns how many complex elements of a dense row it has moved, which is whole vectors. */
SPECIALIZED int64_t move_pairs(const tile_map *map, int64_t count, char *operand, char *buffer,
                               bool gathers) {
    index_vector evens = 2 * lane_numbers();
    index_vector zipped = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
    real *reals = (real *)buffer, *imags = (real *)(buffer + map->part_bytes);
    int64_t done = 0;
    for (real *pairs = (real *)operand; done + LANES <= count; done += LANES) {
        if (gathers) {
            vector low = load(pairs + 2 * done), high = load(pairs + 2 * done + LANES);
            store(reals + done, shuffle(low, high, evens));
            store(imags + done, shuffle(low, high, evens + 1));
        } else {
            vector first = load(reals + done), second = load(imags + done);
            store(pairs + 2 * done, shuffle(first, second, zipped));
            store(pairs + 2 * done + LANES, shuffle(first, second, zipped + LANES / 2));
        }
    }
    return done;
}

SPECIALIZED void move_row(const tile_map *map, int64_t count, char *operand, char *buffer,
                          bool gathers) {
    int64_t done = 0;
    if (map->dense_axis == COLUMNS && map->type == REAL_TYPE) {
        memcpy(gathers ? buffer : operand, gathers ? operand : buffer, (size_t)count * REAL_BYTES);
        return;
    }
    if (map->dense_axis == COLUMNS && map->type == COMPLEX_TYPE)
        done = move_pairs(map, count, operand, buffer, gathers);
    if (map->type == BRIM_F64)
        move_elements(map, done, count, operand, buffer, BRIM_F64, gathers);
    else if (map->type == BRIM_F32)
        move_elements(map, done, count, operand, buffer, BRIM_F32, gathers);
    else if (map->type == COMPLEX_TYPE)
        move_elements(map, done, count, operand, buffer, COMPLEX_TYPE, gathers);
    else
        move_elements(map, done, count, operand, buffer, map->type, gathers);
}

/* Transposes squares between the columns and the operand's dense axis, of `length` real numbers.
 * The parts of complex ones thereby get rows of their own. The last square of each direction
 * overlaps the one before, so that all are whole. */
SPECIALIZED void move_squares(const tile_map *map, int64_t columns, int64_t length, char *operand,
                              char *buffer, int parts, bool gathers) {
    enum { COLUMNS_AHEAD = 16 };
    int64_t stride = map->stride[map->dense_axis], part_bytes = map->part_bytes;
    for (int64_t next_column = 0; next_column < columns; next_column += LANES) {
        int64_t column = min_i64(next_column, columns - LANES);
        const int64_t *offsets = map->offsets[COLUMNS] + column;
        const int64_t *ahead = offsets + min_i64(COLUMNS_AHEAD, columns - LANES - column);
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t at = min_i64(next, length - LANES);
            char *runs = operand + at * REAL_BYTES;
            char *rows = buffer + at / parts * stride + column * REAL_BYTES;
            vector square[LANES];
            if (next * REAL_BYTES % CACHE_LINE == 0) {
                UNROLLED for (int i = 0; i < LANES; i++) {
                    __builtin_prefetch(runs + ahead[i]);
                }
            }
            UNROLLED for (int i = 0; i < LANES; i++) {
                char *row = rows + i / parts * stride + i % parts * part_bytes;
                square[i] = load(gathers ? runs + offsets[i] : row);
            }
            transpose_square(square, 1);
            UNROLLED for (int i = 0; i < LANES; i++) {
                char *row = rows + i / parts * stride + i % parts * part_bytes;
                store(gathers ? row : runs + offsets[i], square[i]);
            }
        }
    }
}

SPECIALIZED void move_tile(const tile_map *map, const int64_t *counts, char *operand, char *buffer,
                           bool gathers) {
    int dense = map->dense_axis, parts = map->type == COMPLEX_TYPE ? 2 : 1;
    if ((dense == ROWS || dense == PLANES) && (map->type == REAL_TYPE || parts == 2) &&
        counts[COLUMNS] >= LANES && counts[dense] * parts >= LANES) {
        int other = ROWS + PLANES - dense;
        for (int64_t i = 0; i < counts[other]; i++) {
            char *own = operand + map->offsets[other][i], *rows = buffer + i * map->stride[other];
            if (parts == 2)
                move_squares(map, counts[COLUMNS], 2 * counts[dense], own, rows, 2, gathers);
            else
                move_squares(map, counts[COLUMNS], counts[dense], own, rows, 1, gathers);
        }
        return;
    }
    for (int64_t plane = 0; plane < counts[PLANES]; plane++)
        for (int64_t row = 0; row < counts[ROWS]; row++)
            move_row(map, counts[COLUMNS],
                     operand + map->offsets[PLANES][plane] + map->offsets[ROWS][row],
                     buffer + plane * map->stride[PLANES] + row * map->stride[ROWS], gathers);
}

static void gather_kernel(const tile_map *map, const int64_t *counts, char *operand, char *buffer) {
    move_tile(map, counts, operand, buffer, true);
}

static void scatter_kernel(const tile_map *map, const int64_t *counts, char *operand,
                           char *buffer) {
    move_tile(map, counts, operand, buffer, false);
}

#endif
