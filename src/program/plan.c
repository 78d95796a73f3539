#include "program/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "buffer/buffer.h"
#include "program/driver/replay.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <string.h>

static bool is_like_output(const program *self, int number) {
    int output = program_output(self);
    if (!blocks_are_equal(self->values[number].blocks, self->values[output].blocks))
        return false;
    for (int i = 0; i < self->values[output].rank; i++) {
        const value_mode *wanted = &value_modes(self, output)[i];
        const value_mode *own = value_find_mode(self, number, wanted->label);
        if (!own || own->stride != wanted->stride)
            return false;
    }
    return self->values[number].type == self->values[output].type;
}

/* One node only scales by a sum along which nothing varies. Among several, a temporary gives such a
 * label a stride, and the sum is then a real one. */
static bool sums_an_input(const program *self) {
    for (int input = 0; input < self->input_count; input++) {
        for (int i = 0; i < self->values[input].rank; i++) {
            const value_mode *mode = &value_modes(self, input)[i];
            if ((mode->stride || self->node_count > 1) &&
                !value_has_label(self, program_output(self), mode->label))
                return true;
        }
    }
    return false;
}

static void describe_operands(brim_plan *plan) {
    const program *source = &plan->source;
    bool is_network = !program_has_statements(source), sums = is_network && sums_an_input(source);
    for (int number = 0; number < program_given_count(source); number++) {
        plan_operand *own = &plan->operands[number];
        const program_value *value = &source->values[number];
        own->is_used = is_network || ((value->reads > 0 || value->writer != NONE) &&
                                      (!value->blocks || value->blocks->elements > 0));
        plan->has_constants |=
            own->is_used && value->dependence == ON_CONSTANTS && number < source->input_count;
        own->may_be_output = is_network && (number >= source->input_count || !sums) &&
                             is_like_output(source, number);
        footprint_start(&own->footprint, type_size(source->values[number].type));
        if (value->blocks)
            blocks_footprint(value->blocks, type_size(value->type), &own->footprint);
        for (int i = 0; i < value->rank && !value->blocks; i++) {
            const value_mode *mode = &value_modes(source, number)[i];
            if (mode->stride)
                footprint_add_mode(&own->footprint, source->labels[mode->label].extent,
                                   mode->stride);
        }
    }
}

static brim_status check_output_blocks(const program *source, int output, const char *name) {
    const brim_blocks *blocks = source->values[output].blocks;
    const brim_scalar *coefficients = blocks->described.coefficients;
    const value_mode *repeated = value_repeated_mode(source, output);
    int culprits[2];
    if (repeated)
        return fail(BRIM_ERROR_ARGUMENT, "%s is block-sparse, and repeats a label at its mode %d",
                    name, repeated->position);
    for (int64_t block = 0; coefficients && block < blocks->described.block_count; block++)
        if (scalar_is_zero(coefficients[block]))
            return fail(BRIM_ERROR_ARGUMENT,
                        "block %" PRId64 " of %s has the coefficient 0, and so can hold nothing",
                        block, name);
    if (!blocks_overlap_themselves(blocks, culprits))
        return BRIM_OK;
    if (culprits[0] == culprits[1])
        return fail(BRIM_ERROR_OVERLAP,
                    "%s overlaps itself: the strides of its block %d give two elements one address",
                    name, culprits[0]);
    return fail(BRIM_ERROR_OVERLAP, "%s overlaps itself: its blocks %d and %d share an element",
                name, culprits[0], culprits[1]);
}

static brim_status check_output(brim_plan *plan, int output) {
    const program *source = &plan->source;
    short_name name = {"the output D"};
    if (program_has_statements(source))
        name = given_name(source, output);
    if (source->values[output].blocks)
        return check_output_blocks(source, output, name.text);
    for (int i = 0; i < source->values[output].rank; i++) {
        const value_mode *mode = &value_modes(source, output)[i];
        if (mode->stride == 0)
            return fail(BRIM_ERROR_OVERLAP,
                        "%s overlaps itself: its mode %d has extent %" PRId64 " and stride 0",
                        name.text, mode->position, source->labels[mode->label].extent);
    }
    overlap found = overlap_with_itself(&plan->operands[output].footprint);
    if (found == OVERLAP_YES)
        return fail(BRIM_ERROR_OVERLAP,
                    "%s overlaps itself: its strides give two of its elements one address",
                    name.text);
    plan->operands[output].may_overlap_itself = found == OVERLAP_UNDECIDED;
    return BRIM_OK;
}

static brim_status fill(brim_plan *plan, const brim_plan_options *options, progress *listener) {
    if ((unsigned)options->tuning > BRIM_TUNING_MEASURE)
        return fail(BRIM_ERROR_ARGUMENT, "tuning is %d, which is not a brim_tuning",
                    (int)options->tuning);
    plan->device = options->device;
    plan->memory_limit = options->memory_limit ? options->memory_limit : SIZE_MAX;
    plan->tuning = options->tuning;
    plan->is_as_written = program_has_statements(&plan->source) && options->strategy &&
                          strcmp(options->strategy, "as_written") == 0;
    if (options->strategy && strcmp(options->strategy, "fused") == 0)
        plan->fusion = FUSION_FORCED;
    if (options->strategy && strcmp(options->strategy, "unfused") == 0)
        plan->fusion = FUSION_OFF;
    if (options->strategy && !plan->is_as_written && plan->fusion == FUSION_BY_COST &&
        !(plan->strategy = host_strdup(options->strategy)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (plan->strategy)
        plan->fusion = FUSION_OFF;
    if (plan->source.node_count == 0)
        return BRIM_OK;
    describe_operands(plan);
    const program *source = &plan->source;
    for (int output = program_output(source); output < program_addend(source); output++)
        TRY(check_output(plan, output));
    plan->has_device_variants = !plan->strategy && !source->has_blocks && source->node_count > 1 &&
                                (plan->fusion == FUSION_FORCED || may_gain_by_chains(source));
    if (!program_has_statements(source))
        return plan_variant(plan, (situation){.limit = plan->memory_limit}, NULL, listener,
                            &plan->usual);
    given_state *at_hand = host_calloc(program_given_count(source), sizeof *at_hand);
    brim_status status = at_hand ? plan_variant(plan, (situation){SIZE_MAX, .given = at_hand}, NULL,
                                                listener, &plan->usual)
                                 : BRIM_ERROR_OUT_OF_MEMORY;
    free(at_hand);
    return status;
}

brim_status plan_create(device_set *devices, program *source, const brim_plan_options *options,
                        progress *listener, brim_plan **plan) {
    size_t bytes = sizeof(brim_plan) + program_given_count(source) * sizeof(plan_operand);
    brim_plan *made = host_calloc(1, bytes);
    if (!made) {
        program_release(source);
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    made->devices = devices;
    device_set_retain(devices);
    made->source = *source;
    made->host_bytes = bytes + program_host_bytes(source) + source->owned_bytes;
    brim_status status = fill(made, options, listener);
    if (status == BRIM_OK)
        *plan = made;
    else
        brim_plan_destroy(made);
    return status;
}

static brim_status variant_destroy(variant *self) {
    brim_status status = replay_destroy(self->replay);
    CLEAN_UP(status, kept_values_release(&self->kept));
    for (int number = 0; number < self->program.node_count; number++) {
        for (node_instance *each = self->instances[number], *next; each; each = next) {
            next = each->next;
            self->program.nodes[number].kind->destroy(each);
        }
    }
    program_release(&self->program);
    free(self);
    return status;
}

static size_t given_bytes(const brim_plan *plan, const situation *of) {
    return of->given ? program_given_count(&plan->source) * sizeof *of->given : 0;
}

static bool are_same_states(const brim_plan *plan, const given_state *own,
                            const given_state *other) {
    for (int i = 0; own && other && i < program_given_count(&plan->source); i++)
        if (own[i].is_elsewhere != other[i].is_elsewhere || own[i].overlaps != other[i].overlaps ||
            own[i].exact_input != other[i].exact_input)
            return false;
    return true;
}

static variant *find_variant(const brim_plan *plan, variant *list, const situation *wanted) {
    for (; list; list = list->next) {
        const situation *own = &list->situation;
        if (own->limit == wanted->limit && own->stand_in == wanted->stand_in &&
            own->device == wanted->device && own->keeps == wanted->keeps &&
            own->threads == wanted->threads && are_same_states(plan, own->given, wanted->given))
            break;
    }
    return list;
}

static brim_status rewrite_once(const brim_plan *plan, pass_context *context, program *out) {
    TRY(program_copy(&plan->source, out));
    brim_status status = passes_run(out, context);
    if (status != BRIM_OK)
        program_release(out);
    return status;
}

/* Statements that do not fit beside their copies and kept values, or only at a high cost, are tried
 * without those. */
static brim_status rewrite(const brim_plan *plan, pass_context context, program *out) {
    pass_context frugal = context;
    unsigned failures = host_failures();
    brim_status status = rewrite_once(plan, &context, out);
    bool is_refused = status == BRIM_ERROR_OUT_OF_MEMORY && failures == host_failures();
    if (!program_has_statements(&plan->source) ||
        !(is_refused || (status == BRIM_OK && context.slowdown > 2)))
        return status;
    program other;
    frugal.is_frugal = true;
    brim_status second = rewrite_once(plan, &frugal, &other);
    if (second == BRIM_ERROR_OUT_OF_MEMORY && failures == host_failures())
        return status;
    if (second == BRIM_OK && !is_refused && frugal.cut_cost >= context.cut_cost) {
        program_release(&other);
        return BRIM_OK;
    }
    program_release(out);
    *out = other;
    return second;
}

static brim_status make_variant(brim_plan *plan, const situation *wanted, const brim_data *inputs,
                                progress *listener, variant **made) {
    pass_context context = {wanted->limit,
                            wanted->stand_in,
                            listener,
                            .device = wanted->device,
                            .fusion = plan->fusion,
                            .on_gpu = wanted->device && device_is_gpu(wanted->device),
                            .keeps = wanted->keeps,
                            .is_as_written = plan->is_as_written,
                            .given = wanted->given};
    int64_t **strides = NULL;
    if (wanted->keeps)
        TRY(kept_find_strides(wanted->device, &plan->source, inputs, &strides));
    context.copy_strides = (const int64_t *const *)strides;
    program rewritten;
    brim_status status = rewrite(plan, context, &rewritten);
    free((void *)strides);
    TRY(status);
    size_t bytes = sizeof(variant) + rewritten.node_count * sizeof(node_instance *);
    variant *self = *made = host_calloc(1, bytes + given_bytes(plan, wanted));
    if (!self) {
        program_release(&rewritten);
        return BRIM_ERROR_OUT_OF_MEMORY;
    }
    self->situation = *wanted;
    self->program = rewritten;
    if (wanted->given)
        self->situation.given =
            memcpy((char *)self + bytes, wanted->given, given_bytes(plan, wanted));
    status =
        wanted->keeps ? kept_values_get(wanted->device, &rewritten, inputs, &self->kept) : BRIM_OK;
    if (status != BRIM_OK)
        CLEAN_UP(status, variant_destroy(self));
    return status;
}

brim_status plan_variant(brim_plan *plan, situation wanted, const brim_data *inputs,
                         progress *listener, variant **found) {
    if ((*found = find_variant(plan, plan->variants, &wanted)))
        return BRIM_OK;
    variant *made;
    TRY(make_variant(plan, &wanted, inputs, listener, &made));
    made->next = plan->variants;
    while (!(*found = find_variant(plan, made->next, &wanted))) {
        if (atomic_compare_exchange_weak(&plan->variants, &made->next, made)) {
            plan->host_bytes += sizeof *made + made->program.node_count * sizeof(node_instance *) +
                                program_host_bytes(&made->program) + made->program.owned_bytes -
                                plan->source.owned_bytes;
            plan->kept_bytes += made->kept.new_bytes;
            *found = made;
            return BRIM_OK;
        }
    }
    return variant_destroy(made);
}

int64_t brim_plan_slice_count(const brim_plan *plan) {
    return plan && plan->usual ? network_loop(&plan->usual->program)->slices : plan != NULL;
}

/* Variants share the copies of constants, so this takes the most that any one has. */
size_t plan_held_bytes(const brim_plan *plan, const brim_device *device) {
    size_t most = 0;
    for (const variant *each = plan->variants; each && !plan->is_captured; each = each->next) {
        size_t bytes = 0;
        for (int i = 0; i < each->kept.count && each->situation.device == device; i++)
            if (buffer_is_filled(each->kept.values[i].buffer))
                bytes += each->program.values[each->kept.values[i].number].bytes;
        most = bytes > most ? bytes : most;
    }
    return most;
}

const node_instance *plan_keep_instance(brim_plan *plan, variant *owner, int number,
                                        node_instance *made) {
    const node *of = &owner->program.nodes[number];
    const node_instance *earlier;
    made->next = owner->instances[number];
    while (!(earlier = find_instance(made->next, of, &made->placement))) {
        if (atomic_compare_exchange_weak(&owner->instances[number], &made->next, made)) {
            plan->host_bytes += made->host_bytes;
            return made;
        }
    }
    of->kind->destroy(made);
    return earlier;
}

brim_status plan_destroy(brim_plan *plan) {
    if (!plan)
        return BRIM_OK;
    brim_status status = BRIM_OK;
    for (variant *each = plan->variants, *next; each; each = next) {
        next = each->next;
        CLEAN_UP(status, variant_destroy(each));
    }
    program_release(&plan->source);
    /* This can fail only as a device does, and its context is gone by then. */
    (void)device_set_release(plan->devices);
    free(plan->strategy);
    free(plan);
    return status;
}

size_t brim_plan_host_bytes(const brim_plan *plan) {
    return plan ? plan->host_bytes : 0;
}

/* A network keeps nothing on a device, so there is no failure to report. */
void brim_plan_destroy(brim_plan *plan) {
    (void)plan_destroy(plan);
}
