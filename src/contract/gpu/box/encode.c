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
    /* For each operand's edge word: each mode's stride in it, what each mode's last box adds to it,
     * its guard bits, and the bits of a position in a shifted run. */
    unsigned edge_stride[OPERAND_COUNT][PROBLEM_MAX_MODES],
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

/* Lays out an operand's edge word. Of the vector modes only the last can be ragged. Its field
 * counts whole vectors, or it uses the position in the run if the thread map is shifted. */
static void assign_edge_fields(encoder *e, int operand) {
    const box_shape *shape = &e->geometry->shape[operand];
    int64_t inside = 1, run = shape->run_bytes / type_size(e->box->problem.type[operand]);
    unsigned shift = shape->chunks ? ceil_log2(run + (int64_t)shape->chunks * shape->vector) : 0;
    e->run_mask[operand] = (1u << shift) - 1;
    for (int i = 0; i < e->box->rank[operand]; i++) {
        int mode = e->box->order[operand][i];
        int64_t tile = e->choice->tile[mode], rest = e->box->problem.modes[mode].extent % tile;
        int64_t scale = i < shape->vector_modes ? inside : 1,
                vector = i < shape->vector_modes ? vector_of(shape) : 1;
        inside *= tile;
        if (rest == 0)
            continue;
        if (shape->chunks && i < shape->vector_modes) {
            e->last_edge[operand][mode] = (unsigned)((tile - rest) * scale);
            continue;
        }
        unsigned width = ceil_log2(tile * scale / vector);
        e->edge_stride[operand][mode] = 1u << shift;
        e->last_edge[operand][mode] = ((1u << width) - (unsigned)(rest * scale / vector)) << shift;
        e->edge_mask[operand] |= 1u << (shift + width);
        shift += width + 1;
    }
}

/* Appends a digit, unless its extent is 1. One index must be complete before the next starts. */
static void add_digit(encoder *e, digit_range *index, box_digit digit) {
    if (digit.extent <= 1)
        return;
    if (index->count++ == 0)
        index->first = e->digit_count;
    digit.reciprocal = UINT32_MAX / digit.extent + 1;
    e->out->digits[e->digit_count++] = digit;
}

static void encode_thread_map(encoder *e, int operand, const box_digit *digits, int count,
                              box_thread_map *map) {
    int extents[PROBLEM_MAX_MODES];
    for (int i = 0; i < count; i++)
        extents[i] = (int)digits[i].extent;
    bool is_ws = e->choice->kind == BOX_MMA_WS && operand != OPERAND_D;
    box_partition partition =
        box_partition_digits(extents, count, is_ws ? PRODUCER_THREADS : e->choice->threads);
    map->threads = map->tail_threads = (unsigned)partition.threads;
    map->iterations = map->short_iterations = (unsigned)partition.iterations;
    map->edge_mask = e->edge_mask[operand];
    map->run_mask = e->run_mask[operand];
    map->run_elements =
        (unsigned)(e->geometry->shape[operand].run_bytes / type_size(e->box->stored));
    map->table = e->geometry->shared.map_table[operand];
    for (int i = 0; i < partition.whole_digits; i++)
        add_digit(e, &map->thread_index, digits[i]);
    if (partition.whole_digits == count)
        return;

    box_digit within = digits[partition.whole_digits];
    unsigned piece = (unsigned)partition.piece, pieces = (unsigned)ceil_div(within.extent, piece);
    box_digit across = {within.global * piece,
                        within.addend * piece,
                        within.shared * piece,
                        within.edge * piece,
                        pieces,
                        0};
    map->tail_threads = map->threads / piece * (within.extent - (pieces - 1) * piece);
    map->short_iterations = pieces - 1;
    within.extent = piece;
    add_digit(e, &map->thread_index, within);
    /* The digit that counts pieces is slowest, so a short last piece has the last iterations. */
    for (int i = partition.whole_digits + 1; i < count; i++) {
        add_digit(e, &map->iteration_index, digits[i]);
        map->short_iterations *= digits[i].extent;
    }
    add_digit(e, &map->iteration_index, across);
}

/* Joins the vector modes' digits, which come first, into one that counts vectors. Returns the new
 * number of digits. */
static int join_vector_modes(const box_shape *shape, box_digit *digits, int count) {
    if (shape->vector <= 1)
        return count;
    unsigned vector = (unsigned)shape->vector, elements = 1;
    for (int i = 0; i < shape->vector_modes; i++)
        elements *= digits[i].extent;
    digits[0] = (box_digit){.global = digits[0].global * vector,
                            .shared = vector,
                            .edge = shape->chunks ? vector : digits[shape->vector_modes - 1].edge,
                            .extent = shape->chunks ? (unsigned)shape->chunks : elements / vector};
    memmove(digits + 1, digits + shape->vector_modes,
            (size_t)(count - shape->vector_modes) * sizeof *digits);
    return count - shape->vector_modes + 1;
}

static void encode_input(encoder *e, int input) {
    const box_shape *shape = &e->geometry->shape[input];
    box_digit digits[PROBLEM_MAX_MODES] = {{0}};
    for (int i = 0; i < e->box->rank[input]; i++) {
        int mode = e->box->order[input][i];
        digits[i] = (box_digit){.global = byte_stride(e, input, mode),
                                .shared = (unsigned)e->shared_stride[input][mode],
                                .edge = e->edge_stride[input][mode],
                                .extent = (unsigned)e->choice->tile[mode]};
    }
    int count = join_vector_modes(shape, digits, e->box->rank[input]);
    box_input *out = &e->out->main_loop.input[input];
    encode_thread_map(e, input, digits, count, &out->map);
    /* Where a box that ends at the tensor's highest address would start, less two chunks. */
    out->whole_chunks_end = -32;
    for (int mode = 0; mode < e->box->problem.mode_count; mode++)
        out->whole_chunks_end += max_i64(0, byte_stride(e, input, mode)) *
                                 (e->box->problem.modes[mode].extent - e->choice->tile[mode]);
    out->copy_bytes = (unsigned)(shape->vector * type_size(e->box->stored));
    out->prefetches = box_prefetches(e->box, e->choice, e->geometry, input);
    out->type = (int)e->box->problem.type[input];
    out->buffer = e->geometry->shared.buffer[input];
    out->stage_bytes = e->geometry->shared.stage_bytes[input];
}

/* A mode's digit with its strides in both inputs' boxes, and in C and D. */
static box_digit mode_digit(const encoder *e, int mode) {
    return (box_digit){.global = byte_stride(e, OPERAND_D, mode),
                       .addend = byte_stride(e, OPERAND_C, mode),
                       .shared = (unsigned)e->shared_stride[OPERAND_A][mode] |
                                 (unsigned)e->shared_stride[OPERAND_B][mode] << 16,
                       .edge = e->edge_stride[OPERAND_D][mode],
                       .extent = (unsigned)e->choice->tile[mode]};
}

static void encode_output_map(encoder *e) {
    box_digit digits[PROBLEM_MAX_MODES] = {{0}};
    for (int mode = 0; mode < e->box->rank[OPERAND_D]; mode++) {
        digits[mode] = mode_digit(e, mode);
        if (e->choice->kind != BOX_ELEMENTWISE)
            digits[mode].shared = (unsigned)e->shared_stride[OPERAND_D][mode];
    }
    int count = join_vector_modes(&e->geometry->shape[OPERAND_D], digits, e->box->rank[OPERAND_D]);
    encode_thread_map(e, OPERAND_D, digits, count, &e->out->store.map);
    e->out->store.addend_table = e->geometry->shared.map_table[OPERAND_C];
}

/* Encodes the modes of a role as one index, without the first `skipped`. */
static void encode_flat_index(encoder *e, mode_role role, int skipped, digit_range *index) {
    int modes[PROBLEM_MAX_MODES];
    int count = box_flat_modes(e->box, e->choice, e->geometry, role, modes);
    for (int i = skipped; i < count; i++) {
        box_digit digit = mode_digit(e, modes[i]);
        if (!e->choice->direct)
            digit.global = (int64_t)e->shared_stride[OPERAND_D][modes[i]] *
                           box_shared_element_size(e->box, e->choice, OPERAND_D);
        add_digit(e, index, digit);
    }
}

static void encode_elementwise(encoder *e) {
    const box_geometry *geometry = e->geometry;
    box_main_loop_parameters *loop = &e->out->main_loop;
    box_elementwise_parameters *own = &loop->elementwise;
    encode_output_map(e);
    encode_flat_index(e, MODE_K, 1, &loop->term_index);
    loop->terms = (unsigned)(geometry->extent[MODE_K] / geometry->inner_terms);
    own->output_threads = divisor_of(e->out->store.map.threads);
    own->inner_threads = divisor_of(geometry->inner_threads);
    own->outer_threads = (unsigned)geometry->outer_threads;
    own->sum_threads = (unsigned)(geometry->inner_threads * geometry->outer_threads);
    own->inner_terms = (unsigned)geometry->inner_terms;
    own->join_buffer = geometry->shared.scratch;
    int modes[PROBLEM_MAX_MODES];
    if (box_flat_modes(e->box, e->choice, geometry, MODE_K, modes))
        for (int input = OPERAND_A; input <= OPERAND_B; input++)
            own->inner_stride[input] =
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

static void encode_mma_store(encoder *e) {
    box_store_parameters *store = &e->out->store;
    if (e->choice->direct) {
        store->map.edge_mask = e->edge_mask[OPERAND_D] | 3u << BOX_EDGE_BITS;
        return;
    }
    box_pad(e->box, e->choice, e->geometry, OPERAND_D, e->shared_stride[OPERAND_D]);
    encode_output_map(e);
    store->output_buffer = e->geometry->shared.scratch;
    store->packed = e->choice->packed;
}

static void encode_warp_tiles(encoder *e) {
    const box_geometry *geometry = e->geometry;
    box_warp_tiles *tiles = &e->out->warp_tiles;
    encode_flat_index(e, MODE_M, 0, &tiles->row_index);
    encode_flat_index(e, MODE_N, 0, &tiles->column_index);
    encode_flat_index(e, MODE_BATCH, 0, &tiles->batch_index);
    tiles->rows = (unsigned)geometry->extent[MODE_M];
    tiles->columns = (unsigned)geometry->extent[MODE_N];
    tiles->batches = (unsigned)geometry->extent[MODE_BATCH];
    tiles->along_rows = divisor_of(geometry->tiles_along_rows);
    tiles->along_columns = divisor_of(geometry->tiles_along_columns);
    tiles->count = (unsigned)geometry->warp_tiles;
    tiles->row_table = geometry->shared.row_table;
    tiles->column_table = geometry->shared.column_table;
    tiles->batch_table = geometry->shared.batch_table;
    tiles->paired_columns = geometry->paired_columns;
}

/* The store comes first, since the warp tiles' digits need its strides in the output buffer. */
static void encode_mma(encoder *e) {
    box_main_loop_parameters *loop = &e->out->main_loop;
    encode_mma_store(e);
    encode_warp_tiles(e);
    encode_flat_index(e, MODE_K, 0, &loop->term_index);
    loop->terms = (unsigned)e->geometry->extent[MODE_K];
    for (int input = OPERAND_A; input <= OPERAND_B; input++)
        loop->paired_terms[input] = terms_are_paired(e, input);
}

static void encode_scheduler(encoder *e) {
    const box_geometry *geometry = e->geometry;
    box_scheduler_parameters *out = &e->out->scheduler;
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
    /* Persistent blocks take the jobs in turn, so that they move through memory side by side. */
    out->block_stride = e->choice->jobs_per_block ? out->jobs_per_block : 1;
    out->job_stride = e->choice->jobs_per_block ? 1 : (unsigned)geometry->blocks;
    out->full_blocks = (unsigned)(geometry->blocks - (e->choice->jobs_per_block ? 1 : missing));
    out->short_jobs = out->jobs_per_block - (unsigned)(e->choice->jobs_per_block ? missing : 1);
    out->output_boxes = divisor_of(geometry->output_boxes);
    out->k_steps = (unsigned)geometry->k_steps;
    out->k_steps_per_split = (unsigned)geometry->k_steps_per_split;
    out->split_stride = geometry->splits > 1 ? (long long)e->box->bytes[OPERAND_D] : 0;
}

void box_encode(const box_problem *self, const box_choice *choice, const box_geometry *geometry,
                box_parameters *out) {
    memset(out, 0, sizeof *out);
    out->epilogue = epilogue_for_problem(&self->problem);
    out->epilogue.has_kernel_type = self->output_has_kernel_type;
    if (choice->hints && self->evicts_output)
        out->epilogue.store_policy = L2_EVICT_FIRST;
    out->main_loop.stages = (unsigned)choice->stages;
    out->main_loop.term_table = geometry->shared.term_table;
    out->main_loop.conjugate_b = main_loop_conjugates_b(&self->problem);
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
        encode_mma(&e);
    encode_scheduler(&e);
}
