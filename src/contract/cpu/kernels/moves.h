/* The kernels that copy, transpose and convert. They move bits, so one precision serves all. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_MOVES_H
#define BRIM_CONTRACT_CPU_KERNELS_MOVES_H

#include "contract/cpu/element.h"
#include "contract/cpu/kernels/regroup.h"

static void copy_runs_kernel(const char *from, char *to, move_list runs, int64_t bytes,
                             traffic *background) {
    enum { PIECE = 8 * CACHE_LINE };
    traffic lines = *background;
    int64_t whole = bytes / VECTOR_BYTES * VECTOR_BYTES;
    int64_t cycles = min_i64(bytes, PIECE) * 4 / VECTOR_BYTES + 4;
    int rest = (int)(bytes - whole);
    for (int64_t i = 0; i < runs.count; i++) {
        const char *source = from + runs.from[i];
        char *target = to + runs.to[i];
        int64_t done = 0;
        do {
            traffic_during(&lines, cycles);
            for (int64_t stop = min_i64(done + PIECE, whole); done < stop; done += VECTOR_BYTES)
                store(target + done, load(source + done));
        } while (done < whole);
        if (rest % REAL_BYTES)
            memcpy(target + whole, source + whole, (size_t)rest);
        else if (rest)
            store_part(target + whole, load_part(source + whole, rest / REAL_BYTES),
                       rest / REAL_BYTES);
    }
    *background = lines;
}

/* Transposes a square of units that are `unit` lanes wide, by exchanging ever smaller quarters. */
SPECIALIZED void transpose_square(vector *rows, int unit) {
    UNROLLED for (int distance = LANES / 2; distance >= unit; distance /= 2) {
        index_vector upper = (lane_numbers() & distance) != 0;
        index_vector low_picks = lane_numbers() + (upper & (LANES - distance));
        UNROLLED for (int i = 0; i < LANES / unit; i++) {
            if (i * unit & distance)
                continue;
            vector first = rows[i], second = rows[i + distance / unit];
            rows[i] = shuffle(first, second, low_picks);
            rows[i + distance / unit] = shuffle(first, second, low_picks + distance);
        }
    }
}

/* Writes at most `most_columns`: a small constant lets the compiler drop the other shuffles. */
SPECIALIZED void transpose_part(const char *from, const int64_t *row_offsets, int row_count,
                                char *to, const int64_t *column_offsets, int column_count, int unit,
                                int most_columns) {
    vector rows[LANES];
    UNROLLED for (int i = 0; i < LANES / unit; i++) {
        rows[i] = i < row_count ? load_part(from + row_offsets[i], column_count * unit) : splat(0);
    }
    transpose_square(rows, unit);
    UNROLLED for (int j = 0; j < most_columns; j++) {
        if (j < column_count)
            store_part(to + column_offsets[j], rows[j], row_count * unit);
    }
}

SPECIALIZED void transpose_units(const char *from, char *to, move_list rows, move_list columns,
                                 int unit, traffic *background) {
    const int side = LANES / unit;

    for (int64_t i = 0; i < rows.count; i += side) {
        int height = (int)min_i64(side, rows.count - i);
        char *target = to + i * unit * REAL_BYTES;
        for (int64_t j = 0; j < columns.count; j += side) {
            int width = (int)min_i64(side, columns.count - j);
            const char *source = from + j * unit * REAL_BYTES;
            traffic_during(background, (int64_t)side * 3 + (int64_t)width * 3);
            if (height == side && width == side)
                transpose_part(source, rows.from + i, side, target, columns.to + j, side, unit,
                               side);
            else if (side >= 8 && height == side && width <= 4)
                transpose_part(source, rows.from + i, side, target, columns.to + j, width, unit, 4);
            else
                transpose_part(source, rows.from + i, height, target, columns.to + j, width, unit,
                               side);
        }
    }
}

static void transpose_kernel(const char *from, char *to, move_list rows, move_list columns,
                             int unit, traffic *background) {
    if (unit == REAL_BYTES)
        transpose_units(from, to, rows, columns, 1, background);
    else if (unit == 2 * REAL_BYTES)
        transpose_units(from, to, rows, columns, 2, background);
    else
        transpose_units(from, to, rows, columns, 4, background);
}

typedef uint16_t half_vector __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint32_t bits_vector __attribute__((vector_size(VECTOR_BYTES)));

SPECIALIZED half_vector load_halves(const uint16_t *from, int count) {
#if VECTOR_BYTES == 64
    return (half_vector)_mm256_maskz_loadu_epi16(first_words(count), from);
#else
    half_vector halves = {0};
    memcpy(&halves, from, (size_t)count * sizeof *from);
    return halves;
#endif
}

SPECIALIZED void store_halves(uint16_t *to, half_vector halves, int count) {
#if VECTOR_BYTES == 64
    _mm256_mask_storeu_epi16(to, first_words(count), (__m256i)halves);
#else
    memcpy(to, &halves, (size_t)count * sizeof *to);
#endif
}

SPECIALIZED vector widened(half_vector halves, brim_type type) {
    if (type == BRIM_BF16)
        return (vector)(__builtin_convertvector(halves, bits_vector) << 16);
#if VECTOR_BYTES == 64
    return (vector)_mm512_cvtph_ps((__m256i)halves);
#elif VECTOR_BYTES == 32
    return (vector)_mm256_cvtph_ps((__m128i)halves);
#else
    return (vector){float_from_f16(halves[0]), float_from_f16(halves[1]), float_from_f16(halves[2]),
                    float_from_f16(halves[3])};
#endif
}

SPECIALIZED half_vector rounded(vector values, brim_type type) {
    if (type == BRIM_BF16) {
        bits_vector bits = (bits_vector)values,
                    is_nan = (bits_vector)((bits & 0x7fffffff) > 0x7f800000);
        bits = (is_nan & (bits | 0x400000)) | (~is_nan & (bits + 0x7fff + (bits >> 16 & 1)));
        return __builtin_convertvector(bits >> 16, half_vector);
    }
#if VECTOR_BYTES == 64
    return (half_vector)_mm512_cvtps_ph((__m512)values, _MM_FROUND_TO_NEAREST_INT);
#elif VECTOR_BYTES == 32
    return (half_vector)_mm256_cvtps_ph((__m256)values, _MM_FROUND_TO_NEAREST_INT);
#else
    return (half_vector){f16_from_float(values[0]), f16_from_float(values[1]),
                         f16_from_float(values[2]), f16_from_float(values[3])};
#endif
}

static void widen_halves(const uint16_t *from, brim_type type, float *to, int64_t count) {
    for (; count >= LANES; count -= LANES, from += LANES, to += LANES)
        store(to, widened(load_halves(from, LANES), type));
    if (count > 0)
        store_part(to, widened(load_halves(from, (int)count), type), (int)count);
}

static void round_to_halves(const float *from, uint16_t *to, brim_type type, int64_t count) {
    for (; count >= LANES; count -= LANES, from += LANES, to += LANES)
        store_halves(to, rounded(load(from), type), LANES);
    if (count > 0)
        store_halves(to, rounded(load_part(from, (int)count), type), (int)count);
}

static void convert_kernel(const void *from, brim_type from_type, void *to, brim_type to_type,
                           int64_t count, bool conjugate) {
    bool parts_match = type_is_complex(from_type) == type_is_complex(to_type) && !conjugate;
    int from_part = type_alignment(from_type), to_part = type_alignment(to_type);
    int64_t parts = count << type_is_complex(from_type);
    if (parts_match && from_part == 2 && to_part == 4) {
        widen_halves(from, from_type, to, count);
    } else if (parts_match && from_part == 4 && to_part == 2) {
        round_to_halves(from, to, to_type, count);
    } else if (parts_match && from_part == 4 && to_part == 8) {
        for (int64_t i = 0; i < parts; i++)
            ((double *)to)[i] = ((const float *)from)[i];
    } else if (parts_match && from_part == 8 && to_part == 4) {
        for (int64_t i = 0; i < parts; i++)
            ((float *)to)[i] = (float)((const double *)from)[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            element_store(to, i, to_type, element_load(from, i, from_type, conjugate));
    }
}

#define MOVE_KERNELS                                                                               \
    { copy_runs_kernel, transpose_kernel, REGROUP_KERNEL, convert_kernel }

#endif
