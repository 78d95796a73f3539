#include "tensor/overlap.h"

#include "base/integer.h"

/* About a millisecond. */
enum { SEARCH_BUDGET = 50000 };

/* Is there a sum of stride * index over the terms that falls short of a target by 0 to `slack`? */
typedef struct equation {
    int term_count;
    struct term {
        int64_t stride, last;
        int64_t reach, divisor; /* the largest sum, and the strides' gcd, from this term on */
    } terms[2 * FOOTPRINT_MAX_MODES + 1];
    int64_t slack;
    int budget;
} equation;

void footprint_start(footprint *self, int element_size) {
    self->low = 0;
    self->high = self->element_size = element_size;
    self->mode_count = 0;
}

void footprint_add_mode(footprint *self, int64_t extent, int64_t stride) {
    stride *= self->element_size;
    *(stride < 0 ? &self->low : &self->high) += stride * (extent - 1);
    int at = self->mode_count++;
    for (; at > 0 && self->modes[at - 1].stride > abs_i64(stride); at--)
        self->modes[at] = self->modes[at - 1];
    self->modes[at] = (struct footprint_mode){abs_i64(stride), extent - 1};
}

/* Keeps the terms in falling order of stride, and joins equal ones. */
static void add_term(equation *e, int64_t stride, int64_t last) {
    for (int i = 0; i < e->term_count; i++) {
        if (e->terms[i].stride == stride) {
            e->terms[i].last += last;
            return;
        }
    }
    int at = e->term_count++;
    for (; at > 0 && e->terms[at - 1].stride < stride; at--)
        e->terms[at] = e->terms[at - 1];
    e->terms[at] = (struct term){.stride = stride, .last = last};
}

static overlap search(equation *e, int first, int64_t target) {
    const struct term *term = &e->terms[first];
    if (target < 0 || target > term->reach + e->slack)
        return OVERLAP_NO;
    if (first == e->term_count)
        return OVERLAP_YES;
    if (target % term->divisor > e->slack)
        return OVERLAP_NO;
    int64_t lowest = ceil_div(max_i64(target - term[1].reach - e->slack, 0), term->stride);
    for (int64_t index = min_i64(term->last, target / term->stride); index >= lowest; index--) {
        if (--e->budget < 0)
            return OVERLAP_UNDECIDED;
        overlap found = search(e, first + 1, target - index * term->stride);
        if (found != OVERLAP_NO)
            return found;
    }
    return OVERLAP_NO;
}

static overlap solve(equation *e, int64_t target) {
    e->terms[e->term_count] = (struct term){0};
    for (int i = e->term_count - 1; i >= 0; i--) {
        struct term *term = &e->terms[i];
        term->reach = term[1].reach + term->stride * term->last;
        term->divisor = greatest_common_divisor(term->stride, term[1].divisor);
    }
    return search(e, 0, target);
}

/* Two elements meet if their indices differ by a vector whose offset is 0. Each mode in turn is
 * taken as the outermost in which they differ; the inner ones may then differ in either direction.
 */
overlap overlap_with_itself(const footprint *self) {
    overlap verdict = OVERLAP_NO;
    int64_t inner_reach = 0;
    for (int outer = 0; outer < self->mode_count; outer++) {
        struct footprint_mode mode = self->modes[outer];
        if (mode.stride <= inner_reach) {
            equation e = {.budget = SEARCH_BUDGET / self->mode_count};
            add_term(&e, mode.stride, mode.last - 1);
            for (int inner = 0; inner < outer; inner++)
                add_term(&e, self->modes[inner].stride, 2 * self->modes[inner].last);
            overlap found = solve(&e, inner_reach - mode.stride);
            if (found == OVERLAP_YES)
                return found;
            if (found == OVERLAP_UNDECIDED)
                verdict = found;
        }
        inner_reach += mode.stride * mode.last;
    }
    return verdict;
}

/* Counts up from the first's lowest byte and down from the second's highest, until they meet. */
overlap overlap_search_between(const footprint *first, const footprint *second, int64_t distance) {
    equation e = {.slack = first->element_size + second->element_size - 2, .budget = SEARCH_BUDGET};
    for (int i = 0; i < first->mode_count; i++)
        add_term(&e, first->modes[i].stride, first->modes[i].last);
    for (int i = 0; i < second->mode_count; i++)
        add_term(&e, second->modes[i].stride, second->modes[i].last);
    return solve(&e, distance);
}
