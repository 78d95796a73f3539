/* While the temporaries are over their share of the limit, one of the largest that are live there
 * gets the cheapest of three remedies:
 *
 * - Its nodes, and all that must run between them, become one loop, in which it is local.
 * - Each of its readers gets a copy of its writers, so that loops can be made of those.
 * - On a GPU, it is spilled to the host.
 *
 * Meanwhile each loop counts as cut to a fixed reserve. At the end each takes all that is left.
 *
 * On the CPU, large temporaries that fit are still put in loops where that is nearly free. Their
 * slices then reuse pages that are mapped and cached already. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "program/passes/memory/loop_cuts.h"

#include <string.h>

enum { CANDIDATES = 4, MOST_GROWTH = 32, LEAST_NODES_ALLOWED = 4096 };

static const double WARM_BYTES = 16 << 20, NEARLY_FREE = 0.03;

typedef enum remedy_kind { REMEDY_NONE, REMEDY_LOOP, REMEDY_RECOMPUTE, REMEDY_SPILL } remedy_kind;

typedef struct remedy {
    remedy_kind kind;
    int storage;
    double price; /* the cost that it adds for each byte that it saves */
} remedy;

typedef struct cutter {
    program *program;
    pass_context *context;
    double share, reserve;
    bool is_optional; /* the limit is met already */
    int most_nodes;
    int *stuck, stuck_count; /* the temporaries that have no remedy */

    /* For one state of the program. */
    loop_search search;
    prerequisites needs;
    struct node_state {
        double loop_bytes; /* of its loop's local temporaries */
        int crowded;       /* how many nodes up to here are over the share */
        bool is_member, is_after, is_before;
    } * states;
    int *members, member_count;
    ranked *candidates;
    double peak;
} cutter;

/* Numbers the loops again, now that their nodes are together, and finds what is local to one. */
static brim_status find_loops(program *whole) {
    whole->loop_count = 0;
    for (int first = 0, end; first < whole->node_count; first = end) {
        int old = whole->nodes[first].loop;
        for (end = first + 1; end < whole->node_count && whole->nodes[end].loop == old;)
            end++;
        if (old != NONE)
            TRY(program_add_loop(whole, first, end - first));
    }
    for (int number = 0; number < whole->value_count; number++)
        whole->values[number].is_whole = whole->values[number].kind != VALUE_TEMPORARY;
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++) {
        for (int operand = 0; operand < each->operand_count; operand++) {
            int storage = node_storage(whole, each, operand);
            program_value *own = storage == NONE ? NULL : &whole->values[storage];
            if (own && !own->is_whole)
                own->is_whole = each->loop == NONE || each->loop != whole->nodes[own->writer].loop;
        }
    }
    return BRIM_OK;
}

static loop_outcome search_loop(cutter *self, const loop *own, double bytes) {
    for (int i = 0; i < own->node_count; i++)
        self->members[i] = own->first_node + i;
    return loop_search_fit(&self->search, self->members, own->node_count, bytes);
}

static void forget_state(cutter *self) {
    loop_search_release(&self->search);
    prerequisites_release(&self->needs);
    free(self->states);
    free(self->members);
    free(self->candidates);
}

/* Call forget_state() after a failure too. */
static brim_status find_state(cutter *self) {
    program *whole = self->program;
    self->states = host_calloc(whole->node_count, sizeof *self->states);
    self->members = host_calloc(whole->node_count, sizeof *self->members);
    self->candidates = host_calloc(whole->value_count, sizeof *self->candidates);
    TRY(loop_search_start(whole, self->context, &self->search));
    if (!self->states || !self->members || !self->candidates)
        return BRIM_ERROR_OUT_OF_MEMORY;
    TRY(find_loops(whole));
    TRY(prerequisites_find(whole, &self->needs));
    estimate_live_bytes(whole, self->context);
    for (const loop *each = whole->loops; each < whole->loops + whole->loop_count; each++) {
        double bytes = search_loop(self, each, self->reserve).bytes;
        for (int i = 0; i < each->node_count; i++)
            self->states[each->first_node + i].loop_bytes = bytes;
    }
    self->peak = 0;
    for (int number = 0, crowded = 0; number < whole->node_count; number++) {
        double live = (double)whole->nodes[number].live_bytes + self->states[number].loop_bytes;
        self->states[number].crowded = crowded += live > self->share;
        self->peak = fmax(self->peak, live);
    }
    return BRIM_OK;
}

static int count_uses(const program *whole, const node *user, int storage) {
    int count = 0;
    for (int operand = 0; operand < user->operand_count; operand++)
        count += node_storage(whole, user, operand) == storage;
    return count;
}

/* The nodes from *first up to *end that move as one with this one: its loop, or itself. */
static void find_unit(const program *whole, int number, int *first, int *end) {
    const loop *around = node_loop(whole, &whole->nodes[number]);
    *first = around->node_count ? around->first_node : number;
    *end = around->node_count ? *first + around->node_count : number + 1;
}

/* Lists the users of a storage, with their loops and every node on a path between two of them. */
static void find_members(cutter *self, int storage) {
    const program *whole = self->program;
    const prerequisites *needs = &self->needs;
    struct node_state *states = self->states;
    int from, to, unused;
    find_unit(whole, whole->values[storage].first_node, &from, &unused);
    find_unit(whole, whole->values[storage].last_node, &unused, &to);
    for (int first, end = from; end < to;) {
        bool uses = false, is_after = false;
        find_unit(whole, end, &first, &end);
        for (int number = first; number < end; number++)
            uses |= count_uses(whole, &whole->nodes[number], storage) > 0;
        for (int i = needs->first[first]; i < needs->first[end]; i++)
            is_after |= needs->nodes[i] >= from && needs->nodes[i] < first &&
                        states[needs->nodes[i]].is_after;
        for (int number = first; number < end; number++) {
            states[number].is_after = uses || is_after;
            states[number].is_before = uses;
        }
    }
    for (int first = to, end; first > from;) {
        bool is_before = false;
        find_unit(whole, first - 1, &first, &end);
        for (int number = first; number < end; number++)
            is_before |= states[number].is_before;
        for (int i = needs->first[first]; is_before && i < needs->first[end]; i++)
            states[needs->nodes[i]].is_before = true;
        for (int number = first; number < end; number++)
            states[number].is_member = is_before && states[number].is_after;
    }
    self->member_count = 0;
    for (int number = from; number < to; number++)
        if (states[number].is_member)
            self->members[self->member_count++] = number;
}

/* Its costs are infinite if a loop would not help. */
static loop_outcome try_loop(cutter *self, int storage) {
    static const loop_outcome useless = {0, 0, INFINITY, INFINITY};
    const program *whole = self->program;
    double before = 0, bytes = value_bytes(whole, storage);
    find_members(self, storage);
    for (int i = 0; i < self->member_count; i++) {
        if (whole->nodes[self->members[i]].phase != PHASE_BODY)
            return useless;
        before = fmax(before, self->states[self->members[i]].loop_bytes);
    }
    loop_outcome merged =
        loop_search_fit(&self->search, self->members, self->member_count, self->reserve);
    bool helps =
        merged.bytes <= before + bytes / 2 || (before > 0 && merged.bytes <= self->reserve);
    bool is_too_costly = self->is_optional && merged.added_cost > NEARLY_FREE * merged.uncut_cost;
    return helps && !is_too_costly ? merged : useless;
}

static bool writes(const program *whole, const node *user, int storage) {
    return node_storage(whole, user, NODE_RESULT) == storage;
}

/* A reader in a loop with one of the writers cannot have copies, which would be outside it. */
static bool shares_loop_with_writer(const program *whole, const node *reader, int storage) {
    const loop *around = node_loop(whole, reader);
    for (int i = 0; i < around->node_count; i++)
        if (writes(whole, &whole->nodes[around->first_node + i], storage))
            return true;
    return false;
}

/* What the copies need may have to be computed again too, hence the margin. */
static double cost_of_recomputing(const cutter *self, int storage) {
    const program *whole = self->program;
    const program_value *own = &whole->values[storage];
    int writers = 0, outside = 0;
    double cost = 0;
    for (const node *each = whole->nodes + own->first_node; each <= whole->nodes + own->last_node;
         each++) {
        if (writes(whole, each, storage)) {
            writers++;
            cost += node_cost(whole, each) + launch_cost(self->context);
        } else if (count_uses(whole, each, storage) &&
                   !shares_loop_with_writer(whole, each, storage)) {
            outside += count_uses(whole, each, storage);
        }
    }
    double copies = outside - (outside == own->reads);
    return copies > 0 && whole->node_count + copies * writers <= self->most_nodes
               ? 4 * copies * cost
               : INFINITY;
}

static double cost_of_spilling(const cutter *self, int storage) {
    double each =
        TRANSFER_COST * value_elements(self->program, storage) + 8 * launch_cost(self->context);
    return self->context->on_gpu ? each * self->search.storages[storage].everywhere : INFINITY;
}

/* Copies need loops too, so all that they can save over one loop is its repeated arithmetic. */
static remedy best_remedy(cutter *self, int storage) {
    loop_outcome looped = try_loop(self, storage);
    double copies = self->is_optional ? INFINITY : cost_of_recomputing(self, storage);
    const double costs[] = {[REMEDY_NONE] = INFINITY,
                            [REMEDY_LOOP] = looped.added_cost,
                            [REMEDY_RECOMPUTE] = copies < looped.repeated_cost ? copies : INFINITY,
                            [REMEDY_SPILL] = cost_of_spilling(self, storage)};
    remedy_kind best = REMEDY_NONE;
    for (remedy_kind kind = REMEDY_LOOP; kind <= REMEDY_SPILL; kind++)
        best = costs[kind] < costs[best] ? kind : best;
    return (remedy){best, storage, costs[best] / value_bytes(self->program, storage)};
}

/* The largest whole temporaries that are live where there is too much. */
static int list_candidates(cutter *self) {
    const program *whole = self->program;
    int count = 0;
    for (int number = program_given_count(whole); number < whole->value_count; number++) {
        const program_value *own = &whole->values[number];
        if (own->kind != VALUE_TEMPORARY || own->first_node == NONE || !own->is_whole ||
            self->states[own->last_node].crowded ==
                (own->first_node ? self->states[own->first_node - 1].crowded : 0))
            continue;
        int at = 0;
        if (self->is_optional && value_bytes(whole, number) < WARM_BYTES)
            continue;
        while (at < self->stuck_count && self->stuck[at] != number)
            at++;
        if (at == self->stuck_count)
            self->candidates[count++] = (ranked){-value_bytes(whole, number), number};
    }
    sort_ranked(self->candidates, count);
    int listed = 0;
    while (listed < count && listed < CANDIDATES &&
           self->candidates[listed].key < self->candidates[0].key / 4)
        listed++;
    return listed;
}

static brim_status copy_writers(program *whole, int storage, int end, int view) {
    int copy = whole->value_count;
    TRY(add_storage_like(whole, VALUE_TEMPORARY, storage));
    whole->values[view].storage = copy;
    for (int number = whole->values[storage].first_node; number < end; number++) {
        if (!writes(whole, &whole->nodes[number], storage))
            continue;
        draft writer;
        draft_load(whole, number, &writer);
        writer.node.loop = NONE;
        for (int operand = NODE_RESULT; operand <= NODE_ADDEND; operand++)
            if (writer.operands[operand].storage == storage)
                writer.operands[operand].storage = copy;
        TRY(draft_store(whole, NONE, &writer));
    }
    return BRIM_OK;
}

/* If no reader keeps the original, its writers are dead, and go. */
static brim_status recompute(program *whole, int storage) {
    for (int number = whole->values[storage].first_node; number <= whole->values[storage].last_node;
         number++) {
        node reader = whole->nodes[number];
        if (writes(whole, &reader, storage) || !count_uses(whole, &reader, storage) ||
            shares_loop_with_writer(whole, &reader, storage))
            continue;
        for (int operand = NODE_ADDEND; operand < reader.operand_count; operand++)
            if (node_storage(whole, &reader, operand) == storage)
                TRY(copy_writers(whole, storage, number, reader.operands[operand]));
    }
    return BRIM_OK;
}

static brim_status apply(cutter *self, remedy chosen) {
    program *whole = self->program;
    if (chosen.kind == REMEDY_SPILL)
        whole->values[chosen.storage].kind = VALUE_SPILLED;
    if (chosen.kind == REMEDY_RECOMPUTE)
        TRY(recompute(whole, chosen.storage));
    if (chosen.kind == REMEDY_LOOP) {
        find_members(self, chosen.storage);
        for (int i = 0; i < self->member_count; i++)
            whole->nodes[self->members[i]].loop = whole->loop_count;
    }
    return program_sort_nodes(whole, NULL);
}

static brim_status add_stuck(cutter *self, int storage) {
    int *larger = host_realloc(self->stuck, self->stuck_count + 1, sizeof *larger);
    if (!larger)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->stuck = larger;
    self->stuck[self->stuck_count++] = storage;
    return BRIM_OK;
}

/* Once a temporary is stuck, a peak within the limit will do: going on could cost much for little.
 */
static brim_status improve(cutter *self, bool *is_done) {
    TRY(progress_poll(self->context->listener, 0));
    TRY(find_state(self));
    bool will_do = !self->is_optional && self->stuck_count > 0 &&
                   self->peak <= (double)self->context->limit * 15 / 16;
    int count = will_do ? 0 : list_candidates(self);
    remedy best = {REMEDY_NONE, NONE, INFINITY};
    for (int i = 0; i < count; i++) {
        remedy each = best_remedy(self, self->candidates[i].number);
        if (each.kind == REMEDY_NONE)
            TRY(add_stuck(self, each.storage));
        best = each.price < best.price ? each : best;
    }
    *is_done = count == 0;
    return best.kind == REMEDY_NONE ? BRIM_OK : apply(self, best);
}

static brim_status cut_loops(cutter *self) {
    program *whole = self->program;
    TRY(find_state(self));
    for (int number = 0; number < whole->loop_count; number++) {
        const loop *own = &whole->loops[number];
        double live = (double)whole->nodes[own->first_node].live_bytes;
        double left = fmax(self->share - live, ((double)self->context->limit - live) / 2);
        (void)search_loop(self, own, self->is_optional ? self->reserve : left);
        TRY(loop_search_apply(&self->search, number));
    }
    return BRIM_OK;
}

/* A smaller reserve lets smaller temporaries be cut, and is tried if the first does not do. */
static brim_status make_loops(cutter *self) {
    static const double reserves[] = {1.0 / 4, 1.0 / 32};
    self->peak = INFINITY;
    for (int i = 0; i < COUNT_OF(reserves) && self->peak > (double)self->context->limit; i++) {
        self->reserve = self->is_optional
                            ? WARM_BYTES
                            : (self->share - (double)self->program->kept_bytes) * reserves[i];
        self->stuck_count = 0;
        for (bool is_done = false; !is_done;) {
            brim_status status = improve(self, &is_done);
            forget_state(self);
            TRY(status);
        }
    }
    brim_status status = cut_loops(self);
    forget_state(self);
    return status;
}

/* Loops lengthen lifetimes, so this is the most that they could bring the peak to. */
static double all_bytes(const program *whole) {
    double bytes = 0;
    for (const program_value *each = whole->values; each < whole->values + whole->value_count;
         each++)
        bytes += each->kind != VALUE_GIVEN && each->first_node != NONE ? (double)each->bytes : 0;
    return bytes;
}

brim_status pass_cut(program *whole, pass_context *context) {
    estimate_live_bytes(whole, context);
    cutter self = {whole, context, .share = (double)share_beside_kept(whole, context),
                   .most_nodes = (int)min_i64(INT32_MAX, (int64_t)MOST_GROWTH * whole->node_count +
                                                             LEAST_NODES_ALLOWED)};
    self.is_optional = (double)whole->peak_bytes <= self.share;
    if (self.is_optional) {
        if (context->on_gpu || context->is_as_written || all_bytes(whole) > self.share)
            return BRIM_OK;
        self.share = (double)whole->kept_bytes + 3 * WARM_BYTES;
        if ((double)whole->peak_bytes <= self.share)
            return BRIM_OK;
    }
    whole->is_replayed = false;
    brim_status status = make_loops(&self);
    free(self.stuck);
    return status;
}
