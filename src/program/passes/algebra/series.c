/* Since pass_flatten(), an addend that is a temporary is the term before, with the same labels. */
#include "base/error.h"
#include "base/memory.h"
#include "program/passes/algebra/algebra.h"

/* The first term that is left takes the addend of the one that was first. */
static brim_status close_gaps(program *whole, const int *series, int length) {
    int previous = node_storage(whole, &whole->nodes[series[0]], NODE_ADDEND);
    for (int place = 0; place < length; place++) {
        const node *own = &whole->nodes[series[place]];
        if (!own->kind)
            continue;
        int result = node_storage(whole, own, NODE_RESULT);
        if (node_storage(whole, own, NODE_ADDEND) != previous) {
            draft term;
            draft_load(whole, series[place], &term);
            reference *addend = &term.operands[NODE_ADDEND];
            *addend = previous == NONE ? (reference){0} : term.operands[NODE_RESULT];
            addend->storage = previous;
            TRY(draft_store(whole, series[place], &term));
        }
        previous = result;
    }
    return BRIM_OK;
}

/* Lists a series so that it ends just before `end`, and gives its start. */
static int *list_series(const program *whole, int last, bool *is_listed, int *end) {
    for (int number = last; number != NONE;) {
        *--end = number;
        is_listed[number] = true;
        int addend = node_storage(whole, &whole->nodes[number], NODE_ADDEND);
        number =
            addend != NONE && is_read_once(whole, addend) ? whole->values[addend].writer : NONE;
    }
    return end;
}

brim_status rewrite_series(program *whole, pass_context *context,
                           brim_status (*rewrite)(void *data, const int *series, int length),
                           void *data) {
    int count = whole->node_count, *room = host_calloc(count, sizeof *room);
    bool *is_listed = host_calloc(count, sizeof *is_listed);
    brim_status status = room && is_listed ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
    for (int last = count - 1; last >= 0 && status == BRIM_OK; last--) {
        if (is_listed[last])
            continue;
        const int *series = list_series(whole, last, is_listed, room + count);
        int length = (int)(room + count - series);
        if ((status = pass_poll(context)) == BRIM_OK && length > 1 &&
            (status = rewrite(data, series, length)) == BRIM_OK)
            status = close_gaps(whole, series, length);
    }
    free(room);
    free(is_listed);
    return status;
}
