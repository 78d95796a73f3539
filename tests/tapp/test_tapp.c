/* Both TAPP dialects, loaded side by side, with the habits of real clients. Under the address
 * sanitizer, what a client never destroys would show as a leak. */
#include "contract/trial.h"
#include "device/device.h"
#include "elements.h"
#include "tapp/dialect.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define INT64S(...) ((const int64_t[]){__VA_ARGS__})
#define CHECK_TAPP(call) CHECK_EQUAL(call, 0)

/* What an uninitialised variable might hold: following it would crash. */
static const intptr_t RUBBISH = 0x10;

enum { ERROR_ARGUMENT = 101, ERROR_OVERLAP = 103, ERROR_TOO_LARGE = 104 };

static void in_both_dialects(void (*check)(const dialect *)) {
    dialect both[] = {dialect_load(true), dialect_load(false)};
    check(&both[0]);
    check(&both[1]);
}

static bool on_cpu(void) {
    return strcmp(test_device_name(), "cpu") == 0;
}

static brim_device *device_under_test(void) {
    brim_device *device;
    CHECK_OK(brim_device_get(NULL, test_device_name(), &device));
    return device;
}

static void check_message(const dialect *tapp, TAPP_error error, const char *phrase) {
    char message[512];
    tapp->TAPP_explain_error(error, sizeof message, message);
    if (!strstr(message, phrase))
        FAIL("\"%s\" is not in the message of error %d: %s", phrase, error, message);
}

/* Destroys the handle and the infos before the plan is used, and the plan is as good. */
static TAPP_error plan_operands(const dialect *tapp, const brim_operand *operands,
                                TAPP_prectype precision, TAPP_tensor_product *plan) {
    static const TAPP_datatype types[] = {[BRIM_F32] = 0,  [BRIM_F64] = 1, [BRIM_C64] = 2,
                                          [BRIM_C128] = 3, [BRIM_F16] = 4, [BRIM_BF16] = 5};
    TAPP_handle handle = RUBBISH;
    TAPP_tensor_info infos[TRIAL_OPERANDS];
    if (tapp->takes_handle)
        CHECK_TAPP(tapp->TAPP_create_handle(&handle));
    for (int i = 0; i < TRIAL_OPERANDS; i++) {
        brim_layout layout = operands[i].layout;
        CHECK_TAPP(dialect_create_info(tapp, &infos[i], handle, types[layout.type], layout.rank,
                                       layout.extents, layout.strides));
    }
    const brim_operand *a = operands, *b = a + 1, *c = a + 2, *d = a + 3;
    TAPP_error error = tapp->TAPP_create_tensor_product(
        plan, handle, a->conjugate, infos[0], a->labels, b->conjugate, infos[1], b->labels,
        c->conjugate, infos[2], c->labels, d->conjugate, infos[3], d->labels, precision);
    if (tapp->takes_handle)
        CHECK_TAPP(tapp->TAPP_destroy_handle(handle));
    for (int i = 0; i < TRIAL_OPERANDS; i++)
        CHECK_TAPP(tapp->TAPP_destroy_tensor_info(infos[i]));
    return error;
}

static TAPP_tensor_product plan_trial(const dialect *tapp, trial *self) {
    brim_operand operands[TRIAL_OPERANDS];
    for (int i = 0; i < TRIAL_OPERANDS; i++) {
        self->operands[i].row_major = false;
        operands[i] = trial_view(self, i);
    }
    TAPP_tensor_product plan;
    CHECK_TAPP(
        plan_operands(tapp, operands, self->precision == BRIM_PRECISION_F64 ? 1 : -1, &plan));
    return plan;
}

static void verify(trial *self) {
    const char *problem = trial_verify(self);
    if (problem)
        trial_fail(self, NULL, problem);
}

static void execute_trial(const dialect *tapp, TAPP_tensor_product plan, TAPP_executor executor,
                          trial *self) {
    brim_scalar alpha, beta;
    element_store(self->operands[TRIAL_D].type, &alpha, 0, self->alpha);
    element_store(self->operands[TRIAL_D].type, &beta, 0, self->beta);
    bool omit_addend = self->beta.real == 0 && self->beta.imag == 0 && self->number % 2 == 0;
    TAPP_status status = RUBBISH;
    TAPP_error error = tapp->TAPP_execute_product(
        plan, executor, self->number % 3 ? &status : NULL, &alpha,
        trial_data(self, TRIAL_A).pointer, trial_data(self, TRIAL_B).pointer, &beta,
        omit_addend ? TAPP_IN_PLACE : trial_data(self, TRIAL_C).pointer,
        trial_data(self, TRIAL_D).pointer);
    char message[512];
    tapp->TAPP_explain_error(error, sizeof message, message);
    if (!tapp->TAPP_check_success(error))
        trial_fail(self, NULL, message);
    verify(self);
    if (self->number % 5 == 0)
        CHECK_TAPP(tapp->TAPP_destroy_status(status));
}

static void check_no_gpu_is_started(const dialect *tapp) {
    TAPP_executor executor;
    CHECK_TAPP(tapp->TAPP_create_executor(&executor));
    CHECK(*(void **)executor == NULL);
    trial self;
    trial_from_equation("ik,kj->ij", BRIM_F64, INT64S(3, 4, 5), &self);
    trial_prepare(&self, NULL, NULL);
    TAPP_tensor_product plan = plan_trial(tapp, &self);
    execute_trial(tapp, plan, executor, &self);
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    CHECK(!dlopen("libbrim_sim.so", RTLD_NOW | RTLD_NOLOAD));
    trial_release(&self);
    CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    CHECK_TAPP(tapp->TAPP_destroy_executor(executor));
}

static void small_work_on_the_host_starts_no_gpu(void) {
    in_both_dialects(check_no_gpu_is_started);
}

/* The trials have sub-tensors, negative and zero strides, conjugates and mixed types. They take
 * turns with no executor, one of the library's, and the client's own stream. */
static void check_random_products(const dialect *tapp) {
    trial_limits limits = {1e4, 1e3, 0.2, on_cpu() ? 0 : 0.5};
    int count = on_cpu() ? 600 : strcmp(test_device_name(), "sim") == 0 ? 15 : 30;
    brim_device *device = device_under_test();
    brim_stream *own;
    CHECK_OK(brim_stream_create(device, &own));
    void *own_handle = brim_stream_handle(own);
    TAPP_executor executors[] = {0, 0, (TAPP_executor)&own_handle};
    CHECK_TAPP(tapp->TAPP_create_executor(&executors[1]));
    for (int number = 0, done = 0; done < count; number++) {
        trial self;
        trial_draw(number, &limits, &self);
        if (!self.operands[TRIAL_B].present)
            continue;
        if (!is_complex(self.operands[TRIAL_D].type))
            self.alpha.imag = self.beta.imag = 0;
        if (self.precision == BRIM_PRECISION_TF32)
            self.precision = BRIM_PRECISION_DEFAULT;
        int turn = done++ % 3;
        trial_prepare(&self, device, turn == 2 ? own : brim_stream_default(device));
        TAPP_tensor_product plan = plan_trial(tapp, &self);
        execute_trial(tapp, plan, executors[turn], &self);
        CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
        trial_release(&self);
    }
    CHECK_TAPP(tapp->TAPP_destroy_executor(executors[1]));
    CHECK_OK(brim_stream_destroy(own));
}

static void random_products_agree_with_the_reference(void) {
    in_both_dialects(check_random_products);
}

/* As a client that has called cudaSetDevice(). Its copies are on the default stream. */
static void check_executor_stream(const dialect *tapp) {
    brim_device *device = device_under_test();
    TAPP_executor executor;
    CHECK_EQUAL(device->driver->cuCtxSetCurrent(device->context), 0);
    CHECK_TAPP(tapp->TAPP_create_executor(&executor));
    CUstream stream = *(CUstream *)executor;
    CHECK(stream != NULL);
    trial self;
    trial_from_equation("ik,kj->ij", BRIM_F64, INT64S(3, 4, 5), &self);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = true;
    trial_prepare(&self, device, brim_stream_default(device));
    TAPP_tensor_product plan = plan_trial(tapp, &self);
    execute_trial(tapp, plan, executor, &self);

    /* A capture shows that the work goes to that stream, and that nothing waits for it. */
    const double alpha = 1, beta = 0;
    CUgraph graph;
    CUgraphExec executable;
    trial_reset(&self);
    CHECK_EQUAL(device->driver->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), 0);
    CHECK_TAPP(tapp->TAPP_execute_product(
        plan, executor, NULL, &alpha, trial_data(&self, TRIAL_A).pointer,
        trial_data(&self, TRIAL_B).pointer, &beta, NULL, trial_data(&self, TRIAL_D).pointer));
    CHECK_EQUAL(device->driver->cuStreamEndCapture(stream, &graph), 0);
    CHECK(trial_verify(&self) != NULL);
    CHECK_EQUAL(device->driver->cuGraphInstantiate(&executable, graph, 0), 0);
    CHECK_EQUAL(device->driver->cuGraphLaunch(executable, stream), 0);
    verify(&self);
    CHECK_EQUAL(device->driver->cuGraphExecDestroy(executable), 0);
    CHECK_EQUAL(device->driver->cuGraphDestroy(graph), 0);
    trial_release(&self);
    CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    CHECK_TAPP(tapp->TAPP_destroy_executor(executor));
    CHECK_EQUAL(device->driver->cuCtxSetCurrent(NULL), 0);
}

static void an_executor_has_a_blocking_stream_once_a_gpu_is_current(void) {
    if (on_cpu())
        printf("  skipped: the CPU has no streams\n");
    else
        in_both_dialects(check_executor_stream);
}

/* The batches have a conjugated D, A reversed along one mode, and D inside a larger tensor. */
static void check_batches(const dialect *tapp) {
    enum { BATCHES = 4 };
    static trial trials[BATCHES];
    const void *pointers[TRIAL_D][BATCHES];
    void *outputs[BATCHES];
    brim_device *device = device_under_test();
    for (int i = 0; i < BATCHES; i++) {
        trial *self = &trials[i];
        trial_from_equation("ik,kj->ij", BRIM_C128, INT64S(3, 4, 5), self);
        self->number = i;
        self->alpha = (brim_scalar){2, -1};
        self->beta = (brim_scalar){0, 3};
        self->operands[TRIAL_A].strides[1] = -1;
        self->operands[TRIAL_D].strides[0] = 9;
        self->operands[TRIAL_D].conjugate = true;
        for (int which = 0; which < TRIAL_OPERANDS; which++)
            self->operands[which].on_gpu = !on_cpu() && i % 2 == 0;
        trial_prepare(self, device, brim_stream_default(device));
        for (int which = 0; which < TRIAL_D; which++)
            pointers[which][i] = trial_data(self, which).pointer;
        outputs[i] = trial_data(self, TRIAL_D).pointer;
    }
    TAPP_tensor_product plan = plan_trial(tapp, &trials[0]);
    const brim_scalar *alpha = &trials[0].alpha, *beta = &trials[0].beta;
    __typeof__(TAPP_execute_batched_product) *execute = tapp->TAPP_execute_batched_product;
    const void *one_missing[BATCHES] = {pointers[2][0], pointers[2][1], NULL, pointers[2][3]};
    const void **a = pointers[0], **b = pointers[1], **c = pointers[2];
    CHECK_EQUAL(execute(plan, 0, NULL, BATCHES, alpha, a, b, beta, one_missing, outputs), 12);
    CHECK_EQUAL(execute(plan, 0, NULL, BATCHES, alpha, a, b, beta, NULL, outputs), 12);
    CHECK_EQUAL(execute(plan, 0, NULL, -1, alpha, a, b, beta, c, outputs), ERROR_ARGUMENT);
    CHECK_EQUAL(execute(plan, 0, NULL, 1, alpha, a, NULL, beta, c, outputs), ERROR_ARGUMENT);
    CHECK_TAPP(execute(plan, 0, NULL, 0, alpha, NULL, NULL, beta, NULL, NULL));
    CHECK_TAPP(execute(plan, 0, NULL, BATCHES, alpha, a, b, beta, c, outputs));
    for (int i = 0; i < BATCHES; i++) {
        verify(&trials[i]);
        trial_release(&trials[i]);
    }
    CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
}

static void batches_run_on_either_kind_of_pointer(void) {
    in_both_dialects(check_batches);
}

/* Operands are written as "i2k3": each label and its extent. They are column-major, but a label in
 * capitals takes stride 1. */
static TAPP_error plan_text(const dialect *tapp, const char *const *texts,
                            TAPP_tensor_product *plan) {
    int64_t labels[TRIAL_OPERANDS][4], extents[TRIAL_OPERANDS][4], strides[TRIAL_OPERANDS][4];
    brim_operand operands[TRIAL_OPERANDS];
    for (int i = 0; i < TRIAL_OPERANDS; i++) {
        int rank = 0;
        int64_t stride = 1;
        for (const char *at = texts[i]; *at; at += 2, rank++) {
            labels[i][rank] = at[0] | 0x20;
            strides[i][rank] = at[0] < 'a' ? 1 : stride;
            stride *= extents[i][rank] = at[1] - '0';
        }
        operands[i] = (brim_operand){{BRIM_F64, rank, extents[i], strides[i]}, labels[i], false};
    }
    return plan_operands(tapp, operands, TAPP_DEFAULT_PREC, plan);
}

/* On a GPU, r is pinned and a copy to it is still queued on the null stream. */
static void check_update_in_place(const dialect *tapp) {
    brim_device *device = device_under_test();
    brim_stream *stream = brim_stream_default(device);
    brim_pool *pool = brim_device_pool(device),
              *pinned = on_cpu() ? pool : brim_device_pinned_pool(device);
    const double values[] = {1, 2, 3, 4, 5, 6}, d[] = {2, 3, 4}, alpha = 2, beta = 1;
    const int products[] = {5, 10, 21, 28, 45, 54};
    double *r, *source;
    CHECK_OK(brim_alloc(pool, sizeof values, stream, (void **)&source));
    CHECK_OK(brim_alloc(pinned, sizeof values, stream, (void **)&r));
    CHECK_OK(brim_copy(source, values, sizeof values, stream));
    CHECK_OK(brim_stream_synchronize(stream));
    memset(r, 0, sizeof values);
    TAPP_tensor_product plan;
    CHECK_TAPP(plan_text(tapp, (const char *[]){"i2j3", "j3", "i2j3", "i2j3"}, &plan));
    CHECK_OK(brim_copy(r, source, sizeof values, stream));
    CUstream null_stream = NULL;
    CHECK_TAPP(tapp->TAPP_execute_product(plan, (TAPP_executor)&null_stream, NULL, &alpha, r, d,
                                          &beta, r, r));
    for (int i = 0; i < 6; i++)
        CHECK_EQUAL(r[i], products[i]);
    CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    CHECK_OK(brim_free(pinned, r, stream));
    CHECK_OK(brim_free(pool, source, stream));
}

static void an_update_in_place_waits_for_the_null_stream(void) {
    in_both_dialects(check_update_in_place);
}

static void check_error_numbers(const dialect *tapp) {
    static const struct {
        TAPP_error error;
        const char *operands[TRIAL_OPERANDS], *phrase;
    } cases[] = {
        {1, {"i2k3", "k4j2", "i2j2", "i2j2"}, "107 ('k') has extent 3 in A (mode 1) but 4 in B"},
        {2, {"i3k3", "k3j2", "i2j2", "i2j2"}, "105 ('i') has extent 3 in A (mode 0) but 2 in D"},
        {3, {"i2k3", "k3j5", "i2j2", "i2j2"}, "106 ('j') has extent 5 in B (mode 1) but 2 in D"},
        {4, {"i2k3", "k3j2", "i2z2", "i2z2"}, "label 122"},
        {5, {"i2k3", "k3j2", "i2", "i2j2"}, "C has 1 and D has 2"},
        {6, {"i2k3", "k3j2", "j2i2", "i2j2"}, "106 ('j') in C but 105 ('i') in D"},
        {7, {"i2k3", "k3j2", "i2j3", "i2j2"}, "extent 3 in C (mode 1) but 2 in D"},
        {8, {"i2k3", "k3j2", "i2j2", "i2J2"}, "address"},
        {9, {"i2k3k4", "k3j2", "i2j2", "i2j2"}, "3 in A (mode 1) but 4 in A"},
        {10, {"i2", "k3k4j2", "i2j2", "i2j2"}, "3 in B (mode 0) but 4 in B"},
        /* With several faults, the order of the search decides. */
        {4, {"i2i3", "k3j2", "i2", "i2z2"}, ""},
        {9, {"i2i3", "i4", "i5", "i5"}, ""},
        {1, {"i2", "i4", "i5", "i5"}, ""},
        {2, {"i3k3k4", "k5j2", "i2j2", "i2j2"}, ""},
        {2, {"i3", "j3j4", "i2j2", "i2j2"}, ""},
        {10, {"i2", "j3j4", "i2j2", "i2j2"}, ""},
        {3, {"i2", "j3k2k3", "i2", "i2j2"}, ""},
        {5, {"i2", "j2", "j3", "i2J2"}, ""},
        {6, {"i2", "j2", "i3k2", "i2J2"}, ""},
        {7, {"i2", "j2", "i3j2", "i2J2"}, ""},
    };
    const double one = 1, inputs[64] = {1, 2, 3};
    double output[64] = {0};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        TAPP_tensor_product plan = RUBBISH;
        CHECK_EQUAL(plan_text(tapp, cases[i].operands, &plan), cases[i].error);
        TAPP_error error =
            tapp->TAPP_execute_product(plan, 0, NULL, &one, inputs, inputs, &one, NULL, output);
        CHECK_EQUAL(error, cases[i].error);
        CHECK(!tapp->TAPP_check_success(error));
        check_message(tapp, error, cases[i].phrase);
        if (i % 2 == 0)
            CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    }

    TAPP_tensor_product first, second, plan;
    __typeof__(TAPP_execute_product) *execute = tapp->TAPP_execute_product;
    CHECK_EQUAL(plan_text(tapp, cases[0].operands, &first), 1);
    CHECK_EQUAL(plan_text(tapp, (const char *[]){"i2", "i9", "", ""}, &second), 1);
    CHECK_EQUAL(execute(first, 0, NULL, &one, inputs, inputs, &one, NULL, output), 1);
    check_message(tapp, 1, "refused when it was made");

    CHECK_TAPP(plan_text(tapp, (const char *[]){"i2", "j2", "i2j2", "i2j2"}, &plan));
    CHECK_EQUAL(execute(plan, 0, NULL, &one, inputs, inputs, &one, NULL, output), 12);
    CHECK_EQUAL(execute(plan, 0, NULL, NULL, inputs, inputs, &one, output, output), ERROR_ARGUMENT);
    CHECK_EQUAL(execute(plan, 0, NULL, &one, inputs, NULL, &one, output, output), ERROR_ARGUMENT);
    CHECK_EQUAL(execute(plan, 0, NULL, &one, inputs, output, &one, inputs, output), ERROR_OVERLAP);
    check_message(tapp, ERROR_OVERLAP, "overlaps B");
    CHECK_EQUAL(execute(0, 0, NULL, &one, inputs, inputs, &one, output, output), ERROR_ARGUMENT);
    CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    for (int i = 0; i < 64; i++)
        CHECK(output[i] == 0);
}

static void errors_have_the_references_numbers(void) {
    in_both_dialects(check_error_numbers);
}

static void check_explanations(const dialect *tapp) {
    const TAPP_error errors[] = {0, 1, 12, 15, ERROR_ARGUMENT, 11, -5, 1 << 30};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        char whole[512], cut[8] = "#######";
        size_t length = tapp->TAPP_explain_error(errors[i], 0, cut);
        CHECK(length > 5 && strcmp(cut, "#######") == 0);
        CHECK_EQUAL(tapp->TAPP_explain_error(errors[i], 0, NULL), length);
        CHECK_EQUAL(tapp->TAPP_explain_error(errors[i], length + 1, whole), length);
        CHECK_EQUAL(strlen(whole), length);
        CHECK_EQUAL(tapp->TAPP_explain_error(errors[i], 5, cut), 4);
        CHECK(strncmp(cut, whole, 4) == 0 && cut[4] == '\0' && cut[5] == '#');
        CHECK_EQUAL(tapp->TAPP_explain_error(errors[i], 1, cut), 0);
        CHECK_EQUAL(cut[0], '\0');
    }
}

static void an_explanation_fits_its_buffer(void) {
    in_both_dialects(check_explanations);
}

static void check_infos(const dialect *tapp) {
    TAPP_tensor_info info;
    int64_t read[3];
    CHECK_TAPP(dialect_create_info(tapp, &info, 0, TAPP_F32, 2, INT64S(2, 3), INT64S(-1, 7)));
    CHECK_TAPP(tapp->TAPP_set_nmodes(info, 3));
    CHECK_EQUAL(tapp->TAPP_set_nmodes(info, -1), 14);
    CHECK_EQUAL(tapp->TAPP_set_nmodes(info, INT32_MAX), ERROR_TOO_LARGE);
    CHECK_EQUAL(tapp->TAPP_set_extents(info, INT64S(5, -1, 5)), 15);
    CHECK_EQUAL(tapp->TAPP_set_strides(info, NULL), ERROR_ARGUMENT);
    CHECK_EQUAL(tapp->TAPP_get_nmodes(info), 3);
    tapp->TAPP_get_extents(info, read);
    CHECK(memcmp(read, INT64S(2, 3, 1), sizeof read) == 0);
    tapp->TAPP_get_strides(info, read);
    CHECK(memcmp(read, INT64S(-1, 7, 0), sizeof read) == 0);
    CHECK_TAPP(tapp->TAPP_set_extents(info, INT64S(4, 0, 6)));
    CHECK_TAPP(tapp->TAPP_set_strides(info, INT64S(9, 8, 7)));
    CHECK_TAPP(tapp->TAPP_set_nmodes(info, 1));
    tapp->TAPP_get_extents(info, &read[0]);
    tapp->TAPP_get_strides(info, &read[1]);
    CHECK(read[0] == 4 && read[1] == 9 && read[2] == 0);

    TAPP_tensor_info bad;
    TAPP_tensor_product plan;
    const int64_t *i = INT64S('i');
    __typeof__(TAPP_create_tensor_product) *create = tapp->TAPP_create_tensor_product;
    CHECK_EQUAL(dialect_create_info(tapp, &bad, 0, 6, 0, NULL, NULL), ERROR_ARGUMENT);
    CHECK_EQUAL(dialect_create_info(tapp, &bad, 0, TAPP_F32, 1, i, NULL), ERROR_ARGUMENT);
    CHECK_EQUAL(dialect_create_info(tapp, &bad, 0, TAPP_F32, -1, NULL, NULL), 14);
    CHECK_EQUAL(dialect_create_info(tapp, &bad, 0, TAPP_F32, 1, INT64S(-4), INT64S(1)), 15);
    CHECK_EQUAL(create(&plan, 0, 0, info, i, 0, bad, i, 0, info, i, 0, info, i, -1), 15);
    check_message(tapp, 15, "mode 0 has -4");
    CHECK_EQUAL(create(&plan, 0, 2, info, i, 0, info, i, 0, info, i, 0, info, i, -1),
                ERROR_ARGUMENT);
    CHECK_EQUAL(create(&plan, 0, 0, info, 0, 0, info, i, 0, info, i, 0, info, i, -1),
                ERROR_ARGUMENT);
    for (TAPP_prectype precision = -2; precision <= 7; precision++) {
        bool known = precision != -2 && precision != 2 && precision != 3 && precision != 7;
        CHECK_EQUAL(create(&plan, 0, 0, info, i, 0, info, i, 0, info, i, 0, info, i, precision),
                    known ? 0 : ERROR_ARGUMENT);
        CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    }
    CHECK_TAPP(tapp->TAPP_destroy_tensor_info(bad));
    CHECK_TAPP(tapp->TAPP_destroy_tensor_info(info));
}

static void infos_are_set_and_read(void) {
    in_both_dialects(check_infos);
}

static void check_attributes(const dialect *tapp) {
    TAPP_handle handle;
    CHECK_TAPP(tapp->TAPP_create_handle(&handle));
    _Alignas(void *) unsigned char bytes[sizeof(void *)] = {7, 7};
    CHECK_TAPP(tapp->TAPP_attr_get(handle, 0, (void **)bytes));
    CHECK(bytes[0] == true && bytes[1] == 7);
    CHECK_TAPP(tapp->TAPP_attr_clear(handle, 0));
    CHECK_TAPP(tapp->TAPP_attr_get(handle, 0, (void **)bytes));
    CHECK_EQUAL(bytes[0], false);
    for (int value = 1; value >= 0; value--) {
        CHECK_TAPP(tapp->TAPP_attr_set(handle, 0, &(bool){value}));
        CHECK_TAPP(tapp->TAPP_attr_get(handle, 0, (void **)bytes));
        CHECK_EQUAL(bytes[0], value);
    }
    CHECK_EQUAL(tapp->TAPP_attr_clear(handle, 1), ERROR_ARGUMENT);
    CHECK_EQUAL(tapp->TAPP_attr_set(handle, 0, NULL), ERROR_ARGUMENT);

    /* The handle now says "host", and device pointers work all the same. */
    trial self;
    trial_from_equation("i,i->i", BRIM_F64, INT64S(5), &self);
    for (int which = 0; which < TRIAL_OPERANDS; which++)
        self.operands[which].on_gpu = !on_cpu();
    trial_prepare(&self, device_under_test(), brim_stream_default(device_under_test()));
    TAPP_tensor_info info;
    TAPP_tensor_product plan;
    const int64_t *i = INT64S('i');
    CHECK_TAPP(dialect_create_info(tapp, &info, handle, TAPP_DOUBLE, 1, INT64S(5), INT64S(1)));
    CHECK_TAPP(tapp->TAPP_create_tensor_product(&plan, handle, 0, info, i, 0, info, i, 0, info, i,
                                                0, info, i, TAPP_DEFAULT_PREC));
    execute_trial(tapp, plan, 0, &self);
    CHECK_TAPP(tapp->TAPP_destroy_handle(handle));
    CHECK_TAPP(tapp->TAPP_destroy_tensor_product(plan));
    CHECK_TAPP(tapp->TAPP_destroy_tensor_info(info));
    trial_release(&self);
}

static void the_device_attribute_is_kept_and_changes_nothing(void) {
    in_both_dialects(check_attributes);
}

TEST_MAIN(TEST_CASE(small_work_on_the_host_starts_no_gpu),
          TEST_CASE(random_products_agree_with_the_reference),
          TEST_CASE(an_executor_has_a_blocking_stream_once_a_gpu_is_current),
          TEST_CASE(batches_run_on_either_kind_of_pointer),
          TEST_CASE(an_update_in_place_waits_for_the_null_stream),
          TEST_CASE(errors_have_the_references_numbers), TEST_CASE(an_explanation_fits_its_buffer),
          TEST_CASE(infos_are_set_and_read),
          TEST_CASE(the_device_attribute_is_kept_and_changes_nothing))
