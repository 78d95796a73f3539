/* Tiled contractions against the reference and the untiled ones, inside their limits.
 * BRIM_TEST_SCALE and BRIM_TEST_TRIAL work as in test_contract_random. */
#include "tiled/watch.h"

#include "elements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Two slots of one element for each operand, and their sums, always fit this. */
enum { AMPLE_FOR_ONE_ELEMENT = 9 * 32, MIB = 1 << 20 };

static bool on_simulator(void) {
    return strcmp(test_device_name(), "sim") == 0;
}

static brim_device *device_named(const char *name) {
    brim_device *device;
    CHECK_OK(brim_device_get(NULL, name, &device));
    return device;
}

static void prepare(trial *self) {
    brim_device *gpu = device_named(test_device_name());
    trial_prepare(self, gpu, brim_stream_default(gpu));
}

/* Runs a trial under its limit, and gives the count of tiles. */
static size_t check_run(trial *self, brim_device *device, const char *strategy) {
    job run = job_of_trial(self, device, strategy);
    size_t held, tiles = job_explained(&run, "tiles: ");
    trial_reset(self);
    const char *problem = job_run(&run, device, &held) ? brim_last_error() : trial_verify(self);
    if (!problem && self->memory_limit && held > self->memory_limit)
        problem = "the limit was passed";
    if (!problem && held != job_explained(&run, "peak memory: "))
        problem = "the peak is not the one explained";
    if (problem)
        trial_fail(self, run.plan, problem);
    brim_plan_destroy(run.plan);
    return tiles;
}

static char *copy_result(const trial *self) {
    char *copy = malloc(self->operands[TRIAL_D].bytes);
    CHECK(copy != NULL);
    return memcpy(copy, self->result, self->operands[TRIAL_D].bytes);
}

/* Small integers add up exactly, so only the sign of a zero may depend on the tiles. */
static void check_same_values(const trial *self, const char *untiled) {
    const trial_operand *d = &self->operands[TRIAL_D];
    size_t size = brim_type_size(d->type);
    for (size_t at = d->origin % size; at + size <= d->bytes; at += size) {
        brim_scalar ours = element_load(d->type, self->result + at, 0);
        brim_scalar theirs = element_load(d->type, untiled + at, 0);
        if (memcmp(self->result + at, untiled + at, size) != 0 &&
            (ours.real != theirs.real || ours.imag != theirs.imag))
            trial_fail(self, NULL, "the tiled and the untiled results differ");
    }
}

/* Runs a trial with no limit, then under one, and then with the other kind of host memory. With a
 * `divisor`, the limit is that share of the first run's peak. */
static size_t check_trial(const trial *drawn, brim_device *device, const char *strategy,
                          size_t divisor) {
    trial self = *drawn, twin = *drawn;
    self.memory_limit = 0;
    prepare(&self);
    check_run(&self, device, strategy);
    char *untiled = copy_result(&self);
    if (divisor) {
        job whole = job_of_trial(&self, device, "plain");
        twin.memory_limit =
            job_explained(&whole, "peak memory: ") / divisor + AMPLE_FOR_ONE_ELEMENT;
        brim_plan_destroy(whole.plan);
    }
    self.memory_limit = twin.memory_limit;
    size_t tiles = check_run(&self, device, strategy);
    if (self.exact)
        check_same_values(&self, untiled);

    for (int which = 0; which < TRIAL_OPERANDS; which++)
        twin.operands[which].pinned = !twin.operands[which].pinned;
    prepare(&twin);
    check_run(&twin, device, strategy);
    if (memcmp(self.result, twin.result, self.operands[TRIAL_D].bytes) != 0)
        trial_fail(&twin, NULL, "a second run gave other bits");
    free(untiled);
    trial_release(&self);
    trial_release(&twin);
    return tiles;
}

static void random_tilings_agree_with_the_reference(void) {
    trial_limits limits =
        on_simulator() ? (trial_limits){6e4, 6e3, 0.3, 0.01} : (trial_limits){4e6, 3e5, 0.3, 0.01};
    const char *scale = getenv("BRIM_TEST_SCALE"), *only = getenv("BRIM_TEST_TRIAL");
    int first = only ? (int)strtol(only, NULL, 10) : 0, tiled = 0;
    int count = only ? 1 : (int)(200 * (scale ? strtod(scale, NULL) : 1));
    for (int number = first; number < first + count; number++) {
        trial drawn;
        trial_draw((uint64_t)number, &limits, &drawn);
        test_random random = test_random_start((uint64_t)number << 20);
        bool all_on_host = test_random_chance(&random, 0.5);
        for (int which = 0; which < TRIAL_OPERANDS; which++) {
            drawn.operands[which].on_gpu &= !all_on_host;
            drawn.operands[which].pinned = test_random_chance(&random, 0.5);
        }
        /* The CPU and another GPU stream from the operands' GPU too. */
        const char *name = number % 8 == 1                     ? "cpu"
                           : number % 8 == 2 && on_simulator() ? "sim:1"
                                                               : test_device_name();
        /* Every new kernel costs a compile, and "plain" has few. */
        const char *strategy = number % 8 == 1 || number % 16 == 0 ? NULL : "plain";
        size_t divisor = (size_t)test_random_between(&random, 1, 24);
        tiled += check_trial(&drawn, device_named(name), strategy, divisor) > 1;
    }
    CHECK(only || tiled > count / 3);
}

static size_t check_equation(const char *equation, brim_type type, const int64_t *extents,
                             size_t limit) {
    trial self;
    trial_from_equation(equation, type, extents, &self);
    self.exact = true;
    self.memory_limit = limit;
    self.in_place = true;
    self.beta = (brim_scalar){limit % 2 ? 2 : 0, 0};
    return check_trial(&self, device_named(test_device_name()), NULL, 0);
}

/* These are large enough for several chunks a tile, and for copies of rows where they lie. */
static void megabytes_stream_through_a_few(void) {
    CHECK(check_equation("ij->ji", BRIM_F64, EXTENTS(1001, 703), 8 * MIB + 1) >= 2);
    CHECK(check_equation("abc,cd->bda", BRIM_F64, EXTENTS(37, 4001, 5, 2), (size_t)4 * MIB) >= 4);
    CHECK(check_equation("ik,jk->ij", BRIM_F32, EXTENTS(3, 250007, 2), 3 * MIB + 1) >= 2);
    CHECK(check_equation("ik,kj->ij", BRIM_F64, EXTENTS(150, 130, 170), MIB / 8) >= 8);
}

/* Long rows, and elements with gaps between them, in chunks that end inside a tile. */
static void scattered_operands_go_up_and_down_in_chunks(void) {
    for (int64_t step = 1; step <= 2; step++) {
        trial self;
        trial_from_equation("abc->abc", BRIM_F32, EXTENTS(2, 401, 1100), &self);
        self.memory_limit = (size_t)16 * MIB;
        for (int which = 0; which < TRIAL_OPERANDS; which++) {
            trial_operand *operand = &self.operands[which];
            operand->row_major = false;
            operand->strides[2] = step;
            operand->strides[1] = (which == TRIAL_A ? -1103 : 1101) * step;
            operand->strides[0] = step * 403 * 1103;
        }
        check_trial(&self, device_named(test_device_name()), "plain", 0);
    }
}

/* Returns whether the operands were rearranged. The simulator runs only a trial whose are. */
static bool check_rearranged(const char *equation, brim_type type) {
    trial self;
    /* Only a long contraction is worth it, and a real GPU makes short work of this one. */
    int64_t side = on_simulator() ? 32 : 64;
    trial_from_equation(equation, type, EXTENTS(3, side + 1, side, side, 4, side), &self);
    self.exact = self.in_place = true;
    self.beta = (brim_scalar){2, 0};
    self.memory_limit = (size_t)(side * side * side) * 3 * brim_type_size(type);
    prepare(&self);
    job run = job_of_trial(&self, self.gpu, NULL);
    bool rearranged = job_mentions(&run, "as matrices");
    brim_plan_destroy(run.plan);
    if (rearranged || !on_simulator())
        CHECK(check_run(&self, self.gpu, NULL) > 1);
    trial_release(&self);
    return rearranged;
}

/* Which layouts are worth rearranging changes with the cost models, so several are tried. */
static void permuted_operands_arrive_as_matrices(void) {
    static const char *const equations[] = {"kbcj,icak->bjai", "kbcj,ikac->ijab",
                                            "kbcj,cika->jabi"};
    static const brim_type types[] = {BRIM_C64, BRIM_F64, BRIM_C128, BRIM_F32};
    for (int i = 0; !check_rearranged(equations[i / 4], types[i % 4]) && on_simulator(); i++)
        CHECK(i < 11);
}

/* Rounding each part would be seen: the trial allows one rounding, and the sums need more bits. */
static void a_cut_sum_is_rounded_once(void) {
    CHECK(check_equation("ij->j", BRIM_BF16, EXTENTS(100000, 40), MIB / 4) >= 32);
    CHECK(check_equation("ik,kj->ij", BRIM_F16, EXTENTS(4, 600000, 4), MIB / 4 + 1) >= 32);
}

static void a_limit_too_small_is_refused_with_its_numbers(void) {
    trial self;
    trial_from_equation("ik,kj->ij", BRIM_F64, EXTENTS(9, 8, 7), &self);
    self.memory_limit = 100;
    prepare(&self);
    job run = job_of_trial(&self, self.gpu, NULL);
    size_t held;
    CHECK_ERROR(job_run(&run, self.gpu, &held), BRIM_ERROR_OUT_OF_MEMORY, "leaves 100 bytes",
                "need 192");
    const trial_operand *d = &self.operands[TRIAL_D];
    CHECK(memcmp(d->block, d->image, d->bytes) == 0);
    brim_plan_destroy(run.plan);
    self.memory_limit = 192;
    CHECK(check_run(&self, self.gpu, "plain") > 1);
    trial_release(&self);
}

/* Each of these would take scratch: for cuBLAS, for the parts of a sum, or for a one-sided sum. */
static void scratch_counts_when_all_operands_are_in_place(void) {
    const char *const equations[] = {"ik,kj->ij", "ik,ik->i", "ia,jb->ij"};
    const char *const strategies[] = {"gemm", "elementwise", "presum"};
    const int64_t extents[][4] = {{40, 40, 40}, {2, 300000}, {30, 30, 30, 30}};
    for (int i = 0; i < 3; i++) {
        trial self;
        trial_from_equation(equations[i], BRIM_F64, extents[i], &self);
        for (int which = 0; which < TRIAL_OPERANDS; which++)
            self.operands[which].on_gpu = true;
        prepare(&self);
        check_run(&self, self.gpu, strategies[i]);
        job free_hand = job_of_trial(&self, self.gpu, strategies[i]);
        CHECK(job_explained(&free_hand, "peak memory: ") > 8);
        brim_plan_destroy(free_hand.plan);
        self.memory_limit = 8;
        check_run(&self, self.gpu, NULL);
        trial_release(&self);
    }
}

static void *map_file_of(const void *contents, size_t bytes, int protection) {
    FILE *file = tmpfile();
    CHECK(file && fwrite(contents, 1, bytes, file) == bytes && fflush(file) == 0);
    void *mapping = mmap(NULL, bytes, protection, MAP_SHARED, fileno(file), 0);
    CHECK(mapping != MAP_FAILED);
    fclose(file);
    return mapping;
}

static void a_network_of_mapped_files_is_sliced_and_tiled(void) {
    enum { LIMIT = 64 << 10 };
    brim_device *gpu = device_named(test_device_name());
    chain self;
    chain_create(120, gpu, LIMIT, &self);
    for (int i = 0; i < 3; i++)
        self.job.inputs[i].pointer = map_file_of(self.inputs[i], self.bytes, PROT_READ);
    self.job.output.pointer = map_file_of(self.output, self.bytes, PROT_READ | PROT_WRITE);
    size_t held;
    CHECK_OK(job_run(&self.job, gpu, &held));
    CHECK(held <= LIMIT && job_explained(&self.job, "slices: ") > 1);
    CHECK_EQUAL(job_explained(&self.job, "peak memory: "), held);
    memcpy(self.output, self.job.output.pointer, self.bytes);
    chain_check(&self);
    for (int i = 0; i < 3; i++)
        munmap(self.job.inputs[i].pointer, self.bytes);
    munmap(self.job.output.pointer, self.bytes);
    chain_destroy(&self);
}

/* It only explains, so the operands are addresses with no memory behind them. */
static bool goes_to_a_gpu(const char *equation) {
    const size_t side = 16384, bytes = side * side * sizeof(double);
    char *space =
        mmap(NULL, 3 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(space != MAP_FAILED);
    job run = {
        .inputs = {{space, BRIM_PLACE_HOST, {0}, 0}, {space + bytes, BRIM_PLACE_HOST, {0}, 0}},
        .output = {space + 2 * bytes, BRIM_PLACE_HOST, {0}, 0},
        .options.size = sizeof run.options};
    brim_layout matrix = {BRIM_F64, 2, EXTENTS(side, side), NULL};
    CHECK_OK(
        brim_plan_einsum(equation, 2, (brim_layout[]){matrix, matrix}, &matrix, NULL, &run.plan));
    bool goes = !job_mentions(&run, "device: cpu");
    brim_plan_destroy(run.plan);
    munmap(space, 3 * bytes);
    return goes;
}

static void host_work_goes_to_a_gpu_only_if_that_repays_its_transfer(void) {
    if (on_simulator() || getenv("BRIM_DEVICE")) {
        printf("  skipped: Brim chooses only a real GPU, and only without BRIM_DEVICE\n");
        return;
    }
    CHECK(!goes_to_a_gpu("ij,ij->ij"));
    CHECK(goes_to_a_gpu("ik,kj->ij"));

    /* One slice of this is far too short for a GPU, but all of them are not. */
    enum { SIDE = 8192 };
    brim_layout matrix = {BRIM_F64, 2, EXTENTS(SIDE, SIDE), NULL};
    double *ones = malloc(sizeof(double[2][SIDE][SIDE])), *d = ones + (size_t)SIDE * SIDE;
    CHECK(ones != NULL);
    for (size_t i = 0; i < (size_t)SIDE * SIDE; i++)
        ones[i] = 1;
    job run = {.inputs = {{.pointer = ones}, {.pointer = ones}, {.pointer = ones}},
               .output.pointer = d,
               .options.size = sizeof run.options};
    brim_plan_options options = {.size = sizeof options, .memory_limit = (size_t)256 * MIB};
    CHECK_OK(brim_plan_einsum("ij,jk,kl", 3, (brim_layout[]){matrix, matrix, matrix}, &matrix,
                              &options, &run.plan));
    size_t held;
    CHECK_OK(job_run(&run, device_named(test_device_name()), &held));
    /* A CPU with very many cores may still win. */
    CHECK(held <= options.memory_limit && (held > 0) != job_mentions(&run, "device: cpu"));
    printf("  the sliced network held %zu bytes of the GPU\n", held);
    for (size_t i = 0; i < (size_t)SIDE * SIDE; i++)
        CHECK(d[i] == (double)SIDE * SIDE);
    brim_plan_destroy(run.plan);
    free(ones);
}

TEST_MAIN(TEST_CASE(host_work_goes_to_a_gpu_only_if_that_repays_its_transfer),
          TEST_CASE(a_limit_too_small_is_refused_with_its_numbers),
          TEST_CASE(scratch_counts_when_all_operands_are_in_place),
          TEST_CASE(a_network_of_mapped_files_is_sliced_and_tiled),
          TEST_CASE(scattered_operands_go_up_and_down_in_chunks),
          TEST_CASE(permuted_operands_arrive_as_matrices), TEST_CASE(a_cut_sum_is_rounded_once),
          TEST_CASE(megabytes_stream_through_a_few),
          TEST_CASE(random_tilings_agree_with_the_reference))
