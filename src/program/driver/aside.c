/* Nodes that stream from the host run on a second stream, which waits for the first only up to the
 * last node that they need. The host waits until such a node is complete, so no stream has to. */
#include "base/error.h"
#include "base/memory.h"
#include "program/driver/execution.h"
#include "staging/channel.h"

typedef struct aside {
    brim_stream *stream;
    /* For each place in the order, an event if a node waits for all that comes before it. */
    struct mark {
        bool is_awaited;
        brim_event *event;
    } marks[];
} aside;

brim_status aside_open(execution *self) {
    const program *whole = self->program;
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++) {
        if (each->runs_aside_after == NONE)
            continue;
        if (!self->aside && !(self->aside = host_calloc(
                                  1, sizeof(aside) + whole->node_count * sizeof(struct mark))))
            return BRIM_ERROR_OUT_OF_MEMORY;
        self->aside->marks[each->runs_aside_after].is_awaited = true;
    }
    return self->aside ? brim_stream_create(self->stream->device, &self->aside->stream) : BRIM_OK;
}

brim_status aside_close(execution *self) {
    if (!self->aside)
        return BRIM_OK;
    brim_status status = brim_stream_destroy(self->aside->stream);
    for (int number = 0; number < self->program->node_count; number++)
        CLEAN_UP(status, brim_event_destroy(self->aside->marks[number].event));
    free(self->aside);
    self->aside = NULL;
    return status;
}

brim_status aside_reach(execution *self, int number, brim_stream **stream) {
    struct mark *marks = self->aside->marks;
    int after = self->program->nodes[number].runs_aside_after;
    if (marks[number].is_awaited)
        TRY(mark_stream(&marks[number].event, self->stream));
    *stream = after == NONE ? self->stream : self->aside->stream;
    return after == NONE ? BRIM_OK : brim_stream_wait(*stream, marks[after].event);
}
