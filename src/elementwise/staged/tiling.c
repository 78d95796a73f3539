/* Cuts modes, one step at a time, until the slots fit. */
#include "staging/tiling.h"
#include "base/error.h"
#include "base/integer.h"
#include "contract/long_sum.h"
#include "elementwise/staged/solution.h"
#include "tensor/type.h"

/* Larger tiles move no faster. */
static const double MOST_BLOCK_BYTES = 1 << 30;

typedef struct tile_cost {
    double block_bytes;
    double moved_bytes; /* by all tiles, with the cost of short runs */
} tile_cost;

static double tile_elements(const elementwise_problem *p, const int64_t *width, int operand) {
    double elements = 1;
    for (int i = 0; i < p->mode_count; i++)
        elements *= p->modes[i].stride[operand] ? (double)width[i] : 1;
    return elements;
}

static double run_bytes(const elementwise_problem *p, const int64_t *width, int operand) {
    double bytes = INFINITY;
    for (int i = 0; i < p->mode_count; i++)
        if (p->modes[i].stride[operand] && width[i] < p->modes[i].extent)
            bytes = fmin(bytes, fabs((double)p->modes[i].stride[operand]) * (double)width[i]);
    return bytes * type_size(p->type[operand]);
}

/* Returns the offset of the next `bytes`, which is right only if the block is of a sane size. */
static size_t take(tile_cost *cost, double bytes) {
    double start = cost->block_bytes;
    cost->block_bytes += ceil(bytes / SLOT_ALIGNMENT) * SLOT_ALIGNMENT;
    return (size_t)fmin(start, MOST_BLOCK_BYTES);
}

static tile_cost lay_out(staged_pass *self, const elementwise_problem *p, const int64_t *width) {
    tile_cost cost = {0};
    self->terms = self->base.tiles = 1;
    for (int i = 0; i < p->mode_count; i++) {
        int64_t parts = ceil_div(p->modes[i].extent, width[i]);
        self->base.tiles *= parts;
        self->terms *= mode_is_summed(&p->modes[i]) ? parts : 1;
    }
    for (int operand = 0; operand < p->operand_count; operand++) {
        if (!self->home[operand])
            continue;
        double bytes = tile_elements(p, width, operand) * type_size(p->type[operand]);
        bool shares = operand == ELEMENTWISE_ADDEND && p->addend == ADDEND_IN_PLACE;
        self->slot[operand] = shares ? self->slot[ELEMENTWISE_RESULT] : take(&cost, bytes);
        int64_t moves = self->base.tiles / (operand < ELEMENTWISE_FIRST_INPUT ? self->terms : 1);
        cost.moved_bytes +=
            (double)moves * bytes * (1 + TILING_RUN_COST_BYTES / run_bytes(p, width, operand));
    }
    double sums_bytes = tile_elements(p, width, ELEMENTWISE_RESULT) * type_size(p->compute);
    if (self->terms > 1)
        self->sums = self->total = take(&cost, sums_bytes);
    if (sum_is_long(self->terms))
        self->total = take(&cost, sums_bytes);
    return cost;
}

/* About half of a width. Unless the mode may be ragged, it divides the extent. */
static int64_t narrower(int64_t width, bool may_be_ragged) {
    for (int64_t factor = 2; factor <= (may_be_ragged ? 3 : 64); factor++)
        if (width % factor == 0)
            return width / factor;
    return may_be_ragged ? ceil_div(width, 2) : 1;
}

/* Takes the cut that adds the least to the moves, for what it saves. False if none is left. */
static bool cut_once(staged_pass *self, const elementwise_problem *p, int64_t *width,
                     tile_cost now) {
    int ragged = 0, best = -1;
    for (int i = 0; i < p->mode_count; i++)
        ragged += p->modes[i].extent % width[i] != 0;
    double least = INFINITY;
    int64_t best_width = 0;
    for (int i = p->mode_count - 1; i >= 0; i--) {
        int64_t before = width[i];
        if (before == 1)
            continue;
        width[i] = narrower(before, ragged < MOST_RAGGED_MODES || p->modes[i].extent % before);
        tile_cost then = lay_out(self, p, width);
        double saved = fmax(log(now.block_bytes / then.block_bytes), 1e-9);
        double price = (fmax(log(then.moved_bytes / now.moved_bytes), 0) +
                        1e-3 * log((double)before / (double)width[i])) /
                       saved;
        if (price < least) {
            least = price;
            best = i;
            best_width = width[i];
        }
        width[i] = before;
    }
    if (best >= 0)
        width[best] = best_width;
    return best >= 0;
}

brim_status staged_pass_choose_widths(staged_pass *self, const elementwise_problem *p, size_t limit,
                                      int64_t *width) {
    for (int i = 0; i < p->mode_count; i++)
        width[i] = p->modes[i].extent;
    /* A split sum needs a little scratch, and without it one block of threads would do it all. */
    bool splits = device_is_gpu(self->device) && pass_extent(p, true) > 1;
    double wanted = fmin((double)limit * (splits ? 0.98 : 1), MOST_BLOCK_BYTES);
    tile_cost cost = lay_out(self, p, width);
    while (cost.block_bytes > wanted && cut_once(self, p, width, cost))
        cost = lay_out(self, p, width);
    self->block_bytes = (size_t)cost.block_bytes;
    if (self->block_bytes <= limit)
        return BRIM_OK;
    return fail(BRIM_ERROR_OUT_OF_MEMORY,
                "the memory limit leaves %zu bytes on %s, but even the smallest tiles of this "
                "element-wise pass need %zu",
                limit, self->device->name, self->block_bytes);
}
