#include "elementwise/modes.h"

#include "base/integer.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <string.h>

enum { SUMS_ALIGNMENT = 16 };

elementwise_problem *pass_duplicate(const elementwise_problem *p) {
    elementwise_problem *copy = host_alloc_aligned(sizeof *copy);
    if (copy)
        memcpy(copy, p,
               offsetof(elementwise_problem, modes) + (size_t)p->mode_count * sizeof *p->modes);
    return copy;
}

static bool continues(const elementwise_problem *p, const elementwise_mode *inner,
                      const elementwise_mode *outer) {
    for (int operand = 0; operand < p->operand_count; operand++) {
        int64_t next;
        if (__builtin_mul_overflow(inner->stride[operand], inner->extent, &next) ||
            next != outer->stride[operand])
            return false;
    }
    return true;
}

/* Summed modes follow the first input that tells them apart. */
static bool comes_before(const elementwise_problem *p, const elementwise_mode *first,
                         const elementwise_mode *second) {
    for (int operand = 0; operand < p->operand_count; operand++) {
        int64_t own = abs_i64(first->stride[operand]), other = abs_i64(second->stride[operand]);
        if (own != other)
            return own && (!other || own < other);
    }
    return false;
}

void pass_merge_modes(elementwise_problem *p) {
    for (int inner = 0; inner < p->mode_count; inner++) {
        for (int outer = 0; outer < p->mode_count && p->modes[inner].extent > 1; outer++) {
            if (outer == inner || p->modes[outer].extent == 1 ||
                !continues(p, &p->modes[inner], &p->modes[outer]))
                continue;
            p->modes[inner].extent *= p->modes[outer].extent;
            p->modes[outer].extent = 1;
            outer = -1; /* one that was passed over may continue the merged mode */
        }
    }
    int sorted = 0;
    for (int i = 0; i < p->mode_count; i++) {
        if (p->modes[i].extent == 1)
            continue;
        elementwise_mode mode = p->modes[i];
        int at = sorted++;
        for (; at > 0 && comes_before(p, &mode, &p->modes[at - 1]); at--)
            p->modes[at] = p->modes[at - 1];
        p->modes[at] = mode;
    }
    p->mode_count = sorted;
}

int64_t pass_extent(const elementwise_problem *p, bool summed) {
    int64_t product = 1;
    for (int i = 0; i < p->mode_count; i++)
        product *= mode_is_summed(&p->modes[i]) == summed ? p->modes[i].extent : 1;
    return product;
}

double pass_operand_bytes(const elementwise_problem *p, int operand) {
    if (operand == ELEMENTWISE_ADDEND && p->addend == ADDEND_UNUSED)
        return 0;
    double bytes = type_size(p->type[operand]);
    for (int i = 0; i < p->mode_count; i++)
        bytes *= p->modes[i].stride[operand] ? (double)p->modes[i].extent : 1;
    return bytes;
}

double pass_bytes(const elementwise_problem *p) {
    double bytes = 0;
    for (int operand = 0; operand < p->operand_count; operand++)
        bytes += pass_operand_bytes(p, operand);
    return bytes;
}

mode_order pass_memory_order(const elementwise_problem *p, int operand) {
    mode_order order = {0};
    for (int i = 0; i < p->mode_count; i++) {
        int64_t size = abs_i64(p->modes[i].stride[operand]);
        if (size == 0)
            continue;
        int at = order.count++;
        for (; at > 0 && size < abs_i64(p->modes[order.modes[at - 1]].stride[operand]); at--)
            order.modes[at] = order.modes[at - 1];
        order.modes[at] = i;
    }
    return order;
}

int64_t pass_pack_operand(elementwise_problem *p, int operand, const mode_order *order) {
    for (int i = 0; i < p->mode_count; i++)
        p->modes[i].stride[operand] = 0;
    int64_t elements = 1;
    for (const int *mode = order->modes; mode < order->modes + order->count; mode++) {
        p->modes[*mode].stride[operand] = elements;
        elements *= p->modes[*mode].extent;
    }
    return elements;
}

static int64_t lay_out_sums(elementwise_problem *p, int operand) {
    mode_order order = pass_memory_order(p, ELEMENTWISE_RESULT);
    p->type[operand] = p->compute;
    p->alignment[operand] = SUMS_ALIGNMENT;
    return pass_pack_operand(p, operand, &order);
}

size_t pass_write_to_sums(elementwise_problem *p) {
    p->addend = ADDEND_UNUSED;
    lay_out_sums(p, ELEMENTWISE_ADDEND);
    return (size_t)(lay_out_sums(p, ELEMENTWISE_RESULT) * type_size(p->compute));
}

void pass_read_from_sums(elementwise_problem *p, int64_t copies) {
    static const operation READ[] = {{.code = OPERATION_INPUT},
                                     {.code = OPERATION_INPUT, .is_complex = true}};
    int kept = 0;
    for (int i = 0; i < p->mode_count; i++)
        if (!mode_is_summed(&p->modes[i]))
            p->modes[kept++] = p->modes[i];
    p->mode_count = kept;
    p->operand_count = ELEMENTWISE_FIRST_INPUT + 1;
    p->operation_count = 1;
    p->operations = &READ[type_is_complex(p->compute)];
    int64_t elements = lay_out_sums(p, ELEMENTWISE_FIRST_INPUT);
    if (copies > 1)
        p->modes[p->mode_count++] =
            (elementwise_mode){copies, {[ELEMENTWISE_FIRST_INPUT] = elements}};
}
