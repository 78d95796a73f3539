/* Interleaving and de-interleaving: transposes between a dense array of short records, such as
 * points in space, and one long row for each field. A square transpose would leave most lanes
 * empty. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_INTERLEAVE_H
#define BRIM_CONTRACT_CPU_KERNELS_INTERLEAVE_H

#include "contract/cpu/kernels/vector.h"

#if VECTOR_BYTES > 16 || defined(__aarch64__)

/* `source` has, for each lane of the result, its index in all the inputs laid end to end. This
 * fills the lanes of `into` that come from `input`, which is number `number`. */
SPECIALIZED vector gather_lanes(vector into, vector input, int number, index_vector source) {
#ifdef __aarch64__
    /* An index of a byte past the input's leaves that of `into` as it is. */
    uint8x16_t bytes = (uint8x16_t)(source * 0x04040404 + 0x03020100) - (uint8_t)(16 * number);
    return (vector)vqtbx1q_u8((uint8x16_t)into, (uint8x16_t)input, bytes);
#elif VECTOR_BYTES == 64
    index_vector wanted = source / LANES == number;
    return (vector)_mm512_mask_permutexvar_ps((__m512)into, _mm512_movepi32_mask((__m512i)wanted),
                                              (__m512i)source, (__m512)input);
#else
    index_vector wanted = source / LANES == number;
    return (vector)_mm256_blendv_ps(
        (__m256)into, _mm256_permutevar8x32_ps((__m256)input, (__m256i)source), (__m256)wanted);
#endif
}

SPECIALIZED vector gathered(const vector *inputs, int count, index_vector source) {
    vector result = splat(0);
    int done = 0;
#if VECTOR_BYTES == 64
    /* One instruction picks from two inputs. */
    UNROLLED for (; done + 2 <= count; done += 2) {
        __m512 picked =
            _mm512_permutex2var_ps((__m512)inputs[done], (__m512i)source, (__m512)inputs[done + 1]);
        __mmask16 wanted = _mm512_movepi32_mask((__m512i)(source >= done * LANES));
        result = (vector)(done > 0 ? _mm512_mask_mov_ps((__m512)result, wanted, picked) : picked);
    }
#endif
    UNROLLED for (; done < count; done++) {
        result = gather_lanes(result, inputs[done], done, source);
    }
    return result;
}

SPECIALIZED void interleave_fields(const char *from, char *to, const interleaving *shape,
                                   int fields, background_io *background) {
    int unit = shape->unit / REAL_BYTES, per_vector = LANES / unit;
    int64_t record_stride = (int64_t)fields * VECTOR_BYTES, rounds = shape->records / per_vector;
    int64_t from_stride = shape->to_rows ? record_stride : VECTOR_BYTES;
    int64_t to_stride = shape->to_rows ? VECTOR_BYTES : record_stride;
    int64_t from_spacing = shape->to_rows ? VECTOR_BYTES : shape->row_stride;
    int64_t to_spacing = shape->to_rows ? shape->row_stride : VECTOR_BYTES;
    int shift = __builtin_ctz((unsigned)unit);
    index_vector sources[MOST_FIELDS], place = lane_numbers() >> shift;
    UNROLLED for (int out = 0; out < fields; out++) {
        index_vector flat = place + out * per_vector;
        sources[out] =
            shape->to_rows ? place * fields + out : flat % fields * per_vector + flat / fields;
        sources[out] = (sources[out] << shift) + (lane_numbers() & (unit - 1));
    }
    background_io local = *background;
    for (int64_t i = 0; i < rounds; i++, from += from_stride, to += to_stride) {
        if (i % 4 == 0)
            background_advance(&local, (int64_t)4 * fields * (fields + 2));
        vector inputs[MOST_FIELDS];
        UNROLLED for (int in = 0; in < fields; in++) {
            inputs[in] = load(from + in * from_spacing);
        }
        UNROLLED for (int out = 0; out < fields; out++) {
            store(to + out * to_spacing, gathered(inputs, fields, sources[out]));
        }
    }
    *background = local;
    for (int64_t record = 0; record < shape->records % per_vector; record++) {
        for (int64_t field = 0; field < fields; field++) {
            int64_t in_records = (record * fields + field) * shape->unit;
            int64_t in_rows = field * shape->row_stride + record * shape->unit;
            memcpy(to + (shape->to_rows ? in_rows : in_records),
                   from + (shape->to_rows ? in_records : in_rows), (size_t)shape->unit);
        }
    }
}

static void interleave_kernel(const char *from, char *to, const interleaving *shape,
                              background_io *background) {
    if (shape->fields == 2)
        interleave_fields(from, to, shape, 2, background);
    else if (shape->fields == 3)
        interleave_fields(from, to, shape, 3, background);
    else if (shape->fields == 4)
        interleave_fields(from, to, shape, 4, background);
    else
        interleave_fields(from, to, shape, MOST_FIELDS, background);
}

#define INTERLEAVE_KERNEL interleave_kernel
#else
#define INTERLEAVE_KERNEL NULL
#endif

#endif
