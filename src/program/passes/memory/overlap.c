/* The host waits while a node streams its operands, but the GPU can meanwhile do what was queued
 * before. So the nodes that the streaming ones need go first, then all others that can, and then a
 * streaming one. It runs on a stream of its own, which waits only for what the node needs. */
#include "base/error.h"
#include "base/memory.h"
#include "program/passes/memory/memory.h"

#include <string.h>

static bool streams(const program *whole, const pass_context *context, const node *own) {
    for (int operand = 0; operand < own->operand_count; operand++)
        if (own->operands[operand] != NONE &&
            is_elsewhere(whole, context, node_storage(whole, own, operand)))
            return true;
    return false;
}

/* A node's round is the most streaming nodes on a path to it. Within a round, the nodes go in the
 * order of these parts.
 */
enum { FEEDS_STREAMING, INDEPENDENT, STREAMING, PARTS_OF_A_ROUND };

static void rank_nodes(const program *whole, const pass_context *context,
                       const prerequisites *needs, ranked *order) {
    for (int number = 0; number < whole->node_count; number++) {
        const node *own = &whole->nodes[number];
        int round = 0;
        for (int i = needs->first[number]; i < needs->first[number + 1]; i++) {
            int key = (int)order[needs->nodes[i]].key;
            if ((key + 1) / PARTS_OF_A_ROUND > round)
                round = (key + 1) / PARTS_OF_A_ROUND;
        }
        int part = streams(whole, context, own) && !own->is_once ? STREAMING : INDEPENDENT;
        order[number] = (ranked){round * PARTS_OF_A_ROUND + part, number};
    }
    for (int number = whole->node_count - 1; number >= 0; number--) {
        int key = (int)order[number].key, part = key % PARTS_OF_A_ROUND;
        for (int i = needs->first[number]; part != INDEPENDENT && i < needs->first[number + 1]; i++)
            if ((int)order[needs->nodes[i]].key == key - part + INDEPENDENT)
                order[needs->nodes[i]].key = key - part + FEEDS_STREAMING;
    }
    for (int number = 0; number < whole->node_count; number++)
        if (whole->nodes[number].phase == PHASE_LEAVE)
            order[number].key = INFINITY;
    sort_ranked(order, whole->node_count);
}

/* The order stays if the new one would need too much memory. */
static brim_status reorder(program *whole, pass_context *context, ranked *order, node *before) {
    prerequisites needs;
    brim_status status = prerequisites_find(whole, &needs);
    if (status == BRIM_OK)
        rank_nodes(whole, context, &needs, order);
    prerequisites_release(&needs);
    TRY(status);
    TRY(pass_find_lifetimes(whole, context));
    size_t peak = whole->peak_bytes, allowed = peak + (context->limit - peak) / 4;
    memcpy(before, whole->nodes, whole->node_count * sizeof *before);
    for (int number = 0; number < whole->node_count; number++)
        whole->nodes[number] = before[order[number].number];
    TRY(pass_find_lifetimes(whole, context));
    if (peak > context->limit || whole->peak_bytes > allowed)
        memcpy(whole->nodes, before, whole->node_count * sizeof *before);
    program_find_uses(whole);
    return BRIM_OK;
}

static brim_status mark_aside(program *whole, const pass_context *context) {
    prerequisites needs;
    brim_status status = prerequisites_find(whole, &needs);
    for (int number = 0; number < whole->node_count && status == BRIM_OK; number++) {
        node *own = &whole->nodes[number];
        int after = 0;
        for (int i = needs.first[number]; i < needs.first[number + 1]; i++) {
            const node *needed = &whole->nodes[needs.nodes[i]];
            const loop *around = node_loop(whole, needed);
            int end =
                needed->loop == NONE ? needs.nodes[i] + 1 : around->first_node + around->node_count;
            after = end > after ? end : after;
        }
        if (streams(whole, context, own) && own->loop == NONE && own->phase == PHASE_BODY &&
            !own->is_once && after < number)
            own->runs_aside_after = after;
    }
    prerequisites_release(&needs);
    return status;
}

brim_status pass_overlap(program *whole, pass_context *context) {
    whole->streams = false;
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++)
        whole->streams |= !each->is_once && streams(whole, context, each);
    if (!whole->streams || !context->on_gpu || whole->is_replayed)
        return BRIM_OK;
    if (whole->loop_count == 0) {
        ranked *order = host_calloc(whole->node_count, sizeof *order);
        node *before = host_calloc(whole->node_count, sizeof *before);
        brim_status status =
            order && before ? reorder(whole, context, order, before) : BRIM_ERROR_OUT_OF_MEMORY;
        free(order);
        free(before);
        TRY(status);
    }
    return mark_aside(whole, context);
}
