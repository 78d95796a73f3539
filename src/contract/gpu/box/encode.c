/* Writes a chosen box as the kernels' argument. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"
#include "tensor/type.h"

#include <string.h>

_Static_assert(sizeof(box_parameters) <= 4096, "a kernel's argument must fit every GPU");

typedef struct encoder {
    const box_problem *box;
    const box_choice *choice;
    const box_geometry *geometry;
    box_parameters *out;
    int digit_count;
    int shared_stride[OPERAND_COUNT][PROBLEM_MAX_MODES];
    /* For each operand's edge word: a step's worth in each mode, what each mode's last box adds,
     * and the guard bits. */
    unsigned edge_step[OPERAND_COUNT][PROBLEM_MAX_MODES],
        last_edge[OPERAND_COUNT][PROBLEM_MAX_MODES];
    unsigned edge_mask[OPERAND_COUNT], run_mask[OPERAND_COUNT];
} encoder;

static int64_t byte_stride(const encoder *e, int operand, int mode) {
    const problem *p = &e->box->problem;
    return p->modes[mode].stride[operand] * type_size(p->type[operand]);
}

static int vector_of(const box_shape *shape) {
    return shape->vector ? shape->vector : 1;
}

/* Only a group's last mode can be ragged. Its field counts the group's vectors, unless the walk is
 * shifted. */
static void assign_edge_fields(encoder *e, int operand) {
    const box_shape *shape = &e->geometry->shape[operand];
    int64_t inside = 1, run = shape->run_bytes / type_size(e->box->problem.type[operand]);
    unsigned shift = shape->chunks ? ceil_log2(run + (int64_t)shape->chunks * shape->vector) : 0;
    e->run_mask[operand] = (1u << shift) - 1;
    for (int i = 0; i < e->box->rank[operand]; i++) {
        int mode = e->box->order[operand][i];
        int64_t tile = e->choice->tile[mode], rest = e->box->problem.modes[mode].extent % tile;
        int64_t scale = i < shape->group ? inside : 1,
                vector = i < shape->group ? vector_of(shape) : 1;
        inside *= tile;
        if (rest == 0)
            continue;
        if (shape->chunks && i < shape->group) {
            e->last_edge[operand][mode] = (unsigned)((tile - rest) * scale);
            continue;
        }
        unsigned width = ceil_log2(tile * scale / vector);
        e->edge_step[operand][mode] = 1u << shift;
        e->last_edge[operand][mode] = ((1u << width) - (unsigned)(rest * scale / vector)) << shift;
        e->edge_mask[operand] |= 1u << (shift + width);
        shift += width + 1;
    }
}

/* A digit of extent 1 adds nothing. Digits are added to one index at a time. */
static void add_digit(encoder *e, digit_range *index, box_digit digit) {
    if (digit.extent <= 1)
        return;
    if (index->count++ == 0)
        index->first = e->digit_count;
    digit.reciprocal = UINT32_MAX / digit.extent + 1;
    e->out->digits[e->digit_count++] = digit;
}

static void encode_walk(encoder *e, int operand, const box_digit *digits, int count,
                        box_walk *walk) {
    int extents[PROBLEM_MAX_MODES];
    for (int i = 0; i < count; i++)
        extents[i] = (int)digits[i].extent;
    bool is_ws = e->choice->kind == BOX_MMA_WS && operand != OPERAND_D;
    box_cover cover =
        box_cover_digits(extents, count, is_ws ? PRODUCER_THREADS : e->choice->threads);
    walk->threads = walk->tail_threads = (unsigned)cover.threads;
    walk->iterations = walk->short_iterations = (unsigned)cover.iterations;
    walk->edge_mask = e->edge_mask[operand];
    walk->run_mask = e->run_mask[operand];
    walk->run_elements =
        (unsigned)(e->geometry->shape[operand].run_bytes / type_size(e->box->stored));
    walk->table = e->geometry->shared.walk_table[operand];
    for (int i = 0; i < cover.split; i++)
        add_digit(e, &walk->thread_index, digits[i]);
    if (cover.split == count)
        return;

    box_digit within = digits[cover.split];
    unsigned piece = (unsigned)cover.piece, pieces = (unsigned)ceil_div(within.extent, piece);
    box_digit across = {within.global * piece,
                        within.addend * piece,
                        within.shared * piece,
                        within.edge * piece,
                        pieces,
                        0};
    walk->tail_threads = walk->threads / piece * (within.extent - (pieces - 1) * piece);
    walk->short_iterations = pieces - 1;
    within.extent = piece;
    add_digit(e, &walk->thread_index, within);
    /* The pieces go slowest, so that the short one is in the last iterations. */
    for (int i = cover.split + 1; i < count; i++) {
        add_digit(e, &walk->iteration_index, digits[i]);
        walk->short_iterations *= digits[i].extent;
    }
    add_digit(e, &walk->iteration_index, across);
}

/* Joins a group's digits, which come first, into one that counts vectors. Returns how many are
 * left. */
static int join_group(const box_shape *shape, box_digit *digits, int count) {
    if (shape->vector <= 1)
        return count;
    unsigned vector = (unsigned)shape->vector, elements = 1;
    for (int i = 0; i < shape->group; i++)
        elements *= digits[i].extent;
    digits[0] = (box_digit){.global = digits[0].global * vector,
                            .shared = vector,
                            .edge = shape->chunks ? vector : digits[shape->group - 1].edge,
                            .extent = shape->chunks ? (unsigned)shape->chunks : elements / vector};
    memmove(digits + 1, digits + shape->group, (size_t)(count - shape->group) * sizeof *digits);
    return count - shape->group + 1;
}

static void encode_input(encoder *e, int input) {
    const box_shape *shape = &e->geometry->shape[input];
    box_digit digits[PROBLEM_MAX_MODES] = {{0}};
    for (int i = 0; i < e->box->rank[input]; i++) {
        int mode = e->box->order[input][i];
        digits[i] = (box_digit){.global = byte_stride(e, input, mode),
                                .shared = (unsigned)e->shared_stride[input][mode],
                                .edge = e->edge_step[input][mode],
                                .extent = (unsigned)e->choice->tile[mode]};
    }
    int count = join_group(shape, digits, e->box->rank[input]);
    box_input *out = &e->out->input[input];
    encode_walk(e, input, digits, count, &out->walk);
    /* Where a box that ends at the tensor's highest address would start, less two chunks. */
    out->inner_end = -32;
    for (int mode = 0; mode < e->box->problem.mode_count; mode++)
        out->inner_end += max_i64(0, byte_stride(e, input, mode)) *
                          (e->box->problem.modes[mode].extent - e->choice->tile[mode]);
    out->copy_bytes = (unsigned)(shape->vector * type_size(e->box->stored));
    out->type = (int)e->box->problem.type[input];
    out->buffer = e->geometry->shared.buffer[input];
    out->stage_bytes = e->geometry->shared.stage_bytes[input];
}

/* Steps through both inputs' boxes and through D. */
static box_digit mode_digit(const encoder *e, int mode) {
    return (box_digit){.global = byte_stride(e, OPERAND_D, mode),
                       .addend = byte_stride(e, OPERAND_C, mode),
                       .shared = (unsigned)e->shared_stride[OPERAND_A][mode] |
                                 (unsigned)e->shared_stride[OPERAND_B][mode] << 16,
                       .edge = e->edge_step[OPERAND_D][mode],
                       .extent = (unsigned)e->choice->tile[mode]};
}

static void encode_output_walk(encoder *e) {
    box_digit digits[PROBLEM_MAX_MODES] = {{0}};
    for (int mode = 0; mode < e->box->rank[OPERAND_D]; mode++) {
        digits[mode] = mode_digit(e, mode);
        if (e->choice->kind != BOX_ELEMENTWISE)
            digits[mode].shared = (unsigned)e->shared_stride[OPERAND_D][mode];
    }
    int count = join_group(&e->geometry->shape[OPERAND_D], digits, e->box->rank[OPERAND_D]);
    encode_walk(e, OPERAND_D, digits, count, &e->out->output_walk);
    e->out->addend_table = e->geometry->shared.walk_table[OPERAND_C];
}

static void encode_flat_index(encoder *e, mode_role role, int skipped, digit_range *index) {
    int modes[PROBLEM_MAX_MODES];
    int count = box_flat_modes(e->box, e->choice, e->geometry, role, modes);
    for (int i = skipped; i < count; i++) {
        box_digit digit = mode_digit(e, modes[i]);
        if (!e->choice->direct)
            digit.global = (int64_t)e->shared_stride[OPERAND_D][modes[i]] *
                           box_held_size(e->box, e->choice, OPERAND_D);
        add_digit(e, index, digit);
    }
}

static void encode_elementwise(encoder *e) {
    const box_geometry *geometry = e->geometry;
    box_elementwise_parameters *lanes = &e->out->lanes;
    encode_output_walk(e);
    encode_flat_index(e, MODE_K, 1, &e->out->term_index);
    e->out->terms = (unsigned)(geometry->extent[MODE_K] / geometry->run_length);
    lanes->output_threads = divisor_of(e->out->output_walk.threads);
    lanes->run_threads = divisor_of(geometry->run_threads);
    lanes->runs_at_once = (unsigned)geometry->runs_at_once;
    lanes->sum_threads = (unsigned)(geometry->run_threads * geometry->runs_at_once);
    lanes->run_length = (unsigned)geometry->run_length;
    lanes->scratch = geometry->shared.scratch;
    int modes[PROBLEM_MAX_MODES];
    if (box_flat_modes(e->box, e->choice, geometry, MODE_K, modes))
        for (int input = OPERAND_A; input <= OPERAND_B; input++)
            lanes->run_stride[input] =
                (unsigned)(e->shared_stride[input][modes[0]] * type_size(e->box->stored));
}

static bool terms_are_paired(const encoder *e, int input) {
    int modes[PROBLEM_MAX_MODES];
    if (!box_flat_modes(e->box, e->choice, e->geometry, MODE_K, modes) ||
        (e->geometry->shape[input].chunks && e->geometry->shape[input].run_alignment < 4))
        return false;
    for (int mode = 0; mode < e->box->problem.mode_count; mode++)
        if (mode != modes[0] && e->shared_stride[input][mode] % 2)
            return false;
    return e->shared_stride[input][modes[0]] == 1 && e->choice->tile[modes[0]] % 2 == 0;
}

static void encode_fragments(encoder *e) {
    const box_geometry *geometry = e->geometry;
    box_mma_parameters *mma = &e->out->mma;
    if (e->choice->direct) {
        e->out->output_walk.edge_mask = e->edge_mask[OPERAND_D] | 3u << BOX_EDGE_BITS;
    } else {
        box_pad(e->box, e->choice, geometry, OPERAND_D, e->shared_stride[OPERAND_D]);
        encode_output_walk(e);
    }
    encode_flat_index(e, MODE_M, 0, &mma->row_index);
    encode_flat_index(e, MODE_N, 0, &mma->column_index);
    encode_flat_index(e, MODE_BATCH, 0, &mma->batch_index);
    encode_flat_index(e, MODE_K, 0, &e->out->term_index);
    e->out->terms = (unsigned)geometry->extent[MODE_K];
    mma->rows = (unsigned)geometry->extent[MODE_M];
    mma->columns = (unsigned)geometry->extent[MODE_N];
    mma->batches = (unsigned)geometry->extent[MODE_BATCH];
    mma->row_units = divisor_of(geometry->row_units);
    mma->column_units = divisor_of(geometry->column_units);
    mma->units = (unsigned)geometry->units;
    mma->row_table = geometry->shared.row_table;
    mma->column_table = geometry->shared.column_table;
    mma->batch_table = geometry->shared.batch_table;
    mma->staging = geometry->shared.scratch;
    mma->packed = e->choice->packed;
    mma->paired_columns = geometry->paired_columns;
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        mma->paired_terms[input] = terms_are_paired(e, input);
}

static void encode_jobs(encoder *e) {
    const box_geometry *geometry = e->geometry;
    box_parameters *out = e->out;
    for (int i = 0; i < geometry->grid_modes; i++) {
        int mode = geometry->grid[i];
        out->grid[i] = (box_grid_mode){.count = divisor_of(geometry->count[mode]),
                                       .last_edge = {e->last_edge[OPERAND_A][mode],
                                                     e->last_edge[OPERAND_B][mode],
                                                     e->last_edge[OPERAND_D][mode]}};
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            out->grid[i].stride[operand] = byte_stride(e, operand, mode) * e->choice->tile[mode];
    }
    out->output_grid_modes = geometry->output_grid_modes;
    out->grid_modes = geometry->grid_modes;
    int64_t jobs = geometry->output_boxes * geometry->splits;
    int64_t missing = geometry->blocks * geometry->jobs_per_block - jobs;
    out->job_table = geometry->shared.job_table;
    out->jobs_per_block = (unsigned)geometry->jobs_per_block;
    /* Blocks that stay take turns, so that they move through memory side by side. */
    out->block_stride = e->choice->jobs_per_block ? out->jobs_per_block : 1;
    out->job_stride = e->choice->jobs_per_block ? 1 : (unsigned)geometry->blocks;
    out->full_blocks = (unsigned)(geometry->blocks - (e->choice->jobs_per_block ? 1 : missing));
    out->short_jobs = out->jobs_per_block - (unsigned)(e->choice->jobs_per_block ? missing : 1);
    out->output_boxes = divisor_of(geometry->output_boxes);
    out->steps = (unsigned)geometry->steps;
    out->k_steps_per_split = (unsigned)geometry->k_steps_per_split;
    out->split_stride = geometry->splits > 1 ? (long long)e->box->bytes[OPERAND_D] : 0;
    out->stages = (unsigned)e->choice->stages;
}

void box_encode(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                box_parameters *out) {
    memset(out, 0, sizeof *out);
    out->output = epilogue_for_problem(&self->problem);
    out->output.native = self->output_is_native;
    out->term_table = geometry->shared.term_table;
    encoder e = {.box = self, .choice = choice, .geometry = geometry, .out = out};
    for (int input = 0; input < self->problem.input_count; input++) {
        box_pad(self, choice, geometry, input, e.shared_stride[input]);
        assign_edge_fields(&e, input);
        encode_input(&e, input);
    }
    assign_edge_fields(&e, OPERAND_D);
    if (choice->kind == BOX_ELEMENTWISE)
        encode_elementwise(&e);
    else
        encode_fragments(&e);
    encode_jobs(&e);
}
