/* Turns a chain's steps into stages, and its tensors into boxes. */
#include "chain/gpu/design.h"

#include "base/integer.h"
#include "tensor/type.h"

#include <string.h>

enum { MOST_BOX_ELEMENTS = 1 << 18 };

static bool has_sum(const chain_problem *p, int step) {
    return p->steps[step].label_count > p->tensors[chain_tensor_of(p, step)].rank;
}

static void find_joined_steps(design *self) {
    const chain_problem *p = self->p;
    int reads[CHAIN_MAX_TENSORS] = {0};
    for (const chain_step *own = p->steps; own < p->steps + p->step_count; own++) {
        for (int i = 0; i < own->operand_count; i++)
            reads[p->operands[own->first_operand + i].tensor]++;
        if (own->addend >= 0)
            reads[own->addend] += 2;
    }
    for (int step = 0; step < p->step_count; step++)
        self->is_joined[step] = self->choice.joins && reads[chain_tensor_of(p, step)] == 1 &&
                                !has_sum(p, step) && p->steps[step].addend < 0;
}

static void start_box(const design *self, int tensor, box *made) {
    made->tensor = tensor;
    made->type = self->p->tensors[tensor].type;
    made->is_inner = chain_step_of(self->p, tensor) >= 0;
    made->rank = 0;
    made->first = made->last = made->is_inner ? self->stage_count : 0;
}

/* Diagonals are folded into the strides, and broadcast modes are dropped. */
static void describe_global_box(const design *self, const chain_step *step, int tensor,
                                const unsigned char *labels, box *made, unsigned char *kept) {
    const chain_tensor *whole = &self->p->tensors[tensor];
    int64_t strides[PROBLEM_MAX_MODES] = {0};
    for (int mode = 0; mode < whole->rank; mode++)
        strides[labels[mode]] += whole->strides[mode];
    start_box(self, tensor, made);
    for (int label = 0; label < step->label_count; label++) {
        if (!strides[label])
            continue;
        int at = made->rank++;
        for (; at > 0 && abs_i64(made->modes[at - 1].stride) > abs_i64(strides[label]); at--) {
            made->modes[at] = made->modes[at - 1];
            kept[at] = kept[at - 1];
        }
        made->modes[at] = (box_mode){.stride = strides[label], .class = step->classes[label]};
        kept[at] = (unsigned char)label;
    }
}

static bool boxes_are_alike(const chain_problem *p, const box *a, const box *b) {
    bool alike = a->tensor == b->tensor && a->rank == b->rank;
    for (int mode = 0; alike && mode < a->rank; mode++) {
        const struct chain_class *x = &p->classes[a->modes[mode].class];
        const struct chain_class *y = &p->classes[b->modes[mode].class];
        alike = a->modes[mode].stride == b->modes[mode].stride &&
                (x == y ||
                 (x->role == CLASS_WHOLE && y->role == CLASS_WHOLE && x->extent == y->extent));
    }
    return alike;
}

/* `labels` are the stage's, for each mode of the tensor. */
static const box_access *add_access(design *self, int place, int tensor,
                                    const unsigned char *labels) {
    const chain_step *step = step_of(self, &self->stages[self->stage_count]);
    box_access *made = &self->accesses[self->access_count++];
    box *fresh = &self->boxes[tensor < CHAIN_FIRST_INPUT ? tensor : self->box_count];
    if (chain_step_of(self->p, tensor) < 0) {
        describe_global_box(self, step, tensor, labels, fresh, made->labels);
    } else {
        start_box(self, tensor, fresh);
        for (; fresh->rank < self->p->tensors[tensor].rank; fresh->rank++)
            fresh->modes[fresh->rank] = (box_mode){.class = step->classes[labels[fresh->rank]]};
        memcpy(made->labels, labels, (size_t)fresh->rank);
    }
    made->stage = self->stage_count;
    made->place = place;
    made->box = tensor < CHAIN_FIRST_INPUT ? tensor : CHAIN_FIRST_INPUT;
    while (!boxes_are_alike(self->p, &self->boxes[made->box], fresh))
        made->box++;
    self->box_count += made->box == self->box_count;
    self->boxes[made->box].last = self->stage_count;
    return made;
}

static void add_to_side(design *self, int side, int tensor, const unsigned char *labels);

static void add_operand(design *self, int side, const chain_operand *read,
                        const unsigned char *stage_labels) {
    unsigned char labels[PROBLEM_MAX_MODES] = {0};
    for (int mode = 0; mode < self->p->tensors[read->tensor].rank; mode++)
        labels[mode] = stage_labels[read->labels[mode]];
    add_to_side(self, side, read->tensor, labels);
}

/* The source takes the accesses in this order too. */
static void add_operands(design *self, int side, int step, const unsigned char *stage_labels) {
    const chain_step *own = &self->p->steps[step];
    self->stages[self->stage_count].side_work[side] += self->step_work[step];
    for (int i = 0; i < own->operand_count; i++)
        add_operand(self, side, &self->p->operands[own->first_operand + i], stage_labels);
}

static void add_to_side(design *self, int side, int tensor, const unsigned char *labels) {
    int writer = chain_step_of(self->p, tensor);
    if (writer >= 0 && self->is_joined[writer]) {
        add_operands(self, side, writer, labels);
        return;
    }
    const box_access *read = add_access(self, side, tensor, labels);
    for (int mode = 0; mode < self->boxes[read->box].rank; mode++)
        self->stages[self->stage_count].side_labels[side] |= UINT64_C(1) << read->labels[mode];
}

static void add_stage(design *self, int step, bool is_copy, bool writes_result) {
    const chain_problem *p = self->p;
    const chain_step *from = &p->steps[step];
    int tensor = chain_tensor_of(p, step);
    unsigned char labels[PROBLEM_MAX_MODES];
    for (int label = 0; label < PROBLEM_MAX_MODES; label++)
        labels[label] = (unsigned char)label;
    stage *own = &self->stages[self->stage_count];
    *own = (stage){step, is_copy, .side_count = 1, .first_access = self->access_count,
                   .side_types = {p->tensors[tensor].type}};
    if (is_copy) {
        add_to_side(self, LEFT, tensor, labels);
    } else if (from->operation_count > 0 || from->operand_count == 1) {
        add_operands(self, LEFT, step, labels);
    } else {
        own->side_count = 2;
        for (int side = LEFT; side <= RIGHT; side++) {
            const chain_operand *read = &p->operands[from->first_operand + side];
            own->side_types[side] = p->tensors[read->tensor].type;
            add_operand(self, side, read, labels);
        }
    }
    own->has_addend = !is_copy && from->addend >= 0;
    if (own->has_addend)
        add_access(self, SUMS, from->addend, labels);
    add_access(self, SUMS, writes_result ? CHAIN_RESULT : tensor, labels);
    own->end_access = self->access_count;
    if (writes_result) /* the addend's access follows the last stage's */
        add_access(self, SUMS, CHAIN_ADDEND, labels);
    self->stage_count++;
}

void design_build_stages(design *self) {
    int last = self->p->step_count - 1;
    self->box_count = CHAIN_FIRST_INPUT;
    self->access_count = self->stage_count = 0;
    find_joined_steps(self);
    for (int step = 0; step <= last; step++)
        if (!self->is_joined[step])
            add_stage(self, step, false, step == last && !self->choice.copies_result);
    if (self->choice.copies_result)
        add_stage(self, last, true, true);
}

group group_of_label(const design *self, const stage *own, int label) {
    if (label >= tensor_of(self, own)->rank)
        return GROUP_K;
    if (!(own->side_labels[RIGHT] >> label & 1))
        return GROUP_M;
    return own->side_labels[LEFT] >> label & 1 ? GROUP_BATCH : GROUP_N;
}

int label_extent(const design *self, const stage *own, int label) {
    if (own->is_copy && label >= tensor_of(self, own)->rank)
        return 1;
    return self->choice.tile[step_of(self, own)->classes[label]];
}

static bool size_box(const design *self, box *own) {
    int64_t elements = 1;
    own->is_cut = false;
    for (box_mode *mode = own->modes; mode < own->modes + own->rank; mode++) {
        mode->extent = self->choice.tile[mode->class];
        own->is_cut |= class_is_cut(self, mode->class);
        if ((elements *= mode->extent) > MOST_BOX_ELEMENTS)
            return false;
    }
    own->elements = (int)elements;
    return true;
}

static bool size_stage(const design *self, stage *own) {
    int64_t points = 1;
    for (int i = 0; i < GROUP_ITEMS; i++)
        own->sizes[i] = 1;
    for (int label = 0; label < step_of(self, own)->label_count; label++) {
        int extent = label_extent(self, own, label);
        if ((points *= extent) > 1 << MOST_DIGITS)
            return false;
        own->sizes[group_of_label(self, own, label)] *= extent;
    }
    return true;
}

bool design_apply_tile(design *self) {
    const chain_problem *p = self->p;
    double tiles = 1;
    self->kept_tiles = self->summed_tiles = 1;
    for (int class = 0; class < p->class_count; class ++) {
        int64_t parts = ceil_div(p->classes[class].extent, self->choice.tile[class]);
        if ((tiles *= (double)parts) >= 0x1p31)
            return false;
        *(p->classes[class].role == CLASS_KEPT ? &self->kept_tiles : &self->summed_tiles) *= parts;
    }
    self->accumulates = self->summed_tiles > 1;
    self->last_fetched = 0;
    for (box *own = self->boxes; own < self->boxes + self->box_count; own++) {
        if (!size_box(self, own))
            return false;
        if (own->tensor >= CHAIN_FIRST_INPUT && !own->is_inner && own->is_cut)
            self->last_fetched = (int)max_i64(self->last_fetched, own->last);
    }
    for (int i = 0; i < self->stage_count; i++)
        if (!size_stage(self, &self->stages[i]))
            return false;
    return !(self->accumulates && self->choice.copies_result);
}
