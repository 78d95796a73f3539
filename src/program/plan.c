#include "program/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/type.h"

#include <inttypes.h>

/* A value's mode with that label, or NULL. */
static const value_mode *find_mode(const program *self, int number, int label) {
    for (int i = 0; i < self->values[number].rank; i++)
        if (value_modes(self, number)[i].label == label)
            return &value_modes(self, number)[i];
    return NULL;
}

static bool is_like_output(const program *self, int number) {
    int output = program_output(self);
    for (int i = 0; i < self->values[output].rank; i++) {
        const value_mode *wanted = &value_modes(self, output)[i];
        const value_mode *own = find_mode(self, number, wanted->label);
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
                !find_mode(self, program_output(self), mode->label))
                return true;
        }
    }
    return false;
}

static void describe_operands(brim_plan *plan) {
    const program *source = &plan->source;
    bool sums = sums_an_input(source);
    for (int number = 0; number < program_given_count(source); number++) {
        plan_operand *own = &plan->operands[number];
        own->may_be_output =
            (number >= source->input_count || !sums) && is_like_output(source, number);
        footprint_start(&own->footprint, type_size(source->values[number].type));
        for (int i = 0; i < source->values[number].rank; i++) {
            const value_mode *mode = &value_modes(source, number)[i];
            if (mode->stride)
                footprint_add_mode(&own->footprint, source->labels[mode->label].extent,
                                   mode->stride);
        }
    }
}

static brim_status check_output(brim_plan *plan) {
    const program *source = &plan->source;
    int output = program_output(source);
    for (int i = 0; i < source->values[output].rank; i++) {
        const value_mode *mode = &value_modes(source, output)[i];
        if (mode->stride == 0)
            return fail(BRIM_ERROR_OVERLAP,
                        "the output D overlaps itself: its mode %d has extent %" PRId64
                        " and stride 0",
                        mode->position, source->labels[mode->label].extent);
    }
    overlap found = overlap_with_itself(&plan->operands[output].footprint);
    if (found == OVERLAP_YES)
        return fail(
            BRIM_ERROR_OVERLAP,
            "the output D overlaps itself: its strides give two of its elements one address");
    plan->output_may_overlap_itself = found == OVERLAP_UNDECIDED;
    return BRIM_OK;
}

static brim_status fill(brim_plan *plan, const brim_plan_options *options, progress *listener) {
    if ((unsigned)options->tuning > BRIM_TUNING_MEASURE)
        return fail(BRIM_ERROR_ARGUMENT, "tuning is %d, which is not a brim_tuning",
                    (int)options->tuning);
    plan->device = options->device;
    plan->memory_limit = options->memory_limit ? options->memory_limit : SIZE_MAX;
    plan->tuning = options->tuning;
    if (options->strategy && !(plan->strategy = host_strdup(options->strategy)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    if (plan->source.node_count == 0)
        return BRIM_OK;
    describe_operands(plan);
    TRY(check_output(plan));
    return plan_variant(plan, plan->memory_limit, STAND_IN_NONE, listener, &plan->usual);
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
    made->host_bytes = bytes + program_host_bytes(source);
    brim_status status = fill(made, options, listener);
    if (status == BRIM_OK)
        *plan = made;
    else
        brim_plan_destroy(made);
    return status;
}

static void variant_destroy(variant *self) {
    for (int number = 0; number < self->program.node_count; number++) {
        for (node_instance *each = self->instances[number], *next; each; each = next) {
            next = each->next;
            self->program.nodes[number].kind->destroy(each);
        }
    }
    program_release(&self->program);
    free(self);
}

static variant *find_variant(variant *list, size_t limit, stand_in_place stand_in) {
    while (list && (list->limit != limit || list->stand_in != stand_in))
        list = list->next;
    return list;
}

brim_status plan_variant(brim_plan *plan, size_t limit, stand_in_place stand_in, progress *listener,
                         variant **found) {
    if ((*found = find_variant(plan->variants, limit, stand_in)))
        return BRIM_OK;
    program rewritten;
    brim_status status = program_copy(&plan->source, &rewritten);
    if (status == BRIM_OK)
        status = passes_run(&rewritten, &(pass_context){limit, stand_in, listener, 0});
    size_t bytes = sizeof(variant) + rewritten.node_count * sizeof(node_instance *);
    variant *made = status == BRIM_OK ? host_calloc(1, bytes) : NULL;
    if (!made) {
        program_release(&rewritten);
        return status == BRIM_OK ? BRIM_ERROR_OUT_OF_MEMORY : status;
    }
    *made = (variant){plan->variants, limit, stand_in, rewritten};
    while (!(*found = find_variant(made->next, limit, stand_in))) {
        if (atomic_compare_exchange_weak(&plan->variants, &made->next, made)) {
            plan->host_bytes += bytes + program_host_bytes(&rewritten);
            *found = made;
            return BRIM_OK;
        }
    }
    variant_destroy(made);
    return BRIM_OK;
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

void brim_plan_destroy(brim_plan *plan) {
    if (!plan)
        return;
    for (variant *each = plan->variants, *next; each; each = next) {
        next = each->next;
        variant_destroy(each);
    }
    program_release(&plan->source);
    /* This can fail only as a device does, and its context is gone by then. */
    (void)device_set_release(plan->devices);
    free(plan->strategy);
    free(plan);
}
