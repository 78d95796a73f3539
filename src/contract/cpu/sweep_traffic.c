/* Listing the cache lines that a block fetches and writes in the background. */
#include "contract/cpu/strategies.h"
#include "contract/cpu/sweep.h"

#include <math.h>

static void list_lines(const sweep *self, const block *wanted, int operand, bool only_ends,
                       workspace *space) {
    int side = side_of(operand);
    if (!self->data[operand] || !blocking_misses_cache(self->plan, side))
        return;
    block_reach reach;
    blocking_reach(self->plan, side, wanted->extent, &reach);
    int64_t first = (int64_t)(intptr_t)self->data[operand] + wanted->offset[operand] + reach.start;
    uint64_t starts = (uint64_t)first;
    for (int i = 0; i < reach.runs.count; i++)
        starts |= (uint64_t)reach.runs.axes[i].stride[0];
    int64_t in_run = ceil_div(reach.run_bytes, CACHE_LINE) + (starts % CACHE_LINE != 0);
    if (only_ends)
        in_run = (starts | (uint64_t)reach.run_bytes) % CACHE_LINE ? 2 : 0;
    int64_t listed = space->background.fetch_count;
    if (in_run == 0 ||
        (double)in_run * reach.run_count > (double)(self->line_capacity - FETCH_STREAMS - listed))
        return;
    int64_t *lines = space->lines + listed;
    lines[0] = first;
    box_extend_offsets(&(axis){in_run, {CACHE_LINE}}, 1, 0, lines, 1);
    lines[in_run - 1] = first + reach.run_bytes - 1;
    space->background.fetch_count +=
        box_extend_offsets(reach.runs.axes, reach.runs.count, 0, lines, in_run);
}

/* A kernel that writes to D itself needs it from the start. Otherwise D is written at the end of
 * its own block, and of a streamed one only the lines at the runs' ends are read. */
static void list_fetches(const sweep *self, const block *here, const block *next,
                         bool completes_output, workspace *space) {
    const blocking *plan = self->plan;
    bool streams = self->streams;
    bool writes_late = streams || (plan->choice.packed[SIDE_D] && !self->only_copies);
    if (writes_late && completes_output)
        list_lines(self, here, OPERAND_D, streams, space);
    for (int side = 0; next && plan->schedule.fetches && side < SIDE_COUNT; side++) {
        if (!side_differs(plan, side, next, here) || (side == SIDE_B && plan->schedule.spreads_b))
            continue;
        if (side != SIDE_D || !writes_late)
            list_lines(self, next, operand_of(side), false, space);
        if (side == SIDE_D && next->term == 0 && c_is_like_d(&plan->p) &&
            (writes_late || self->data[OPERAND_C] != self->data[OPERAND_D]))
            list_lines(self, next, OPERAND_C, false, space);
    }
    while (space->background.fetch_count % FETCH_STREAMS)
        space->lines[space->background.fetch_count++] = space->lines[0];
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
    } else if (background->fetch_count + background->write_count > 0) {
        space->pace[1] = space->pace[0];
        space->pace[0] = (double)background->cycles / fullness(self->plan, before);
    }
    background->cycles = background->fetch_count = background->fetched = 0;
    background->write_count -= background->written;
    background->written = 0;
    list_fetches(self, here, next, completes_output, space);
    /* The shorter one, since a block that repacks a kept operand is no guide. */
    double cycles = fmin(space->pace[0], space->pace[1]) * fullness(self->plan, here);
    background->fetch_rate = rate(background->fetch_count, cycles);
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
