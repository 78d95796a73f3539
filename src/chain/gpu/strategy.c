/* A chain on a GPU is one generated kernel. If several blocks or warps share a sum, it writes their
 * partial sums to scratch memory, and an element-wise pass, the epilogue, adds those in order. */
#include "chain/gpu/source.h"

#include "base/error.h"
#include "base/memory.h"
#include "elementwise/gpu/source.h"
#include "kernel/builtin.h"
#include "kernel/cache.h"
#include "pool/arena.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <string.h>

typedef struct gpu_chain {
    chain_solution base;
    brim_device *device;
    brim_type scalar_type;
    int64_t blocks;
    int threads, shared_bytes;
    char *description;
    kernel_function *function;
    elementwise_solution *epilogue; /* NULL unless there are partial sums */
    chain_kernel_source source;
} gpu_chain;

static brim_status prepare(chain_solution *base) {
    gpu_chain *self = (gpu_chain *)base;
    if (!self->function) {
        text joined = {0};
        char *whole;
        kernel_function *function;
        text_append(&joined, "%s\n%s", chain_source, self->source.text);
        TRY(text_finish(&joined, &whole));
        brim_status status = builtin_kernel_hold(self->device, whole, "", CHAIN_ENTRY, &function);
        free(whole);
        TRY(status);
        self->function = function;
    }
    return self->epilogue ? elementwise_prepare(self->epilogue) : BRIM_OK;
}

static brim_status launch(const gpu_chain *self, const chain_arguments *arguments, void *result) {
    const chain_kernel_source *source = &self->source;
    uint64_t parameters[CHAIN_MOST_PARAMETERS], *words = parameters + source->pointer_count;
    for (int tensor = 0; tensor < source->pointer_count; tensor++)
        parameters[tensor] = (uintptr_t)(tensor == CHAIN_RESULT ? result : arguments->data[tensor]);
    memcpy(words, source->words, (size_t)source->word_count * sizeof *words);
    const double numbers[] = {arguments->alpha.real, arguments->alpha.imag, arguments->beta.real,
                              arguments->beta.imag};
    for (int i = 0; i < CHAIN_FIXED_WORDS; i++)
        words[i] = word_of_number(self->scalar_type, numbers[i]);
    return builtin_kernel_launch(
        self->function, self->blocks, self->threads, (size_t)self->shared_bytes, parameters,
        (size_t)(source->pointer_count + source->word_count) * sizeof *words, arguments->stream);
}

static brim_status run(const chain_solution *base, const chain_arguments *arguments) {
    const gpu_chain *self = (const gpu_chain *)base;
    if (!self->epilogue)
        return launch(self, arguments, arguments->data[CHAIN_RESULT]);
    void *data[] = {arguments->data[CHAIN_RESULT], arguments->data[CHAIN_ADDEND], NULL};
    TRY(scratch_alloc(arguments->stream, base->scratch_bytes, &data[ELEMENTWISE_FIRST_INPUT]));
    brim_status status = launch(self, arguments, data[ELEMENTWISE_FIRST_INPUT]);
    if (status == BRIM_OK)
        status = elementwise_run(self->epilogue,
                                 &(elementwise_arguments){data, arguments->alpha, arguments->beta,
                                                          arguments->stream, NULL});
    CLEAN_UP(status, scratch_free(arguments->stream, data[ELEMENTWISE_FIRST_INPUT]));
    return status;
}

static void describe(const chain_solution *base, text *out) {
    text_append(out, "%s", ((const gpu_chain *)base)->description);
}

static void destroy(chain_solution *base) {
    gpu_chain *self = (gpu_chain *)base;
    /* This fails only if the device has failed, which the device's next call reports. */
    if (self->function && !self->device->is_closed)
        kernel_cache_release(self->function);
    elementwise_destroy(self->epilogue);
    free(self->source.text);
    free(self->description);
    free(self);
}

static brim_status write_description(const design *from, char **description) {
    static const char *const UNITS[] = {"fma", "mma", "tf32", "mma16"}, *const PREFETCHES[] = {
                                                                            "none", "early",
                                                                            "double"};
    text out = {0};
    int ones = 0;
    text_append(&out, "tile=");
    for (int class = 0; class < from->p->class_count; class ++) {
        if (class_is_cut(from, class) && from->choice.tile[class] > 1)
            text_append(&out, "%s%d", out.length > strlen("tile=") ? "x" : "",
                        from->choice.tile[class]);
        ones += class_is_cut(from, class) && from->choice.tile[class] == 1;
    }
    text_append(&out, "%s", out.length > strlen("tile=") ? "" : ones ? "1" : "whole");
    text_append(&out, " threads=%d resident=%d shared=%d prefetch=%s blocks=%" PRId64,
                from->choice.threads, from->resident, from->shared_bytes,
                PREFETCHES[from->prefetch], from->blocks);
    if (from->copies > 1)
        text_append(&out, " splits=%" PRId64, from->copies);
    for (const stage *own = from->stages; own < from->stages + from->stage_count; own++) {
        const method *m = &own->method;
        text_append(&out, "%s%s", own == from->stages ? " stages=" : ",",
                    own->is_copy ? "copy" : UNITS[m->unit]);
        if (!own->is_copy)
            text_append(&out, ":%dx%d%s", m->batch * m->spans[0], m->spans[1],
                        m->held >= 0 ? ":held" : "");
    }
    return text_finish(&out, description);
}

/* The design's result box has the strides of the partial sums by now. */
static brim_status plan_epilogue(gpu_chain *self, const design *from) {
    const chain_problem *p = from->p;
    const box *sums = &from->boxes[CHAIN_RESULT];
    const unsigned char *modes = from->accesses[from->access_count - 2].labels;
    elementwise_problem *pass = host_calloc(1, sizeof *pass);
    if (!pass)
        return BRIM_ERROR_OUT_OF_MEMORY;
    const operation input = {OPERATION_INPUT, .is_complex = type_is_complex(sums->type)};
    int64_t elements = 1;
    for (int i = 0; i < sums->rank; i++) {
        int64_t extent = p->tensors[CHAIN_RESULT].extents[modes[i]];
        pass->modes[i] = (elementwise_mode){extent,
                                            {p->tensors[CHAIN_RESULT].strides[modes[i]],
                                             p->tensors[CHAIN_ADDEND].strides[modes[i]], elements}};
        elements *= extent;
    }
    pass->modes[sums->rank] = (elementwise_mode){from->copies, {0, 0, elements}};
    pass->mode_count = sums->rank + 1;
    pass->operand_count = ELEMENTWISE_FIRST_INPUT + 1;
    for (int i = 0; i < pass->operand_count; i++) {
        pass->type[i] = i < CHAIN_FIRST_INPUT ? p->tensors[i].type : sums->type;
        pass->alignment[i] =
            i < CHAIN_FIRST_INPUT ? p->tensors[i].alignment : PROBLEM_MAX_ALIGNMENT;
    }
    pass->compute = self->scalar_type;
    pass->addend = p->addend;
    pass->operation_count = 1;
    pass->operations = &input;
    self->base.scratch_bytes = (size_t)(from->copies * elements * type_size(sums->type));
    planning request = planning_on(NULL, self->device);
    request.scratch_limit = 0;
    brim_status status = elementwise_plan(&request, NULL, pass, &self->epilogue);
    free(pass);
    return status;
}

static brim_status fill(gpu_chain *self, design *from) {
    self->base = (chain_solution){&gpu_chain_strategy, .seconds = from->seconds};
    self->device = from->request->device;
    self->scalar_type = chain_scalar_type(from->p);
    self->blocks = from->blocks;
    self->threads = from->choice.threads;
    self->shared_bytes = from->shared_bytes;
    TRY(write_description(from, &self->description));
    TRY(chain_source_write(from, &self->source));
    if (from->copies > 1)
        TRY(plan_epilogue(self, from));
    self->base.host_bytes = sizeof *self + strlen(self->source.text) +
                            (self->epilogue ? self->epilogue->host_bytes : 0);
    return BRIM_OK;
}

static brim_status plan(const planning *request, const chain_problem *p, chain_solution **offer) {
    design *found;
    *offer = NULL;
    TRY(design_search(request, p, &found));
    if (!found)
        return BRIM_OK;
    gpu_chain *self = host_calloc(1, sizeof *self);
    brim_status status = self ? fill(self, found) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK)
        *offer = &self->base;
    else if (self)
        destroy(&self->base);
    free(found);
    return status;
}

const chain_strategy gpu_chain_strategy = {plan, prepare, run, describe, destroy};
