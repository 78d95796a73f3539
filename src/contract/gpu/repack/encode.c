/* Turns a geometry into the repack kernels' argument. */
#include "base/integer.h"
#include "contract/gpu/repack/repack.h"

/* Gives a quotient of 0 for every number, and adds nothing to a packed box's number. */
static const fast_divisor ABSENT = {.shift = 31};

static repack_index index_of(const repack_modes *modes, int values) {
    repack_index index = {.values = (unsigned)values, .count = (unsigned)modes->count};
    memcpy(index.modes, modes->modes, (size_t)modes->count);
    return index;
}

static repack_runs runs_of(const repack_geometry *g, int operand, bool are_bulk) {
    const repack_layout *layout = &g->layout[operand];
    if (!layout->runs)
        return (repack_runs){0};
    return (repack_runs){.index = index_of(&layout->outer, layout->runs),
                         .bytes = 2 * (unsigned)layout->run,
                         .alignment = (unsigned)layout->alignment,
                         .chunks = divisor_of(layout->chunks),
                         .table = g->memory.run_table[operand],
                         .are_bulk = are_bulk};
}

/* Packed boxes lie in the order in which the jobs and their k steps need them. */
static void encode_places(const repack_problem *self, const repack_geometry *g,
                          repack_parameters *out) {
    const repack_modes *const lists[] = {&g->summed, &g->grid};
    int64_t packed[2] = {1, 1};
    for (int list = 0; list < COUNT_OF(lists); list++) {
        int64_t place = 1;
        for (int i = 0; i < lists[list]->count; i++) {
            const int number = lists[list]->modes[i];
            repack_mode *mode = &out->modes[number];
            mode->place = divisor_of(place);
            place *= g->boxes[number];
            for (int side = 0; side < 2; side++) {
                if (g->packed_bytes[side] && repack_input_has(self, side, number)) {
                    mode->packed_place[side] = divisor_of(packed[side]);
                    packed[side] *= g->boxes[number];
                }
            }
        }
    }
}

static void encode_modes(const repack_problem *self, const problem *stored,
                         const repack_choice *choice, const repack_geometry *g,
                         repack_parameters *out) {
    for (int i = 0; i < COUNT_OF(out->modes); i++)
        out->modes[i] = (repack_mode){
            .boxes = divisor_of(1), .place = ABSENT, .packed_place = {ABSENT, ABSENT}};
    for (int i = 0; i < stored->mode_count; i++) {
        repack_mode *mode = &out->modes[i];
        mode->tile = divisor_of(choice->tile[i]);
        mode->boxes = divisor_of(g->boxes[i]);
        mode->overlap = (unsigned)((int64_t)g->boxes[i] * choice->tile[i] - self->extent[i]);
        mode->is_summed = stored->modes[i].role == MODE_K;
        out->ragged_terms |= (unsigned)(mode->is_summed && mode->overlap) << i;
        for (int operand = 0; operand < 3; operand++) {
            const repack_layout *layout = &g->layout[operand];
            mode->global[operand] = (unsigned)stored->modes[i].stride[MATRICES[operand]];
            mode->shared[operand] = layout->runs ? 2 * (unsigned)layout->stride[i] : 0;
        }
    }
    encode_places(self, g, out);
}

static repack_input input_of(const repack_problem *self, const repack_choice *choice,
                             const repack_geometry *g, int side) {
    int64_t box_span = 1;
    for (int i = 0; i < self->problem.mode_count; i++)
        box_span += (int64_t)(choice->tile[i] - 1) * self->stride[side][i];
    const int64_t boxes = choice->packs[side] ? g->input_boxes[side] : 0;
    const int64_t tasks = boxes * g->extent[MODE_BATCH] * g->slots[side] / REPACK_FRAGMENT *
                          ceil_div(g->groups, REPACK_PACK_GROUPS);
    return (repack_input){
        .box_bytes = (unsigned)g->box_bytes[side],
        .group_bytes = (unsigned)(g->box_bytes[side] / g->groups),
        .packed_boxes = (unsigned)boxes,
        .packing_blocks = (unsigned)min_i64(ceil_div(tasks, REPACK_PACK_THREADS / 32),
                                            3LL * self->device->properties.processors),
        .safe_origins = (unsigned)max_i64(0, self->span[side] - box_span - REPACK_CHUNK / 2),
        .runs = runs_of(g, side, choice->bulk[side]),
        .at = g->memory.input[side],
        .stage_bytes = g->memory.stage_bytes[side],
        .line_table = g->memory.line_table[side],
        .term_table = g->memory.term_table[side],
        .edge_table = g->memory.term_edge_table[side]};
}

/* The stride in D from a side's first line to its second. */
static int64_t line_step(const problem *stored, const repack_modes *lines) {
    return lines->count ? stored->modes[lines->modes[0]].stride[OPERAND_D] : INT64_MAX;
}

void repack_encode(const repack_problem *self, const problem *stored, const repack_choice *choice,
                   const repack_geometry *geometry, repack_parameters *out) {
    const repack_geometry *g = geometry;
    const repack_memory *memory = &g->memory;
    *out = (repack_parameters){.epilogue = epilogue_for_problem(stored),
                               .output = {.images = (unsigned)g->images,
                                          .at = memory->output,
                                          .image_bytes = (unsigned)g->layout[REPACK_D].bytes,
                                          .is_aligned = g->images && g->layout[REPACK_D].is_aligned,
                                          .is_paired = g->is_paired,
                                          .along_rows = line_step(stored, &g->flat[MODE_M]) <
                                                        line_step(stored, &g->flat[MODE_N]),
                                          .runs = runs_of(g, REPACK_D, false)},
                               .jobs = (unsigned)g->jobs,
                               .k_steps = (unsigned)g->k_steps,
                               .k_steps_per_split = (unsigned)g->k_steps_per_split,
                               .output_boxes = divisor_of(g->output_boxes),
                               .stages = (unsigned)g->stages,
                               .prefetches = choice->prefetches,
                               .holds_b = choice->holds_b,
                               .loader_threads = 32 * (unsigned)g->loader_warps,
                               .repacker_warps = (unsigned)g->repacker_warps,
                               .groups = (unsigned)g->groups,
                               .repacked_at = memory->repacked,
                               .terms = index_of(&g->flat[MODE_K], g->extent[MODE_K]),
                               .entries = index_of(&g->flat[MODE_BATCH], g->extent[MODE_BATCH])};
    if (g->evicts)
        out->epilogue.store_policy = L2_EVICT_FIRST;
    for (int side = 0; side < 2; side++) {
        out->input[side] = input_of(self, choice, g, side);
        out->output.line_table[side] = memory->output_table[side];
        out->output.edge_table[side] = memory->output_edge_table[side];
        out->slots[side] = divisor_of(g->slots[side]);
        out->lines[side] = index_of(&g->flat[MODE_M + side], g->extent[MODE_M + side]);
    }
    for (int i = 0; i < g->units; i++) {
        const int entry = i / g->row_units, row = i % g->row_units * REPACK_UNIT_ROWS;
        out->units[i] = (repack_unit){
            .warps = (unsigned)min_i64(g->slots[0] - row, REPACK_UNIT_ROWS) / REPACK_FRAGMENT,
            .first_slot = (unsigned)(entry * g->slots[0] + row),
            .b_offset = (unsigned)(entry * g->slots[1] * REPACK_SLOT_BYTES / 16)};
    }
    encode_modes(self, stored, choice, g, out);
}
