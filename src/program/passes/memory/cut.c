/* Makes the temporaries of statements fit the limit. A greedy search can go far astray, so it runs
 * with several tactics, and the cheapest program that fits is kept.
 *
 * On the CPU, large temporaries that fit are still put in loops where that is nearly free. Their
 * slices then reuse pages that are mapped and cached already. */
#include "base/error.h"
#include "base/integer.h"
#include "program/passes/memory/remedies.h"

static const double WARM_BYTES = 16 << 20, GOOD_ENOUGH = 1.2;

/* The first two numbers are shares of what the kept values leave of the limit. The third is the
 * arithmetic that one loop may repeat, over the cost of the whole program. */
static const struct {
    double share, reserve, most_repeated;
} TACTICS[] = {{3.0 / 4, 3.0 / 16, 1},    {15.0 / 16, 1.0 / 8, 1},   {3.0 / 4, 1.0 / 32, 4},
               {1.0 / 2, 1.0 / 8, 4},     {15.0 / 16, 1.0 / 32, 30}, {3.0 / 4, 3.0 / 16, INFINITY},
               {1.0 / 2, 1.0 / 32, 1000}, {1, 1.0 / 64, INFINITY}};

/* With the cuts made, what a loop holds of each local temporary is known. */
static bool is_within_limit(program *whole, pass_context *context) {
    for (int number = program_given_count(whole); number < whole->value_count; number++)
        whole->values[number].bytes = (size_t)fmin(value_bytes(whole, number), 0x1p60);
    (void)pass_find_lifetimes(whole, context);
    return whole->peak_bytes <= context->limit;
}

/* `best` is all zeros until a tactic has worked. */
static brim_status try_tactic(const program *whole, pass_context *context, cut_tactic tactic,
                              program *best, double *least_cost) {
    program tried;
    bool fits = false;
    brim_status status = program_copy(whole, &tried);
    if (status == BRIM_OK)
        status = apply_remedies(&tried, context, tactic, &fits);
    if (status == BRIM_OK && fits && is_within_limit(&tried, context) &&
        program_cost(&tried, context) < *least_cost) {
        program worse = *best;
        *least_cost = program_cost(&tried, context);
        *best = tried;
        tried = worse;
    }
    program_release(&tried);
    return status;
}

static brim_status cut_to_fit(program *whole, pass_context *context) {
    double kept = (double)whole->kept_bytes, left = fmax((double)context->limit - kept, 0);
    double uncut = context->cut_cost, least_cost = INFINITY;
    program best = {0};
    brim_status status = BRIM_OK;
    whole->is_replayed = false;
    for (int i = 0; i < COUNT_OF(TACTICS) && status == BRIM_OK && least_cost > GOOD_ENOUGH * uncut;
         i++)
        status = try_tactic(whole, context,
                            (cut_tactic){kept + left * TACTICS[i].share, left * TACTICS[i].reserve,
                                         uncut * TACTICS[i].most_repeated, 4 * least_cost, false},
                            &best, &least_cost);
    if (status == BRIM_OK && !best.labels)
        status =
            fail(BRIM_ERROR_OUT_OF_MEMORY,
                 "the temporaries take %zu bytes, and no way was found to cut them to the memory "
                 "limit of %zu bytes",
                 whole->peak_bytes, context->limit);
    program_release(status == BRIM_OK ? whole : &best);
    if (status == BRIM_OK) {
        *whole = best;
        context->cut_cost = least_cost;
        context->slowdown = least_cost / uncut;
    }
    return status;
}

/* Loops lengthen lifetimes, so this is the most that they could bring the peak to. */
static double all_bytes(const program *whole) {
    double bytes = 0;
    for (const program_value *each = whole->values; each < whole->values + whole->value_count;
         each++)
        bytes += each->kind != VALUE_GIVEN && each->first_node != NONE ? (double)each->bytes : 0;
    return bytes;
}

brim_status pass_cut(program *whole, pass_context *context) {
    estimate_live_bytes(whole, context);
    size_t share = share_beside_kept(whole, context);
    context->cut_cost = program_cost(whole, context);
    if (whole->peak_bytes > share)
        return cut_to_fit(whole, context);
    cut_tactic warm = {(double)whole->kept_bytes + 3 * WARM_BYTES, WARM_BYTES, INFINITY, INFINITY,
                       true};
    if (context->on_gpu || context->is_as_written || (double)whole->peak_bytes <= warm.share ||
        all_bytes(whole) > (double)share)
        return BRIM_OK;
    return apply_remedies(whole, context, warm, &(bool){true});
}
