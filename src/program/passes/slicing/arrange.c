/* What runs once and what in every slice, and the memory and work that follow from that. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/long_sum.h"
#include "program/node_kind.h"
#include "program/passes/slicing/slicing.h"
#include "tensor/type.h"

#include <math.h>
#include <string.h>

/* What starting a node is taken to cost, in multiply-adds. */
static const double NODE_COST = 1e4;

/* The node whose result an operand is, or a negative number for one of the caller's values. */
static int writer_of(const program *whole, const node *reader, int operand) {
    return reader->operands[operand] - program_given_count(whole);
}

brim_status slicing_start(slicing *self, program *whole, pass_context *context) {
    *self = (slicing){whole,
                      context,
                      DEEPEST_SUM,
                      .nodes = host_calloc(whole->node_count, sizeof *self->nodes),
                      .changes = host_calloc(whole->node_count + 1, sizeof *self->changes),
                      .is_kept = host_calloc(whole->label_count, sizeof *self->is_kept)};
    if (!self->nodes || !self->changes || !self->is_kept)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int i = 0; i < whole->values[program_output(whole)].rank; i++)
        self->is_kept[value_modes(whole, program_output(whole))[i].label] = true;
    return BRIM_OK;
}

void slicing_release(slicing *self) {
    free(self->nodes);
    free(self->changes);
    free(self->is_kept);
}

static void count_slices(slicing *self) {
    self->slices = self->block_slices = 1;
    self->short_cuts = 0;
    for (int label = 0; label < self->program->label_count; label++) {
        const program_label *own = &self->program->labels[label];
        if (!label_is_cut(own))
            continue;
        double parts = (double)ceil_div(own->extent, own->width);
        self->slices *= parts;
        self->block_slices *= self->is_kept[label] ? 1 : parts;
        self->short_cuts += own->extent % own->width != 0;
    }
}

static brim_status find_reach(slicing *self) {
    const program *whole = self->program;
    for (int number = 0; number < whole->node_count; number++) {
        const node *each = &whole->nodes[number];
        sliced_node *own = &self->nodes[number];
        TRY(pass_poll(self->context));
        *own = (sliced_node){.reader = NONE};
        for (int input = NODE_FIRST_INPUT; input < each->operand_count; input++) {
            int value = each->operands[input], writer = writer_of(whole, each, input);
            for (int i = 0; i < whole->values[value].rank && !own->has_cut; i++)
                own->has_cut = label_is_cut(&whole->labels[value_modes(whole, value)[i].label]);
            own->is_reached |= own->has_cut || (writer >= 0 && self->nodes[writer].is_reached);
            if (writer >= 0)
                self->nodes[writer].reader = number;
        }
    }
    return BRIM_OK;
}

static void find_sum(slicing *self) {
    const program *whole = self->program;
    self->sum = whole->node_count - 1;
    for (self->sum_depth = 0; self->sum_depth < self->depth && !self->nodes[self->sum].has_cut;
         self->sum_depth++) {
        const node *each = &whole->nodes[self->sum];
        int reached = 0, below = NONE;
        for (int input = NODE_FIRST_INPUT; input < each->operand_count; input++) {
            int writer = writer_of(whole, each, input);
            if (writer >= 0 && self->nodes[writer].is_reached) {
                reached++;
                below = writer;
            }
        }
        if (reached != 1)
            break;
        self->sum = below;
    }
}

/* Each side keeps the sequence that its nodes have. */
static void give_turns(slicing *self) {
    int count = self->program->node_count, starts[AFTER_LOOP + 2] = {0};
    for (int number = count - 1; number >= 0; number--) {
        sliced_node *own = &self->nodes[number];
        if (number != self->sum &&
            (own->reader == NONE || self->nodes[own->reader].side == AFTER_LOOP))
            own->side = AFTER_LOOP;
        else if (own->is_reached || self->slices == 1 || self->depth == REPEAT_EVERY_NODE)
            own->side = IN_LOOP;
        for (int later = (int)own->side + 1; later <= AFTER_LOOP; later++)
            starts[later]++;
    }
    for (int number = 0; number < count; number++)
        self->nodes[number].turn = starts[self->nodes[number].side]++;
    for (sliced_node *own = self->nodes; own < self->nodes + count; own++) {
        const sliced_node *reader = own->reader == NONE ? own : &self->nodes[own->reader];
        bool is_held = own->side == BEFORE_LOOP && reader->side == IN_LOOP;
        own->last_turn = is_held ? self->nodes[self->sum].turn : reader->turn;
    }
}

static bool has_long_sum(const slicing *self) {
    return sum_is_long((int64_t)fmin(self->block_slices, 1e18));
}

double slicing_node_bytes(const slicing *self, int number) {
    const program *whole = self->program;
    if (number == whole->node_count - 1)
        return 0;
    return value_bytes(whole, whole->nodes[number].operands[NODE_RESULT]) *
           (1 + (number == self->sum && has_long_sum(self)));
}

/* A sum that is not the last node adds to its own result, which is so live in all of the loop. */
static int first_turn(const slicing *self, int number) {
    int turn = self->nodes[number].turn;
    for (int other = 0; number == self->sum && other < number; other++)
        turn -= self->nodes[other].side == IN_LOOP;
    return turn;
}

bool slicing_is_live_at_peak(const slicing *self, int number) {
    return first_turn(self, number) <= self->peak_turn &&
           self->peak_turn <= self->nodes[number].last_turn;
}

/* Later passes add the output's accumulators and its stand-in, which each hold a block of it. */
static void find_peak(slicing *self) {
    const program *whole = self->program;
    int output = program_output(whole), size = 0;
    if (self->sum_depth == 0)
        size = ((self->block_slices > 1) + has_long_sum(self)) * type_size(whole->compute);
    if (self->context->stand_in == STAND_IN_ON_DEVICE)
        size += type_size(whole->values[output].type);
    self->output_bytes = size * value_elements(whole, output);
    memset(self->changes, 0, whole->node_count * sizeof *self->changes);
    for (int number = 0; number < whole->node_count; number++) {
        double bytes = slicing_node_bytes(self, number);
        self->changes[first_turn(self, number)] += bytes;
        self->changes[self->nodes[number].last_turn + 1] -= bytes;
    }
    double live = 0, peak = 0;
    self->peak_turn = 0;
    for (int turn = 0; turn < whole->node_count; turn++) {
        live += self->changes[turn];
        if (live > peak) {
            peak = live;
            self->peak_turn = turn;
        }
    }
    self->peak_bytes = peak + self->output_bytes;
}

brim_status slicing_arrange(slicing *self) {
    if (self->program->node_count == 0) {
        self->slices = 1;
        return BRIM_OK;
    }
    count_slices(self);
    TRY(find_reach(self));
    find_sum(self);
    give_turns(self);
    find_peak(self);
    return BRIM_OK;
}

/* A cut divides the work of the nodes that have its label, and repeats that of the others. */
static double count_multiply_adds(const program *whole, const node *own, double runs) {
    for (int input = NODE_FIRST_INPUT; input < own->operand_count; input++) {
        for (int i = 0; i < whole->values[own->operands[input]].rank; i++) {
            int label = value_modes(whole, own->operands[input])[i].label;
            const program_label *each = &whole->labels[label];
            if (input == NODE_FIRST_INPUT ||
                !value_has_label(whole, own->operands[input - 1], label))
                runs *= (double)each->extent / (double)ceil_div(each->extent, each->width);
        }
    }
    return own->operand_count > NODE_FIRST_INPUT ? runs : 0;
}

/* Every slice reads its nodes' inputs again, which is what makes thin slices slow. */
slicing_totals slicing_add_up(const slicing *self) {
    const program *whole = self->program;
    slicing_totals all = {0};
    for (int number = 0; number < whole->node_count; number++) {
        const node *own = &whole->nodes[number];
        double runs = self->nodes[number].side == IN_LOOP ? self->slices : 1, elements = 0;
        double multiply_adds = count_multiply_adds(whole, own, runs);
        int per_input = type_is_complex(node_compute_type(whole, own)) ? 2 : 1;
        for (int operand = 0; operand < own->operand_count; operand++)
            elements += operand == NODE_ADDEND ? 0 : value_elements(whole, own->operands[operand]);
        all.multiply_adds += multiply_adds;
        all.flops += multiply_adds * per_input *
                     (own->operand_count == NODE_FIRST_INPUT + 2 ? 2 * per_input : 1);
        all.cost += multiply_adds + runs * (NODE_COST + ELEMENT_COST * elements);
    }
    return all;
}
