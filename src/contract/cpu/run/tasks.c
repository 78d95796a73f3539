/* Running a blocking. Each task sweeps through its blocks: it packs what has changed, runs the
 * kernel, and meanwhile fetches the next block. Which thread runs a task changes no result. */
#include "base/error.h"
#include "base/memory.h"
#include "base/workers.h"
#include "contract/cpu/blocked.h"
#include "contract/cpu/run/state.h"

#include <string.h>

enum { BLOCKS_BETWEEN_CARRIES = 16 };

static workspace *open_workspace(const sweep *self, void *scratch) {
    workspace *space = scratch;
    space->background = (traffic){.spares_first_level = self->plan->schedule.spares_first_level,
                                  .fetch_due = INT64_MAX};
    space->cleared = space->tables.reads_padding = false;
    char *next = (char *)(space + 1);
    for (int side = 0; side < SIDE_COUNT; side++) {
        space->pack[side] = next;
        next += self->pack_bytes[side];
    }
    space->total = next;
    next += self->total_bytes;
    space->outbox[0] = next;
    space->outbox[1] = next + self->outbox_bytes;
    space->spare = next + 2 * self->outbox_bytes;
    return space;
}

static size_t workspace_bytes(const sweep *self) {
    int64_t bytes = self->total_bytes + 2 * self->outbox_bytes + self->spare_bytes;
    for (int side = 0; side < SIDE_COUNT; side++)
        bytes += self->pack_bytes[side];
    return sizeof(workspace) + (size_t)bytes;
}

static void locate(const sweep *self, int64_t output, int64_t term, block *found) {
    const blocking *plan = self->plan;
    found->output = output;
    found->term = term;
    found->short_modes = 0;
    memset(found->offset, 0, sizeof found->offset);
    for (int i = 0; i < plan->of_blocks.count; i++) {
        int mode = plan->of_blocks.mode[i];
        const problem_mode *own = &plan->p.modes[mode];
        int64_t tile = plan->choice.tile[mode], *number = own->role == MODE_K ? &term : &output;
        found->extent[mode] = tile;
        if (self->count[mode] == 1)
            continue;
        int64_t start = *number % self->count[mode] * tile;
        *number /= self->count[mode];
        if (own->extent - start < tile) {
            found->extent[mode] = own->extent - start;
            found->short_modes |= UINT64_C(1) << mode;
        }
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            found->offset[operand] += start * byte_stride(&plan->p, mode, operand);
    }
}

/* Describes the copies for a block's extents, and gives the strides that the kernel will see. */
static void lay_out(const sweep *self, const block *here, workspace *space,
                    int64_t stride[SIDE_COUNT][PROBLEM_MAX_MODES]) {
    const blocking *plan = self->plan;
    for (int side = 0; side < SIDE_COUNT; side++) {
        int operand = operand_of(side);
        int64_t packed[PROBLEM_MAX_MODES] = {0};
        for (int mode = 0; mode < plan->p.mode_count; mode++)
            stride[side][mode] = byte_stride(&plan->p, mode, operand);
        if (side == SIDE_D && self->outbox_bytes > 0)
            sweep_shape_outbox(self, here, stride[side], space);
        if (!plan->choice.packed[side] || self->only_copies)
            continue;
        blocking_pack_layout(plan, side, here->extent, packed);
        blocking_copy(plan, operand, here->extent, stride[side], packed, &space->copies[operand]);
        if (side == SIDE_D && (self->data[OPERAND_C] || plan->schedule.reloads_d))
            blocking_copy(plan, OPERAND_C, here->extent, NULL, packed, &space->copies[OPERAND_C]);
        memcpy(stride[side], packed, (size_t)plan->p.mode_count * sizeof *packed);
    }
}

static void reshape(const sweep *self, const block *here, workspace *space) {
    const blocking *plan = self->plan;
    int64_t stride[SIDE_COUNT][PROBLEM_MAX_MODES];
    lay_out(self, here, space, stride);
    if (self->only_copies) {
        blocking_direct_copy(plan, here->extent, stride[SIDE_D], &space->copies[OPERAND_A]);
        return;
    }
    block_loops loops;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        loops.role[role].count = 0;
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        box_append(&loops.role[plan->p.modes[mode].role],
                   (axis){here->extent[mode],
                          {stride[SIDE_A][mode], stride[SIDE_B][mode], stride[SIDE_D][mode]}});
    }
    plan->method->tabulate(plan, &loops, &space->tables);
}

static char *partial_sum(const sweep *self, int64_t output, int64_t part) {
    return self->partials + (output * self->plan->schedule.parts + part) * self->pack_bytes[SIDE_D];
}

static char *address(const sweep *self, const block *here, int operand) {
    return self->data[operand] ? self->data[operand] + here->offset[operand] : NULL;
}

static const char *input_block(const sweep *self, int side, const block *here, const block *before,
                               workspace *space) {
    if (!self->plan->choice.packed[side])
        return address(self, here, side);
    /* Stray bits in the padding might be subnormal, and slow. */
    bool clears = side == SIDE_A && space->tables.reads_padding && !space->cleared;
    if (clears) {
        memset(space->pack[side], 0, (size_t)self->pack_bytes[side]);
        space->cleared = true;
    }
    if (clears || side_differs(self->plan, side, here, before))
        copy_box(&space->copies[side], address(self, here, side), space->pack[side], space->spare,
                 &space->background);
    return space->pack[side];
}

/* A task's blocks: ranges of D's and of the sum's. */
typedef struct task_range {
    int64_t part, first_output, outputs, first_term, terms;
} task_range;

/* After each block of a long sum, keeps its error from growing with the number of blocks. */
static void carry(const sweep *self, const task_range *task, const block *here, char *running,
                  workspace *space) {
    const arithmetic_kernels *kernels = blocking_kernels(self->plan);
    int64_t done = here->term - task->first_term + 1;
    if (done == task->terms)
        kernels->add(running, space->total, self->total_bytes);
    else if (done % BLOCKS_BETWEEN_CARRIES == 0)
        kernels->carry(space->total, running, self->total_bytes);
}

static void compute_block(const sweep *self, const task_range *task, const block *here,
                          const block *before, char *d, workspace *space) {
    const blocking *plan = self->plan;
    kernel_operands operands = {.a = input_block(self, SIDE_A, here, before, space),
                                .b = input_block(self, SIDE_B, here, before, space),
                                .c = here->term == 0 ? address(self, here, OPERAND_C) : NULL,
                                .d = d,
                                .alpha = self->alpha,
                                .beta = self->beta,
                                .is_complex = type_is_complex(plan->p.compute),
                                .conjugate_a = plan->p.conjugate[OPERAND_A],
                                .conjugate_b = plan->p.conjugate[OPERAND_B],
                                .streams = self->streams && self->outbox_bytes == 0};
    if (plan->schedule.reloads_d && here->term > 0)
        operands.c = d;
    if (plan->choice.packed[SIDE_D]) {
        operands.d =
            self->partials ? partial_sum(self, here->output, task->part) : space->pack[SIDE_D];
        if (self->total_bytes > 0 && here->term == task->first_term) {
            memset(space->total, 0, (size_t)self->total_bytes);
            memset(operands.d, 0, (size_t)self->total_bytes); /* the padding is added up too */
        }
        if (operands.c) {
            copy_box(&space->copies[OPERAND_C], operands.c, operands.d, space->spare,
                     &space->background);
            operands.c = operands.d;
        }
    }
    if (here->term > task->first_term) {
        operands.c = operands.d;
        operands.beta = (brim_scalar){1, 0};
    }
    plan->method->kernel(blocking_kernels(plan))(&space->tables, &operands, &space->background);
    if (self->total_bytes > 0)
        carry(self, task, here, operands.d, space);
}

static void locate_in_task(const sweep *self, const task_range *task, int64_t number,
                           block *found) {
    if (self->plan->stays == SIDE_D)
        locate(self, task->first_output + number / task->terms,
               task->first_term + number % task->terms, found);
    else
        locate(self, task->first_output + number % task->outputs,
               task->first_term + number / task->outputs, found);
}

static int64_t share_start(int64_t total, int64_t shares, int64_t number) {
    return total / shares * number + total % shares * number / shares;
}

/* Many ranges get ever shorter, so that the threads finish together. All but the last few end where
 * the kept block changes, which is then packed only once. So a range may be empty. */
static int64_t range_start(const blocking *plan, int64_t range) {
    int64_t blocks = plan->schedule.output_blocks, ranges = plan->schedule.ranges;
    if (ranges < 3 * (int64_t)plan->threads)
        return share_start(blocks, ranges, range);
    int64_t start =
        range + share_start(blocks - ranges, ranges * ranges, range * (2 * ranges - range));
    int64_t kept_for = plan->schedule.kept_for;
    return start < blocks - plan->threads * kept_for ? start / kept_for * kept_for : start;
}

static task_range range_of(const blocking *plan, int64_t number) {
    const block_schedule *schedule = &plan->schedule;
    int64_t range = number / schedule->parts, part = number % schedule->parts;
    int64_t first_output = range_start(plan, range);
    int64_t first_term = share_start(schedule->sum_blocks, schedule->parts, part);
    return (task_range){part, first_output, range_start(plan, range + 1) - first_output, first_term,
                        share_start(schedule->sum_blocks, schedule->parts, part + 1) - first_term};
}

static void run_task(const void *shared, int64_t number, void *scratch) {
    const sweep *self = shared;
    workspace *space = open_workspace(self, scratch);
    task_range task = range_of(self->plan, number);
    if (task.outputs == 0)
        return;
    block recent[3];
    locate_in_task(self, &task, 0, &recent[0]);
    for (int64_t i = 0, count = task.outputs * task.terms; i < count; i++) {
        if (self->progress && !progress_count(self->progress, 1))
            break;
        const block *before = i > 0 ? &recent[(i - 1) % 3] : NULL, *here = &recent[i % 3];
        block *next = i + 1 < count ? &recent[(i + 1) % 3] : NULL;
        if (next)
            locate_in_task(self, &task, i + 1, next);
        if (!before || before->short_modes != here->short_modes)
            reshape(self, here, space);
        bool completes_output = !self->partials && here->term == task.terms - 1;
        sweep_plan_traffic(self, before, here, next, completes_output, space);
        char *d = self->outbox_bytes > 0 ? space->outbox[0] : address(self, here, OPERAND_D);
        if (self->only_copies) {
            copy_box(&space->copies[OPERAND_A], address(self, here, OPERAND_A), d, space->spare,
                     &space->background);
        } else {
            compute_block(self, &task, here, before, d, space);
            if (self->plan->schedule.reloads_d ||
                (completes_output && self->plan->choice.packed[SIDE_D]))
                copy_box(&space->copies[OPERAND_D], space->pack[SIDE_D], d, space->spare,
                         &space->background);
        }
        if (completes_output && self->outbox_bytes > 0)
            sweep_post_outbox(address(self, here, OPERAND_D), space);
    }
    sweep_flush(space);
}

/* Adds up the parts of one output block, pairwise in a fixed order. */
static void join_parts(const void *shared, int64_t output, void *scratch) {
    const sweep *self = shared;
    const blocking *plan = self->plan;
    workspace *space = open_workspace(self, scratch);
    char *sum = partial_sum(self, output, 0);
    for (int64_t apart = 1; apart < plan->schedule.parts; apart *= 2)
        for (int64_t part = 0; part + apart < plan->schedule.parts; part += 2 * apart)
            blocking_kernels(plan)->add(partial_sum(self, output, part),
                                        partial_sum(self, output, part + apart),
                                        self->pack_bytes[SIDE_D]);
    block here;
    int64_t stride[SIDE_COUNT][PROBLEM_MAX_MODES];
    locate(self, output, 0, &here);
    lay_out(self, &here, space, stride);
    copy_box(&space->copies[OPERAND_D], sum, address(self, &here, OPERAND_D), space->spare,
             &space->background);
}

static brim_status run_split(sweep *self, workers_job *job) {
    const block_schedule *schedule = &self->plan->schedule;
    size_t bytes = (size_t)(schedule->output_blocks * schedule->parts * self->pack_bytes[SIDE_D]);
    self->partials = host_alloc_aligned(bytes);
    if (!self->partials)
        return BRIM_ERROR_OUT_OF_MEMORY;
    memset(self->partials, 0, bytes); /* the padding is added up too */
    brim_status status = workers_run(job);
    job->run = join_parts;
    job->task_count = schedule->output_blocks;
    if (status == BRIM_OK)
        status = workers_run(job);
    free(self->partials);
    return status;
}

static void keep_reporting(const void *shared) {
    progress_count(((const sweep *)shared)->progress, 0);
}

brim_status blocked_run(const solution *base, const run_arguments *arguments) {
    const blocking *plan = &((const blocked_solution *)base)->plan;
    const problem *p = &plan->p;
    void *const *data = arguments->data;
    sweep self = {
        .plan = plan,
        .data = {data[plan->swapped], data[!plan->swapped], data[OPERAND_C], data[OPERAND_D]},
        /* With no inputs the kernel's sum is -0, which leaves C as it is. A D of zeros is +0. */
        .alpha = p->input_count > 0 ? arguments->alpha : (brim_scalar){data[OPERAND_C] ? 1 : -1, 0},
        .beta = arguments->beta,
        .progress = arguments->progress};
    self.only_copies =
        plan->permutes && !data[OPERAND_C] && self.alpha.real == 1 && self.alpha.imag == 0;
    for (int mode = 0; mode < p->mode_count; mode++)
        self.count[mode] = ceil_div(p->modes[mode].extent, plan->choice.tile[mode]);
    for (int side = 0; side < SIDE_COUNT; side++)
        self.pack_bytes[side] = plan->choice.packed[side] ? blocking_pack_room(plan, side) : 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (p->type[operand] != p->compute)
            self.spare_bytes = max_i64(self.spare_bytes, self.pack_bytes[side_of(operand)]);
    /* Where D is not packed, this is 0. */
    if (plan->stays == SIDE_D &&
        plan->schedule.sum_blocks > plan->schedule.parts * 2 * BLOCKS_BETWEEN_CARRIES)
        self.total_bytes = self.pack_bytes[SIDE_D];
    /* Where D is read anyway, streaming it saves nothing. */
    self.streams = plan->choice.streams && !data[OPERAND_C];
    if (self.streams && (!plan->schedule.streams_from_kernel || self.only_copies ||
                         (uintptr_t)data[OPERAND_D] % CACHE_LINE))
        self.outbox_bytes = plan->schedule.outbox_bytes;
    workers_job job = {.run = run_task,
                       .shared = &self,
                       .task_count = plan->schedule.ranges * plan->schedule.parts,
                       .scratch_bytes = workspace_bytes(&self),
                       .threads = plan->threads,
                       .while_waiting = self.progress ? keep_reporting : NULL};
    if (self.progress)
        progress_expect(self.progress, plan->schedule.output_blocks * plan->schedule.sum_blocks);
    return plan->schedule.parts > 1 ? run_split(&self, &job) : workers_run(&job);
}
