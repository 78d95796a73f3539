/* Running programs: constants, graphs, streaming, capture, cancelling and threads. */
#include "program/workload.h"

#include <brim/sim.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* It has more nodes than varying tensors, and two branches. */
static const char STEP[] = "p[ij] = A[ik] * x[kj]; q[ij] = x[ik] * B[kj]; C[ij] = A[ik] * B[kj]\n"
                           "r[ij] = p[ik] * p[kj] + q[ik] * q[kj]; y[ij] = r[ik] * C[kj] + x[ij]";
static const char STEP_EXTENTS[] = "i=8,j=8,k=8";

static const char LADDER[] =
    "y[ab] = V[acbd] * x[cd]\nt[ab] = x[ac] * x[cb]\ny[ab] += t[ac] * t[cb]";
static const char LADDER_EXTENTS[] = "a=16,b=16,c=16,d=16";
enum { LADDER_BYTES = sizeof(double[16][16][16][16]) };

static bool on(const char *device) {
    return strcmp(test_device_name(), device) == 0;
}

static void open_step(workload *self, bool inputs_on_device) {
    workload_open(self, (workload_request){STEP, STEP_EXTENTS, .constants = "A B",
                                           .inputs_on_device = inputs_on_device});
}

static void a_small_program_is_one_graph_for_any_arrays(void) {
    if (on("cpu"))
        return;
    for (int on_device = 0; on_device < 2; on_device++) {
        workload self;
        open_step(&self, on_device);
        CHECK_EQUAL(workload_count(&self, "strategy: graph"), 1);
        int64_t captures = brim_sim_calls("cuStreamBeginCapture"),
                launches = brim_sim_calls("cuGraphLaunch");
        workload_repeat(&self, 4);
        int64_t kernels = brim_sim_calls("cuLaunchKernel"),
                waits = brim_sim_calls("cuStreamSynchronize");
        CHECK_OK(workload_run(&self, NULL));
        if (on("sim")) {
            CHECK_EQUAL(brim_sim_calls("cuStreamBeginCapture") - captures, 1);
            CHECK_EQUAL(brim_sim_calls("cuGraphLaunch") - launches, 4);
            CHECK(brim_sim_calls("cuLaunchKernel") - kernels <= 2);
            CHECK(!on_device || brim_sim_calls("cuStreamSynchronize") == waits);
        }
        workload_close(&self);
    }
}

/* Asks for all of the pool's limit, which evicts every buffer. */
static void evict_everything(workload *self) {
    brim_pool *pool = brim_device_pool(self->device);
    void *block;
    CHECK_OK(brim_pool_set_limit(pool, 64 << 20));
    if (brim_alloc(pool, 64 << 20, NULL, &block) == BRIM_OK)
        CHECK_OK(brim_free(pool, block, NULL));
    CHECK_OK(brim_pool_set_limit(pool, 0));
}

static void evicted_values_are_made_again_and_never_downloaded(void) {
    if (on("cpu"))
        return;
    workload self;
    open_step(&self, true);
    workload_repeat(&self, 3);
    brim_statistics before = workload_statistics(&self);
    evict_everything(&self);
    CHECK(workload_statistics(&self).evictions >= before.evictions + 3);
    workload_repeat(&self, 3);
    CHECK_EQUAL(workload_statistics(&self).uploaded, 2 * before.uploaded);
    CHECK_EQUAL(workload_statistics(&self).downloaded, 0);
    workload_close(&self);
}

static void programs_share_a_constant_in_one_layout(void) {
    if (on("cpu"))
        return;
    workload first, second;
    workload_open(&first, (workload_request){LADDER, LADDER_EXTENTS, .constants = "V",
                                             .inputs_on_device = true});
    workload_open(&second,
                  (workload_request){"z[ad] = V[acbd] * x[bc]", LADDER_EXTENTS, .constants = "V",
                                     .inputs_on_device = true, .context = first.context,
                                     .shares_constants_with = &first});
    workload_repeat(&first, 2);
    workload_repeat(&second, 2);
    brim_program_destroy(first.program);
    first.program = NULL;
    workload_repeat(&second, 1);
    CHECK_EQUAL(workload_statistics(&first).uploaded, LADDER_BYTES);
    CHECK(workload_pool(&first).live < 1.1 * LADDER_BYTES);
    workload_close(&second);
    workload_close(&first);
}

static void a_constant_that_does_not_fit_streams_beside_other_nodes(void) {
    if (on("cpu"))
        return;
    workload self;
    workload_open(&self, (workload_request){LADDER, LADDER_EXTENTS, .constants = "V",
                                            .memory_limit = LADDER_BYTES / 2});
    char *explanation = workload_explain(&self);
    CHECK(strstr(explanation, "line 1, beside earlier nodes") && !strstr(explanation, "kept:"));
    free(explanation);
    workload_repeat(&self, 2);
    CHECK(workload_statistics(&self).uploaded >= 2 * (uint64_t)LADDER_BYTES);
    CHECK(workload_pool(&self).peak_live <= LADDER_BYTES / 2);
    workload_close(&self);
}

/* The pool's limit would do, but something else holds most of it. */
static void a_refused_constant_streams_until_there_is_room(void) {
    if (on("cpu"))
        return;
    enum { MIB = 1 << 20, LARGE_BYTES = sizeof(double[32][32][32][32]) };
    workload self;
    void *obstacle;
    workload_open(&self,
                  (workload_request){"y[ab] = V[abcd] * x[cd] + S[ab]", "a=32,b=32,c=32,d=32",
                                     .constants = "V S", .inputs_on_device = true});
    brim_pool *pool = brim_device_pool(self.device);
    CHECK_OK(brim_pool_set_limit(pool, 64 * (size_t)MIB));
    CHECK_OK(brim_alloc(pool, 58 * (size_t)MIB, NULL, &obstacle));
    workload_repeat(&self, 1);
    brim_statistics before = workload_statistics(&self);
    workload_repeat(&self, 1);
    CHECK_EQUAL(workload_statistics(&self).uploaded - before.uploaded, LARGE_BYTES);
    CHECK_EQUAL(workload_statistics(&self).evictions, before.evictions);
    CHECK_OK(brim_free(pool, obstacle, NULL));
    workload_repeat(&self, 1);
    before = workload_statistics(&self);
    workload_repeat(&self, 1);
    CHECK_EQUAL(workload_statistics(&self).uploaded, before.uploaded);
    workload_close(&self);
}

static void a_temporary_that_cannot_be_cut_is_spilled(void) {
    if (on("cpu"))
        return;
    workload self;
    workload_open(&self, (workload_request){"d[ii] = x[i]; y[ij] = d[ik] * A[kj]", "i=64,j=64,k=64",
                                            .memory_limit = 16000});
    CHECK_EQUAL(workload_explained(&self, "spilled: "), sizeof(double[64][64]));
    workload_repeat(&self, 1);
    CHECK(workload_pool(&self).peak_live <= 16000);
    workload_close(&self);
}

/* The products differ in their terms, their factors, and which of their labels is contiguous. */
static void short_products_of_one_sum_are_one_kernel(void) {
    static const char *const sources[] = {
        "w[abc] = A[abk] * B[ck] - 3 * C[mc] * D[mba] + 0.5 * E[bnoa] * F[onc]",
        "w[abc] = G[abc] - B[ck] * A[abk] + D[mba] * C[mc] + H[ak] * I[kbc]"};
    for (int i = 0; i < 2 && !on("cpu"); i++) {
        workload self;
        workload_open(&self, (workload_request){sources[i], "a=30,b=42,c=53,k=21,m=6,n=3,o=2",
                                                .inputs_on_device = true});
        CHECK_EQUAL(workload_count(&self, i ? "gett of 2 products" : "gett of 3 products"), 1);
        workload_repeat(&self, 1);
        workload_close(&self);
    }
}

/* The output is narrower than the sum, so no product may be added to it on its own. */
static void a_sum_of_short_products_is_rounded_once(void) {
    enum { SIDE = 256, TERMS = 2 };
    static float narrow[SIDE][SIDE];
    workload self;
    workload_open(&self, (workload_request){"y[ij] = A[ik] * B[jk] - C[ik] * D[jk]",
                                            "i=256,j=256,k=2", .inputs_on_device = true});
    workload_draw(&self);
    brim_named_tensor inputs[4];
    for (int i = 0; i < 4; i++) {
        const workload_tensor *own = &self.tensors[i];
        inputs[i] = (brim_named_tensor){
            own->name, {own->layout, {.pointer = own->on_device ? own->on_device : own->host}}};
    }
    brim_named_tensor output = {
        "y", {{BRIM_F32, 2, (int64_t[]){SIDE, SIDE}, NULL}, {.pointer = narrow}}};
    CHECK_OK(brim_program_run(self.program, 4, inputs, 1, &output, NULL));
    const workload_tensor *t = self.tensors;
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            double sum = 0;
            for (int k = 0; k < TERMS; k++)
                sum += t[0].host[i * TERMS + k] * t[1].host[j * TERMS + k] -
                       t[2].host[i * TERMS + k] * t[3].host[j * TERMS + k];
            CHECK(fabs(narrow[i][j] - sum) <= 0x1p-24 * fabs(sum) + 1e-14);
        }
    }
    workload_close(&self);
}

/* After a run the graph reads what is kept, which then stays. Before one, it computes that too. */
static void a_program_can_be_captured(void) {
    if (on("cpu"))
        return;
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        workload self;
        brim_stream *stream;
        brim_graph *graph;
        workload_open(&self, (workload_request){STEP, STEP_EXTENTS, .constants = "A B",
                                                .inputs_on_device = true,
                                                .constants_on_device = !is_warm});
        CHECK_OK(brim_stream_create(self.device, &stream));
        workload_repeat(&self, 2 * is_warm);
        workload_draw(&self);
        CHECK_OK(brim_capture_begin(stream));
        CHECK_OK(
            workload_run(&self, &(brim_run_options){sizeof(brim_run_options), .stream = stream}));
        CHECK_OK(brim_capture_end(stream, &graph));
        evict_everything(&self);
        CHECK_OK(brim_graph_launch(graph, stream));
        workload_check(&self);
        CHECK_OK(brim_graph_destroy(graph));
        CHECK_OK(brim_stream_destroy(stream));
        workload_close(&self);
    }
}

static void a_capture_before_the_constants_are_there_is_refused(void) {
    if (on("cpu"))
        return;
    workload self;
    brim_stream *stream;
    open_step(&self, true);
    CHECK_OK(brim_stream_create(self.device, &stream));
    CHECK_OK(brim_capture_begin(stream));
    CHECK_ERROR(
        workload_run(&self, &(brim_run_options){sizeof(brim_run_options), .stream = stream}),
        BRIM_ERROR_UNSUPPORTED, "run it once before");
    CHECK_OK(brim_capture_end(stream, NULL));
    CHECK_OK(brim_stream_destroy(stream));
    workload_repeat(&self, 1);
    workload_close(&self);
}

typedef struct listener {
    int reports, cancel_at;
    double done;
} listener;

static int listen_to(void *data, double done) {
    listener *self = data;
    CHECK(done >= self->done && done <= 1);
    self->done = done;
    return ++self->reports == self->cancel_at;
}

/* The cancelled run leaves the kept value half made, which the next must not take for whole. */
static void a_run_reports_and_can_be_cancelled(void) {
    workload self;
    workload_open(&self, (workload_request){
                             "v[ij] = A[ik] * A[jk]; c[i] = v[ij] * v[ji]; y[j] = c[i] * x[ij]",
                             "i=40,j=40", .constants = "A", .constants_on_device = true,
                             .inputs_on_device = true, .memory_limit = 4000});
    listener heard = {.cancel_at = 2};
    brim_run_options options = {sizeof options, .progress = listen_to, .progress_data = &heard};
    CHECK_ERROR(workload_run(&self, &options), BRIM_ERROR_CANCELLED, "cancel");
    heard = (listener){0};
    CHECK_OK(workload_run(&self, &options));
    CHECK(heard.reports > 2 && heard.done > 0.5);
    workload_check(&self);
    workload_close(&self);
}

/* Planning takes long enough to report, and most of it goes to the search for cuts. */
static void a_search_for_cuts_can_be_cancelled(void) {
    static const char round[] = "t[ij] = y[ik] * A[kj]; n[] = t[ij] * t[ji]; y[ij] = t[ji] / n[]\n";
    enum { ROUNDS = 400 };
    char *source = malloc((ROUNDS + 1) * sizeof round), *end = source;
    CHECK(source);
    end = stpcpy(end, "y[ij] = x[ij]\n");
    for (int i = 0; i < ROUNDS; i++)
        end = stpcpy(end, round);
    workload self;
    workload_open(&self, (workload_request){source, "i=60,j=60,k=60", .memory_limit = 20000});
    listener heard = {.cancel_at = 2};
    brim_run_options options = {sizeof options, .progress = listen_to, .progress_data = &heard};
    CHECK_ERROR(workload_run(&self, &options), BRIM_ERROR_CANCELLED, "cancel");
    workload_close(&self);
    free(source);
}

static void *repeat_on_a_stream(void *data) {
    workload *self = data;
    brim_run_options options = {.size = sizeof options};
    CHECK_OK(brim_stream_create(self->device, &options.stream));
    for (int i = 0; i < 12; i++) {
        workload_draw(self);
        CHECK_OK(workload_run(self, &options));
        workload_check(self);
    }
    CHECK_OK(brim_stream_destroy(options.stream));
    return NULL;
}

static void threads_share_a_program(void) {
    enum { THREADS = 3 };
    workload owner, users[THREADS];
    pthread_t threads[THREADS];
    open_step(&owner, true);
    for (int i = 0; i < THREADS; i++) {
        workload_request request = owner.request;
        request.context = owner.context;
        request.shares_constants_with = &owner;
        workload_open(&users[i], request);
        brim_program_destroy(users[i].program);
        users[i].program = owner.program;
        users[i].draws = 1000 * (i + 1);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, repeat_on_a_stream, &users[i]) == 0);
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
        users[i].program = NULL;
        workload_close(&users[i]);
    }
    workload_close(&owner);
}

static void a_program_may_outlive_its_context(void) {
    workload self;
    open_step(&self, false);
    workload_repeat(&self, 3);
    CHECK_OK(brim_context_destroy(self.context));
    CHECK_ERROR(workload_run(&self, NULL), BRIM_ERROR_ARGUMENT, "context");
    brim_program_destroy(self.program);
    brim_program_destroy(self.names);
    for (int i = 0; i < self.input_count + self.output_count; i++)
        free(self.tensors[i].host);
}

TEST_MAIN(TEST_CASE(a_small_program_is_one_graph_for_any_arrays),
          TEST_CASE(evicted_values_are_made_again_and_never_downloaded),
          TEST_CASE(programs_share_a_constant_in_one_layout),
          TEST_CASE(a_constant_that_does_not_fit_streams_beside_other_nodes),
          TEST_CASE(a_refused_constant_streams_until_there_is_room),
          TEST_CASE(a_temporary_that_cannot_be_cut_is_spilled),
          TEST_CASE(short_products_of_one_sum_are_one_kernel),
          TEST_CASE(a_sum_of_short_products_is_rounded_once), TEST_CASE(a_program_can_be_captured),
          TEST_CASE(a_capture_before_the_constants_are_there_is_refused),
          TEST_CASE(a_run_reports_and_can_be_cancelled),
          TEST_CASE(a_search_for_cuts_can_be_cancelled), TEST_CASE(threads_share_a_program),
          TEST_CASE(a_program_may_outlive_its_context))
