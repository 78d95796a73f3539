/* Running a blocking. For each of its blocks, a task packs the sides that have changed, runs the
 * kernel, and meanwhile prefetches the next block. The result does not depend on which thread runs
 * a task. */
#include "base/error.h"
#include "base/memory.h"
#include "base/workers.h"
#include "contract/cpu/blocked.h"
#include "contract/cpu/run/state.h"

#include <string.h>

enum { BLOCKS_BETWEEN_CARRIES = 16 };

static thread_state *open_thread_state(const run_state *self, void *scratch) {
    thread_state *thread = scratch;
    thread->background = (background_io){.prefetches_to_l2 = self->plan->schedule.prefetches_to_l2,
                                         .prefetch_due = INT64_MAX};
    thread->cleared = thread->tables.reads_padding = false;
    char *next = (char *)(thread + 1);
    for (int side = 0; side < SIDE_COUNT; side++) {
        thread->pack[side] = next;
        next += self->pack_bytes[side];
    }
    thread->total = next;
    next += self->total_bytes;
    thread->write_buffer[0] = next;
    thread->write_buffer[1] = next + self->write_buffer_bytes;
    thread->conversion_buffer = next + 2 * self->write_buffer_bytes;
    return thread;
}

static size_t thread_state_bytes(const run_state *self) {
    int64_t bytes = self->total_bytes + 2 * self->write_buffer_bytes + self->conversion_bytes;
    for (int side = 0; side < SIDE_COUNT; side++)
        bytes += self->pack_bytes[side];
    return sizeof(thread_state) + (size_t)bytes;
}

static void locate(const run_state *self, int64_t output, int64_t term, block *found) {
    const blocking *plan = self->plan;
    found->output = output;
    found->term = term;
    found->short_modes = 0;
    memset(found->offset, 0, sizeof found->offset);
    for (int i = 0; i < plan->of_blocks.count; i++) {
        int mode = plan->of_blocks.mode[i];
        const problem_mode *own = &plan->p.modes[mode];
        int64_t in_block = plan->choice.extent[mode],
                *number = own->role == MODE_K ? &term : &output;
        found->extent[mode] = in_block;
        if (self->count[mode] == 1)
            continue;
        int64_t start = *number % self->count[mode] * in_block;
        *number /= self->count[mode];
        if (own->extent - start < in_block) {
            found->extent[mode] = own->extent - start;
            found->short_modes |= UINT64_C(1) << mode;
        }
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            found->offset[operand] += start * byte_stride(&plan->p, mode, operand);
    }
}

static copy_request *new_copy(thread_state *thread, int operand) {
    thread->copies[operand].phase_count = 0;
    return &thread->copies[operand].request;
}

static void copy_block(thread_state *thread, int operand, const char *from, char *to) {
    block_copy *copy = &thread->copies[operand];
    if (copy->phase_count == 0)
        copy->phase_count = copy_prepare(&copy->request, copy->phases);
    if (copy->phase_count == 2) {
        copy_run(&copy->phases[0], from, thread->conversion_buffer, &thread->background);
        from = thread->conversion_buffer;
    }
    copy_run(&copy->phases[copy->phase_count - 1], from, to, &thread->background);
}

/* Describes the copies for a block's extents, and gives the strides that the kernel will see. */
static void lay_out(const run_state *self, const block *here, thread_state *thread,
                    int64_t stride[SIDE_COUNT][PROBLEM_MAX_MODES]) {
    const blocking *plan = self->plan;
    for (int side = 0; side < SIDE_COUNT; side++) {
        int operand = operand_of(side);
        int64_t packed[PROBLEM_MAX_MODES] = {0};
        for (int mode = 0; mode < plan->p.mode_count; mode++)
            stride[side][mode] = byte_stride(&plan->p, mode, operand);
        if (side == SIDE_D && self->write_buffer_bytes > 0)
            write_buffer_lay_out(self, here, stride[side], thread);
        if (!plan->choice.packed[side] || self->only_copies)
            continue;
        blocking_pack_layout(plan, side, here->extent, packed);
        blocking_copy(plan, operand, here->extent, stride[side], packed, new_copy(thread, operand));
        if (side == SIDE_D && (self->data[OPERAND_C] || plan->schedule.reloads_d))
            blocking_copy(plan, OPERAND_C, here->extent, NULL, packed, new_copy(thread, OPERAND_C));
        memcpy(stride[side], packed, (size_t)plan->p.mode_count * sizeof *packed);
    }
}

/* Rebuilds the copies and the tables, for a block whose extents differ from the last one's. */
static void reshape(const run_state *self, const block *here, thread_state *thread) {
    const blocking *plan = self->plan;
    int64_t stride[SIDE_COUNT][PROBLEM_MAX_MODES];
    lay_out(self, here, thread, stride);
    if (self->only_copies) {
        blocking_direct_copy(plan, here->extent, stride[SIDE_D], new_copy(thread, OPERAND_A));
        return;
    }
    block_loops loops;
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        loops.role[role].count = 0;
    for (int i = 0; i < plan->in_tables.count; i++) {
        int mode = plan->in_tables.mode[i];
        loop_nest_append(
            &loops.role[plan->p.modes[mode].role],
            (axis){here->extent[mode],
                   {stride[SIDE_A][mode], stride[SIDE_B][mode], stride[SIDE_D][mode]}});
    }
    plan->method->tabulate(plan, &loops, &thread->tables);
}

static char *partial_sum(const run_state *self, int64_t output, int64_t part) {
    return self->partials + (output * self->plan->schedule.parts + part) * self->pack_bytes[SIDE_D];
}

static char *address(const run_state *self, const block *here, int operand) {
    return self->data[operand] ? self->data[operand] + here->offset[operand] : NULL;
}

static const char *input_block(const run_state *self, int side, const block *here,
                               const block *before, thread_state *thread) {
    if (!self->plan->choice.packed[side])
        return address(self, here, side);
    /* The kernel multiplies the padding too, where stray bits might be subnormal, and slow. */
    bool clears = side == SIDE_A && thread->tables.reads_padding && !thread->cleared;
    if (clears) {
        memset(thread->pack[side], 0, (size_t)self->pack_bytes[side]);
        thread->cleared = true;
    }
    if (clears || side_differs(self->plan, side, here, before))
        copy_block(thread, side, address(self, here, side), thread->pack[side]);
    return thread->pack[side];
}

/* A task's blocks: ranges of D's and of the sum's. */
typedef struct task_range {
    int64_t part, first_output, outputs, first_term, terms;
} task_range;

/* Called after each block of a long sum. Every few blocks it moves the running sum into a
 * compensated total, so that the error does not grow with the number of blocks. */
static void carry(const run_state *self, const task_range *task, const block *here, char *running,
                  thread_state *thread) {
    const arithmetic_kernels *kernels = blocking_kernels(self->plan);
    int64_t done = here->term - task->first_term + 1;
    if (done == task->terms)
        kernels->add(running, thread->total, self->total_bytes);
    else if (done % BLOCKS_BETWEEN_CARRIES == 0)
        kernels->carry(thread->total, running, self->total_bytes);
}

static void compute_block(const run_state *self, const task_range *task, const block *here,
                          const block *before, char *d, thread_state *thread) {
    const blocking *plan = self->plan;
    kernel_operands operands = {.a = input_block(self, SIDE_A, here, before, thread),
                                .b = input_block(self, SIDE_B, here, before, thread),
                                .c = here->term == 0 ? address(self, here, OPERAND_C) : NULL,
                                .d = d,
                                .alpha = self->alpha,
                                .beta = self->beta,
                                .is_complex = type_is_complex(plan->p.compute),
                                .conjugate_a = plan->p.conjugate[OPERAND_A],
                                .conjugate_b = plan->p.conjugate[OPERAND_B],
                                .streams = self->streams && self->write_buffer_bytes == 0};
    if (plan->schedule.reloads_d && here->term > 0)
        operands.c = d;
    if (plan->choice.packed[SIDE_D]) {
        operands.d =
            self->partials ? partial_sum(self, here->output, task->part) : thread->pack[SIDE_D];
        if (self->total_bytes > 0 && here->term == task->first_term) {
            memset(thread->total, 0, (size_t)self->total_bytes);
            memset(operands.d, 0, (size_t)self->total_bytes); /* the padding is added up too */
        }
        if (operands.c) {
            copy_block(thread, OPERAND_C, operands.c, operands.d);
            operands.c = operands.d;
        }
    }
    if (here->term > task->first_term) {
        operands.c = operands.d;
        operands.beta = (brim_scalar){1, 0};
    }
    plan->method->kernel(blocking_kernels(plan))(&thread->tables, &operands, &thread->background);
    if (self->total_bytes > 0)
        carry(self, task, here, operands.d, thread);
}

static void locate_in_task(const run_state *self, const task_range *task, int64_t number,
                           block *found) {
    if (self->plan->stationary == SIDE_D)
        locate(self, task->first_output + number / task->terms,
               task->first_term + number % task->terms, found);
    else
        locate(self, task->first_output + number % task->outputs,
               task->first_term + number / task->outputs, found);
}

static int64_t share_start(int64_t total, int64_t shares, int64_t number) {
    return total / shares * number + total % shares * number / shares;
}

/* The first output block of a range. When there are many ranges they get ever shorter, so that the
 * threads finish together. All but the last few start where the stationary block changes, so that
 * it is packed only once. A range may therefore be empty. */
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
    const run_state *self = shared;
    thread_state *thread = open_thread_state(self, scratch);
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
            reshape(self, here, thread);
        bool completes_output = !self->partials && here->term == task.terms - 1;
        background_start_block(self, before, here, next, completes_output, thread);
        char *d =
            self->write_buffer_bytes > 0 ? thread->write_buffer[0] : address(self, here, OPERAND_D);
        if (self->only_copies) {
            copy_block(thread, OPERAND_A, address(self, here, OPERAND_A), d);
        } else {
            compute_block(self, &task, here, before, d, thread);
            if (self->plan->schedule.reloads_d ||
                (completes_output && self->plan->choice.packed[SIDE_D]))
                copy_block(thread, OPERAND_D, thread->pack[SIDE_D], d);
        }
        if (completes_output && self->write_buffer_bytes > 0)
            write_buffer_submit(address(self, here, OPERAND_D), thread);
    }
    background_finish(&thread->background);
}

/* Adds up the parts of one output block, pairwise in a fixed order. */
static void join_parts(const void *shared, int64_t output, void *scratch) {
    const run_state *self = shared;
    const blocking *plan = self->plan;
    thread_state *thread = open_thread_state(self, scratch);
    char *sum = partial_sum(self, output, 0);
    for (int64_t apart = 1; apart < plan->schedule.parts; apart *= 2)
        for (int64_t part = 0; part + apart < plan->schedule.parts; part += 2 * apart)
            blocking_kernels(plan)->add(partial_sum(self, output, part),
                                        partial_sum(self, output, part + apart),
                                        self->pack_bytes[SIDE_D]);
    block here;
    int64_t stride[SIDE_COUNT][PROBLEM_MAX_MODES];
    locate(self, output, 0, &here);
    lay_out(self, &here, thread, stride);
    copy_block(thread, OPERAND_D, sum, address(self, &here, OPERAND_D));
}

static brim_status run_split(run_state *self, workers_job *job) {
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
    progress_count(((const run_state *)shared)->progress, 0);
}

brim_status blocked_run(const solution *base, const run_arguments *arguments) {
    const blocking *plan = &((const blocked_solution *)base)->plan;
    const problem *p = &plan->p;
    void *const *data = arguments->data;
    run_state self = {
        .plan = plan,
        .data = {data[plan->swapped], data[!plan->swapped], data[OPERAND_C], data[OPERAND_D]},
        /* With no inputs the kernel's sum is -0. Times 1, it leaves beta * C exactly as it is, and
         * times -1 it gives the +0 that D gets when there is no C. */
        .alpha = p->input_count > 0 ? arguments->alpha : (brim_scalar){data[OPERAND_C] ? 1 : -1, 0},
        .beta = arguments->beta,
        .progress = arguments->progress};
    self.only_copies =
        plan->permutes && !data[OPERAND_C] && self.alpha.real == 1 && self.alpha.imag == 0;
    for (int mode = 0; mode < p->mode_count; mode++)
        self.count[mode] = ceil_div(p->modes[mode].extent, plan->choice.extent[mode]);
    for (int side = 0; side < SIDE_COUNT; side++)
        self.pack_bytes[side] = plan->choice.packed[side] ? blocking_pack_capacity(plan, side) : 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (p->type[operand] != p->compute)
            self.conversion_bytes =
                max_i64(self.conversion_bytes, self.pack_bytes[side_of(operand)]);
    /* A long sum into a stationary, packed D gets a compensated total. */
    if (plan->stationary == SIDE_D &&
        plan->schedule.sum_blocks > plan->schedule.parts * 2 * BLOCKS_BETWEEN_CARRIES)
        self.total_bytes = self.pack_bytes[SIDE_D];
    /* With a C, D's lines are usually read anyway, so streaming would save nothing. */
    self.streams = plan->choice.streams && !data[OPERAND_C];
    if (self.streams && (!plan->schedule.streams_from_kernel || self.only_copies ||
                         (uintptr_t)data[OPERAND_D] % CACHE_LINE))
        self.write_buffer_bytes = plan->schedule.write_buffer_bytes;
    workers_job job = {.run = run_task,
                       .shared = &self,
                       .task_count = plan->schedule.ranges * plan->schedule.parts,
                       .scratch_bytes = thread_state_bytes(&self),
                       .threads = plan->threads,
                       .while_waiting = self.progress ? keep_reporting : NULL};
    if (self.progress)
        progress_expect(self.progress, plan->schedule.output_blocks * plan->schedule.sum_blocks);
    return plan->schedule.parts > 1 ? run_split(&self, &job) : workers_run(&job);
}
