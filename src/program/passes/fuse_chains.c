/* Finds the groups of nodes that are quicker as chains. From the last node to the first, a group
 * grows from its *root* by taking in the writers of its largest temporary that no other node reads,
 * or the term before in the root's sum. The device is asked about each group on the way, and the
 * one that is predicted to save most is fused. */
#include "base/error.h"
#include "base/memory.h"
#include "base/workers.h"
#include "program/edit/uses.h"
#include "program/nodes/chain.h"
#include "program/nodes/contraction.h"
#include "program/nodes/elementwise.h"
#include "program/passes/memory/memory.h"
#include "tensor/type.h"

#include <string.h>

/* A GPU's chain is compiled, and so must save this much in a run. It must also save this share,
 * which is about the error of the predictions. */
static const double LEAST_GPU_SAVING = 15e-6, LEAST_GPU_SHARE = 0.2;

/* The host's pool maps a large temporary afresh in each run. One thread touches new pages at about
 * this rate, and a few threads gain. */
static const double POOL_KEEPS_BYTES = 64 << 20, FRESH_BYTES_A_SECOND = 5e9;

typedef struct group {
    int count;
    int nodes[CHAIN_MAX_STEPS]; /* rising */
} group;

typedef struct chainer {
    program *program;
    pass_context *context;
    struct node_facts {
        int earlier_writer; /* of its result, or NONE */
        double seconds;     /* on its own; 0 until that is needed */
        bool is_inner;
    } * facts;
    planner planner;
    node inner[CHAIN_MAX_STEPS];
    chain_problem problem;
} chainer;

static bool can_be_in_chain(const chainer *self, int number, const node *root) {
    const program *whole = self->program;
    const node *own = &whole->nodes[number];
    for (int operand = 0; operand < own->operand_count && self->context->given; operand++)
        if (own->operands[operand] != NONE &&
            is_elsewhere(whole, self->context, node_storage(whole, own, operand)))
            return false;
    if ((own->kind != &contraction_kind && own->kind != &elementwise_kind) ||
        self->facts[number].is_inner || own->operand_count <= NODE_FIRST_INPUT ||
        own->loop != root->loop || own->is_once != root->is_once || own->phase != PHASE_BODY ||
        own->period != 1 || own->idle_cuts)
        return false;
    return !value_repeated_mode(whole, own->operands[NODE_RESULT]);
}

/* Whether a node can follow another in one sum: it adds to its result just as that is. */
static bool adds_plainly(const node *own) {
    return node_accumulates(own) && scalar_is_one(own->beta) && !own->restart && !own->summed_cuts;
}

static bool add_member(group *self, int number) {
    if (self->count == CHAIN_MAX_STEPS)
        return false;
    int at = self->count++;
    for (; at > 0 && self->nodes[at - 1] > number; at--)
        self->nodes[at] = self->nodes[at - 1];
    self->nodes[at] = number;
    return true;
}

static bool has_member(const group *self, int number) {
    for (int i = 0; i < self->count; i++)
        if (self->nodes[i] == number)
            return true;
    return false;
}

static const node *root_of(const chainer *self, const group *members) {
    return &self->program->nodes[members->nodes[members->count - 1]];
}

static int count_reads(const program *whole, const group *members, int storage) {
    int count = 0;
    for (int i = 0; i < members->count; i++) {
        const node *each = &whole->nodes[members->nodes[i]];
        for (int operand = NODE_ADDEND + node_accumulates(each); operand < each->operand_count;
             operand++)
            count += node_storage(whole, each, operand) == storage;
    }
    return count;
}

/* Adds all the writers of a temporary, if it can be inner. */
static bool add_writers(const chainer *self, int storage, group *members) {
    const program *whole = self->program;
    const program_value *own = &whole->values[storage];
    const node *root = root_of(self, members);
    if (own->kind != VALUE_TEMPORARY || (root->loop != NONE && own->is_whole) ||
        has_member(members, own->writer) || count_reads(whole, members, storage) != own->reads)
        return false;
    for (int number = own->writer; number != NONE; number = self->facts[number].earlier_writer) {
        const node *each = &whole->nodes[number];
        bool is_first = self->facts[number].earlier_writer == NONE;
        if (!can_be_in_chain(self, number, root) ||
            (is_first ? node_accumulates(each) : !adds_plainly(each)) ||
            !add_member(members, number))
            return false;
    }
    return true;
}

/* Adds the term before the earliest that the group has of its root's sum. */
static bool add_earlier_term(const chainer *self, group *members) {
    const program *whole = self->program;
    const node *root = root_of(self, members);
    int first = members->nodes[members->count - 1];
    while (has_member(members, self->facts[first].earlier_writer))
        first = self->facts[first].earlier_writer;
    int earlier = self->facts[first].earlier_writer;
    return earlier != NONE && adds_plainly(&whole->nodes[first]) &&
           can_be_in_chain(self, earlier, root) && add_member(members, earlier);
}

/* It is false if nothing large enough is left. */
static bool grow(const chainer *self, group *members) {
    const program *whole = self->program;
    double best = self->context->fusion == FUSION_FORCED ? 0 : LEAST_BYTES_TO_FUSE;
    group larger = *members, chosen = *members;
    double bytes = value_bytes(whole, root_of(self, members)->operands[NODE_RESULT]);
    if (bytes >= best && add_earlier_term(self, &larger)) {
        best = bytes;
        chosen = larger;
    }
    for (int i = members->count - 1; i >= 0; i--) {
        const node *reader = &whole->nodes[members->nodes[i]];
        bool writes_result = node_storage(whole, reader, NODE_RESULT) ==
                             node_storage(whole, root_of(self, members), NODE_RESULT);
        for (int operand = NODE_ADDEND + writes_result; operand < reader->operand_count;
             operand++) {
            int storage = node_storage(whole, reader, operand);
            larger = *members;
            if (storage != NONE && value_bytes(whole, storage) > best &&
                add_writers(self, storage, &larger)) {
                best = value_bytes(whole, storage);
                chosen = larger;
            }
        }
    }
    bool has_grown = chosen.count > members->count;
    *members = chosen;
    return has_grown;
}

/* With every operand aligned, and no addend of the caller's. */
static void place(const chainer *self, const node *own, uint64_t short_cuts, placement *out) {
    brim_device *device = self->context->device;
    bool adds = own->operands[NODE_ADDEND] != NONE && !own->is_scaled;
    *out = (placement){device, SIZE_MAX, short_cuts,
                       .addend_is_result = adds && node_accumulates(own)};
    for (int operand = 0; operand < own->operand_count; operand++)
        out->operands[operand] = (struct operand_place){
            operand != NODE_ADDEND || adds ? device : NULL, PROBLEM_MAX_ALIGNMENT};
}

static brim_status predict_alone(chainer *self, int number) {
    const node *own = &self->program->nodes[number];
    node_instance *instance;
    placement where;
    place(self, own, 0, &where);
    TRY(own->kind->plan(&(node_request){self->program, own, &where, &self->planner, NULL},
                        &instance));
    self->facts[number].seconds = instance->seconds;
    own->kind->destroy(instance);
    return BRIM_OK;
}

static brim_status predict_apart(chainer *self, const group *members, double *seconds) {
    const program *whole = self->program;
    int result = node_storage(whole, root_of(self, members), NODE_RESULT);
    *seconds = 0;
    for (int i = 0; i < members->count; i++) {
        const struct node_facts *own = &self->facts[members->nodes[i]];
        int storage = node_storage(whole, &whole->nodes[members->nodes[i]], NODE_RESULT);
        if (own->seconds == 0)
            TRY(predict_alone(self, members->nodes[i]));
        *seconds += own->seconds;
        if (!self->context->on_gpu && storage != result && own->earlier_writer == NONE &&
            value_bytes(whole, storage) > POOL_KEEPS_BYTES)
            *seconds += value_bytes(whole, storage) / FRESH_BYTES_A_SECOND / sqrt(workers_count());
    }
    return BRIM_OK;
}

/* Leaves the group's nodes in `inner`. Infinite unless the device offers less than `to_beat`. */
static brim_status predict_fused(chainer *self, const group *members, uint64_t short_cuts,
                                 double to_beat, node *outer, double *seconds) {
    const program *whole = self->program;
    placement where;
    chain_solution *offer = NULL;
    planning question = planning_on(&self->planner, self->context->device);
    question.seconds_to_beat = to_beat;
    *seconds = INFINITY;
    for (int i = 0; i < members->count; i++)
        self->inner[i] = whole->nodes[members->nodes[i]];
    if (!chain_node(whole, self->inner, members->count, outer))
        return BRIM_OK;
    place(self, outer, short_cuts, &where);
    if (chain_node_problem(whole, outer, self->inner, &where, &self->problem))
        TRY(chain_strategy_of(question.device)->plan(&question, &self->problem, &offer));
    if (offer) {
        *seconds = offer->seconds < to_beat ? offer->seconds : INFINITY;
        offer->strategy->destroy(offer);
    }
    return BRIM_OK;
}

/* One node is a group only if it is a product of mixed types, which a chain can give tensor cores.
 */
static bool is_worth_asking(const chainer *self, const group *members) {
    const program *whole = self->program;
    const node *root = root_of(self, members);
    return members->count > 1 ||
           (root->allows_tf32 && whole->values[root->operands[NODE_FIRST_INPUT]].type !=
                                     whole->values[root->operands[NODE_FIRST_INPUT + 1]].type);
}

/* `best` is left empty if no group gains. */
static brim_status choose_group(chainer *self, int root, group *best) {
    bool is_forced = self->context->fusion == FUSION_FORCED;
    double slices = (double)node_loop(self->program, &self->program->nodes[root])->slices;
    double most_saved = self->context->on_gpu ? LEAST_GPU_SAVING / slices : 0;
    double least_share = self->context->on_gpu ? LEAST_GPU_SHARE : cpu_chain_least_saving();
    group members = {1, {root}};
    best->count = 0;
    do {
        double apart = INFINITY, fused;
        node outer;
        if (!is_worth_asking(self, &members))
            continue;
        if (!is_forced)
            TRY(predict_apart(self, &members, &apart));
        double to_beat = is_forced ? INFINITY : apart - fmax(most_saved, least_share * apart);
        if (to_beat <= 0)
            continue;
        TRY(predict_fused(self, &members, 0, to_beat, &outer, &fused));
        if (isfinite(fused)) {
            most_saved = apart - fused;
            *best = members;
        }
    } while (grow(self, &members));
    return BRIM_OK;
}

/* The device must take the group for short parts too. Its root then stands for all of it. */
static brim_status fuse(chainer *self, const group *members) {
    program *whole = self->program;
    int root = members->nodes[members->count - 1];
    uint64_t cuts = node_loop(whole, &whole->nodes[root])->short_cuts, subset = 0;
    node outer;
    double seconds;
    while ((subset = next_subset(subset, cuts))) {
        TRY(predict_fused(self, members, subset, INFINITY, &outer, &seconds));
        if (!isfinite(seconds))
            return BRIM_OK;
    }
    int first = whole->inner_count;
    for (int i = 0; i < members->count; i++)
        TRY(program_add_inner(whole, whole->nodes[members->nodes[i]]));
    (void)chain_node(whole, whole->inner + first, members->count, &outer);
    outer.first_inner = first;
    for (int i = 0; i + 1 < members->count; i++) {
        int storage = node_storage(whole, &whole->nodes[members->nodes[i]], NODE_RESULT);
        self->facts[members->nodes[i]].is_inner = true;
        if (storage != node_storage(whole, &outer, NODE_RESULT))
            whole->values[storage].kind = VALUE_INNER;
    }
    whole->nodes[root] = outer;
    return BRIM_OK;
}

static void drop_inner_nodes(chainer *self) {
    program *whole = self->program;
    int count = 0;
    for (int number = 0; number < whole->loop_count; number++)
        whole->loops[number].node_count = 0;
    for (int number = 0; number < whole->node_count; number++) {
        if (self->facts[number].is_inner)
            continue;
        const node *own = memmove(&whole->nodes[count], &whole->nodes[number], sizeof *own);
        if (own->loop != NONE && whole->loops[own->loop].node_count++ == 0)
            whole->loops[own->loop].first_node = count;
        count++;
    }
    whole->node_count = count;
    program_find_uses(whole);
}

static brim_status fuse_all(chainer *self) {
    program *whole = self->program;
    for (int number = 0; number < whole->value_count; number++)
        whole->values[number].writer = NONE;
    for (int number = 0; number < whole->node_count; number++) {
        int *writer =
            &whole->values[node_storage(whole, &whole->nodes[number], NODE_RESULT)].writer;
        self->facts[number].earlier_writer = *writer;
        *writer = number;
    }
    program_find_uses(whole);
    for (int root = whole->node_count - 1; root >= 0; root--) {
        group best = {0};
        TRY(progress_poll(self->context->listener, 0));
        if (can_be_in_chain(self, root, &whole->nodes[root]))
            TRY(choose_group(self, root, &best));
        if (best.count > 0)
            TRY(fuse(self, &best));
    }
    drop_inner_nodes(self);
    return BRIM_OK;
}

/* A chain's inputs all live until its root, so in a rare program fusing would pass the limit. */
static brim_status fuse_if_it_fits(chainer *self, program *unfused) {
    program *whole = self->program;
    TRY(fuse_all(self));
    TRY(pass_find_lifetimes(whole, self->context));
    if (whole->peak_bytes > unfused->peak_bytes &&
        whole->peak_bytes > temporaries_share(self->context->limit)) {
        program fused = *whole;
        *whole = *unfused;
        *unfused = fused;
    }
    return BRIM_OK;
}

brim_status pass_fuse_chains(program *whole, pass_context *context) {
    if (!context->device || context->fusion == FUSION_OFF ||
        (context->fusion != FUSION_FORCED && !may_gain_by_chains(whole)))
        return BRIM_OK;
    program unfused = {0};
    chainer *self = host_calloc(1, sizeof *self);
    brim_status status = BRIM_ERROR_OUT_OF_MEMORY;
    if (self && (self->facts = host_calloc(whole->node_count, sizeof *self->facts)))
        status = program_copy(whole, &unfused);
    if (status == BRIM_OK) {
        self->program = whole;
        self->context = context;
        status = fuse_if_it_fits(self, &unfused);
        planner_release(&self->planner);
    }
    program_release(&unfused);
    if (self)
        free(self->facts);
    free(self);
    return status;
}

bool may_gain_by_chains(const program *whole) {
    for (const node *each = whole->nodes;
         each < whole->nodes + whole->node_count && whole->node_count > 1; each++) {
        int result = node_storage(whole, each, NODE_RESULT);
        bool is_between = whole->values[result].kind == VALUE_TEMPORARY || node_accumulates(each);
        if ((is_between &&
             value_bytes(whole, each->operands[NODE_RESULT]) >= LEAST_BYTES_TO_FUSE) ||
            (type_is_16_bit(whole->values[program_output(whole)].type) &&
             each->kind == &contraction_kind && node_points(whole, each) >= LEAST_POINTS_TO_NARROW))
            return true;
    }
    return false;
}
