/* Lists the cache lines of each stream's tile, which are prefetched during the tile before it. */
#include "chain/cpu/solution.h"

#include "base/error.h"
#include "base/memory.h"

enum { MOST_RUNS = 8192, SHORTEST_CUT_RUN_BYTES = 1024 };

static brim_status list_lines(const cpu_chain *self, const stream *own, stream_lines *out) {
    stream_span span = stream_span_of(self->survey, own, &self->tiling);
    if (span.runs > MOST_RUNS)
        return BRIM_OK;
    /* Long runs are cut into pieces until they fill whole groups. */
    int64_t runs = (int64_t)span.runs, pieces = 1, bytes = span.run_bytes;
    for (; runs * pieces % PREFETCH_RUNS && bytes >= SHORTEST_CUT_RUN_BYTES; pieces *= 2)
        bytes = round_up(ceil_div(bytes, 2), CACHE_LINE);
    int64_t groups = ceil_div(runs * pieces, PREFETCH_RUNS);
    int64_t *starts = host_calloc((size_t)(runs * pieces), sizeof *starts);
    if (!starts || !(out->groups = host_calloc((size_t)groups, sizeof *out->groups))) {
        free(starts);
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    starts[0] = span.start;
    int64_t count = loop_nest_extend_offsets(&(axis){pieces, {bytes}}, 1, 0, starts, 1);
    for (int i = span.first_outer_mode; i < own->count; i++) {
        axis next = {self->tiling.width[own->modes[i].class], {abs_i64(own->modes[i].stride)}};
        count = loop_nest_extend_offsets(&next, 1, 0, starts, count);
    }
    for (int64_t i = 0; i < groups; i++) {
        out->groups[i] = (prefetch_group){.spacing = CACHE_LINE, .last = bytes - 1};
        for (int j = 0; j < PREFETCH_RUNS; j++)
            out->groups[i].start[j] = starts[min_i64(j * groups + i, count - 1)];
    }
    free(starts);
    out->group_count = groups;
    out->rounds = groups * (ceil_div(bytes - 1, CACHE_LINE) + 1);
    return BRIM_OK;
}

brim_status cpu_chain_list_lines(cpu_chain *self) {
    const chain_survey *survey = self->survey;
    chain_schedule *schedule = &self->schedule;
    if (!(schedule->lines = host_calloc((size_t)survey->stream_count, sizeof *schedule->lines)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (!self->tiling.prefetches)
        return BRIM_OK;
    for (int i = 0; i < survey->stream_count; i++) {
        const stream *own = &survey->streams[i];
        if ((i == CHAIN_ADDEND && self->p.addend != ADDEND_APART) ||
            stream_level(own, &self->tiling) == self->tiling.loop_count ||
            stream_is_repeat(survey, i, &self->tiling))
            continue;
        TRY(list_lines(self, own, &schedule->lines[i]));
        schedule->group_count += schedule->lines[i].group_count;
    }
    self->base.host_bytes += (size_t)schedule->group_count * sizeof(prefetch_group);
    return BRIM_OK;
}
