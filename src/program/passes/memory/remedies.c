/* While the temporaries are over their share of the limit, one of the largest that are live there
 * gets the cheapest of three remedies:
 *
 * - Its nodes, and all that must run between them, become one loop, in which it is local.
 * - Each of its readers gets a copy of its writers, so that loops can be made of those.
 * - On a GPU, it is spilled to the host.
 *
 * Meanwhile each loop counts as cut to a fixed reserve. At the end each takes all that is left. */
#include "program/passes/memory/remedies.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "contract/long_sum.h"
#include "program/passes/memory/loop_cuts.h"
#include "tensor/type.h"

#include <string.h>

enum { CANDIDATES = 4, FITS_REMEMBERED = 4096 };
/* Copies may grow a program to so many times its first nodes and a few spare ones. */
enum { MOST_GROWTH = 6, SPARE_NODES = 64 };
static const double NEARLY_FREE = 0.03, COPY_MARGIN = 4;

typedef enum remedy_kind { REMEDY_NONE, REMEDY_LOOP, REMEDY_RECOMPUTE, REMEDY_SPILL } remedy_kind;

typedef struct remedy {
    remedy_kind kind;
    int storage;
    double price; /* the cost that it adds for each byte that it saves */
} remedy;

typedef struct cutter {
    program *program;
    pass_context *context;
    cut_tactic tactic;
    int first_count;    /* of nodes, with the spare ones */
    double copied_cost; /* of the nodes that were copied */
    struct loop_fit {
        uint64_t signature;
        loop_outcome outcome;
    } fits[FITS_REMEMBERED];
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
    double peak, repeated_cost;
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
    self->search = (loop_search){0};
    self->states = NULL;
    self->members = NULL;
    self->candidates = NULL;
}

/* Most loops are as they were before the last remedy. What is remembered only guides the search. */
static loop_outcome recall_fit(cutter *self, const loop *own) {
    const program *whole = self->program;
    uint64_t signature = 1;
    for (const node *each = whole->nodes + own->first_node;
         each < whole->nodes + own->first_node + own->node_count; each++)
        for (int operand = 0; operand < each->operand_count; operand++)
            if (each->operands[operand] != NONE)
                signature = hash_word(
                    signature, 2 * (uint64_t)node_storage(whole, each, operand) +
                                   whole->values[node_storage(whole, each, operand)].is_whole);
    struct loop_fit *known = &self->fits[signature % FITS_REMEMBERED];
    if (known->signature != signature)
        *known = (struct loop_fit){signature, search_loop(self, own, self->tactic.reserve)};
    return known->outcome;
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
    self->repeated_cost = 0;
    for (const loop *each = whole->loops; each < whole->loops + whole->loop_count; each++) {
        loop_outcome fit = recall_fit(self, each);
        self->repeated_cost += fit.repeated_cost;
        for (int i = 0; i < each->node_count; i++)
            self->states[each->first_node + i].loop_bytes = fit.bytes;
    }
    self->peak = 0;
    for (int number = 0, crowded = 0; number < whole->node_count; number++) {
        double live = (double)whole->nodes[number].live_bytes + self->states[number].loop_bytes;
        self->states[number].crowded = crowded += live > self->tactic.share;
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
        loop_search_fit(&self->search, self->members, self->member_count, self->tactic.reserve);
    bool helps =
        merged.bytes <= before + bytes / 2 || (before > 0 && merged.bytes <= self->tactic.reserve);
    bool is_too_costly = self->tactic.is_optional
                             ? merged.added_cost > NEARLY_FREE * merged.uncut_cost
                             : merged.repeated_cost > self->tactic.most_repeated;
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
    return copies > 0 && whole->node_count + copies * writers <= MOST_GROWTH * self->first_count
               ? COPY_MARGIN * copies * cost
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
    double copies = self->tactic.is_optional ? INFINITY : cost_of_recomputing(self, storage);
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
        if (self->tactic.is_optional && value_bytes(whole, number) < self->tactic.reserve)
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
    if (chosen.kind == REMEDY_RECOMPUTE) {
        self->copied_cost += cost_of_recomputing(self, chosen.storage) / COPY_MARGIN;
        TRY(recompute(whole, chosen.storage));
    }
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
    bool will_do = !self->tactic.is_optional && self->stuck_count > 0 &&
                   self->peak <= (double)self->context->limit * 15 / 16;
    int count = will_do ? 0 : list_candidates(self);
    remedy best = {REMEDY_NONE, NONE, INFINITY};
    for (int i = 0; i < count; i++) {
        remedy each = best_remedy(self, self->candidates[i].number);
        if (each.kind == REMEDY_NONE)
            TRY(add_stuck(self, each.storage));
        best = each.price < best.price ? each : best;
    }
    *is_done = count == 0 || self->stuck_count > self->first_count ||
               self->copied_cost + self->repeated_cost > self->tactic.most_added;
    return *is_done || best.kind == REMEDY_NONE ? BRIM_OK : apply(self, best);
}

static void search_for_what_is_left(cutter *self, const loop *own) {
    double live = (double)self->program->nodes[own->first_node].live_bytes;
    double left = fmax(self->tactic.share - live, ((double)self->context->limit - live) / 2);
    (void)search_loop(self, own, self->tactic.is_optional ? self->tactic.reserve : left);
}

/* Has the writers of a storage add up in double precision, and copies that to the storage. */
static brim_status widen(program *whole, int storage) {
    int wide = whole->value_count;
    TRY(add_storage_like(whole, VALUE_TEMPORARY, storage));
    whole->values[wide].type = problem_compute_type(BRIM_F64, whole->values[storage].type);
    for (const node *each = whole->nodes; each < whole->nodes + whole->node_count; each++) {
        program_value *view = &whole->values[each->operands[NODE_RESULT]];
        if (view->storage == storage) {
            view->storage = wide;
            view->type = whole->values[wide].type;
        }
    }
    return add_copy(whole, storage, wide, PHASE_BODY);
}

/* The rounding error of a sum grows with its slices, so a long one in f32 is widened if it is
 * small.
 */
static brim_status widen_long_sums(cutter *self) {
    program *whole = self->program;
    int count = 0;
    TRY(find_state(self));
    for (const loop *own = whole->loops; own < whole->loops + whole->loop_count; own++) {
        search_for_what_is_left(self, own);
        for (int place = 0; place < own->node_count; place++) {
            int result = node_storage(whole, &whole->nodes[own->first_node + place], NODE_RESULT);
            program_value *sum = &whole->values[result];
            if (!sum->is_whole || type_is_double(sum->type) || sum->writer == NONE ||
                loop_search_terms(&self->search, place) <= LONG_SUM_TERMS ||
                value_bytes(whole, result) > fmax(8, (double)self->context->limit / 64))
                continue;
            sum->writer = NONE;
            self->candidates[count++].number = result;
        }
    }
    for (int i = 0; i < count; i++)
        TRY(widen(whole, self->candidates[i].number));
    return program_sort_nodes(whole, NULL);
}

static brim_status cut_loops(cutter *self, bool *fits) {
    program *whole = self->program;
    TRY(find_state(self));
    for (int number = 0; number < whole->loop_count && *fits; number++) {
        search_for_what_is_left(self, &whole->loops[number]);
        TRY(loop_search_apply(&self->search, number, fits));
    }
    return BRIM_OK;
}

static brim_status make_loops(cutter *self, bool *fits) {
    brim_status status = BRIM_OK;
    for (bool is_done = false; !is_done && status == BRIM_OK; forget_state(self))
        status = improve(self, &is_done);
    *fits = self->copied_cost + self->repeated_cost <= self->tactic.most_added;
    if (status == BRIM_OK && *fits)
        status = widen_long_sums(self);
    forget_state(self);
    if (status == BRIM_OK && *fits)
        status = cut_loops(self, fits);
    forget_state(self);
    return status;
}

brim_status apply_remedies(program *whole, pass_context *context, cut_tactic tactic, bool *fits) {
    cutter *self = host_calloc(1, sizeof *self);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->program = whole;
    self->context = context;
    self->tactic = tactic;
    self->first_count = whole->node_count + SPARE_NODES;
    brim_status status = make_loops(self, fits);
    free(self->stuck);
    free(self);
    return status;
}
