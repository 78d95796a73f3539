#include "einsum/path.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "einsum/lower.h"
#include "einsum/order.h"
#include "einsum/search/search.h"
#include "program/passes/slicing/slicing.h"
#include "tensor/blocks.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static pass_context context_for(const brim_plan_options *options, progress *listener) {
    return (pass_context){options->memory_limit ? options->memory_limit : SIZE_MAX,
                          .listener = listener};
}

static brim_status apply_cut(const network *labelled, const brim_cut *given, program *out) {
    int label = 0;
    while (label < labelled->label_count && labelled->labels[label].name != given->label)
        label++;
    if (label == labelled->label_count)
        return fail(BRIM_ERROR_ARGUMENT, "label %" PRId64 " is to be cut, but no input has it",
                    given->label);
    short_name name = network_label_name(labelled, label);
    program_label *own = &out->labels[label];
    if (label_is_cut(own))
        return fail(BRIM_ERROR_ARGUMENT, "%s is cut twice", name.text);
    if (given->parts < 1 || (given->parts > 1 && given->parts > own->extent))
        return fail(BRIM_ERROR_ARGUMENT,
                    "%s has extent %" PRId64 ", and cannot be cut into %" PRId64 " parts",
                    name.text, own->extent, given->parts);
    int64_t width = ceil_div(own->extent, given->parts);
    if (width > 0 && ceil_div(own->extent, width) != given->parts)
        return fail(BRIM_ERROR_ARGUMENT,
                    "%s cannot be cut into %" PRId64 " parts, of which only the last may be short: "
                    "parts of %" PRId64 " cover its extent of %" PRId64 " in %" PRId64,
                    name.text, given->parts, width, own->extent, ceil_div(own->extent, width));
    own->width = width;
    return BRIM_OK;
}

static brim_status apply_cuts(const network *labelled, const brim_plan_options *options,
                              program *out) {
    if (options->cut_count > BRIM_PATH_MAX_CUTS)
        return fail(BRIM_ERROR_TOO_LARGE, "%zu cuts are over the limit of %d", options->cut_count,
                    BRIM_PATH_MAX_CUTS);
    if (options->cut_count > 0 && !options->cuts)
        return fail(BRIM_ERROR_ARGUMENT, "cut_count is %zu, but the array of cuts is null",
                    options->cut_count);
    for (size_t i = 0; i < options->cut_count; i++)
        TRY(apply_cut(labelled, &options->cuts[i], out));
    int short_cuts = 0;
    for (program_label *each = out->labels; each < out->labels + out->label_count; each++) {
        short_cuts += label_is_cut(each) && each->extent % each->width != 0;
        each->width = labelled->has_empty_label ? each->extent : each->width;
    }
    if (short_cuts > MOST_SHORT_CUTS)
        return fail(BRIM_ERROR_ARGUMENT,
                    "%d of the cuts do not divide their label's extent, and at most %d may not",
                    short_cuts, MOST_SHORT_CUTS);
    return BRIM_OK;
}

/* An order, lowered and cut to fit the limit. */
typedef struct fitted {
    program program;
    double slices;
    double cost; /* infinite if it would need too many slices */
} fitted;

/* `widths` are the long search's, or NULL. */
static brim_status fit(const network *labelled, brim_plan_options options, progress *listener,
                       const int *order, const int64_t *widths, fitted *out) {
    options.order = order;
    TRY(lower_network(labelled, &options, listener, &out->program));
    for (int label = 0; label < labelled->label_count && widths; label++)
        out->program.labels[label].width = widths[label];
    pass_context context = context_for(&options, listener);
    slicing work;
    brim_status status = slicing_start(&work, &out->program, &context);
    if (status == BRIM_OK)
        status = slicing_fit(&work, true, widths ? BRIM_PATH_MAX_CUTS : PROGRAM_MAX_CUTS);
    out->slices = status == BRIM_OK ? work.slices : INFINITY;
    out->cost = status == BRIM_OK ? slicing_add_up(&work).cost : INFINITY;
    slicing_release(&work);
    return status == BRIM_ERROR_TOO_LARGE ? BRIM_OK : status;
}

static brim_status improve(tree *forest, const brim_plan_options *options, const search_goal *goal,
                           int *order, fitted *best) {
    const network *labelled = forest->network;
    int64_t *widths = host_calloc(labelled->label_count, sizeof *widths);
    if (!widths)
        return BRIM_ERROR_OUT_OF_MEMORY;
    fitted other = {.cost = INFINITY};
    brim_status status = search_improve(forest, goal, best->cost, order, widths);
    if (status == BRIM_OK)
        status = fit(labelled, *options, forest->listener, order, widths, &other);
    if (status == BRIM_OK && other.cost < best->cost) {
        fitted worse = *best;
        *best = other;
        other = worse;
    }
    program_release(&other.program);
    free(widths);
    return status;
}

static brim_status search_within_limit(tree *forest, const brim_plan_options *options, int *order,
                                       fitted *best) {
    TRY(order_choose_quickly(forest, options, order));
    TRY(fit(forest->network, *options, forest->listener, order, NULL, best));
    search_goal goal = order_goal(options);
    goal.room = (double)planned_share(options->memory_limit) / type_size(best->program.compute);
    bool is_optimal = best->slices == 1 && forest->input_count <= ORDER_MAX_OPTIMAL_INPUTS;
    if (is_optimal || !search_is_worthwhile(&goal, forest->input_count, best->cost))
        return BRIM_OK;
    return improve(forest, options, &goal, order, best);
}

/* Block-sparse networks are cut by sections, which is a pass of its own. */
static bool has_blocks(const network *labelled) {
    bool found = false;
    for (int operand = 0; operand <= labelled->input_count; operand++)
        found |= layout_blocks(&network_operand(labelled, operand)->layout) != NULL;
    return found;
}

brim_status path_lower(const network *labelled, const brim_plan_options *options,
                       progress *listener, program *out) {
    int count = labelled->input_count;
    if (count > 2 && options->cut_count && has_blocks(labelled)) {
        *out = (program){0};
        return fail(BRIM_ERROR_UNSUPPORTED, "a network with a block-sparse operand takes no cuts");
    }
    if (count <= 2 || labelled->has_empty_label || !options->memory_limit || options->order ||
        options->cut_count || has_blocks(labelled)) {
        TRY(lower_network(labelled, options, listener, out));
        return count > 2 && options->cut_count ? apply_cuts(labelled, options, out) : BRIM_OK;
    }
    tree forest;
    fitted best = {0};
    int *order = host_calloc(count, sizeof(int[2]));
    brim_status status = tree_create(labelled, listener, &forest);
    if (status == BRIM_OK)
        status = order ? order_check_options(count, options) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        status = search_within_limit(&forest, options, order, &best);
    *out = best.program;
    tree_release(&forest);
    free(order);
    return status;
}

/* An empty network has no steps, and any order serves. */
static void read_order(const program *lowered, const brim_plan_options *options, int *order) {
    int count = lowered->input_count;
    for (int step = 0; step < count - 1; step++, order += 2) {
        for (int side = 0; side < 2; side++) {
            if (lowered->reads_inputs && lowered->node_count > 0)
                order[side] = order_operand_of_value(
                    lowered, lowered->nodes[step].operands[NODE_FIRST_INPUT + side]);
            else if (options->order && count > 2)
                order[side] = options->order[2 * step + side];
            else
                order[side] = 2 * step + side;
        }
    }
}

/* It cuts as pass_slice() does, but goes on where that would refuse so many slices. */
static brim_status measure(const network *labelled, slicing *work, brim_cut *cuts,
                           brim_path_info *info) {
    const program *lowered = work->program;
    brim_status status = slicing_fit(work, false, PROGRAM_MAX_CUTS);
    TRY(status == BRIM_ERROR_TOO_LARGE ? slicing_fit(work, false, BRIM_PATH_MAX_CUTS) : status);
    slicing_totals totals = slicing_add_up(work);
    *info = (brim_path_info){sizeof *info, totals.flops, totals.multiply_adds, work->peak_bytes,
                             .slice_count = work->slices};
    for (int label = 0; label < lowered->label_count; label++) {
        const program_label *own = &lowered->labels[label];
        if (label_is_cut(own) && cuts)
            cuts[info->cut_count] =
                (brim_cut){labelled->labels[label].name, ceil_div(own->extent, own->width)};
        info->cut_count += label_is_cut(own);
    }
    return BRIM_OK;
}

static brim_status order_alone(const network *labelled, const brim_plan_options *options,
                               progress *listener, int *order) {
    tree forest;
    brim_status status = tree_create(labelled, listener, &forest);
    if (status == BRIM_OK)
        status = order_choose(&forest, options, order);
    tree_release(&forest);
    return status;
}

brim_status path_describe(const network *labelled, const brim_plan_options *options, int *order,
                          brim_cut *cuts, brim_path_info *info) {
    progress listener;
    program lowered;
    slicing work = {0};
    progress_start(&listener, options->progress, options->progress_data, NULL);
    if (info && has_blocks(labelled))
        return fail(BRIM_ERROR_UNSUPPORTED, "a path is only for a network of dense operands");
    if (!info && !options->memory_limit)
        return order_alone(labelled, options, &listener, order);
    pass_context context = context_for(options, &listener);
    brim_status status = path_lower(labelled, options, &listener, &lowered);
    if (status == BRIM_OK && info)
        status = slicing_start(&work, &lowered, &context);
    if (status == BRIM_OK && info)
        status = measure(labelled, &work, cuts, info);
    if (status == BRIM_OK)
        read_order(&lowered, options, order);
    slicing_release(&work);
    program_release(&lowered);
    return status;
}
