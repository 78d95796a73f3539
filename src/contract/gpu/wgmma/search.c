/* Tries the wgmma kernel's tiles that could be best, then varies the winner's other choices. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/split_k.h"
#include "contract/gpu/wgmma/wgmma.h"

#include <math.h>

enum { MOST_CUTS = 16, MOST_ENTRIES = 16 };

typedef struct search {
    const wgmma_weights *weights;
    const wgmma_problem *flat;
    size_t scratch_limit;
    wgmma_choice best;
    double best_seconds;
} search;

/* One side of a tile. */
typedef struct cut {
    int panel_lines, panels;
} cut;

static void try_choice(search *s, wgmma_choice choice) {
    wgmma_geometry geometry;
    if (!wgmma_geometry_init(s->flat, &choice, &geometry) ||
        split_k_bytes(&s->flat->problem, geometry.splits) + choice.is_dynamic * sizeof(unsigned) >
            s->scratch_limit)
        return;
    double seconds = wgmma_predict(s->weights, s->flat, &choice, &geometry);
    if (seconds < s->best_seconds) {
        s->best_seconds = seconds;
        s->best = choice;
    }
}

static int64_t panels_of(const wgmma_side *side, int panel_lines) {
    return ceil_div(side->lead.extent, panel_lines) * side->outer.extent;
}

static int64_t tiles_of(const wgmma_side *side, cut each) {
    return ceil_div(panels_of(side, each.panel_lines), each.panels);
}

/* The smallest tile with such panels that needs no more tiles than one of `slots` does. */
static cut cut_with(const wgmma_side *side, int panel_lines, int slots) {
    int64_t all = panels_of(side, panel_lines);
    int64_t most = max_i64(1, min_i64(slots / round_up(panel_lines, 8), WGMMA_MAX_PANELS / 2));
    return (cut){panel_lines, (int)ceil_div(all, ceil_div(all, most))};
}

/* Of the ways to fill a side's slots, the one with the fewest tiles, and then the longest panels.
 * Panels start at multiples of `unit` lines, where they can. */
static cut best_cut(const wgmma_side *side, int slots, int64_t unit) {
    cut best = {0};
    for (int most = side->along_lines ? 64 : slots; most >= (side->along_lines ? 16 : 32);
         most /= 2) {
        int64_t extent = side->lead.extent, step = unit <= most ? unit : 8;
        int64_t panels = ceil_div(extent, most / step * step);
        int64_t lines = side->along_lines ? most
                        : panels == 1     ? extent
                                          : round_up(ceil_div(extent, panels), step);
        const cut next = cut_with(side, (int)lines, slots);
        bool is_half_empty = best.panels && best.panel_lines >= 2 * extent;
        if (lines <= slots &&
            (!best.panels || is_half_empty || 8 * tiles_of(side, next) < 7 * tiles_of(side, best)))
            best = next;
    }
    return best;
}

static int add_cut(cut *cuts, int count, cut next) {
    for (int i = 0; i < count; i++)
        if (cuts[i].panel_lines == next.panel_lines && cuts[i].panels == next.panels)
            return count;
    cuts[count] = next;
    return count + (next.panels > 0);
}

/* The longest panels of up to `slots` lines that divide a run of adjacent lines. */
static cut cut_within_runs(const wgmma_side *side, int slots, int64_t adjacent) {
    for (int64_t parts = ceil_div(adjacent, slots);
         !side->along_lines && 16 * parts <= adjacent && parts < 64; parts++)
        if (adjacent % parts == 0)
            return cut_with(side, (int)(adjacent / parts), slots);
    return (cut){0};
}

/* A panel should start on a cache line of D, or else with a whole run of adjacent lines. For
 * shifted stores it must lie within one run. */
static int list_cuts(const wgmma_problem *flat, int side, cut cuts[MOST_CUTS]) {
    static const int slots[] = {256, 192, 128, 64, 32};
    const wgmma_side *own = &flat->sides[side];
    int64_t adjacent = wgmma_adjacent_lines(flat, side);
    int count = 0;
    for (int i = side && !flat->problem.adds_outside ? 0 : 2; i < COUNT_OF(slots); i++) {
        if (slots[i] == 32 && !flat->has_entries)
            continue;
        count = add_cut(cuts, count, best_cut(own, slots[i], 16));
        count = add_cut(cuts, count,
                        best_cut(own, slots[i], adjacent > 1 && adjacent < 128 ? adjacent : 64));
        if (side == 1 && adjacent % 8 != 0)
            count = add_cut(cuts, count, cut_within_runs(own, slots[i], adjacent));
    }
    return count;
}

/* With few tiles, the sum is split so that the jobs fill the GPU a whole number of times. */
static void try_splits(search *s, wgmma_choice choice, int most_waves) {
    const wgmma_problem *flat = s->flat;
    double tiles = ceil((double)flat->batch.extent / choice.entries);
    for (int side = 0; side < 2; side++)
        tiles *= (double)tiles_of(&flat->sides[side],
                                  (cut){choice.panel_lines[side], choice.panels[side]});
    double most = (double)(flat->lead_terms.extent * flat->outer_terms.extent) / 256;
    choice.splits = 0;
    for (int waves = 0; waves <= most_waves; waves++) {
        int splits =
            (int)larger(1, smaller(waves * flat->device->properties.processors / tiles, most));
        if (splits != choice.splits) {
            choice.splits = splits;
            try_choice(s, choice);
        }
    }
}

/* The longest k step that is not half empty. */
static int natural_step_products(const wgmma_problem *flat) {
    int64_t products = ceil_div(flat->lead_terms.extent * flat->size, WGMMA_PRODUCT_BYTES);
    return products > 2 ? WGMMA_MAX_STEP_PRODUCTS : (int)products;
}

static void try_tiles(search *s, wgmma_choice choice) {
    cut cuts[2][MOST_CUTS];
    int rows = list_cuts(s->flat, 0, cuts[0]), columns = list_cuts(s->flat, 1, cuts[1]);
    for (int i = 0; i < rows * columns; i++) {
        const cut sides[2] = {cuts[0][i / columns], cuts[1][i % columns]};
        for (int side = 0; side < 2; side++) {
            choice.panel_lines[side] = sides[side].panel_lines;
            choice.panels[side] = sides[side].panels;
        }
        try_splits(s, choice, 1);
        wgmma_choice shifted = choice;
        shifted.stores = WGMMA_SHIFTED;
        shifted.splits = 1;
        try_choice(s, shifted);
    }
}

/* Only finished 16-bit elements are stored with the hint. */
static bool may_evict(const wgmma_problem *flat) {
    const problem *p = &flat->problem;
    return p->addend == ADDEND_UNUSED && p->type[OPERAND_D] != BRIM_F32 &&
           gpu_may_evict_output(flat->device, p);
}

static void vary_best(search *s) {
    wgmma_choice choice = s->best;
    choice.is_dynamic = !choice.is_dynamic;
    try_choice(s, choice);
    choice = s->best;
    choice.buffers = 2;
    try_choice(s, choice);
    for (int stores = 0; stores < WGMMA_STORES_COUNT; stores++) {
        choice = s->best;
        choice.stores = (wgmma_stores)stores;
        try_choice(s, choice);
    }
    choice = s->best;
    choice.inner_batch = !choice.inner_batch && s->flat->batch.count > 0;
    try_choice(s, choice);
    for (int products = 1; products < natural_step_products(s->flat); products *= 2) {
        choice = s->best;
        choice.step_products = products;
        try_choice(s, choice);
    }
    try_splits(s, s->best, 4);
    choice = s->best;
    choice.evicts = !choice.evicts && may_evict(s->flat);
    try_choice(s, choice);
}

static void search_grouping(search *s, wgmma_grouping grouping) {
    const wgmma_problem *flat = s->flat;
    int fast_side = flat->problem.modes[flat->has_entries].role != MODE_M;
    wgmma_choice choice = {
        .grouping = grouping,
        .step_products = natural_step_products(flat),
        .buffers = 1,
        .inner_batch = flat->has_entries,
        .is_dynamic = may_evict(flat) && s->scratch_limit >= sizeof(unsigned),
        .evicts = may_evict(flat) && gpu_should_evict_output(flat->device, &flat->problem),
        .stores =
            wgmma_adjacent_lines(flat, fast_side) < 32 ? WGMMA_ALONG_RUNS : WGMMA_ALONG_LINES};
    int64_t extent = flat->has_entries ? flat->problem.modes[0].extent : 1;
    for (int most = MOST_ENTRIES; most >= 1; most /= 2) {
        int entries = (int)min_i64(most, extent);
        if (entries != choice.entries) {
            choice.entries = entries;
            try_tiles(s, choice);
        }
    }
    if (!isinf(s->best_seconds))
        vary_best(s);
}

double wgmma_search(const wgmma_weights *weights, const brim_device *device, const problem *p,
                    size_t scratch_limit, wgmma_choice *best) {
    double best_seconds = INFINITY;
    for (int bits = 0; bits < 8; bits++) {
        const wgmma_grouping grouping = {bits & 4, {bits & 1, bits & 2}};
        wgmma_problem flat;
        if (!wgmma_problem_init(&flat, device, p, grouping))
            continue;
        search s = {weights, &flat, scratch_limit, .best_seconds = INFINITY};
        search_grouping(&s, grouping);
        if (s.best_seconds < best_seconds) {
            best_seconds = s.best_seconds;
            *best = s.best;
        }
    }
    return best_seconds;
}
