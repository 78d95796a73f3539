/* A program drops modes of extent 1 and blocks with no elements, which the caller's result keeps.
 * So this follows the order on the network's own labels. */
#include "einsum/result_blocks.h"

#include "base/error.h"
#include "base/memory.h"
#include "einsum/order.h"
#include "sparse/join/term.h"

/* An input, or the result of a step. */
typedef struct step_operand {
    brim_blocks *blocks; /* a reference; NULL for a dense input */
    int rank;
    const int *labels;
    int own_labels[BRIM_BLOCKS_MAX_RANK];
} step_operand;

typedef struct follower {
    const network *network;
    step_operand *operands;
    int *uses; /* of each label: the modes that have it, in the output and in unused operands */
    sparse_term term;
    int labels[PROBLEM_MAX_MODES]; /* the network's number of each label of the term */
} follower;

static brim_status set_operand(follower *self, int place, const step_operand *from) {
    sparse_term *step = &self->term;
    term_operand *own = &step->operands[place];
    *own = (term_operand){.is_present = true, .blocks = from->blocks, .rank = from->rank};
    for (int mode = 0; mode < from->rank; mode++) {
        int label = from->labels[mode], at = 0;
        while (at < step->label_count && self->labels[at] != label)
            at++;
        own->labels[mode] = label == NONE ? NO_LABEL : at;
        if (label == NONE || at < step->label_count)
            continue;
        if (at == PROBLEM_MAX_MODES)
            return fail(BRIM_ERROR_TOO_LARGE, "one step has over %d labels", PROBLEM_MAX_MODES);
        const network_label *known = &self->network->labels[label];
        sections all = known->sections ? *known->sections : (sections){1, &known->extent};
        self->labels[step->label_count++] = label;
        step->labels[at] = (term_label){all, 0, all.count};
    }
    return BRIM_OK;
}

static void count_uses(follower *self, const step_operand *of, int change) {
    for (int mode = 0; mode < of->rank; mode++)
        if (of->labels[mode] != NONE)
            self->uses[of->labels[mode]] += change;
}

/* `inputs` may end with NONE. A result with no labels yet gets those that are still needed. */
static brim_status follow_step(follower *self, const int inputs[2], step_operand *result) {
    self->term = (sparse_term){.keeps_empty_blocks = true};
    for (int side = 0; side < 2 && inputs[side] != NONE; side++) {
        TRY(set_operand(self, side, &self->operands[inputs[side]]));
        count_uses(self, &self->operands[inputs[side]], -1);
    }
    for (int at = 0; at < self->term.label_count && !result->labels; at++) {
        if (self->uses[self->labels[at]] == 0)
            continue;
        if (result->rank == BRIM_BLOCKS_MAX_RANK)
            return fail(BRIM_ERROR_TOO_LARGE, "a block-sparse step would have over %d modes",
                        BRIM_BLOCKS_MAX_RANK);
        result->own_labels[result->rank++] = self->labels[at];
    }
    result->labels = result->labels ? result->labels : result->own_labels;
    count_uses(self, result, 1);
    TRY(set_operand(self, OPERAND_D, result));
    return term_reach(&self->term, &result->blocks);
}

static brim_status choose_order(const network *labelled, int *order) {
    order[1] = labelled->input_count == 1 ? NONE : 1;
    if (labelled->input_count <= 2)
        return BRIM_OK;
    tree steps;
    progress listener;
    progress_start(&listener, NULL, NULL, NULL);
    brim_status status = tree_create(labelled, &listener, &steps);
    if (status == BRIM_OK)
        status = order_choose(&steps, &(brim_plan_options){0}, order);
    tree_release(&steps);
    return status;
}

static brim_status follow(follower *self, int step_count, int *order) {
    const network *labelled = self->network;
    int count = labelled->input_count;
    for (int operand = 0; operand <= count; operand++) {
        const brim_layout *layout = &network_operand(labelled, operand)->layout;
        step_operand *own = &self->operands[operand < count ? operand : count + step_count - 1];
        own->blocks = layout_blocks(layout) ? blocks_retain(layout_blocks(layout)) : NULL;
        own->rank = layout->rank;
        own->labels = network_labels_of(labelled, operand);
        count_uses(self, own, 1);
    }
    TRY(choose_order(labelled, order));
    for (int step = 0; step < step_count; step++)
        TRY(follow_step(self, order + 2 * (size_t)step, &self->operands[count + step]));
    return BRIM_OK;
}

static brim_status check_input(const brim_layout *layout, const char *name) {
    TRY(layout_check_any(layout, name));
    if (layout->rank > PROBLEM_MAX_MODES)
        return fail(BRIM_ERROR_TOO_LARGE, "%s has rank %d, but the limit for finding blocks is %d",
                    name, layout->rank, PROBLEM_MAX_MODES);
    return BRIM_OK;
}

brim_status network_result_blocks(network *labelled, brim_blocks **blocks) {
    int count = labelled->input_count, step_count = count > 1 ? count - 1 : 1;
    for (int input = 0; input < count; input++)
        TRY(check_input(&labelled->given.inputs[input].layout, operand_name(count, input).text));
    if (labelled->given.output->layout.rank > BRIM_BLOCKS_MAX_RANK)
        return fail(BRIM_ERROR_TOO_LARGE,
                    "a block-sparse result would have rank %d, and the limit is %d",
                    labelled->given.output->layout.rank, BRIM_BLOCKS_MAX_RANK);
    TRY(network_check_sections(labelled, count));
    follower self = {labelled, host_calloc(count + step_count, sizeof *self.operands),
                     .uses = host_calloc(labelled->label_count, sizeof *self.uses)};
    int *order = host_calloc(step_count, sizeof(int[2]));
    brim_status status = self.operands && self.uses && order ? follow(&self, step_count, order)
                                                             : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        *blocks = blocks_retain(self.operands[count + step_count - 1].blocks);
    for (int operand = 0; self.operands && operand < count + step_count; operand++)
        brim_blocks_destroy(self.operands[operand].blocks);
    free(self.operands);
    free(self.uses);
    free(order);
    return status;
}
