/* Predicts cuBLAS's time. cost/weights.h says what each weight is. */
#include "contract/gpu/cublas/gemm.h"

#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <math.h>

static const gemm_weights *weights_of_type(const gpu_weights *weights, brim_type type) {
    return type_is_16_bit(type) ? &weights->gemm_16_bit
           : type == BRIM_F32   ? &weights->gemm_f32
           : type == BRIM_F64   ? &weights->gemm_f64
           : type == BRIM_C64   ? &weights->gemm_c64
                                : &weights->gemm_c128;
}

/* The side of cuBLAS's usual tile of D. */
static int tile_side(brim_type type) {
    return type_is_16_bit(type) ? 128 : 64;
}

/* Its kernels for f32 and c64 do not use the tensor cores, and take any rows. */
int gemm_row_multiple(brim_type type) {
    return type_is_16_bit(type) || type_is_double(type) ? 16 / type_size(type) : 1;
}

/* cuBLAS's fast kernels need rows that both start and end on 16 bytes. */
static double alignment_slowdown(const gemm_weights *w, const problem *p, const gemm_shape *shape) {
    const int64_t rows[OPERAND_COUNT] = {
        (shape->operation[OPERAND_A] == CUBLAS_OP_N ? shape->m : shape->k).extent,
        (shape->operation[OPERAND_B] == CUBLAS_OP_N ? shape->k : shape->n).extent, 0,
        shape->m.extent};
    int64_t starts = 0, ends = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_C)
            continue;
        int size = type_size(p->type[operand]);
        starts |= p->alignment[operand] % PROBLEM_MAX_ALIGNMENT |
                  (shape->leading[operand] | shape->batch.stride[operand]) * size;
        ends |= rows[operand] * size;
    }

    return (starts | ends) % 16 ? w->ragged_rows : starts % 128 ? w->unaligned_rows : 1;
}

/* The extent that cuBLAS pays for, in whole tiles or in slower half tiles. */
static double padded_side(const gemm_weights *w, int tile, int64_t extent) {
    return fmin((double)round_up(extent, tile), w->half_tile * (double)round_up(extent, tile / 2));
}

/* The largest power of two, up to 256, that divides a number. */
static double alignment_of(int64_t number) {
    return (double)((number | 256) & -(number | 256));
}

/* What the correction is told of a shape, beside the model's terms. cuBLAS chooses among kernels of
 * many tiles, so its speed jumps with each side's remainder. */
static void add_features(const gemm_shape *shape, features *out) {
    const problem_mode *sides[] = {&shape->m, &shape->n, &shape->k};
    for (brim_type type = BRIM_F32; type <= BRIM_C128; type++)
        add_feature(out, shape->input_type == type);
    add_logarithm(out, (double)shape->batch.extent);
    add_logarithm(out, (double)shape->calls);
    for (int i = 0; i < 3; i++) {
        double extent = (double)sides[i]->extent;
        add_logarithm(out, extent);
        add_logarithm(out, alignment_of(sides[i]->extent));
        add_logarithm(out, alignment_of(shape->leading[MATRICES[i]] * type_size(shape->input_type)));
        for (int tile = 32; tile <= 128; tile *= 2)
            add_feature(out, extent / (double)round_up(sides[i]->extent, tile));
    }
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        bool is_plain = shape->operation[input] == CUBLAS_OP_N;
        const problem_mode *rows = is_plain == (input == OPERAND_A) ? sides[input] : &shape->k;
        add_feature(out, is_plain);
        add_feature(out, shape->batch.extent > 1 && !shape->batch.stride[input]);
        add_logarithm(out, (double)shape->leading[input] / (double)rows->extent);
    }
    add_logarithm(out, (double)shape->leading[OPERAND_D] / (double)shape->m.extent);
}

double gemm_model(const gpu_weights *weights, const brim_device *device, const problem *p,
                      const gemm_shape *shape, features *told) {
    const gemm_weights *w = weights_of_type(weights, shape->input_type);
    int tile = tile_side(shape->input_type);
    double m = (double)shape->m.extent, n = (double)shape->n.extent, k = (double)shape->k.extent;
    double batch = (double)shape->batch.extent, slowdown = alignment_slowdown(w, p, shape);
    double outputs =
        padded_side(w, tile, shape->m.extent) * padded_side(w, tile, shape->n.extent) * batch;
    /* The last wave of tiles is partly idle, though an unbatched GEMM fills it by split-K. */
    double wave = (double)device->properties.processors * tile * tile;
    double paid =
        outputs < wave && batch == 1 ? fmin(wave, 1.2 * outputs) : fmax(wave, outputs + wave / 2);
    double flops =
        (type_is_complex(shape->compute) ? 8 : 2) * paid * (k + w->ramp) * w->scale * slowdown;
    double inputs = m * (shape->batch.stride[OPERAND_A] ? batch : 1) +
                    n * (shape->batch.stride[OPERAND_B] ? batch : 1);
    double bytes = (1.1 * batch * m * n * type_size(shape->output_type) +
                    k * inputs * type_size(shape->input_type)) *
                   fmin(slowdown, 1 + slowdown / 6);
    double computing = flops / gpu_gemm_rate(device, shape->input_type, shape->allow_tf32);
    double moving = w->dram * bytes / gpu_copy_rate(device);
    double peak =
        gpu_peak_rate(device, gpu_gemm_unit(device, shape->input_type, shape->allow_tf32));
    double seconds = fmax(cbrt(computing * computing * computing + moving * moving * moving),
                          problem_flops(p) / (double)shape->calls / peak);
    if (told) {
        add_feature(told, computing / seconds);
        add_feature(told, moving / seconds);
        add_logarithm(told, seconds);
        add_logarithm(told, outputs / wave);
        add_logarithm(told, slowdown);
        add_features(shape, told);
    }
    /* cuBLAS takes time of its own on the host, which a long product hides from the next call. */
    double on_host = 2 * GPU_LAUNCH_SECONDS;
    return GPU_LAUNCH_SECONDS + (double)(shape->calls - 1) * (on_host + seconds) +
           fmax(seconds, fmin(on_host + seconds, 4 * on_host));
}

double gemm_predict(const brim_device *device, const problem *p) {
    gemm_shape shape;
    if (!gemm_match(device, p, &shape))
        return INFINITY;
    features told = {0};
    /* No TF32 products were timed. */
    double floor_seconds = shape.allow_tf32 ? 0 : correction_floor(device, p);
    double seconds = gemm_model(&gpu_fitted_weights, device, p, &shape, floor_seconds > 0 ? &told : NULL);
    double peak = gpu_peak_rate(device, gpu_gemm_unit(device, shape.input_type, shape.allow_tf32));
    return fmax(corrected(MODEL_GEMM, &told, floor_seconds, seconds), problem_flops(p) / peak);
}
