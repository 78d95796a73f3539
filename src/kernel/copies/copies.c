#include "kernel/copies/copies.h"

#include "base/error.h"
#include "base/integer.h"
#include "kernel/builtin.h"

extern const char copies_source[]; /* see build.cmake */

static unsigned blocks_so_far(const copy_batch *self) {
    return self->count ? self->parameters.copies[self->count - 1].end_block : 0;
}

brim_status copy_batch_add(copy_batch *self, void *to, const void *from, size_t bytes) {
    unsigned end = blocks_so_far(self) + (unsigned)ceil_div((int64_t)bytes, COPY_BLOCK_BYTES);
    self->parameters.copies[self->count++] = (struct one_copy){to, from, (unsigned)bytes, end};
    return self->count == COPIES_AT_ONCE ? copy_batch_flush(self) : BRIM_OK;
}

brim_status copy_batch_flush(copy_batch *self) {
    unsigned blocks = blocks_so_far(self);
    kernel_function *function;
    self->count = 0;
    if (blocks == 0)
        return BRIM_OK;
    TRY(builtin_kernel_get(self->stream->device, copies_source, "copy_several", &function));
    return builtin_kernel_launch(function, blocks, COPY_THREADS, 0, &self->parameters,
                                 sizeof self->parameters, self->stream);
}
