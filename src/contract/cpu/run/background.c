/* Listing the runs of cache lines that a block fetches and writes in the background. */
#include "contract/cpu/run/state.h"
#include "contract/cpu/strategies.h"

#include <math.h>

enum { FEW_RUNS = 64, LONG_RUN_BYTES = 2048 };

/* Returns how many turns it takes to fetch them. */
static int64_t list_lines(const sweep *self, const block *wanted, int operand, bool only_ends,
                          workspace *space) {
    int side = side_of(operand);
    if (!self->data[operand] || !self->plan->misses_cache[side])
        return 0;
    block_reach reach;
    blocking_reach(self->plan, side, wanted->extent, &reach);
    int64_t first = (int64_t)(intptr_t)self->data[operand] + wanted->offset[operand] + reach.start;
    int64_t starts = first, bytes = reach.run_bytes, runs = (int64_t)reach.run_count;
    for (int i = 0; i < reach.runs.count; i++)
        starts |= reach.runs.axes[i].stride[0];
    if (only_ends && (starts | bytes) % CACHE_LINE == 0)
        return 0;
    /* A few long runs are cut up, to fill their groups. */
    int64_t pieces = 1;
    if (!only_ends && runs < FEW_RUNS && bytes >= LONG_RUN_BYTES) {
        pieces = FETCH_STREAMS >> __builtin_ctzll((uint64_t)runs | FETCH_STREAMS);
        bytes = round_up(ceil_div(bytes, pieces), CACHE_LINE);
    }
    fetch_group *group = space->groups + (space->background.groups_end - space->groups);
    int64_t groups = ceil_div(runs * pieces, FETCH_STREAMS);
    if (groups > space->groups + MOST_FETCH_GROUPS - group)
        return 0;
    int64_t *listed = space->run_starts;
    for (int64_t i = 0; i < pieces; i++)
        listed[i] = first + i * bytes;
    int64_t count = box_extend_offsets(reach.runs.axes, reach.runs.count, 0, listed, pieces);
    for (; count % FETCH_STREAMS; count++)
        listed[count] = listed[count - 1];
    int64_t last = starts % CACHE_LINE ? bytes - 1 : (bytes - 1) & -CACHE_LINE;
    int64_t spacing = only_ends ? max_i64(last, 1) : CACHE_LINE;
    for (int64_t i = 0; i < groups; i++) {
        for (int j = 0; j < FETCH_STREAMS; j++)
            group[i].start[j] = listed[j * groups + i];
        group[i].step = spacing;
        group[i].last = last;
    }
    space->background.groups_end += groups;
    return groups * (ceil_div(last, spacing) + 1);
}

/* A kernel that writes to D itself needs it from the start. Otherwise D is written at the end of
 * its own block, and of a streamed one only the lines at the runs' ends are read. */
static int64_t list_fetches(const sweep *self, const block *here, const block *next,
                            bool completes_output, workspace *space) {
    const blocking *plan = self->plan;
    bool streams = self->streams;
    int64_t turns = 0;
    bool writes_late =
        streams || (plan->choice.packed[SIDE_D] && !self->only_copies && !plan->schedule.reloads_d);
    if (writes_late && completes_output)
        turns += list_lines(self, here, OPERAND_D, streams, space);
    for (int side = 0; next && plan->schedule.fetches && side < SIDE_COUNT; side++) {
        if (!side_differs(plan, side, next, here) || (side == SIDE_B && plan->schedule.spreads_b))
            continue;
        if (side != SIDE_D || !writes_late)
            turns += list_lines(self, next, operand_of(side), false, space);
        if (side == SIDE_D && next->term == 0 && c_is_like_d(&plan->p) &&
            (writes_late || self->data[OPERAND_C] != self->data[OPERAND_D]))
            turns += list_lines(self, next, OPERAND_C, false, space);
    }
    return turns;
}

static double fullness(const blocking *plan, const block *here) {
    double share = 1;
    for (uint64_t modes = here->short_modes; modes; modes &= modes - 1) {
        int mode = __builtin_ctzll(modes);
        share *= (double)here->extent[mode] / (double)plan->choice.tile[mode];
    }
    return share;
}

static int64_t rate(int64_t lines, double cycles) {
    return (int64_t)((double)(lines << RATE_FRACTION_BITS) / (cycles + 1)) + 1;
}

void sweep_plan_traffic(const sweep *self, const block *before, const block *here,
                        const block *next, bool completes_output, workspace *space) {
    traffic *background = &space->background;
    if (!before) {
        space->pace[0] = space->pace[1] = self->plan->schedule.block_cycles * 0.7;
    } else if (background->groups_end > space->groups || background->write_count > 0) {
        space->pace[1] = space->pace[0];
        space->pace[0] = (double)background->cycles / fullness(self->plan, before);
    }
    background->cycles = background->fetch_offset = 0;
    background->group = background->groups_end = space->groups;
    background->write_count -= background->written;
    background->written = 0;
    int64_t turns = list_fetches(self, here, next, completes_output, space);
    /* The shorter one, since a block that repacks a kept operand is no guide. */
    double cycles = fmin(space->pace[0], space->pace[1]) * fullness(self->plan, here);
    background->fetch_due = turns > 0 ? 0 : INT64_MAX;
    background->fetch_interval = (int64_t)(cycles / (double)max_i64(turns, 1));
    background->write_rate = rate(background->write_count, cycles);
}

void sweep_shape_outbox(const sweep *self, const block *here, int64_t *stride, workspace *space) {
    const blocking *plan = self->plan;
    const mode_order *order = &plan->by_stride[SIDE_D];
    blocking_outbox_layout(plan, here->extent, stride);
    space->outbox_runs.count = 0;
    box_append(&space->outbox_runs, (axis){type_size(plan->p.type[OPERAND_D]), {1, 1}});
    for (int i = 0; i < order->count; i++) {
        int mode = order->mode[i];
        box_append(
            &space->outbox_runs,
            (axis){here->extent[mode], {stride[mode], byte_stride(&plan->p, mode, OPERAND_D)}});
    }
}

void sweep_post_outbox(char *d, workspace *space) {
    traffic *background = &space->background;
    traffic_write_until(background, background->write_count);
    background->write_count = background->written = 0;
    background->run = (line_run){0};
    background->next_run = space->runs;

    box *runs = &space->outbox_runs;
    char *full = space->outbox[0];
    int64_t index[PROBLEM_MAX_MODES] = {0}, offset[SIDE_COUNT] = {0}, bytes = runs->axes[0].extent;
    line_run *listed = space->runs;
    runs->axes[0].extent = 1;
    do {
        const char *from = full + offset[SIDE_FROM];
        char *to = d + offset[SIDE_TO];
        int64_t head = min_i64((int64_t)(-(uintptr_t)to % CACHE_LINE), bytes);
        int64_t lines = (bytes - head) / CACHE_LINE, tail = head + lines * CACHE_LINE;
        if (head > 0)
            memcpy(to, from, (size_t)head);
        if (tail < bytes)
            memcpy(to + tail, from + tail, (size_t)(bytes - tail));
        if (lines > 0)
            *listed++ = (line_run){from + head, to + head, to + tail};
        background->write_count += lines;
    } while (box_advance(runs, index, offset));
    runs->axes[0].extent = bytes;
    space->outbox[0] = space->outbox[1];
    space->outbox[1] = full;
}

void sweep_flush(workspace *space) {
    traffic_write_until(&space->background, space->background.write_count);
    stream_fence();
}
