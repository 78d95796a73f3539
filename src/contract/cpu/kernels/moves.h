/* The kernels that copy, transpose and convert. They move bits, so one precision serves all. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_MOVES_H
#define BRIM_CONTRACT_CPU_KERNELS_MOVES_H

#include "contract/cpu/kernels/halves.h"
#include "contract/cpu/kernels/interleave.h"
#include "contract/cpu/kernels/transposed_copy.h"

enum { VECTORS_BETWEEN_PAUSES = 16 };

/* The most lanes that are moved at once. */
SPECIALIZED int lanes_at_once(move_form form) {
    return VECTOR_BYTES == 64 && form_narrows(form) ? 2 * LANES : LANES;
}

/* Moves at most lanes_at_once(), and more than LANES where that allows it. */
SPECIALIZED void move_lanes(const char *from, char *to, int64_t done, int lanes, move_form form) {
    from += done * format_bytes(form.from);
    to += done * format_bytes(form.to);
#if VECTOR_BYTES == 64
    if (form_narrows(form)) {
        vector rest = load_part(from + VECTOR_BYTES, lanes - LANES);
        store_piece(to, both_rounded(load(from), rest, word_numbers(), form.to), 0, 1, lanes);
        return;
    }
#endif
    store_as(to, load_as(from, lanes, form.from), lanes, form.to);
}

/* A run of `whole` full moves and a last one. That overlaps the one before, since a masked store
 * can be far slower. A run of at most one vector has -1. */
SPECIALIZED void move_short_run(const char *from, char *to, int64_t lanes, int whole,
                                move_form form) {
    const int full = lanes_at_once(form);
    UNROLLED for (int64_t j = 0; j < whole; j++) {
        move_lanes(from, to, j * full, full, form);
    }
    if (whole > 0)
        move_lanes(from, to, lanes - full, full, form);
    else if (whole == 0)
        move_lanes(from, to, 0, (int)lanes, form);
    else if (VECTOR_BYTES == 64 && lanes <= LANES / 2)
        move_few(from, form.from, to, form.to, (int)lanes);
    else
        store_as(to, load_as(from, (int)lanes, form.from), (int)lanes, form.to);
}

SPECIALIZED void move_short_runs(const char *from, char *to, run_list runs, int64_t lanes,
                                 int whole, move_form form, background_io *background) {
    const int64_t vectors = whole < 0 ? 1 : (whole + 1) * lanes_at_once(form) / LANES;
    const int64_t between_pauses = (int64_t)2 * VECTORS_BETWEEN_PAUSES / vectors;
    int64_t unreported = 0;
    for (int64_t i = 0; i < runs.starts.count; i++) {
        const char *source = from + runs.starts.from[i];
        char *target = to + runs.starts.to[i];
        for (int64_t left = runs.repeats; left > 0; left -= between_pauses) {
            int64_t count = min_i64(left, between_pauses);
            if ((unreported += count * vectors) >= VECTORS_BETWEEN_PAUSES) {
                background_advance(background, unreported * 3);
                unreported = 0;
            }
            for (; count > 0; count--, source += runs.from_stride, target += runs.to_stride)
                move_short_run(source, target, lanes, whole, form);
        }
    }
}

SPECIALIZED void move_long_run(const char *from, char *to, int64_t lanes, move_form form,
                               background_io *background) {
    enum { PIECE = VECTORS_BETWEEN_PAUSES * LANES };
    const int full = lanes_at_once(form);
    int64_t whole = (lanes - 1) / full * full, cycles = min_i64(whole, PIECE) * 3 / LANES + 5;
    for (int64_t done = 0; done < whole;) {
        background_advance(background, cycles);
        for (int64_t stop = min_i64(done + PIECE, whole); done < stop; done += full)
            move_lanes(from, to, done, full, form);
    }
    move_lanes(from, to, lanes - full, full, form);
}

SPECIALIZED void move_runs(const char *from, char *to, run_list runs, int64_t lanes, move_form form,
                           background_io *background) {
    int64_t whole = (lanes - 1) / lanes_at_once(form);
    if (lanes <= LANES)
        move_short_runs(from, to, runs, lanes, -1, form, background);
    else if (whole == 0 && lanes_at_once(form) > LANES)
        move_short_runs(from, to, runs, lanes, 0, form, background);
    else if (whole == 1)
        move_short_runs(from, to, runs, lanes, 1, form, background);
    else if (whole == 2)
        move_short_runs(from, to, runs, lanes, 2, form, background);
    else if (whole == 3)
        move_short_runs(from, to, runs, lanes, 3, form, background);
    else
        for (int64_t i = 0; i < runs.starts.count; i++)
            for (int64_t j = 0; j < runs.repeats; j++)
                move_long_run(from + runs.starts.from[i] + j * runs.from_stride,
                              to + runs.starts.to[i] + j * runs.to_stride, lanes, form, background);
}

/* Transposes single lanes if there is a `shape`, and else copies runs of `count` lanes. */
SPECIALIZED void move_in_form(const char *from, char *to, const transposition *shape, run_list runs,
                              int64_t count, move_form form, background_io *background) {
    if (shape)
        transpose_units(from, to, shape, 1, form, background);
    else
        move_runs(from, to, runs, count, form, background);
}

static void move_halves(const char *from, char *to, const transposition *shape, run_list runs,
                        int64_t count, const conversion *types, background_io *background) {
    if (types->from == types->to)
        move_in_form(from, to, shape, runs, count, (move_form){AS_BARE_HALVES, AS_BARE_HALVES},
                     background);
    else if (types->from == BRIM_F16)
        move_in_form(from, to, shape, runs, count, (move_form){AS_F16, AS_FLOATS}, background);
    else if (types->from == BRIM_BF16)
        move_in_form(from, to, shape, runs, count, (move_form){AS_BF16, AS_FLOATS}, background);
    else if (types->to == BRIM_F16)
        move_in_form(from, to, shape, runs, count, (move_form){AS_FLOATS, AS_F16}, background);
    else
        move_in_form(from, to, shape, runs, count, (move_form){AS_FLOATS, AS_BF16}, background);
}

static void transpose_kernel(const char *from, char *to, const transposition *shape,
                             const conversion *types, background_io *background) {
    const move_form plain = {AS_FLOATS, AS_FLOATS};
    if (shape->unit == 2 || types->from != types->to)
        move_halves(from, to, shape, (run_list){0}, 1, types, background);
    else if (shape->unit == REAL_BYTES)
        transpose_units(from, to, shape, 1, plain, background);
    else if (shape->unit == 2 * REAL_BYTES)
        transpose_units(from, to, shape, 2, plain, background);
    else if (LANES > 4)
        transpose_units(from, to, shape, 4, plain, background);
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

static void copy_runs_kernel(const char *from, char *to, run_list runs, int64_t count,
                             const conversion *types, background_io *background) {
    enum { PIECE = 256 };
    int from_size = type_size(types->from), to_size = type_size(types->to);
    if (!conversion_changes(types) && count * from_size % REAL_BYTES == 0) {
        move_runs(from, to, runs, count * from_size / REAL_BYTES, (move_form){AS_FLOATS, AS_FLOATS},
                  background);
        return;
    }
    if (conversion_is_in_lanes(types)) {
        move_halves(from, to, NULL, runs, count, types, background);
        return;
    }
    for (int64_t i = 0; i < runs.starts.count; i++) {
        for (int64_t j = 0; j < runs.repeats; j++) {
            const char *source = from + runs.starts.from[i] + j * runs.from_stride;
            char *target = to + runs.starts.to[i] + j * runs.to_stride;
            for (int64_t done = 0; done < count; done += PIECE) {
                int64_t piece = min_i64(count - done, PIECE);
                background_advance(background, 20 + piece / 2);
                convert_run(source + done * from_size, target + done * to_size, piece, *types);
            }
        }
    }
}

#define MOVE_KERNELS                                                                               \
    { copy_runs_kernel, transpose_kernel, INTERLEAVE_KERNEL }

#endif
