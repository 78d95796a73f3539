/* Running a schedule: the shared packs, the tasks, and then the sums of any parts. The result does
 * not depend on which thread runs a task. */
#include "base/error.h"
#include "base/memory.h"
#include "base/workers.h"
#include "contract/cpu/kernels/element.h"
#include "pool/arena.h"
#include "sparse/cpu/matrices.h"
#include "sparse/cpu/pieces.h"
#include "tensor/scalar.h"

enum { PIECES_BETWEEN_POLLS = 64, PACKING_TASKS_A_THREAD = 16 };

/* What the tasks of one run share. */
typedef struct sparse_run {
    const sparse_schedule *schedule;
    const run_arguments *arguments;
    char *shared_packs, *partials;
    int64_t packing_tasks;
} sparse_run;

/* One thread's state. Its buffers follow it in the scratch memory. */
typedef struct worker {
    tile_state tile;
    const sparse_run *run;
    const sparse_task *task;
    int64_t sum;
    sum_cut cut;
    int64_t start[PROBLEM_MAX_MODES]; /* of the tile, and then of the piece */
    char *packed_d, *total;
    unsigned pieces;
    bool is_cancelled;
} worker;

enum { WORKER_BUFFERS = 4 };

static worker *open_worker(const sparse_run *run, const sparse_task *task, void *scratch) {
    worker *self = scratch;
    size_t bytes = pack_capacity(run->schedule);
    char *buffers = (char *)(self + 1);
    self->tile.schedule = run->schedule;
    self->tile.pack[SIDE_A] = buffers;
    self->tile.pack[SIDE_B] = buffers + bytes;
    self->packed_d = buffers + 2 * bytes;
    self->total = buffers + 3 * bytes;
    self->run = run;
    self->task = task;
    self->pieces = 0;
    self->is_cancelled = false;
    return self;
}

/* The view of a block from `start` on, in the first `mode_count` modes. It has no others. */
static void view_block(const sparse_run *run, int operand, int64_t block, const int64_t *start,
                       int mode_count, block_view *view) {
    const sparse_problem *p = run->schedule->p;
    const int64_t *stride = sparse_strides(p, operand, block), size = type_size(p->type[operand]);
    int64_t offset = p->operands[operand].offsets[block];
    for (int mode = 0; mode < p->mode_count; mode++) {
        /* A stride that means nothing may be any number. */
        view->stride[mode] = (int64_t)((uint64_t)stride[mode] * (uint64_t)size);
        offset += mode < mode_count ? start[mode] * stride[mode] : 0;
    }
    view->data = (char *)run->arguments->data[operand] + offset * size;
}

static void view_output(const worker *self, int operand, int64_t block, block_view *view) {
    view_block(self->run, operand, block, self->start, sparse_kept_count(self->run->schedule->p),
               view);
}

static void view_input(worker *self, int side, const sparse_pair *pair) {
    const sparse_schedule *schedule = self->run->schedule;
    const sparse_problem *p = schedule->p;
    int operand = schedule->operand[side];
    int32_t block = block_of(schedule, pair, side);
    block_view *view = &self->tile.view[side];
    if (schedule->packed_at[side] && schedule->packed_at[side][block] >= 0) {
        pack_layout(schedule, side, self->cut.modes.extent, view->stride);
        view->data = self->run->shared_packs + schedule->packed_at[side][block];
        for (int mode = 0; mode < p->mode_count; mode++)
            view->data += self->start[mode] * view->stride[mode];
        return;
    }
    view_block(self->run, operand, block, self->start, p->mode_count, view);
    if (input_is_packed(schedule, side, self->tile.extent, sparse_strides(p, operand, block)))
        tile_pack_input(&self->tile, side);
}

/* The first of a pair's pieces that belongs to part `part` or a later one. The parts share the
 * sum's terms evenly, and `before` of those are earlier pairs'. */
static int64_t first_piece(const worker *self, int32_t part, int64_t before, int64_t terms,
                           int64_t pieces) {
    int64_t first = even_share_start(self->cut.terms, self->task->parts, part) - before;
    return first <= 0       ? 0
           : first >= terms ? pieces
                            : (int64_t)((double)first / (double)terms * (double)pieces);
}

static void add_pairs(worker *self) {
    const sparse_schedule *schedule = self->run->schedule;
    const run_arguments *arguments = self->run->arguments;
    const sparse_problem *p = schedule->p;
    const sparse_sum *own = &p->sums[self->sum];
    int64_t before = 0;
    for (int64_t pair = own->first_pair; pair < own->first_pair + own->pair_count; pair++) {
        int64_t piece = 0, end = cut_pair(schedule, pair, &self->cut);
        if (self->task->parts > 1) {
            int64_t terms = range_extent(schedule->modes[MODE_K], self->cut.modes.extent);
            piece = first_piece(self, self->task->part, before, terms, end);
            end = first_piece(self, self->task->part + 1, before, terms, end);
            before += terms;
        }
        for (; piece < end; piece++) {
            if (arguments->progress && ++self->pieces % PIECES_BETWEEN_POLLS == 0 &&
                (self->is_cancelled = !progress_count(arguments->progress, 0)))
                return;
            locate_part(&self->cut.modes, schedule->modes[MODE_K], piece, self->start,
                        self->tile.extent);
            tile_make_room(&self->tile);
            for (int side = 0; side < p->input_count; side++)
                view_input(self, side, &p->pairs[pair]);
            tile_add_piece(&self->tile,
                           scalar_scaled(p->pairs[pair].coefficient, arguments->alpha));
        }
    }
}

/* A tile that is just one block of A, or of C, is copied as it is. False if it is not such. */
static bool copy_tile(const worker *self, bool has_addend, brim_scalar beta) {
    const sparse_schedule *schedule = self->run->schedule;
    const sparse_problem *p = schedule->p;
    const sparse_sum *own = &p->sums[self->sum];
    int operand = OPERAND_C;
    int32_t block = own->c;
    if (p->input_count == 1 && self->cut.terms == 1 && !has_addend) {
        const sparse_pair *pair = &p->pairs[own->first_pair];
        if (!scalar_is_one(pair->coefficient) || !scalar_is_one(self->run->arguments->alpha))
            return false;
        operand = OPERAND_A;
        block = pair->a;
    } else if (own->pair_count > 0 || !has_addend || !scalar_is_one(beta)) {
        return false;
    }
    block_view from, to;
    view_output(self, operand, block, &from);
    view_output(self, OPERAND_D, self->sum, &to);
    if (operand == OPERAND_A || from.data != to.data || p->conjugate[operand])
        copy_side(schedule, SIDE_D, self->tile.extent, &from, &to,
                  (conversion){p->type[operand], p->type[OPERAND_D], p->conjugate[operand]});
    return true;
}

/* Whether the rounding errors of adding each piece to D would grow too large. */
static bool sum_needs_total(const worker *self) {
    const sparse_schedule *schedule = self->run->schedule;
    int64_t pieces =
        schedule->p->sums[self->sum].pair_count + self->cut.terms / piece_terms(schedule);
    return pieces > (int64_t)MOST_RUNNING_BLOCKS * (type_is_double(schedule->p->compute) ? 4 : 1);
}

static char *partial_sum(const worker *self, int64_t tile, int32_t part) {
    int64_t stride[PROBLEM_MAX_MODES];
    int64_t bytes = pack_layout(self->run->schedule, SIDE_D, self->cut.modes.width, stride);
    return self->run->partials + self->task->partials + (tile * self->task->parts + part) * bytes;
}

static void locate_tile(worker *self, int64_t number) {
    mode_range kept = kept_modes(self->run->schedule->p);
    locate_part(&self->cut.modes, kept, number, self->start, self->tile.extent);
}

static void unpack_output(const worker *self) {
    const sparse_schedule *schedule = self->run->schedule;
    block_view to;
    view_output(self, OPERAND_D, self->sum, &to);
    copy_side(schedule, SIDE_D, self->tile.extent, &self->tile.view[SIDE_D], &to,
              (conversion){schedule->p->compute, schedule->p->type[OPERAND_D], false});
}

/* Makes D's view a packed copy, which starts as C's if there is one. Returns its bytes. */
static int64_t pack_output(worker *self, int64_t number, bool has_addend) {
    const sparse_schedule *schedule = self->run->schedule;
    const sparse_problem *p = schedule->p;
    tile_state *tile = &self->tile;
    block_view *d = &tile->view[SIDE_D], c;
    bool is_part = self->task->parts > 1;
    /* All of a block's partial sums have the layout of its first tile. */
    int64_t bytes =
        pack_layout(schedule, SIDE_D, is_part ? self->cut.modes.width : tile->extent, d->stride);
    d->data = is_part ? partial_sum(self, number, self->task->part) : self->packed_d;
    if (sum_needs_total(self)) {
        tile->total = memset(self->total, 0, (size_t)bytes);
        tile->total_bytes = bytes;
    }
    /* Whatever passes over the whole copy meets its padding, where stray bits might trap. */
    if (tile->total || is_part || (has_addend && self->cut.terms == 0))
        memset(d->data, 0, (size_t)bytes);
    if (has_addend) {
        view_output(self, OPERAND_C, p->sums[self->sum].c, &c);
        copy_side(schedule, SIDE_D, tile->extent, &c, d,
                  (conversion){p->type[OPERAND_C], p->compute, p->conjugate[OPERAND_C]});
        tile->addend = d->data;
    }
    return bytes;
}

static void compute_tile(worker *self, int64_t number) {
    const sparse_schedule *schedule = self->run->schedule;
    const run_arguments *arguments = self->run->arguments;
    const sparse_problem *p = schedule->p;
    const sparse_sum *own = &p->sums[self->sum];
    tile_state *tile = &self->tile;
    bool has_addend = arguments->data[OPERAND_C] && own->c != NO_BLOCK && self->task->part == 0;
    locate_tile(self, number);
    tile->beta = scalar_scaled(own->c_coefficient, arguments->beta);
    tile->addend = tile->total = NULL;
    if (self->task->parts == 1 && copy_tile(self, has_addend, tile->beta))
        return;
    bool is_packed = self->task->parts > 1 || own->pair_count == 0 || sum_needs_total(self) ||
                     (has_addend && !addend_is_like_output(p, self->sum)) ||
                     output_is_packed(schedule, tile->extent,
                                      sparse_strides(p, OPERAND_D, self->sum), self->cut.terms);
    int64_t bytes = is_packed ? pack_output(self, number, has_addend) : 0;
    if (!is_packed && has_addend) {
        view_output(self, OPERAND_C, own->c, &tile->view[SIDE_D]);
        tile->addend = tile->view[SIDE_D].data;
    }
    if (!is_packed)
        view_output(self, OPERAND_D, self->sum, &tile->view[SIDE_D]);
    tile_begin(tile);
    add_pairs(self);
    if (self->is_cancelled)
        return;
    tile_finish(tile, bytes);
    if (is_packed && self->task->parts == 1)
        unpack_output(self);
}

static void open_sum(worker *self, int32_t place) {
    self->sum = self->run->schedule->order[place];
    cut_sum(self->run->schedule, self->sum, self->task->most_outputs, &self->cut);
}

static void run_task(const void *shared, int64_t number, void *scratch) {
    const sparse_run *run = shared;
    const sparse_task *task = &run->schedule->tasks[number];
    worker *self = open_worker(run, task, scratch);
    if (run->arguments->progress && !progress_count(run->arguments->progress, task_units(task)))
        return;
    bool takes_matrices = run->schedule->has_matrices && task->most_outputs == INT64_MAX;
    for (int32_t place = task->first; place < task->end && !self->is_cancelled; place++) {
        if (takes_matrices && multiply_small_matrices(run->schedule, run->arguments,
                                                      run->schedule->order[place], self->tile.runs))
            continue;
        open_sum(self, place);
        int64_t end = min_i64(task->end_tile, self->cut.tiles);
        for (int64_t tile = task->first_tile; tile < end && !self->is_cancelled; tile++)
            compute_tile(self, tile);
    }
}

/* The first part of a block adds up all of them, pairwise in a fixed order. */
static void join_parts(const void *shared, int64_t number, void *scratch) {
    const sparse_run *run = shared;
    const sparse_schedule *schedule = run->schedule;
    const sparse_task *task = &schedule->tasks[number];
    if (task->parts == 1 || task->part > 0 ||
        (run->arguments->progress && !progress_count(run->arguments->progress, 0)))
        return;
    worker *self = open_worker(run, task, scratch);
    block_view *sum = &self->tile.view[SIDE_D];
    open_sum(self, task->first);
    int64_t bytes = pack_layout(schedule, SIDE_D, self->cut.modes.width, sum->stride);
    for (int64_t tile = 0; tile < self->cut.tiles; tile++) {
        sum->data = partial_sum(self, tile, 0);
        for (int64_t apart = 1; apart < task->parts; apart *= 2)
            for (int64_t part = 0; part + apart < task->parts; part += 2 * apart)
                blocking_kernels(&schedule->dense)
                    ->add(sum->data + part * bytes, sum->data + (part + apart) * bytes, bytes);
        locate_tile(self, tile);
        unpack_output(self);
    }
}

static void pack_shared(const void *shared, int64_t number, void *scratch) {
    (void)scratch;
    const sparse_run *run = shared;
    const sparse_schedule *schedule = run->schedule;
    const sparse_problem *p = schedule->p;
    int64_t end = even_share_start(schedule->pack_count, run->packing_tasks, number + 1);
    for (int64_t i = even_share_start(schedule->pack_count, run->packing_tasks, number); i < end;
         i++) {
        const shared_pack *pack = &schedule->packs[i];
        int operand = schedule->operand[pack->side];
        int32_t block = block_of(schedule, &p->pairs[pack->pair], pack->side);
        int64_t extent[PROBLEM_MAX_MODES];
        block_view from, to;
        load_sum_extents(p, pack->sum, extent);
        load_pair_extents(p, pack->pair, extent);
        view_block(run, operand, block, NULL, 0, &from);
        pack_layout(schedule, pack->side, extent, to.stride);
        to.data = run->shared_packs + schedule->packed_at[pack->side][block];
        copy_side(schedule, pack->side, extent, &from, &to,
                  (conversion){p->type[operand], p->compute, false});
    }
}

static void keep_reporting(const void *shared) {
    progress_count(((const sparse_run *)shared)->arguments->progress, 0);
}

static brim_status run_passes(const sparse_run *run) {
    const sparse_schedule *schedule = run->schedule;
    progress *listener = run->arguments->progress;
    workers_job job = {.run = pack_shared,
                       .shared = run,
                       .task_count = run->packing_tasks,
                       .scratch_bytes = sizeof(worker) + WORKER_BUFFERS * pack_capacity(schedule),
                       .threads = schedule->threads,
                       .while_waiting = listener ? keep_reporting : NULL};
    if (listener)
        progress_expect(listener, schedule->progress_units);
    if (job.task_count > 0)
        TRY(workers_run(&job));
    job.run = run_task;
    job.task_count = schedule->task_count;
    TRY(workers_run(&job));
    job.run = join_parts;
    return run->partials ? workers_run(&job) : BRIM_OK;
}

brim_status schedule_run(const solution *base, const run_arguments *arguments) {
    const sparse_schedule *schedule = (const sparse_schedule *)base;
    if (schedule->task_count == 0)
        return BRIM_OK;
    sparse_run run = {.schedule = schedule,
                      .arguments = arguments,
                      .packing_tasks = min_i64(schedule->pack_count, (int64_t)schedule->threads *
                                                                         PACKING_TASKS_A_THREAD)};
    if (base->scratch_bytes > 0)
        TRY(scratch_alloc(arguments->stream, base->scratch_bytes, (void **)&run.shared_packs));
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (schedule->partial_bytes == 0 ||
        (run.partials = host_alloc_aligned(schedule->partial_bytes)))
        status = run_passes(&run);
    free(run.partials);
    if (run.shared_packs)
        CLEAN_UP(status, scratch_free(arguments->stream, run.shared_packs));
    return status;
}
