/* Runs a staged pass. For each tile it uploads what its slots lack, computes, and downloads any
 * part of the result that is then complete. */
#include "base/error.h"
#include "base/integer.h"
#include "contract/long_sum.h"
#include "elementwise/staged/solution.h"
#include "elementwise/strategy.h"
#include "pool/arena.h"
#include "staging/channel.h"
#include "tensor/scalar.h"

#include <string.h>

/* The tile of an operand that a slot holds. */
typedef struct slot_contents {
    const char *at_home;
    const transfer *way;
} slot_contents;

typedef struct staged_run {
    const staged_pass *pass;
    const elementwise_arguments *arguments;
    brim_stream *computing;
    char *block;
    /* Operands with one home share the channel of the first, and so its ring. */
    channel channels[ELEMENTWISE_MAX_OPERANDS];
    bool is_pinned[ELEMENTWISE_MAX_OPERANDS];
    slot_contents contents[ELEMENTWISE_MAX_OPERANDS];

    /* Of the present tile. */
    const staged_shape *shape;
    char *at_home[ELEMENTWISE_MAX_OPERANDS];
    void *on_device[ELEMENTWISE_MAX_OPERANDS];
} staged_run;

static channel *channel_for(staged_run *self, int operand) {
    int first = 0;
    while (self->pass->home[first] != self->pass->home[operand])
        first++;
    self->channels[first].pinned = self->is_pinned[operand];
    return &self->channels[first];
}

static brim_status open_channel(staged_run *self, int operand) {
    const staged_pass *pass = self->pass;
    channel *own = channel_for(self, operand);
    own->home_stream = stream_on_device(self->arguments->stream, pass->home[operand]);
    own->copy_stream = device_is_gpu(pass->device) ? self->computing : own->home_stream;
    for (int shape = 0; shape < MOST_SHAPES && pass->shapes[shape].compute; shape++)
        own->buffer_bytes = max_size(own->buffer_bytes,
                                     transfer_chunk_bytes(&pass->shapes[shape].transfers[operand]));
    /* Another GPU's work may still be using the operand. */
    if (device_is_gpu(pass->home[operand]))
        return brim_stream_synchronize(own->home_stream);
    byte_range reach = pass->reach[operand];
    return range_is_pinned(pass->device, (char *)self->arguments->data[operand] + reach.low,
                           (size_t)(reach.high - reach.low), &self->is_pinned[operand]);
}

/* It comes before any work, so that a lack of memory leaves the result as it was. */
static brim_status open_run(staged_run *self) {
    const staged_pass *pass = self->pass;
    TRY(scratch_alloc(self->computing, pass->block_bytes, (void **)&self->block));
    /* Earlier work may still be writing a host operand. */
    TRY(brim_stream_synchronize(self->arguments->stream));
    for (int operand = 0; operand < pass->operand_count; operand++)
        if (pass->home[operand])
            TRY(open_channel(self, operand));
    for (int operand = 0; operand < pass->operand_count; operand++)
        for (int i = 0; pass->home[operand] && i < MOST_SHAPES && pass->shapes[i].compute; i++)
            TRY(channel_reserve(channel_for(self, operand), &pass->shapes[i].transfers[operand]));
    return BRIM_OK;
}

static void move_to_tile(staged_run *self, int64_t number) {
    const staged_pass *pass = self->pass;
    int64_t offsets[ELEMENTWISE_MAX_OPERANDS] = {0};
    unsigned shape = 0;
    for (const staged_cut *cut = pass->cuts; cut < pass->cuts + pass->cut_count; cut++) {
        int64_t part = number % cut->parts;
        number /= cut->parts;
        shape |= part + 1 == cut->parts ? cut->shape_bit : 0;
        for (int operand = 0; operand < pass->operand_count; operand++)
            offsets[operand] += part * cut->stride[operand];
    }
    self->shape = &pass->shapes[shape];
    for (int operand = 0; operand < pass->operand_count; operand++) {
        char *data = self->arguments->data[operand];
        self->at_home[operand] = data ? data + offsets[operand] : NULL;
        self->on_device[operand] =
            pass->home[operand] ? self->block + pass->slot[operand] : self->at_home[operand];
    }
}

static bool is_same_tile(slot_contents first, slot_contents second) {
    return first.way && first.at_home == second.at_home &&
           first.way->element_size == second.way->element_size &&
           first.way->axis_count == second.way->axis_count &&
           memcmp(first.way->axes, second.way->axes,
                  (size_t)first.way->axis_count * sizeof *first.way->axes) == 0;
}

/* An input's tile may be in its slot from the tile before, or in that of an earlier input that is
 * the same tensor. */
static brim_status upload(staged_run *self, int operand) {
    const staged_pass *pass = self->pass;
    slot_contents wanted = {self->at_home[operand], &self->shape->transfers[operand]};
    if (!pass->home[operand])
        return BRIM_OK;
    for (int other = ELEMENTWISE_FIRST_INPUT; other <= operand; other++) {
        if (is_same_tile(self->contents[other], wanted)) {
            self->on_device[operand] = self->block + pass->slot[other];
            return BRIM_OK;
        }
    }
    self->contents[operand] = wanted;
    channel *own = channel_for(self, operand);
    TRY(channel_upload(own, wanted.way, self->on_device[operand], self->at_home[operand]));
    device_count_copy(pass->device, pass->home[operand], wanted.way->bytes);
    return own->copy_stream == self->computing ? BRIM_OK
                                               : brim_stream_synchronize(own->copy_stream);
}

static brim_status download_result(staged_run *self) {
    const staged_pass *pass = self->pass;
    const transfer *way = &self->shape->transfers[ELEMENTWISE_RESULT];
    channel *own = channel_for(self, ELEMENTWISE_RESULT);
    device_count_copy(pass->home[ELEMENTWISE_RESULT], pass->device, way->bytes);
    TRY(channel_start_download(own, way, self->at_home[ELEMENTWISE_RESULT],
                               self->on_device[ELEMENTWISE_RESULT]));
    return channel_finish_download(own);
}

static brim_status add_to_sums(const staged_run *self, int64_t term) {
    const staged_pass *pass = self->pass;
    int64_t group = sum_group_terms(pass->terms);
    char *sums = self->block + pass->sums;
    void *data[ELEMENTWISE_MAX_OPERANDS];
    memcpy(data, self->on_device, sizeof data);
    data[ELEMENTWISE_RESULT] = data[ELEMENTWISE_ADDEND] = sums;
    elementwise_arguments own = {data, {1, 0}, {term % group > 0, 0}, self->computing, NULL};
    TRY(elementwise_run(self->shape->compute, &own));
    if (!sum_ends_group(term, pass->terms))
        return BRIM_OK;
    data[ELEMENTWISE_RESULT] = data[ELEMENTWISE_ADDEND] = self->block + pass->total;
    own.beta.real = term >= group;
    return elementwise_run_epilogue(self->shape->add_group, &own, sums);
}

static brim_status run_tile(staged_run *self, int64_t number) {
    const staged_pass *pass = self->pass;
    int64_t term = number % pass->terms;
    move_to_tile(self, number);
    for (int operand = ELEMENTWISE_FIRST_INPUT; operand < pass->operand_count; operand++)
        TRY(upload(self, operand));
    if (pass->terms > 1)
        TRY(add_to_sums(self, term));
    if (term + 1 < pass->terms)
        return BRIM_OK;

    elementwise_arguments own = *self->arguments;
    own.data = self->on_device;
    own.stream = self->computing;
    own.progress = pass->base.tiles == 1 ? own.progress : NULL;
    if (!scalar_is_zero(own.beta))
        TRY(upload(self, ELEMENTWISE_ADDEND));
    if (pass->terms > 1)
        TRY(elementwise_run_epilogue(self->shape->epilogue, &own, self->block + pass->total));
    else
        TRY(elementwise_run(self->shape->compute, &own));
    return pass->home[ELEMENTWISE_RESULT] ? download_result(self) : BRIM_OK;
}

static brim_status run_tiles(staged_run *self) {
    int64_t tiles = self->pass->base.tiles;
    progress *listener = self->arguments->progress;
    TRY(open_run(self));
    for (int64_t number = 0; number < tiles; number++) {
        if (listener && number > 0) {
            TRY(brim_stream_synchronize(self->computing));
            TRY(progress_report(listener, (double)number / (double)tiles));
        }
        TRY(run_tile(self, number));
    }
    return BRIM_OK;
}

/* After a failure too, nothing may still be using the caller's memory. */
static brim_status close_run(staged_run *self, brim_status status) {
    CLEAN_UP(status, brim_stream_synchronize(self->computing));
    for (int operand = 0; operand < self->pass->operand_count; operand++)
        CLEAN_UP(status, channel_close(&self->channels[operand]));
    CLEAN_UP(status, scratch_free(self->computing, self->block));
    return status;
}

brim_status staged_pass_run(const elementwise_solution *base,
                            const elementwise_arguments *arguments) {
    staged_run self = {.pass = (const staged_pass *)base, .arguments = arguments};
    self.computing = stream_on_device(arguments->stream, self.pass->device);
    /* Waiting for our events is no harm to a capture in another thread. */
    brim_device *gpu = arguments->stream->device;
    int mode;
    TRY(device_relax_capture(gpu, &mode));
    return device_restore_capture(gpu, mode, close_run(&self, run_tiles(&self)));
}
