/* A sum of products on the GETT kernel. The product with the most terms is the *leader*: it chooses
 * the order of the rows and columns, and the tile, as if it had the terms of all. */
#include "contract/gpu/product_sum.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/machine.h"
#include "kernel/builtin.h"

#include <math.h>

_Static_assert((int)PRODUCT_SUM_MAX_PRODUCTS <= GETT_MAX_SEGMENTS, "each product is a segment");

/* The sums are rescaled from one factor to the next, which must not overflow them. */
static const double MOST_RESCALING = 1 << 16;

/* The model would take more stages, but sums of many sizes ran up to 9% slower with those. */
enum { SUM_STAGES = 3 };

struct product_sum {
    brim_device *device;
    brim_type type;
    double seconds, last_factor;
    gett_choice choice;
    gett_geometry geometry;
    kernel_function *function;
    gett_sum_parameters parameters;
};

/* The kernel conjugates A by conjugating the whole sum, so all must agree in that. */
static bool are_alike(const problem *first, const problem *other) {
    bool is_alike = other->compute == first->compute &&
                    other->conjugate[OPERAND_A] == first->conjugate[OPERAND_A] &&
                    other->conjugate[OPERAND_B] == first->conjugate[OPERAND_B];
    for (int i = 0; i < other->mode_count && is_alike; i++)
        is_alike = i < first->mode_count && first->modes[i].role != MODE_K
                       ? other->modes[i].role == first->modes[i].role &&
                             other->modes[i].stride[OPERAND_D] > 0
                       : other->modes[i].role == MODE_K;
    return is_alike && problem_extent(other, MODE_K) > 1;
}

/* The leader, with its last summed mode made long enough for the terms of all. */
static bool make_whole(int count, const problem *products, problem *whole) {
    const problem *leader = products;
    int64_t terms = 0;
    for (const problem *each = products; each < products + count; each++) {
        if (!are_alike(products, each) || problem_extent(each, MODE_K) > INT32_MAX)
            return false;
        terms += round_up(problem_extent(each, MODE_K), GETT_K_STEP_TERMS / 2);
        leader = problem_extent(each, MODE_K) > problem_extent(leader, MODE_K) ? each : leader;
    }
    *whole = *leader;
    problem_mode *last = &whole->modes[whole->mode_count - 1];
    last->extent = ceil_div(terms, problem_extent(leader, MODE_K) / last->extent);
    return true;
}

/* Flattens one product, and gives it the patterns that suit it. */
static bool fit_segment(const gett_problem *whole, const problem *p, gett_choice *choice,
                        gett_problem *flat, gett_geometry *geometry) {
    if (!gett_problem_follow(flat, whole, p))
        return false;
    gett_choose_natural_copies(flat, choice);
    return gett_geometry_init(flat, choice, geometry);
}

/* The segments share one layout of shared memory, so the first round finds the largest tables. */
static bool encode_segments(product_sum *self, const gett_problem *whole, int count,
                            const problem *products, const double *factors) {
    gett_sum_parameters *out = &self->parameters;
    gett_choice choice = self->choice;
    gett_problem flat;
    for (int i = 0; i < count; i++) {
        if (!fit_segment(whole, &products[i], &choice, &flat, &self->geometry))
            return false;
        for (int side = 0; side < 2; side++)
            choice.table_entries[side] = self->geometry.table_entries[side];
    }
    for (int i = 0, used = 0; i < count; i++) {
        double rescale = i ? factors[i - 1] / factors[i] : 1;
        if (!fit_segment(whole, &products[i], &choice, &flat, &self->geometry) ||
            used + flat.digit_count > GETT_MAX_DIGITS ||
            !(fabs(log2(fabs(factors[0] / factors[i]))) <= log2(MOST_RESCALING)))
            return false;
        if (i == 0)
            gett_encode(&flat, &choice, &self->geometry, &out->whole);
        gett_encode_segment(&flat, &choice, &self->geometry, &used, &out->whole.indices,
                            &out->segments[i]);
        out->segments[i].rescale = rescale;
    }
    out->segment_count = count;
    self->last_factor = factors[count - 1];
    return true;
}

static bool fill(product_sum *self, int count, const problem *products, const double *factors) {
    const gett_weights *weights = &gett_fitted_weights;
    problem whole;
    gett_problem flat;
    /* With no scratch, the search neither splits the sum nor cuts a tail. */
    if (!make_whole(count, products, &whole) ||
        isinf(gett_search(weights, self->device, &whole, GETT_FAVOUR_NONE, 0, &self->choice)))
        return false;
    self->choice.stages = SUM_STAGES;
    if (!gett_problem_init(&flat, self->device, &whole, self->choice.swap, self->choice.favoured) ||
        !gett_geometry_init(&flat, &self->choice, &self->geometry))
        return false;
    self->seconds = gpu_bound_seconds(self->device, GPU_UNIT_TENSOR_F64, problem_flops(&whole),
                                      gett_predict(weights, &flat, &self->choice, &self->geometry));
    self->type = whole.compute;
    return encode_segments(self, &flat, count, products, factors);
}

brim_status product_sum_plan(brim_device *device, int count, const problem *products,
                             const double *factors, double seconds_to_beat, product_sum **made) {
    if (!(*made = host_calloc(1, sizeof **made)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    (*made)->device = device;
    if (!fill(*made, count, products, factors) || (*made)->seconds >= seconds_to_beat) {
        free(*made);
        *made = NULL;
    }
    return BRIM_OK;
}

double product_sum_seconds(const product_sum *self) {
    return self->seconds;
}

brim_status product_sum_prepare(product_sum *self) {
    char entry[KERNEL_ENTRY_CAPACITY];
    const char *source = gett_sum_kernel_entry(self->type, entry);
    return builtin_kernel_get(self->device, source, entry, &self->function);
}

brim_status product_sum_run(const product_sum *self, void *const *inputs,
                            const run_arguments *arguments) {
    gett_sum_parameters parameters = self->parameters;
    run_arguments scaled = *arguments;
    scaled.alpha.real *= self->last_factor;
    scaled.alpha.imag *= self->last_factor;
    epilogue_set_arguments(&parameters.whole.epilogue, &scaled);
    for (int i = 0; i < 2 * parameters.segment_count; i++)
        parameters.segments[i / 2].main_loop.input[i % 2 ^ self->choice.swap].data = inputs[i];
    return builtin_kernel_launch(self->function, self->geometry.blocks,
                                 CONSUMER_THREADS + PRODUCER_THREADS, self->geometry.shared_bytes,
                                 &parameters, sizeof parameters, arguments->stream);
}

void product_sum_describe(const product_sum *self, text *out) {
    const gett_geometry *g = &self->geometry;
    text_append(out, "gett of %d products, tile=%dx%d warps=%dx%d%s stages=%d jobs=%lld",
                self->parameters.segment_count, g->tile_lines[0], g->tile_lines[1], g->warps[0],
                g->warps[1], self->choice.swap ? " swapped" : "", g->stages, (long long)g->jobs);
}
