/* Listing the cache lines that are prefetched and streamed out while a block is computed. */
#include "contract/cpu/run/state.h"
#include <math.h>

enum { FEW_RUNS = 64, LONG_RUN_BYTES = 2048 };

/* Queues the lines of one operand's block for prefetching, or with `only_ends` just the first and
 * last of each run. Returns how many calls of background_prefetch() that takes. */
static int64_t list_lines(const run_state *self, const block *wanted, int operand, bool only_ends,
                          thread_state *thread) {
    int side = side_of(operand);
    if (!self->data[operand] || !self->plan->misses_cache[side])
        return 0;
    block_span span;
    blocking_span(self->plan, side, wanted->extent, &span);
    int64_t first = (int64_t)(intptr_t)self->data[operand] + wanted->offset[operand] + span.start;
    int64_t starts = first, bytes = span.run_bytes, runs = (int64_t)span.run_count;
    for (int i = 0; i < span.runs.count; i++)
        starts |= span.runs.axes[i].stride[0];
    if (only_ends && (starts | bytes) % CACHE_LINE == 0)
        return 0;
    /* A few long runs are cut into pieces, so that each group is full. */
    int64_t pieces = 1;
    if (!only_ends && runs < FEW_RUNS && bytes >= LONG_RUN_BYTES) {
        pieces = PREFETCH_RUNS >> __builtin_ctzll((uint64_t)runs | PREFETCH_RUNS);
        bytes = round_up(ceil_div(bytes, pieces), CACHE_LINE);
    }
    prefetch_group *group = thread->groups + (thread->background.groups_end - thread->groups);
    int64_t groups = ceil_div(runs * pieces, PREFETCH_RUNS);
    if (groups > thread->groups + MOST_PREFETCH_GROUPS - group)
        return 0;
    int64_t *listed = thread->run_starts;
    for (int64_t i = 0; i < pieces; i++)
        listed[i] = first + i * bytes;
    int64_t count = loop_nest_extend_offsets(span.runs.axes, span.runs.count, 0, listed, pieces);
    for (; count % PREFETCH_RUNS; count++)
        listed[count] = listed[count - 1];
    int64_t last = starts % CACHE_LINE ? bytes - 1 : (bytes - 1) & -CACHE_LINE;
    int64_t spacing = only_ends ? max_i64(last, 1) : CACHE_LINE;
    for (int64_t i = 0; i < groups; i++) {
        for (int j = 0; j < PREFETCH_RUNS; j++)
            group[i].start[j] = listed[j * groups + i];
        group[i].spacing = spacing;
        group[i].last = last;
    }
    thread->background.groups_end += groups;
    return groups * (ceil_div(last, spacing) + 1);
}

/* Queues the next block's inputs, and D. A D in place is needed from the start of its block, so it
 * is prefetched a block ahead. A packed or streamed D is written at the end of its block, so it is
 * usually prefetched during that one. Of a streamed D, only the partial lines at the ends of runs
 * are read. */
static int64_t list_prefetches(const run_state *self, const block *here, const block *next,
                               bool completes_output, thread_state *thread) {
    const blocking *plan = self->plan;
    bool streams = self->streams;
    int64_t rounds = 0;
    bool unpacks_once =
        plan->choice.packed[SIDE_D] && !self->only_copies && !plan->schedule.reloads_d;
    bool writes_late = streams || (unpacks_once && !plan->schedule.prefetches_d_early);
    if (writes_late && completes_output)
        rounds += list_lines(self, here, OPERAND_D, streams, thread);
    static const int sides[] = {SIDE_D, SIDE_A, SIDE_B};
    for (int i = 0; next && plan->schedule.prefetches && i < SIDE_COUNT; i++) {
        int side = sides[i];
        if (!side_differs(plan, side, next, here) || (side == SIDE_B && plan->schedule.spreads_b))
            continue;
        if (side != SIDE_D || !writes_late)
            rounds += list_lines(self, next, operand_of(side), false, thread);
        if (side == SIDE_D && next->term == 0 && problem_is_like_output(&plan->p, OPERAND_C) &&
            (writes_late || self->data[OPERAND_C] != self->data[OPERAND_D]))
            rounds += list_lines(self, next, OPERAND_C, false, thread);
    }
    return rounds;
}

static double fullness(const blocking *plan, const block *here) {
    double share = 1;
    for (uint64_t modes = here->short_modes; modes; modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        share *= (double)here->extent[mode] / (double)plan->choice.extent[mode];
    }
    return share;
}

void background_start_block(const run_state *self, const block *before, const block *here,
                            const block *next, bool completes_output, thread_state *thread) {
    background_io *background = &thread->background;
    if (!before) {
        thread->pace[0] = thread->pace[1] = self->plan->schedule.block_cycles * 0.7;
    } else if (background->groups_end > thread->groups || background->write_count > 0) {
        thread->pace[1] = thread->pace[0];
        thread->pace[0] = (double)background->cycles / fullness(self->plan, before);
    }
    background->cycles = background->prefetch_offset = 0;
    background->group = background->groups_end = thread->groups;
    background->write_count -= background->written;
    background->written = 0;
    int64_t rounds = list_prefetches(self, here, next, completes_output, thread);
    /* Go by the faster of the last two blocks: one that repacked the stationary side is no
     * guide. */
    double cycles = fmin(thread->pace[0], thread->pace[1]) * fullness(self->plan, here);
    background->prefetch_due = rounds > 0 ? 0 : INT64_MAX;
    background->prefetch_interval = (int64_t)(cycles / (double)max_i64(rounds, 1));
    background_pace_writes(background, cycles);
}

void write_buffer_lay_out(const run_state *self, const block *here, int64_t *stride,
                          thread_state *thread) {
    const blocking *plan = self->plan;
    const mode_sequence *order = &plan->by_stride[SIDE_D];
    blocking_write_buffer_layout(plan, here->extent, stride);
    thread->buffered_runs.count = 0;
    loop_nest_append(&thread->buffered_runs, (axis){type_size(plan->p.type[OPERAND_D]), {1, 1}});
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        loop_nest_append(
            &thread->buffered_runs,
            (axis){here->extent[mode], {stride[mode], byte_stride(&plan->p, mode, OPERAND_D)}});
    }
}

void write_buffer_submit(char *d, thread_state *thread) {
    char *full = thread->write_buffer[0];
    copy_in_background(&thread->buffered_runs, full, d, thread->runs, &thread->background);
    thread->write_buffer[0] = thread->write_buffer[1];
    thread->write_buffer[1] = full;
}
