/* Flattens each role's modes into one index. Two operands share each role, and may want its modes
 * in different orders. So they take turns: the operand that loses most by its short runs appends a
 * factor of its next mode, in its own memory order, as a digit. */
#include "base/integer.h"
#include "contract/gpu/gett/gett.h"
#include "contract/gpu/machine.h"
#include "tensor/type.h"

typedef struct flattening {
    gett_problem *out;
    int order[OPERAND_COUNT][PROBLEM_MAX_MODES], rank[OPERAND_COUNT];
    int taken[PROBLEM_MAX_MODES]; /* the product of each mode's factors so far */
    int last_digit[MODE_ROLE_COUNT];
    bool overflowed;
} flattening;

static bool kernel_can_do(const brim_device *device, const problem *p) {
    return gpu_runs_warp_specialized(device) && p->type[OPERAND_D] == p->compute &&
           gpu_is_uniform_product(p);
}

/* Appends a factor of a mode to its role's index. */
static void take(flattening *self, int mode, int factor) {
    gett_problem *out = self->out;
    const problem_mode *from = &out->problem.modes[mode];
    int *last = &self->last_digit[from->role];
    if (*last >= 0 && out->digits[*last].mode == mode) {
        out->digits[*last].extent *= factor;
    } else if (out->digit_count == GETT_MAX_DIGITS) {
        self->overflowed = true;
    } else {
        *last = out->digit_count++;
        flat_digit *digit = &out->digits[*last];
        *digit =
            (flat_digit){from->role, factor, out->extent[from->role], mode, self->taken[mode], {0}};
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            digit->stride[operand] = (int)from->stride[operand] * digit->scale;
    }
    self->taken[mode] *= factor;
    out->extent[from->role] *= factor;
}

/* Returns an operand's fastest mode that is not wholly taken, or -1. *before gets the length of the
 * run that the operand has so far. */
static int next_mode(const flattening *self, int operand, double *before) {
    *before = 1;
    for (int i = 0; i < self->rank[operand]; i++) {
        int mode = self->order[operand][i];
        *before *= self->taken[mode];
        if (self->taken[mode] < self->out->problem.modes[mode].extent)
            return mode;
    }
    return -1;
}

static int small_factor(int value) {
    for (int factor = 2; factor < 32; factor++)
        if (value % factor == 0)
            return factor;
    return value;
}

/* Goes on until each operand has runs of `enough` bytes, or its next mode has a role whose index
 * has reached `limit`. */
static void take_turns(flattening *self, const double importance[OPERAND_COUNT],
                       const int limit[MODE_ROLE_COUNT], double enough) {
    const problem *p = &self->out->problem;
    for (;;) {
        int chosen = -1;
        double highest = 0, run;
        for (int i = 0; i < COUNT_OF(MATRICES); i++) {
            int mode = next_mode(self, MATRICES[i], &run);
            if (mode >= 0 && self->out->extent[p->modes[mode].role] < limit[p->modes[mode].role] &&
                run * self->out->size < enough && importance[MATRICES[i]] / run > highest) {
                highest = importance[MATRICES[i]] / run;
                chosen = mode;
            }
        }
        if (chosen < 0)
            return;
        take(self, chosen, small_factor((int)p->modes[chosen].extent / self->taken[chosen]));
    }
}

static void take_rest(flattening *self, int mode) {
    int rest = (int)self->out->problem.modes[mode].extent / self->taken[mode];
    if (rest > 1)
        take(self, mode, rest);
}

/* Appends what is left of every mode, in the memory order of the largest operand that has it. */
static void take_all(flattening *self) {
    double bytes[OPERAND_COUNT] = {0};
    for (int i = 0; i < COUNT_OF(MATRICES); i++)
        bytes[MATRICES[i]] = self->out->bytes[MATRICES[i]];
    for (int turn = 0; turn < COUNT_OF(MATRICES); turn++) {
        int largest = OPERAND_A;
        for (int operand = OPERAND_B; operand < OPERAND_COUNT; operand++)
            largest = bytes[operand] > bytes[largest] ? operand : largest;
        for (int i = 0; i < self->rank[largest]; i++)
            take_rest(self, self->order[largest][i]);
        bytes[largest] = 0;
    }
    for (int mode = 0; mode < self->out->problem.mode_count; mode++)
        take_rest(self, mode);
}

static void sort_digits(gett_problem *self, int operand) {
    unsigned char *order = self->order[operand];
    self->rank[operand] = 0;
    for (int i = 0; i < self->digit_count; i++) {
        int64_t stride = abs_i64(self->digits[i].stride[operand]);
        if (stride == 0)
            continue;
        int at = self->rank[operand]++;
        for (; at > 0 && abs_i64(self->digits[order[at - 1]].stride[operand]) > stride; at--)
            order[at] = order[at - 1];
        order[at] = (unsigned char)i;
    }
}

/* Starts with no digit. */
static bool start(gett_problem *self, const brim_device *device, const problem *p, bool swap,
                  flattening *state) {
    if (!kernel_can_do(device, p))
        return false;
    self->problem = *p;
    if (swap)
        problem_swap_inputs(&self->problem);
    p = &self->problem;
    self->device = device;
    self->floor_seconds = correction_floor(device, p);
    self->evicts_output = gpu_should_evict_output(device, p);
    self->swap = swap;
    self->size = type_size(p->compute);
    self->digit_count = 0;
    *state = (flattening){.out = self, .last_digit = {-1, -1, -1, -1}};
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        self->extent[role] = 1;
    for (int mode = 0; mode < p->mode_count; mode++)
        state->taken[mode] = 1;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        state->rank[operand] = problem_memory_order(p, operand, state->order[operand]);
        self->bytes[operand] = (double)problem_elements(p, operand) * self->size;
    }
    return true;
}

/* Takes what is left of the modes. */
static bool finish(gett_problem *self, flattening *state) {
    take_all(state);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        sort_digits(self, operand);
    self->aligns_to_sectors =
        gett_run_in_window(self, OPERAND_D, (const int[]){1, 64, 1, 1}).bytes >= 32 * self->size;
    return !state->overflowed;
}

bool gett_problem_init(gett_problem *self, const brim_device *device, const problem *p, bool swap,
                       int favoured) {
    flattening state;
    if (!start(self, device, p, swap, &state))
        return false;
    p = &self->problem;

    /* The first turns fill the sectors of one k step, by the bytes that each operand moves through
     * L2. D counts thrice, since a partial sector costs more to write than to read. The second
     * turns lengthen the runs that neighbouring k steps and tiles read from DRAM. */
    double importance[OPERAND_COUNT] = {
        self->bytes[OPERAND_A] * (double)ceil_div(problem_extent(p, MODE_N), 128),
        self->bytes[OPERAND_B] * (double)ceil_div(problem_extent(p, MODE_M), 128), 0,
        self->bytes[OPERAND_D] * 3};
    importance[swap && favoured <= OPERAND_B ? !favoured : favoured] *= 8;
    take_turns(&state, importance, (const int[]){1, 64, 32, GETT_K_STEP_TERMS}, 128);
    take_turns(&state, self->bytes, (const int[]){16, 1024, 1024, 256}, 256);
    self->inner_batches = self->extent[MODE_BATCH];
    return finish(self, &state);
}

bool gett_problem_follow(gett_problem *self, const gett_problem *leader, const problem *p) {
    flattening state;
    if (!start(self, leader->device, p, leader->swap, &state))
        return false;
    for (const flat_digit *each = leader->digits; each < leader->digits + leader->digit_count;
         each++)
        if (each->role != MODE_K)
            take(&state, each->mode, each->extent);
    self->inner_batches = leader->inner_batches;
    return finish(self, &state);
}

memory_run gett_run_in_window(const gett_problem *self, int operand,
                              const int window[MODE_ROLE_COUNT]) {
    double run = 1;
    int64_t next = 1, starts = 0;
    for (int i = 0; i < self->rank[operand]; i++) {
        const flat_digit *digit = &self->digits[self->order[operand][i]];
        int64_t stride = abs_i64(digit->stride[operand]);
        int seen = window[digit->role];
        if (stride != next || seen <= digit->flat_stride) {
            starts |= stride;
            next = 0;
        } else if (seen >= digit->flat_stride * digit->extent) {
            run *= digit->extent;
            next *= digit->extent;
        } else {
            run *=
                window_on_digit((double)seen / digit->flat_stride, digit->extent, stride, &starts);
            next = 0;
        }
    }
    starts = starts * self->size | 128 | self->problem.alignment[operand] % PROBLEM_MAX_ALIGNMENT;
    return (memory_run){run * self->size, (int)lowest_bit(starts)};
}

int gett_vector(const gett_problem *self, int input, gett_pattern pattern) {
    if (pattern == PATTERN_MIXED)
        return 1;
    mode_role role = pattern == PATTERN_ALONG_TERMS ? MODE_K : gett_line_role(input);
    int64_t run = 1, starts = (16 | self->problem.alignment[input]) / self->size;
    for (int i = 0; i < self->rank[input]; i++) {
        const flat_digit *digit = &self->digits[self->order[input][i]];
        if (digit->role == role && digit->flat_stride == run && digit->stride[input] == run)
            run *= digit->extent;
        else
            starts |= digit->stride[input];
    }
    starts |= run;
    return (int)lowest_bit(starts);
}
