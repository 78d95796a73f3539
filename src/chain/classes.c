#include "chain/problem.h"

enum { LABELS = CHAIN_MAX_STEPS * PROBLEM_MAX_MODES };

static int root_of(short *parents, int label) {
    while (parents[label] != label)
        label = parents[label] = parents[parents[label]];
    return label;
}

static void unite(short *parents, int step, int label, int other_step, int other_label) {
    parents[root_of(parents, step * PROBLEM_MAX_MODES + label)] =
        (short)root_of(parents, other_step * PROBLEM_MAX_MODES + other_label);
}

static void unite_labels(const chain_problem *p, short *parents) {
    for (int label = 0; label < p->step_count * PROBLEM_MAX_MODES; label++)
        parents[label] = (short)label;
    for (int step = 0; step < p->step_count; step++) {
        const chain_step *own = &p->steps[step];
        for (int i = 0; i < own->operand_count; i++) {
            const chain_operand *read = &p->operands[own->first_operand + i];
            int writer = chain_step_of(p, read->tensor);
            for (int mode = 0; writer >= 0 && mode < p->tensors[read->tensor].rank; mode++)
                unite(parents, step, read->labels[mode], writer, mode);
        }
        for (int mode = 0; own->addend >= 0 && mode < p->tensors[own->addend].rank; mode++)
            unite(parents, step, mode, chain_step_of(p, own->addend), mode);
    }
}

/* A share of a sum may be multiplied by what is the same in every tile, and added to other shares.
 */
static class_role find_role(const chain_problem *p, int class) {
    bool is_share[CHAIN_MAX_STEPS], is_kept = false;
    for (int step = 0; step < p->step_count; step++) {
        const chain_step *own = &p->steps[step];
        int labels = 0, shares = 0;
        is_kept = false;
        for (int label = 0; label < own->label_count; label++) {
            labels += own->classes[label] == class;
            is_kept |=
                own->classes[label] == class && label < p->tensors[chain_tensor_of(p, step)].rank;
        }
        for (int i = 0; i < own->operand_count; i++) {
            int writer = chain_step_of(p, p->operands[own->first_operand + i].tensor);
            shares += writer >= 0 && is_share[writer];
        }
        is_share[step] = shares > 0 || (labels > 0 && !is_kept);
        if (labels + shares > 1 || (shares > 0 && own->operation_count > 0) ||
            (own->addend >= 0 && is_share[chain_step_of(p, own->addend)] != is_share[step]))
            return CLASS_WHOLE;
    }
    return is_kept ? CLASS_KEPT : is_share[p->step_count - 1] ? CLASS_SUMMED : CLASS_WHOLE;
}

bool chain_find_classes(chain_problem *p) {
    short parents[LABELS] = {0}, numbers[LABELS] = {0};
    unite_labels(p, parents);
    p->class_count = 0;
    for (int step = 0; step < p->step_count; step++) {
        chain_step *own = &p->steps[step];
        for (int label = 0; label < own->label_count; label++) {
            short *number = &numbers[root_of(parents, step * PROBLEM_MAX_MODES + label)];
            if (!*number && p->class_count == CHAIN_MAX_CLASSES)
                return false;
            if (!*number)
                *number = (short)++p->class_count;
            own->classes[label] = *number - 1;
            p->classes[*number - 1].extent = own->extents[label];
        }
    }
    for (int class = 0; class < p->class_count; class ++)
        p->classes[class].role = find_role(p, class);
    return true;
}
