/* A warpgroup's products. Each warp's 16 rows are computed apart, and only when it waits for them,
 * so both reading the sums too early and releasing the inputs too early give wrong results. As on a
 * GPU, each instruction rounds its sums toward zero. */
#include "half.h"
#include "kernel/block.h"
#include "kernel/hopper/tensor_map.h"

#include <brim/tensor.h>

enum { GROUP_WARPS = 4, WARP_ROWS = 16, MOST_COLUMNS = 256, MOST_TERMS = 16, MOST_STARTED = 16 };

typedef struct started_product {
    brim_sim_product given;
    float *sums[WARP_SIZE];
    const unsigned *registers[WARP_SIZE];
} started_product;

static struct {
    bool has_begun, needs_commit;
    int count;
    started_product products[MOST_STARTED];
} warps[MAX_WARPS];

void wgmma_reset(void) {
    for (int i = 0; i < block.warp_count; i++) {
        warps[i].has_begun = warps[i].needs_commit = false;
        warps[i].count = 0;
    }
}

/* The fields of a matrix's descriptor, in bytes. `row` is 0 without a swizzle. */
typedef struct matrix {
    unsigned start, leading, stride, row;
} matrix;

/* A descriptor has the low 18 bits of an address, which tell it apart in dynamic shared memory. */
static unsigned whole_address(unsigned low_bits) {
    unsigned first = 0;
    for (size_t i = 0; i < block.module->area_count; i++)
        if (block.module->areas[i].kind == AREA_DYNAMIC_SHARED)
            first = (unsigned)(block.module->areas[i].addresses.start - block.module->origin);
    return first + ((low_bits - first) & 0x3ffff);
}

static matrix matrix_of(brim_sim_word descriptor) {
    unsigned swizzle = (unsigned)(descriptor >> 62);
    return (matrix){whole_address((descriptor & 0x3fff) * 16), (descriptor >> 16 & 0x3fff) * 16,
                    (descriptor >> 32 & 0x3fff) * 16, swizzle ? 256u >> swizzle : 0};
}

static unsigned address_of(const matrix *m, bool transposed, unsigned size, unsigned line,
                           unsigned term) {
    unsigned along = line * size;
    if (!m->row)
        return m->start + line / 8 * m->stride + line % 8 * 16 + term * size / 16 * m->leading;
    return swizzled(transposed ? m->start + along / m->row * m->leading + along % m->row +
                                     term / 8 * m->stride + term % 8 * m->row
                               : m->start + line / 8 * m->stride + line % 8 * m->row + term * size,
                    m->row);
}

static float value_of(int type, uint16_t bits) {
    return type == BRIM_F16 ? half_to_float(bits) : bfloat_to_float(bits);
}

/* Reads `count` lines of one input, from `first` on. */
NOT_SANITIZED static bool read_lines(int thread, const brim_sim_product *product, int input,
                                     unsigned first, unsigned count, double out[][MOST_TERMS]) {
    const matrix m = matrix_of(product->descriptors[input]);
    const bool transposed = product->transposed[input];
    const unsigned size = product->type == BRIM_F32 ? 4 : 2, terms = 32 / size;
    if (transposed && (!m.row || size == 4)) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION,
                    m.row ? "wgmma cannot transpose TF32"
                          : "a transposing wgmma is simulated only with a swizzle");
        return false;
    }
    /* Sixteen bytes are contiguous: some terms of a line, or one term of some lines. */
    const unsigned lines_at_once = transposed ? 16 / size : 1,
                   terms_at_once = 16 / size / lines_at_once;
    for (unsigned line = 0; line < count; line += lines_at_once) {
        for (unsigned term = 0; term < terms; term += terms_at_once) {
            const void *chunk = access_shared(
                thread, address_of(&m, transposed, size, first + line, term), 16, "wgmma's input");
            if (!chunk)
                return false;
            for (unsigned i = 0; i < 16 / size; i++)
                out[line + i * transposed][term + i * !transposed] =
                    size == 4 ? float_from_bits(((const uint32_t *)chunk)[i] & ~0x1fffu)
                              : value_of(product->type, ((const uint16_t *)chunk)[i]);
        }
    }
    return true;
}

NOT_SANITIZED static void read_registers(const started_product *started, double out[][MOST_TERMS]) {
    for (int lane = 0; lane < WARP_SIZE; lane++)
        for (int i = 0; i < 8; i++)
            out[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2] = value_of(
                started->given.type, (uint16_t)(started->registers[lane][i / 2] >> i % 2 * 16));
}

NOT_SANITIZED static float rounded_toward_zero(double sum) {
    float near = (float)sum;
    return isfinite(near) && fabsf(near) > fabs(sum) ? float_from_bits(float_bits(near) - 1) : near;
}

NOT_SANITIZED static void multiply(int warp_number, const started_product *started) {
    static double a[WARP_ROWS][MOST_TERMS], b[MOST_COLUMNS][MOST_TERMS];
    const brim_sim_product *product = &started->given;
    const int thread = warp_number * WARP_SIZE, terms = product->type == BRIM_F32 ? 8 : 16;
    if (product->registers)
        read_registers(started, a);
    else if (!read_lines(thread, product, 0, warp_number % GROUP_WARPS * WARP_ROWS, WARP_ROWS, a))
        return;
    if (!read_lines(thread, product, 1, 0, (unsigned)product->columns, b))
        return;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        float *d = started->sums[lane];
        for (int i = 0; i < product->columns / 2; i++) {
            const double *row = a[lane / 4 + i / 2 % 2 * 8];
            const double *column = b[i / 4 * 8 + lane % 4 * 2 + i % 2];
            double sum = product->adds ? d[i] : 0;
            for (int k = 0; k < terms; k++)
                sum += row[k] * column[k];
            d[i] = rounded_toward_zero(sum);
        }
    }
}

static void finish_products(int warp_number) {
    for (int i = 0; i < warps[warp_number].count && !block_faulted(); i++)
        multiply(warp_number, &warps[warp_number].products[i]);
    warps[warp_number].count = 0;
}

NOT_SANITIZED static void start_product(int warp_number) {
    const int thread = warp_number * WARP_SIZE;
    if (!warps[warp_number].has_begun) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "a wgmma came before its fence");
        return;
    }
    if (warps[warp_number].count == MOST_STARTED)
        finish_products(warp_number);
    warps[warp_number].needs_commit = true;
    started_product *next = &warps[warp_number].products[warps[warp_number].count++];
    next->given = *(const brim_sim_product *)block.threads[thread].arguments[2];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const brim_sim_word *arguments = block.threads[thread + lane].arguments;
        next->sums[lane] = (float *)arguments[1];
        next->registers[lane] = ((const brim_sim_product *)arguments[2])->registers;
    }
}

void wgmma_serve(int warp_number) {
    const int thread = warp_number * WARP_SIZE;
    brim_sim_trap kind = block.threads[thread].trap;
    if (warp_number / GROUP_WARPS >= block.thread_count / (GROUP_WARPS * WARP_SIZE)) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "wgmma needs a whole warpgroup");
    } else if (kind == BRIM_SIM_WGMMA) {
        start_product(warp_number);
    } else if (kind == BRIM_SIM_WGMMA_BEGIN) {
        warps[warp_number].has_begun = true;
    } else if (kind == BRIM_SIM_WGMMA_COMMIT) {
        warps[warp_number].needs_commit = false;
    } else if (warps[warp_number].needs_commit) {
        block_fault(thread, ERROR_ILLEGAL_INSTRUCTION, "a wgmma was awaited before its commit");
    } else {
        finish_products(warp_number);
        warps[warp_number].has_begun = false;
    }
}
