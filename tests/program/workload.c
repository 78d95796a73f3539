#include "program/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_listed(const char *list, const char *name) {
    char padded[256], wanted[64];
    snprintf(padded, sizeof padded, " %s ", list ? list : "");
    snprintf(wanted, sizeof wanted, " %s ", name);
    return strstr(padded, wanted) != NULL;
}

static int64_t extent_of(const workload *self, const char *label) {
    const char *found = self->request.extents ? strchr(self->request.extents, *label) : NULL;
    return found ? strtoll(found + 2, NULL, 10) : 3;
}

static void shape(workload *self, workload_tensor *own, int rank, const int64_t *extents) {
    own->layout = (brim_layout){BRIM_F64, rank, own->extents, NULL};
    own->count = 1;
    for (int mode = 0; mode < rank; mode++)
        own->count *= (size_t)(own->extents[mode] = extents[mode]);
    if (!self->request.has_no_data)
        CHECK((own->host = calloc(own->count + 1, sizeof(double))));
}

/* The new block is taken before the old one goes, so that it has another address. */
static void place(workload *self, workload_tensor *own, bool on_device) {
    brim_pool *pool = brim_device_pool(self->device);
    brim_stream *stream = brim_stream_default(self->device);
    void *old = own->on_device;
    if (!on_device)
        return;
    CHECK_OK(brim_alloc(pool, own->count * sizeof(double), NULL, (void **)&own->on_device));
    CHECK_OK(brim_copy(own->on_device, own->host, own->count * sizeof(double), stream));
    CHECK_OK(brim_stream_synchronize(stream));
    CHECK_OK(brim_free(pool, old, NULL));
}

/* From 0.5 to 1.5, so that sums are far from zero and make good divisors. */
static void fill(workload *self, workload_tensor *own, bool on_device) {
    test_random random = test_random_start((uint64_t)self->draws++);
    for (size_t i = 0; own->host && i < own->count; i++)
        own->host[i] = 1 + test_random_real(&random) / 2;
    place(self, own, on_device && own->host);
}

static brim_named_tensor named(const workload_tensor *own, bool on_host) {
    return (brim_named_tensor){
        own->name,
        {own->layout, {.pointer = own->on_device && !on_host ? own->on_device : own->host}}};
}

static int list_inputs(const workload *self, bool constants, bool varying, brim_named_tensor *out) {
    int count = 0;
    for (const workload_tensor *each = self->tensors; each < self->tensors + self->input_count;
         each++)
        if (each->is_constant ? constants : varying)
            out[count++] = named(each, constants && varying);
    return count;
}

static void borrow(workload_tensor *own, const workload *lender) {
    for (int i = 0; lender && own->is_constant && i < lender->input_count; i++) {
        if (strcmp(lender->tensors[i].name, own->name) == 0) {
            free(own->host);
            own->host = lender->tensors[i].host;
            own->on_device = lender->tensors[i].on_device;
            own->is_borrowed = true;
        }
    }
}

static void make_inputs(workload *self) {
    self->input_count = brim_program_input_count(self->names);
    CHECK(self->input_count + brim_program_output_count(self->names) <= WORKLOAD_MAX_TENSORS);
    for (int i = 0; i < self->input_count; i++) {
        brim_program_tensor input = {.size = sizeof input};
        int64_t extents[WORKLOAD_MAX_RANK];
        workload_tensor *own = &self->tensors[i];
        CHECK_OK(brim_program_query_input(self->names, i, &input));
        for (int mode = 0; mode < input.rank; mode++)
            extents[mode] = extent_of(self, input.labels[mode]);
        own->name = input.name;
        own->is_constant = is_listed(self->request.constants, input.name);
        shape(self, own, input.rank, extents);
        borrow(own, self->request.shares_constants_with);
        if (own->is_constant && !own->is_borrowed)
            fill(self, own, self->request.constants_on_device);
    }
}

static void make_outputs(workload *self) {
    brim_named_tensor inputs[WORKLOAD_MAX_TENSORS];
    brim_layout *layouts;
    CHECK_OK(
        brim_program_shapes(self->names, list_inputs(self, true, true, inputs), inputs, &layouts));
    self->output_count = brim_program_output_count(self->names);
    for (int i = 0; i < self->output_count; i++) {
        brim_program_tensor output = {.size = sizeof output};
        CHECK_OK(brim_program_query_output(self->names, i, &output));
        self->tensors[self->input_count + i].name = output.name;
        shape(self, &self->tensors[self->input_count + i], layouts[i].rank, layouts[i].extents);
    }
    free(layouts);
}

void workload_open(workload *self, workload_request request) {
    *self = (workload){request, .context = request.context};
    if (!self->context)
        CHECK_OK(brim_context_create(&self->context));
    CHECK_OK(brim_device_get(self->context, test_device_name(), &self->device));
    char listed[256];
    const char *outputs[WORKLOAD_MAX_TENSORS];
    brim_plan_options plan = {sizeof plan, .strategy = "as_written"};
    brim_program_options options = {sizeof options, &plan, .outputs = outputs};
    snprintf(listed, sizeof listed, "%s", request.outputs ? request.outputs : "");
    for (char *rest = listed, *name; (name = strtok_r(rest, " ", &rest));)
        outputs[options.output_count++] = name;
    CHECK_OK(brim_device_get(NULL, "cpu", &plan.device));
    CHECK_OK(brim_program_create(request.text, &options, &self->names));
    make_inputs(self);
    make_outputs(self);

    brim_named_tensor constants[WORKLOAD_MAX_TENSORS];
    plan = (brim_plan_options){sizeof plan, .device = self->device, .strategy = request.strategy,
                               .memory_limit = request.memory_limit};
    options.constant_count = (size_t)list_inputs(self, true, false, constants);
    options.constants = constants;
    CHECK_OK(brim_program_create(request.text, &options, &self->program));
    workload_draw(self);
}

void workload_close(workload *self) {
    brim_program_destroy(self->program);
    for (int i = 0; i < self->input_count + self->output_count; i++) {
        if (self->tensors[i].is_borrowed)
            continue;
        CHECK_OK(brim_free(brim_device_pool(self->device), self->tensors[i].on_device, NULL));
        free(self->tensors[i].host);
    }
    brim_program_destroy(self->names);
    if (!self->request.context) {
        CHECK_EQUAL(workload_pool(self).live, 0);
        CHECK_OK(brim_context_destroy(self->context));
    }
}

void workload_draw(workload *self) {
    for (int i = 0; i < self->input_count + self->output_count; i++)
        if (!self->tensors[i].is_constant)
            fill(self, &self->tensors[i], self->request.inputs_on_device);
}

static void list_outputs(const workload *self, brim_named_tensor *out) {
    for (int i = 0; i < self->output_count; i++)
        out[i] = named(&self->tensors[self->input_count + i], false);
}

brim_status workload_run(workload *self, const brim_run_options *options) {
    brim_named_tensor inputs[WORKLOAD_MAX_TENSORS], outputs[WORKLOAD_MAX_TENSORS];
    list_outputs(self, outputs);
    return brim_program_run(self->program, list_inputs(self, false, true, inputs), inputs,
                            self->output_count, outputs, options);
}

void workload_check(workload *self) {
    brim_named_tensor inputs[WORKLOAD_MAX_TENSORS], expected[WORKLOAD_MAX_TENSORS];
    workload_tensor *outputs = self->tensors + self->input_count;
    CHECK_OK(brim_device_synchronize(self->device));
    list_outputs(self, expected);
    for (int i = 0; i < self->output_count; i++) {
        CHECK((expected[i].tensor.data.pointer = calloc(outputs[i].count + 1, sizeof(double))));
        if (outputs[i].on_device)
            CHECK_OK(brim_copy(outputs[i].host, outputs[i].on_device,
                               outputs[i].count * sizeof(double),
                               brim_stream_default(self->device)));
    }
    CHECK_OK(brim_device_synchronize(self->device));
    CHECK_OK(brim_program_run(self->names, list_inputs(self, true, true, inputs), inputs,
                              self->output_count, expected, NULL));
    for (int i = 0; i < self->output_count; i++) {
        double *right = expected[i].tensor.data.pointer, largest = 0;
        for (size_t at = 0; at < outputs[i].count; at++)
            largest = fmax(largest, fabs(right[at]));
        for (size_t at = 0; at < outputs[i].count; at++)
            if (!(fabs(outputs[i].host[at] - right[at]) <= 1e-11 * largest))
                FAIL("%s[%zu] is %.17g, not %.17g", outputs[i].name, at, outputs[i].host[at],
                     right[at]);
        free(right);
    }
}

void workload_repeat(workload *self, int times) {
    for (int i = 0; i < times; i++) {
        workload_draw(self);
        CHECK_OK(workload_run(self, NULL));
        workload_check(self);
    }
}

char *workload_explain(workload *self) {
    brim_named_tensor inputs[WORKLOAD_MAX_TENSORS], outputs[WORKLOAD_MAX_TENSORS];
    char *explanation;
    list_outputs(self, outputs);
    CHECK_OK(brim_program_explain(self->program, list_inputs(self, false, true, inputs), inputs,
                                  self->output_count, outputs, NULL, &explanation));
    return explanation;
}

double workload_explained(workload *self, const char *words) {
    char *explanation = workload_explain(self), *found = strstr(explanation, words);
    if (!found)
        FAIL("\"%s\" is not in\n%s", words, explanation);
    double number = strtod(found + strlen(words), NULL);
    free(explanation);
    return number;
}

int workload_count(workload *self, const char *words) {
    char *explanation = workload_explain(self);
    int count = 0;
    for (const char *at = explanation; (at = strstr(at, words)); at++)
        count++;
    free(explanation);
    return count;
}

brim_statistics workload_statistics(const workload *self) {
    brim_statistics counts = {.size = sizeof counts};
    CHECK_OK(brim_statistics_query(self->device, &counts));
    return counts;
}

brim_pool_statistics workload_pool(const workload *self) {
    brim_pool_statistics counts = {.size = sizeof counts};
    CHECK_OK(brim_pool_query(brim_device_pool(self->device), &counts));
    return counts;
}
