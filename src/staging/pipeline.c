/* While tile n computes, the calling thread uploads the operands of tile n + 1, and downloads the
 * last finished part of D. It first waits for tile n - 1, whose slots it then fills again. */
#include "staging/pipeline.h"

#include "base/error.h"
#include "base/integer.h"
#include "pool/arena.h"
#include "staging/budget.h"
#include "staging/channel.h"
#include "staging/tiling.h"

typedef struct pipeline {
    const pipeline_job *job;
    brim_stream *computing;
    brim_stream *uploads, *downloads; /* our own, or NULL where nothing could overlap */
    channel channels[OPERAND_COUNT];
    void *block;
    brim_event *arrived[OPERAND_COUNT];
    struct tile_in_flight {
        tile_position position;
        brim_event *computed;
    } in_flight[TILES_IN_FLIGHT];
} pipeline;

static brim_status open_channel(pipeline *self, int operand) {
    const pipeline_job *job = self->job;
    channel *own = &self->channels[operand];
    own->home_stream = stream_on_device(job->arguments->stream, job->home[operand]);
    own->copy_stream = own->home_stream;
    if (device_is_gpu(job->device)) {
        brim_stream *ours = operand == OPERAND_D ? self->downloads : self->uploads;
        own->copy_stream = ours ? ours : self->computing;
    }
    /* Another GPU's work may still be using the operand. */
    if (device_is_gpu(job->home[operand]))
        TRY(brim_stream_synchronize(own->home_stream));
    else
        TRY(range_is_pinned(job->device, job->lowest[operand], job->reach[operand], &own->pinned));
    const transfer *way;
    for (int64_t i = 0; i < job->transfer_count; i++)
        if ((way = job->transfer_at(job->plan, operand, i)))
            own->buffer_bytes = max_size(own->buffer_bytes, transfer_chunk_bytes(way));
    for (int64_t i = 0; i < job->transfer_count; i++)
        if ((way = job->transfer_at(job->plan, operand, i)))
            TRY(channel_reserve(own, way));
    return BRIM_OK;
}

/* It comes before any work, so that a lack of memory leaves D as it was. */
static brim_status open_pipeline(pipeline *self) {
    const pipeline_job *job = self->job;
    TRY(scratch_alloc(self->computing, job->slot_bytes, &self->block));
    /* Earlier work may still be writing a host operand, or using the block. */
    TRY(brim_stream_synchronize(job->arguments->stream));
    if (job->tiles > 1 && device_is_gpu(job->device)) {
        TRY(brim_stream_create(job->device, &self->uploads));
        TRY(brim_stream_create(job->device, &self->downloads));
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (job->home[operand])
            TRY(open_channel(self, operand));
    return BRIM_OK;
}

/* A slot may still hold a part of D that is on its way home. */
static brim_status vacate(pipeline *self, const char *slot, size_t bytes) {
    channel *output = &self->channels[OPERAND_D];
    const transfer *leaving = output->download.way;
    bool is_taken = leaving && bytes > 0 && slot < output->download.slot + leaving->bytes &&
                    output->download.slot < slot + bytes;
    return is_taken ? channel_finish_download(output) : BRIM_OK;
}

static brim_status upload(pipeline *self, int operand, const tile_position *at) {
    const transfer *way = at->way[operand];
    if (!way)
        return BRIM_OK;
    channel *own = &self->channels[operand];
    TRY(vacate(self, at->on_device[operand], way->bytes));
    TRY(channel_upload(own, way, at->on_device[operand], at->at_home[operand]));
    device_count_copy(self->job->device, self->job->home[operand], way->bytes);
    if (own->copy_stream == self->computing)
        return BRIM_OK;
    TRY(mark_stream(&self->arrived[operand], own->copy_stream));
    return brim_stream_wait(self->computing, self->arrived[operand]);
}

static brim_status launch(pipeline *self, int64_t number) {
    const pipeline_job *job = self->job;
    struct tile_in_flight *tile = &self->in_flight[number % TILES_IN_FLIGHT];
    tile_position *at = &tile->position;
    *at = (tile_position){.number = number};
    job->locate(job, self->block, at);
    for (int operand = OPERAND_A; operand <= OPERAND_C; operand++)
        TRY(upload(self, operand, at));
    TRY(vacate(self, at->on_device[OPERAND_D], at->output_bytes));
    run_arguments own = *job->arguments;
    own.stream = self->computing;
    if (job->tiles > 1)
        own.progress = NULL;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        own.data[operand] = at->on_device[operand];
    TRY(job->compute(job, self->block, at, &own));
    return mark_stream(&tile->computed, self->computing);
}

/* Waits for a tile, unpacking D meanwhile, and downloads its part of D if that is now complete. */
static brim_status retire(pipeline *self, int64_t number) {
    const struct tile_in_flight *tile = &self->in_flight[number % TILES_IN_FLIGHT];
    const tile_position *at = &tile->position;
    channel *output = &self->channels[OPERAND_D];
    for (bool done = false; !done && channel_has_chunk_to_unpack(output);) {
        TRY(brim_event_query(tile->computed, &done));
        if (!done)
            TRY(channel_unpack_chunk(output));
    }
    TRY(brim_event_synchronize(tile->computed));
    const transfer *way = at->way[OPERAND_D];
    if (!way)
        return BRIM_OK;
    TRY(channel_finish_download(output));
    device_count_copy(self->job->home[OPERAND_D], self->job->device, way->bytes);
    return channel_start_download(output, way, at->at_home[OPERAND_D], at->on_device[OPERAND_D]);
}

static brim_status run_tiles(pipeline *self, bool *committed) {
    int64_t tiles = self->job->tiles;
    progress *listener = self->job->arguments->progress;
    TRY(open_pipeline(self));
    for (int64_t number = 0; number < tiles + TILES_IN_FLIGHT; number++) {
        int64_t oldest = number - TILES_IN_FLIGHT;
        if (oldest >= 0)
            TRY(retire(self, oldest));
        if (number >= tiles)
            continue;
        if (listener && (number > 0 || committed))
            TRY(progress_report(listener, (double)(oldest + 1) / (double)tiles));
        if (number == self->job->first_write)
            TRY(budget_commit(self->job->scratch_bytes, self->computing, committed));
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
        CLEAN_UP(status, brim_event_destroy(self->in_flight[i].computed));
    CLEAN_UP(status, brim_stream_destroy(self->uploads));
    CLEAN_UP(status, brim_stream_destroy(self->downloads));
    CLEAN_UP(status, scratch_free(self->computing, self->block));
    return status;
}

brim_status pipeline_run(const pipeline_job *job, bool *committed) {
    pipeline self = {.job = job,
                     .computing = stream_on_device(job->arguments->stream, job->device)};
    /* Waiting for our events is no harm to a capture in another thread. */
    brim_device *gpu = job->arguments->stream->device;
    int mode;
    TRY(device_relax_capture(gpu, &mode));
    return device_restore_capture(gpu, mode, close_pipeline(&self, run_tiles(&self, committed)));
}
