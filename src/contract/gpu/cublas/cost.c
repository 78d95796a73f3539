/* Predicts cuBLAS's time. cost/weights.h says what each weight is. */
#include "contract/gpu/cublas/gemm.h"

#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

#include <math.h>

/* In c128, cuBLAS takes 15% to 40% longer than usual on about a fifth of large products, which the
 * model cannot tell apart. So it loses near ties. On random cases that costs nothing in the mean.
 */
static const double C128_RISK_PREMIUM = 1.03;

static const gemm_type_weights *weights_of_type(const gemm_weights *weights, brim_type type) {
    return type_is_16_bit(type) ? &weights->half
           : type == BRIM_F32   ? &weights->f32
           : type == BRIM_F64   ? &weights->f64
           : type == BRIM_C64   ? &weights->c64
                                : &weights->c128;
}

/* The side of cuBLAS's usual tile of D. */
static int tile_side(brim_type type) {
    return type_is_16_bit(type) ? 128 : type == BRIM_C128 ? 32 : 64;
}

/* Its kernels for f32 and c64 do not use the tensor cores, and take any rows. */
int gemm_row_multiple(brim_type type) {
    return type_is_16_bit(type) || type_is_double(type) ? 16 / type_size(type) : 1;
}

/* The length of an operand's contiguous rows. */
static int64_t row_length(const gemm_shape *shape, int operand) {
    if (operand == OPERAND_D)
        return shape->m.extent;
    bool is_along_k = (shape->operation[operand] == CUBLAS_OP_N) == (operand == OPERAND_B);
    return (is_along_k ? shape->k : operand == OPERAND_A ? shape->m : shape->n).extent;
}

/* The bytes that DRAM moves for each of an operand's. What lies between its rows belongs to other
 * matrices, which are moved at other times. */
static double spread(const gemm_type_weights *w, const problem *p, const gemm_shape *shape,
                     int operand) {
    int64_t size = type_size(p->type[operand]), length = row_length(shape, operand);
    if (shape->leading[operand] == length)
        return 1;
    int64_t starts = (shape->leading[operand] | shape->batch.stride[operand]) * size | CACHE_LINE;
    const memory_run row = {(double)(length * size), (int)lowest_bit(starts)};
    return 2 * SECTOR * blocks_per_byte(row, 2 * SECTOR) + w->dram_row / row.bytes;
}

/* cuBLAS's fast kernels need rows that both start and end on 16 bytes. */
static double alignment_slowdown(const gemm_type_weights *w, const problem *p,
                                 const gemm_shape *shape) {
    int64_t starts = 0, ends = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_C)
            continue;
        int size = type_size(p->type[operand]);
        starts |= p->alignment[operand] % PROBLEM_MAX_ALIGNMENT |
                  (shape->leading[operand] | shape->batch.stride[operand]) * size;
        ends |= row_length(shape, operand) * size;
    }

    return (starts | ends) % 16 ? w->ragged_rows : starts % 128 ? w->unaligned_rows : 1;
}

/* The extent that cuBLAS pays for: in whole tiles, in slower half tiles, or as vectors. */
static double padded_side(const gemm_type_weights *w, int tile, int64_t extent) {
    double in_tiles =
        fmin((double)round_up(extent, tile), w->half_tile * (double)round_up(extent, tile / 2));
    return extent == 1 ? w->vector_side : in_tiles;
}

/* The largest power of two, up to 256, that divides a number. */
static double alignment_of(int64_t number) {
    return (double)lowest_bit(number | 256);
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
        add_logarithm(out,
                      alignment_of(shape->leading[MATRICES[i]] * type_size(shape->input_type)));
        for (int tile = 32; tile <= 128; tile *= 2)
            add_feature(out, extent / (double)round_up(sides[i]->extent, tile));
    }
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        add_feature(out, shape->operation[input] == CUBLAS_OP_N);
        add_feature(out, shape->batch.extent > 1 && !shape->batch.stride[input]);
    }
    for (int i = 0; i < COUNT_OF(MATRICES); i++)
        add_logarithm(out,
                      (double)shape->leading[MATRICES[i]] / (double)row_length(shape, MATRICES[i]));
}

double gemm_model(const gemm_weights *weights, const brim_device *device, const problem *p,
                  const gemm_shape *shape, features *told) {
    const gemm_type_weights *w = weights_of_type(weights, shape->input_type);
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
    double inputs =
        m * (shape->batch.stride[OPERAND_A] ? batch : 1) * spread(w, p, shape, OPERAND_A) +
        n * (shape->batch.stride[OPERAND_B] ? batch : 1) * spread(w, p, shape, OPERAND_B);
    double bytes =
        (1.1 * batch * m * n * type_size(shape->output_type) * spread(w, p, shape, OPERAND_D) +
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
    features told;
    /* No TF32 products were timed. */
    features *wanted = start_features(&told, shape.allow_tf32 ? 0 : correction_floor(device, p));
    double seconds = corrected(&gemm_correction, &told,
                               gemm_model(&gemm_fitted_weights, device, p, &shape, wanted));
    if (wanted && shape.input_type == BRIM_C128)
        seconds *= C128_RISK_PREMIUM;
    double peak = gpu_peak_rate(device, gpu_gemm_unit(device, shape.input_type, shape.allow_tf32));
    return fmax(seconds, problem_flops(p) / peak);
}
