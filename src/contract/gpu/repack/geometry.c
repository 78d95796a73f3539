/* What follows from a choice: the box's flat indices, the order of the jobs, and shared memory. */
#include "base/integer.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/repack/repack.h"
#include "contract/gpu/split_k.h"

#include <limits.h>

static bool find_extents(const repack_problem *self, const repack_choice *choice,
                         repack_geometry *g) {
    int64_t extent[MODE_ROLE_COUNT] = {1, 1, 1, 1};
    g->output_boxes = g->k_steps = g->input_boxes[0] = g->input_boxes[1] = 1;
    for (int i = 0; i < self->problem.mode_count; i++) {
        const mode_role role = self->problem.modes[i].role;
        if (choice->tile[i] < 1 || choice->tile[i] > self->extent[i])
            return false;
        extent[role] *= choice->tile[i];
        g->boxes[i] = (self->extent[i] - 1) / choice->tile[i] + 1;
        *(role == MODE_K ? &g->k_steps : &g->output_boxes) *= g->boxes[i];
        for (int side = 0; side < 2; side++)
            g->input_boxes[side] *= repack_input_has(self, side, i) ? g->boxes[i] : 1;
    }
    if (extent[MODE_K] > REPACK_MAX_TERMS || extent[MODE_N] > REPACK_MAX_COLUMNS)
        return false;
    g->kernel = repack_kernel_for((int)extent[MODE_N]);
    int64_t row_units = (extent[MODE_M] - 1) / REPACK_UNIT_ROWS + 1;
    if (row_units * extent[MODE_BATCH] > g->kernel->units)
        return false;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        g->extent[role] = (int)extent[role];
    g->row_units = (int)row_units;
    g->units = g->row_units * g->extent[MODE_BATCH];
    g->groups = (g->extent[MODE_K] - 1) / REPACK_FRAGMENT + 1;
    for (int side = 0; side < 2; side++) {
        g->slots[side] = (int)round_up(g->extent[MODE_M + side], REPACK_FRAGMENT);
        g->box_bytes[side] = g->extent[MODE_BATCH] * g->slots[side] * g->groups * REPACK_SLOT_BYTES;
        /* The pack kernel counts its tasks, of 512 bytes or more, in 32 bits. */
        if (choice->packs[side] && g->input_boxes[side] >= INT_MAX / g->box_bytes[side] * 128LL)
            return false;
        g->packed_bytes[side] =
            choice->packs[side] ? (size_t)(g->input_boxes[side] * g->box_bytes[side]) : 0;
    }
    return true;
}

static bool count_jobs(const repack_problem *self, const repack_choice *choice,
                       repack_geometry *g) {
    int blocks = choice->blocks ? choice->blocks : self->device->properties.processors;
    int64_t splits = min_i64(g->k_steps, (int64_t)choice->split_waves * blocks / g->output_boxes);
    g->k_steps_per_split = splits > 1 ? ceil_div(g->k_steps, splits) : g->k_steps;
    g->splits = splits > 1 ? ceil_div(g->k_steps, g->k_steps_per_split) : 1;
    g->jobs = g->output_boxes * g->splits;
    g->images = self->allows_image && g->splits == 1 ? choice->images : 0;
    g->evicts = choice->evicts && g->images && self->may_evict;
    if (choice->holds_b) {
        if (g->k_steps > 1 || g->input_boxes[1] > (choice->is_dynamic ? 1 : blocks))
            return false;
        blocks -= blocks % (int)g->input_boxes[1];
    }
    g->blocks = (int)min_i64(g->jobs, blocks);
    return g->jobs < INT_MAX - blocks;
}

/* Each flat index follows the operand that accesses most single elements along it. Where an input
 * is read only once, its lines matter more than its terms, since 8 lanes lie along those. */
static void order_flat_indices(const repack_problem *self, const repack_choice *choice,
                               repack_geometry *g) {
    int leaders[MODE_ROLE_COUNT] = {[MODE_BATCH] = REPACK_D};
    double gathered[2];
    for (int side = 0; side < 2; side++) {
        bool once = choice->packs[side] || (side == 1 && choice->holds_b);
        gathered[side] = once ? self->bytes[side] / 2
                              : (double)g->output_boxes * (double)g->k_steps * g->box_bytes[side];
        double weight = once ? 2 * self->bytes[side] : gathered[side];
        leaders[MODE_M + side] = weight > self->bytes[REPACK_D] ? side : REPACK_D;
    }
    leaders[MODE_K] = gathered[1] > gathered[0];
    for (int role = 0; role < MODE_ROLE_COUNT; role++) {
        const repack_modes *all = &self->of_role[leaders[role]][role];
        g->flat[role].count = 0;
        for (int i = 0; i < all->count; i++)
            if (choice->tile[all->modes[i]] > 1)
                repack_append(&g->flat[role], all->modes[i]);
    }
}

/* A mode comes early if a large operand's boxes along it are near each other, or are the same. A
 * block that holds B must meet the same box of it again, so then B's modes come first. */
static void order_grid(const repack_problem *self, const repack_choice *choice,
                       repack_geometry *g) {
    const double *bytes = self->bytes;
    const int larger_input = bytes[1] > bytes[0];
    const double most = larger(bytes[larger_input], bytes[REPACK_D]);
    double distance[REPACK_MAX_MODES];
    g->grid.count = g->summed.count = 0;
    for (int mode = 0; mode < self->problem.mode_count; mode++) {
        if (g->boxes[mode] == 1)
            continue;
        distance[mode] = 1e30;
        for (int operand = 0; operand < 3; operand++) {
            double step = (double)self->stride[operand][mode] * choice->tile[mode];
            double smallness = most / bytes[operand];
            if (step > 0 && (operand == REPACK_D || !choice->packs[operand]))
                distance[mode] = smaller(distance[mode], step * smallness * smallness);
            else if (step == 0 && operand == larger_input &&
                     bytes[operand] > self->device->properties.l2_bytes / 4.0)
                distance[mode] = smaller(distance[mode], CACHE_LINE);
        }
        if (choice->holds_b && repack_input_has(self, 1, mode))
            distance[mode] = -1 / distance[mode];
        repack_modes *list = self->problem.modes[mode].role == MODE_K ? &g->summed : &g->grid;
        int at = list->count++;
        for (; at > 0 && distance[list->modes[at - 1]] > distance[mode]; at--)
            list->modes[at] = list->modes[at - 1];
        list->modes[at] = (unsigned char)mode;
    }
}

static void lay_out_boxes(const repack_problem *self, const repack_choice *choice, bool exact,
                          repack_geometry *g) {
    for (int operand = 0; operand < 3; operand++) {
        const repack_modes *const lanes[2] = {&g->flat[operand == 1 ? MODE_N : MODE_M],
                                              &g->flat[operand == REPACK_D ? MODE_N : MODE_K]};
        if (operand == REPACK_D ? g->images > 0 : !choice->packs[operand])
            repack_layout_init(self, choice, operand, exact ? lanes : NULL, &g->layout[operand]);
        else
            g->layout[operand].runs = g->layout[operand].chunks = g->layout[operand].bytes = 0;
    }
}

/* Each producer warp goes to the kind that is busiest, by rough counts of a job's cycles. */
static void share_out_warps(const repack_choice *choice, repack_geometry *g) {
    const repack_layout *image = &g->layout[REPACK_D];
    double work[3] = {0};
    for (int side = 0; side < 2 - choice->holds_b; side++)
        work[0] += g->layout[side].runs * (choice->bulk[side] ? 60 : 2.5 * g->layout[side].chunks);
    work[0] *= (double)g->k_steps_per_split;
    if (!choice->packs[1] && !choice->holds_b)
        work[1] = (double)g->k_steps_per_split * g->box_bytes[1] / 3;
    if (g->images)
        work[2] = 3.0 * image->runs * (image->chunks + 16 * !image->is_aligned);
    int warps[3] = {1, !choice->packs[1], g->images > 0};
    for (int left = PRODUCER_THREADS / 32 - warps[0] - warps[1] - warps[2]; left > 0; left--) {
        int busiest = 0;
        for (int kind = 1; kind < 3; kind++)
            busiest = work[kind] * warps[busiest] > work[busiest] * warps[kind] ? kind : busiest;
        warps[busiest] += work[busiest] > 0;
    }
    g->loader_warps = warps[0];
    g->repacker_warps = warps[1];
    g->store_warps = warps[2];
}

static bool pairs_columns(const repack_problem *self, const repack_choice *choice,
                          const repack_geometry *g) {
    const repack_modes *columns = &g->flat[MODE_N];
    return g->images && columns->count && self->stride[REPACK_D][columns->modes[0]] == 1 &&
           choice->tile[columns->modes[0]] % 2 == 0 && self->extent[columns->modes[0]] % 2 == 0 &&
           g->layout[REPACK_D].starts_on_words;
}

static unsigned reserve(repack_memory *memory, int64_t bytes, unsigned alignment) {
    unsigned at = (memory->total + alignment - 1) & -alignment;
    memory->total = at + (unsigned)bytes;
    return at;
}

static void reserve_tables(const repack_choice *choice, repack_geometry *g) {
    repack_memory *memory = &g->memory;
    const int64_t entries = g->extent[MODE_BATCH], terms = (int64_t)g->groups * REPACK_FRAGMENT;
    for (int operand = 0; operand < 3; operand++)
        memory->run_table[operand] = reserve(memory, 8LL * g->layout[operand].runs, 16);
    for (int side = 0; side < 2; side++) {
        bool is_raw = !choice->packs[side];
        int64_t output_slots = (side ? 1 : entries) * g->slots[side];
        memory->line_table[side] = reserve(memory, is_raw * entries * g->slots[side] * 4, 16);
        memory->term_table[side] = reserve(memory, is_raw * terms * 4, 16);
        memory->term_edge_table[side] = reserve(memory, is_raw * terms * 4, 16);
        /* The consumers read ahead in the table of columns. */
        memory->output_table[side] =
            reserve(memory, 4 * (side ? g->kernel->columns : output_slots), 16);
        memory->output_edge_table[side] = reserve(memory, !g->images * output_slots * 4, 16);
    }
}

static bool lay_out_memory(const repack_problem *self, const repack_choice *choice,
                           repack_geometry *g) {
    repack_memory *memory = &g->memory;
    /* An instruction reads all of a unit's rows and of the kernel's columns, even past a box. */
    const int limit = self->device->properties.max_shared_per_block,
              overrun = (int)max_i64(g->kernel->columns - g->slots[1], REPACK_UNIT_ROWS) *
                        REPACK_SLOT_BYTES;
    int bytes[2];
    memory->total = REPACK_HEADER_BYTES;
    reserve_tables(choice, g);
    for (int side = 0; side < 2; side++) {
        bytes[side] = choice->packs[side] ? g->box_bytes[side] : g->layout[side].bytes;
        memory->stage_bytes[side] = side && choice->holds_b ? 0 : (unsigned)bytes[side];
    }
    int64_t repacked = choice->packs[1] ? 0 : (2 - choice->holds_b) * g->box_bytes[1];
    memory->repacked = reserve(memory, repacked, 128);
    memory->output = reserve(memory,
                             g->images ? (int64_t)g->images * g->layout[REPACK_D].bytes
                                       : (int64_t)CONSUMER_THREADS / 32 * REPACK_DIRECT_BYTES,
                             16);
    const int held = choice->holds_b * bytes[1], stage = bytes[0] + (int)memory->stage_bytes[1];
    const int left = limit - (int)memory->total - held - overrun - 2 * 128;
    g->stages = (int)min_i64(left / stage, choice->stages ? choice->stages : RING_MAX_STAGES);
    if (g->stages < 2)
        return false;
    memory->input[1] = reserve(memory, held + (int64_t)g->stages * memory->stage_bytes[1], 128);
    memory->input[0] = reserve(memory, (int64_t)g->stages * bytes[0] + overrun, 128);
    return true;
}

bool repack_geometry_init(const repack_problem *self, const repack_choice *choice, bool exact,
                          repack_geometry *out) {
    if (!find_extents(self, choice, out) || !count_jobs(self, choice, out))
        return false;
    order_flat_indices(self, choice, out);
    lay_out_boxes(self, choice, exact, out);
    if (!lay_out_memory(self, choice, out))
        return false;
    share_out_warps(choice, out);
    out->is_paired = pairs_columns(self, choice, out);
    order_grid(self, choice, out);
    return true;
}

size_t repack_scratch_bytes(const repack_problem *self, const repack_geometry *geometry) {
    return geometry->packed_bytes[0] + geometry->packed_bytes[1] +
           align_size(split_k_bytes(&self->problem, geometry->splits), 256);
}
