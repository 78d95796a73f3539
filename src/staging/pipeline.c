/* Runs a tiling. While one tile computes, the calling thread uploads the next one's operands, and
 * downloads the last finished part of D. It waits for the tile before those two, after which that
 * tile's slots can be filled again. */
#include "base/error.h"
#include "pool/arena.h"
#include "staging/budget.h"
#include "staging/channel.h"
#include "staging/staging.h"
#include "tensor/type.h"

/* Where one tile's operands are. */
typedef struct position {
    unsigned shape;
    int64_t term; /* among the tiles that add to its part of D */
    bool starts_output, ends_output;
    bool is_new[OPERAND_COUNT]; /* no earlier tile has left it in its slot */
    char *at_home[OPERAND_COUNT], *on_device[OPERAND_COUNT];
} position;

typedef struct pipeline {
    const staging *plan;
    const run_arguments *arguments;
    brim_stream *computing;
    brim_stream *uploads, *downloads; /* our own, or NULL where nothing could overlap */
    channel channels[OPERAND_COUNT];
    void *block;
    char *slots[OPERAND_COUNT], *sums;
    brim_event *arrived[OPERAND_COUNT];
    struct flight {
        position position;
        brim_event *computed;
    } flights[TILES_IN_FLIGHT];
} pipeline;

static char *origin_of(const pipeline *self, int operand) {
    char *given = self->arguments->data[operand];
    return given ? given + self->plan->shift[operand] : NULL;
}

static void locate_operand(const pipeline *self, const int64_t *index, int operand, position *at) {
    const problem *p = &self->plan->p;
    const tiling *cuts = &self->plan->tiling;
    const tile_slots *slots = &cuts->slots[operand];
    int64_t offset = 0, load = 0, loads = 1;
    at->is_new[operand] = true;
    for (int i = 0; i < cuts->loop_count; i++) {
        int mode = cuts->loops[i];
        int64_t stride = p->modes[mode].stride[operand];
        offset += index[i] * cuts->tile[mode] * stride;
        if (stride || i >= slots->depth) {
            load += index[i] * loads;
            loads *= cuts->count[mode];
        } else if (index[i] > 0) {
            at->is_new[operand] = false;
        }
    }
    at->on_device[operand] = at->at_home[operand] =
        origin_of(self, operand) + offset * type_size(p->type[operand]);
    if (slots->count > 0)
        at->on_device[operand] =
            self->slots[operand] + (size_t)(load % slots->count) * (size_t)slots->bytes;
}

static position locate(const pipeline *self, int64_t number) {
    const tiling *cuts = &self->plan->tiling;
    position at = {.term = number % cuts->terms,
                   .starts_output = number % cuts->terms == 0,
                   .ends_output = (number + 1) % cuts->terms == 0};
    int64_t index[PROBLEM_MAX_MODES];
    for (int i = 0; i < cuts->loop_count; i++) {
        int mode = cuts->loops[i];
        const problem_mode *own = &self->plan->p.modes[mode];
        index[i] = number % cuts->count[mode];
        number /= cuts->count[mode];
        if (own->extent - index[i] * cuts->tile[mode] < cuts->tile[mode])
            at.shape |= 1u << own->role;
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (self->arguments->data[operand])
            locate_operand(self, index, operand, &at);
    if (self->plan->addend_shares_slots)
        at.on_device[OPERAND_C] = at.on_device[OPERAND_D];
    return at;
}

static brim_status find_pinned(const pipeline *self, int operand, bool *pinned) {
    footprint reach;
    problem_footprint(&self->plan->p, operand, &reach);
    return range_is_pinned(self->plan->device, origin_of(self, operand) + reach.low,
                           (size_t)(reach.high - reach.low), pinned);
}

static brim_status open_channel(pipeline *self, int operand) {
    const staging *plan = self->plan;
    channel *own = &self->channels[operand];
    own->home_stream = stream_on_device(self->arguments->stream, plan->home[operand]);
    own->copy_stream = own->home_stream;
    if (device_is_gpu(plan->device)) {
        brim_stream *ours = operand == OPERAND_D ? self->downloads : self->uploads;
        own->copy_stream = ours ? ours : self->computing;
    }
    /* Another GPU's work may still be using the operand. */
    if (device_is_gpu(plan->home[operand]))
        TRY(brim_stream_synchronize(own->home_stream));
    else
        TRY(find_pinned(self, operand, &own->pinned));
    for (unsigned shape = 0; shape < TILING_MAX_SHAPES; shape++)
        if (transfer_chunk_bytes(staging_transfer(plan, operand, shape)) > own->buffer_bytes)
            own->buffer_bytes = transfer_chunk_bytes(staging_transfer(plan, operand, shape));
    for (unsigned shape = 0; shape < TILING_MAX_SHAPES; shape++)
        TRY(channel_reserve(own, staging_transfer(plan, operand, shape)));
    return BRIM_OK;
}

/* Every operand's slots start on the alignment of their size, so the larger ones come first. */
static void place_slots(pipeline *self) {
    const tiling *cuts = &self->plan->tiling;
    char *next = self->block;
    for (int round = 1; round >= 0; round--) {
        for (int operand = 0; operand <= OPERAND_COUNT; operand++) {
            bool is_sums = operand == OPERAND_COUNT;
            size_t bytes = (size_t)(is_sums ? cuts->sums_bytes : cuts->slots[operand].bytes);
            if ((bytes % 256 == 0) != round)
                continue;
            *(is_sums ? &self->sums : &self->slots[operand]) = next;
            next += bytes * (size_t)(is_sums ? 1 : cuts->slots[operand].count);
        }
    }
}

/* It comes before any work, so that a lack of memory leaves D as it was. */
static brim_status open_pipeline(pipeline *self) {
    const staging *plan = self->plan;
    TRY(scratch_alloc(self->computing, (size_t)plan->tiling.bytes, &self->block));
    place_slots(self);
    /* Earlier work may still be writing a host operand, or using the block. */
    TRY(brim_stream_synchronize(self->arguments->stream));
    if (plan->tiling.tiles > 1 && device_is_gpu(plan->device)) {
        TRY(brim_stream_create(plan->device, &self->uploads));
        TRY(brim_stream_create(plan->device, &self->downloads));
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (plan->home[operand])
            TRY(open_channel(self, operand));
    return BRIM_OK;
}

static brim_status upload(pipeline *self, int operand, const position *at) {
    if (!self->plan->home[operand] || !at->is_new[operand])
        return BRIM_OK;
    channel *own = &self->channels[operand];
    const transfer *way = staging_transfer(self->plan, operand, at->shape);
    TRY(channel_upload(own, way, at->on_device[operand], at->at_home[operand]));
    device_count_copy(self->plan->device, self->plan->home[operand], way->bytes);
    if (own->copy_stream == self->computing)
        return BRIM_OK;
    TRY(mark_stream(&self->arrived[operand], own->copy_stream));
    return brim_stream_wait(self->computing, self->arrived[operand]);
}

static brim_status compute(const pipeline *self, const position *at) {
    const tiling *cuts = &self->plan->tiling;
    const tile_shape *shape = &self->plan->shapes[at->shape];
    run_arguments whole = *self->arguments;
    whole.stream = self->computing;
    if (cuts->tiles > 1)
        whole.progress = NULL;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        whole.data[operand] = at->on_device[operand];
    if (accumulator_is_used(&shape->sums)) {
        run_arguments term = accumulator_begin_term(&shape->sums, self->sums, at->term, &whole);
        TRY(planned_run(&shape->compute, &term));
        return accumulator_end_term(&shape->sums, self->sums, at->term, &whole);
    }
    if (at->term > 0) {
        whole.beta = (brim_scalar){1, 0};
        whole.data[OPERAND_C] = whole.data[OPERAND_D];
    }
    return planned_run(&shape->compute, &whole);
}

static brim_status launch(pipeline *self, int64_t number) {
    struct flight *flight = &self->flights[number % TILES_IN_FLIGHT];
    const position *at = &flight->position;
    flight->position = locate(self, number);
    TRY(upload(self, OPERAND_A, at));
    TRY(upload(self, OPERAND_B, at));
    channel *output = &self->channels[OPERAND_D];
    if (at->starts_output && output->download.slot == at->on_device[OPERAND_D])
        TRY(channel_finish_download(output));
    TRY(upload(self, OPERAND_C, at));
    TRY(compute(self, at));
    return mark_stream(&flight->computed, self->computing);
}

/* Waits for a tile, unpacking D meanwhile, and downloads its part of D if that is now complete. */
static brim_status retire(pipeline *self, int64_t number) {
    const struct flight *flight = &self->flights[number % TILES_IN_FLIGHT];
    const position *at = &flight->position;
    channel *output = &self->channels[OPERAND_D];
    for (bool done = false; !done && channel_has_chunk_to_unpack(output);) {
        TRY(brim_event_query(flight->computed, &done));
        if (!done)
            TRY(channel_unpack_chunk(output));
    }
    TRY(brim_event_synchronize(flight->computed));
    if (!at->ends_output || !self->plan->home[OPERAND_D])
        return BRIM_OK;
    TRY(channel_finish_download(output));
    const transfer *way = staging_transfer(self->plan, OPERAND_D, at->shape);
    device_count_copy(self->plan->home[OPERAND_D], self->plan->device, way->bytes);
    return channel_start_download(output, way, at->at_home[OPERAND_D], at->on_device[OPERAND_D]);
}

static brim_status run_tiles(pipeline *self, bool *committed) {
    int64_t tiles = self->plan->tiling.tiles;
    progress *listener = self->arguments->progress;
    /* Until the first sum is complete, the tiles may write only to slots. */
    bool sums_in_slots = self->plan->home[OPERAND_D] || self->plan->tiling.sums_bytes > 0;
    int64_t first_write = sums_in_slots ? self->plan->tiling.terms - 1 : 0;
    TRY(open_pipeline(self));
    for (int64_t number = 0; number < tiles + TILES_IN_FLIGHT; number++) {
        int64_t oldest = number - TILES_IN_FLIGHT;
        if (oldest >= 0)
            TRY(retire(self, oldest));
        if (number >= tiles)
            continue;
        if (listener && (number > 0 || committed))
            TRY(progress_report(listener, (double)(oldest + 1) / (double)tiles));
        if (number == first_write)
            TRY(budget_commit(self->plan->peak_bytes - (size_t)self->plan->tiling.bytes,
                              self->computing, committed));
        TRY(launch(self, number));
    }
    return channel_finish_download(&self->channels[OPERAND_D]);
}

/* After a failure too, nothing may still be using the caller's memory. */
static brim_status close_pipeline(pipeline *self, brim_status status) {
    CLEAN_UP(status, brim_stream_synchronize(self->computing));
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        CLEAN_UP(status, channel_close(&self->channels[operand]));
        CLEAN_UP(status, brim_event_destroy(self->arrived[operand]));
    }
    for (int i = 0; i < TILES_IN_FLIGHT; i++)
        CLEAN_UP(status, brim_event_destroy(self->flights[i].computed));
    CLEAN_UP(status, brim_stream_destroy(self->uploads));
    CLEAN_UP(status, brim_stream_destroy(self->downloads));
    CLEAN_UP(status, scratch_free(self->computing, self->block));
    return status;
}

brim_status staging_run(const staging *plan, const run_arguments *arguments, bool *committed) {
    pipeline self = {.plan = plan, .arguments = arguments};
    self.computing = stream_on_device(arguments->stream, plan->device);
    /* Waiting for our events is no harm to a capture in another thread. */
    brim_device *gpu = arguments->stream->device;
    int mode;
    TRY(device_relax_capture(gpu, &mode));
    return device_restore_capture(gpu, mode, close_pipeline(&self, run_tiles(&self, committed)));
}
