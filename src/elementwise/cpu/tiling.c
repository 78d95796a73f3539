/* Chooses a tile's axes. The columns follow the mode that is innermost for the most bytes. Operands
 * that lie otherwise get the rows and the planes, so that they too use whole cache lines. */
#include "base/integer.h"
#include "elementwise/cpu/solution.h"

enum {
    NO_MODE = -1,
    NO_OPERAND = -1,
    STRIP_BYTES = 4096,
    MOST_STRIP_ROWS = 64,
    /* A further mode in an axis may force operands into buffers, so only a short axis takes one. */
    ENOUGH_COLUMNS = 24,
    ENOUGH_FOR_A_STRIP = 96,
    ENOUGH_FOR_A_TILE = 384,
    LEAST_COLUMNS = 8,
    LONG_RUN_BYTES = 256,
    STREAMED_TILE_BYTES = 32 << 10,
    TRANSPOSED_TILE_BYTES = 128 << 10
};

typedef struct chooser {
    const elementwise_problem *p;
    cpu_tiling *out;
    double weight[ELEMENTWISE_MAX_OPERANDS];
    mode_order preferred; /* every mode, as the operand that the columns follow has them */
    bool is_taken[PROBLEM_MAX_MODES];
} chooser;

/* An operand's order, followed by the modes that it lacks. */
static mode_order full_order(const elementwise_problem *p, int operand) {
    mode_order order = pass_memory_order(p, operand);
    for (int i = 0; i < p->mode_count; i++)
        if (!p->modes[i].stride[operand])
            order.modes[order.count++] = i;
    return order;
}

static int find_leader(const chooser *self) {
    double votes[PROBLEM_MAX_MODES] = {0}, best = 0;
    int innermost[ELEMENTWISE_MAX_OPERANDS], leader = ELEMENTWISE_RESULT;
    for (int operand = 0; operand < self->p->operand_count; operand++) {
        mode_order order = pass_memory_order(self->p, operand);
        innermost[operand] = order.count ? order.modes[0] : NO_MODE;
        if (order.count)
            votes[order.modes[0]] += self->weight[operand];
    }
    for (int operand = 0; operand < self->p->operand_count; operand++) {
        if (innermost[operand] == NO_MODE)
            continue;
        double score = votes[innermost[operand]] + self->weight[operand] / 16;
        if (score > best) {
            best = score;
            leader = operand;
        }
    }
    return leader;
}

static int first_free(const chooser *self, const mode_order *order) {
    for (int i = 0; i < order->count; i++)
        if (!self->is_taken[order->modes[i]])
            return order->modes[i];
    return NO_MODE;
}

/* The width of even parts of at most `most`, in whole cache lines if it is long enough. */
static int64_t even_width(int64_t extent, int64_t most) {
    int64_t grain = most >= 64 ? 16 : most >= 8 ? 8 : 1;
    if (extent <= most + most / 4)
        return extent;
    return round_up(ceil_div(extent, ceil_div(extent, most / grain * grain)), grain);
}

/* Takes free modes of one kind in `order`, for a length of about `most`. */
static void fill_axis(chooser *self, int number, const mode_order *order, bool is_summed,
                      int64_t enough, int64_t most) {
    tile_axis *own = &self->out->axes[number];
    own->is_summed = is_summed;
    for (int i = 0; i < order->count && own->length < enough && 2 * own->length <= most; i++) {
        int mode = order->modes[i];
        int64_t extent = self->p->modes[mode].extent;
        if (self->is_taken[mode] || mode_is_summed(&self->p->modes[mode]) != is_summed)
            continue;
        self->is_taken[mode] = true;
        own->order.modes[own->order.count++] = mode;
        own->length *= self->out->width[mode] = even_width(extent, most / own->length);
        if (self->out->width[mode] < extent)
            return;
    }
}

/* Starts the tiling again, with the columns alone. */
static void fill_columns(chooser *self, int64_t most) {
    const elementwise_problem *p = self->p;
    *self->out = (cpu_tiling){.axes = {{.length = 1}, {.length = 1}, {.length = 1}}};
    for (int i = 0; i < p->mode_count; i++) {
        self->out->width[i] = 1;
        self->is_taken[i] = false;
    }
    if (p->mode_count == 0)
        return;
    bool is_summed = mode_is_summed(&p->modes[self->preferred.modes[0]]);
    int64_t own = pass_extent(p, is_summed);
    if (own < (is_summed ? 2 : 1) * (int64_t)LEAST_COLUMNS && own < pass_extent(p, !is_summed))
        is_summed = !is_summed;
    fill_axis(self, COLUMNS, &self->preferred, is_summed, ENOUGH_COLUMNS, most);
}

/* The free mode that would lengthen an operand's runs in a tile, if those are short. */
static int wanted_mode(const chooser *self, int operand) {
    const tile_axis *columns = &self->out->axes[COLUMNS];
    bool varies = false;
    for (int i = 0; i < columns->order.count; i++)
        varies |= self->p->modes[columns->order.modes[i]].stride[operand] != 0;
    mode_order order = pass_memory_order(self->p, operand);
    for (int i = 0; varies && self->weight[operand] > 0 && i < order.count; i++) {
        int mode = order.modes[i];
        int64_t stride = abs_i64(self->p->modes[mode].stride[operand]);
        if (!self->is_taken[mode])
            return stride * type_size(self->p->type[operand]) < LONG_RUN_BYTES ? mode : NO_MODE;
    }
    return NO_MODE;
}

/* The heaviest operand that wants a mode other than `except`, or NO_OPERAND. *total_weight gets the
 * weight of all that want one. */
static int find_wanting(const chooser *self, int except, double *total_weight) {
    int heaviest = NO_OPERAND;
    *total_weight = 0;
    for (int operand = 0; operand < self->p->operand_count; operand++) {
        int mode = wanted_mode(self, operand);
        if (mode == NO_MODE || mode == except)
            continue;
        *total_weight += self->weight[operand];
        if (heaviest == NO_OPERAND || self->weight[operand] > self->weight[heaviest])
            heaviest = operand;
    }
    return heaviest;
}

static void fill_outer_axis(chooser *self, int number, int64_t enough, int64_t most) {
    double unused;
    int operand = find_wanting(self, NO_MODE, &unused);
    mode_order order = operand == NO_OPERAND ? self->preferred : full_order(self->p, operand);
    int mode = first_free(self, &order);
    if (mode == NO_MODE)
        return;
    enough = max_i64(enough, operand == NO_OPERAND ? 2 : LEAST_COLUMNS);
    fill_axis(self, number, &order, mode_is_summed(&self->p->modes[mode]), enough, most);
}

/* Leaves the planes a length of `least_planes`, and counts the tile's elements. */
static int64_t fill_outer_axes(chooser *self, int64_t elements, int64_t least_planes) {
    const tile_axis *axes = self->out->axes;
    int64_t columns = axes[COLUMNS].length;
    /* With several modes in the columns, most operands have buffers anyway. */
    int64_t scale = axes[COLUMNS].order.count > 2 ? 8 : 1;
    fill_outer_axis(self, ROWS, ceil_div(scale * ENOUGH_FOR_A_STRIP, columns),
                    max_i64(elements / columns / least_planes, least_planes));
    int64_t plane = columns * axes[ROWS].length;
    fill_outer_axis(self, PLANES, ceil_div(scale * ENOUGH_FOR_A_TILE, plane),
                    max_i64(elements / plane, least_planes));
    return plane * axes[PLANES].length;
}

static void order_loops(const chooser *self) {
    mode_order *loops = &self->out->loops;
    for (int summed = 1; summed >= 0; summed--) {
        for (int in_tile = 1; in_tile >= 0; in_tile--) {
            for (int i = 0; i < self->preferred.count; i++) {
                int mode = self->preferred.modes[i];
                if (mode_is_summed(&self->p->modes[mode]) == summed &&
                    self->is_taken[mode] == in_tile &&
                    self->out->width[mode] < self->p->modes[mode].extent)
                    loops->modes[loops->count++] = mode;
            }
        }
    }
}

void cpu_tiling_choose(const elementwise_problem *p, const machine *cpu, int64_t most_elements,
                       cpu_tiling *out) {
    chooser self = {.p = p, .out = out};
    for (int operand = 0; operand < p->operand_count; operand++)
        self.weight[operand] = pass_operand_bytes(p, operand);
    self.weight[ELEMENTWISE_RESULT] *= 2.5; /* a scatter costs more than a gather */
    self.preferred = full_order(p, find_leader(&self));
    int64_t size = type_size(p->compute), strip_elements = STRIP_BYTES / type_alignment(p->compute);
    int64_t elements = min_i64(STREAMED_TILE_BYTES / size, most_elements), least_planes = 1;
    fill_columns(&self, strip_elements);

    double buffered_bytes, unused;
    int transposed = find_wanting(&self, NO_MODE, &buffered_bytes);
    if (transposed != NO_OPERAND) {
        double points = (double)pass_extent(p, false) * (double)pass_extent(p, true);
        double fitting = (double)cpu->cache_bytes / 3 * points / buffered_bytes;
        elements =
            (int64_t)fmin(fitting, (double)min_i64(TRANSPOSED_TILE_BYTES / size, most_elements));
        bool has_second =
            find_wanting(&self, wanted_mode(&self, transposed), &unused) != NO_OPERAND;
        int64_t line = CACHE_LINE / size, across = has_second ? line * line : 4 * line;
        least_planes = has_second ? line : 1;
        fill_columns(&self, min_i64(max_i64(elements / across, 32), strip_elements / 4));
    }
    int64_t filled = fill_outer_axes(&self, elements, least_planes);
    if (transposed != NO_OPERAND && 2 * filled <= elements) { /* the other modes are short */
        int64_t longer = out->axes[COLUMNS].length * (elements / filled);
        fill_columns(&self, min_i64(longer, strip_elements));
        fill_outer_axes(&self, elements, least_planes);
    }
    int64_t columns = out->axes[COLUMNS].length;
    int64_t rows = out->axes[ROWS].length;
    int64_t strip_rows = min_i64(ceil_div(strip_elements, columns), MOST_STRIP_ROWS);
    out->strip_rows = ceil_div(rows, ceil_div(rows, strip_rows));
    order_loops(&self);
}
