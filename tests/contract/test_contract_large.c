/* Indices past 32 bits: in offsets, in the count of terms, and in real tensors of that size. */
#include "contract/target.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

static float small_integer(int64_t index, int salt) {
    return (float)((int)((uint64_t)(index + 1) * (0x9e3779b97f4a7c15u + 2ULL * salt) >> 62) - 1);
}

/* A 16-row matrix whose rows are far apart, of which only those are ever touched. */
enum { ROWS = 16, ROW_BYTES = ROWS * sizeof(float) };
static const int64_t FAR = (1LL << 32) / (ROWS - 2) / 4 * 4;

static void copy_rows(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    for (int row = 0; row < ROWS; row++)
        target_copy(to + row * to_stride, from + row * from_stride, ROW_BYTES);
}

static void check_far_operand(const char *equation, int far_one, float *far_block, int strategy) {
    enum { OUTPUT = 2 };
    float values[3][ROWS][ROWS], fetched[ROWS][ROWS];
    brim_tensor tensors[3];
    const int64_t extents[] = {ROWS, ROWS}, near[] = {ROWS, 1}, far[] = {FAR, 1};
    for (int which = 0; which < 3; which++) {
        for (int i = 0; i < ROWS * ROWS; i++)
            values[which][i / ROWS][i % ROWS] = which == OUTPUT ? NAN : small_integer(i, which);
        float *block = which == far_one ? far_block : target_alloc(NULL, sizeof fetched);
        tensors[which] = (brim_tensor){{BRIM_F32, 2, extents, which == far_one ? far : near},
                                       {.pointer = block}};
        copy_rows(block, tensors[which].layout.strides[0], values[which][0], ROWS);
    }
    brim_plan_options options = target_options(strategy);
    int input_count = equation[2] == ',' ? 2 : 1;
    if (served(brim_einsum(equation, input_count, tensors, &tensors[OUTPUT], &options, NULL),
               strategy)) {
        copy_rows(fetched[0], ROWS, tensors[OUTPUT].data.pointer,
                  tensors[OUTPUT].layout.strides[0]);
        for (int i = 0; i < ROWS * ROWS; i++) {
            float wanted = input_count == 1 ? values[0][i % ROWS][i / ROWS] : 0;
            for (int k = 0; k < ROWS && input_count == 2; k++)
                wanted += values[0][i / ROWS][k] * values[1][k][i % ROWS];
            if (fetched[i / ROWS][i % ROWS] != wanted)
                FAIL("%s with operand %d far, by %s: element %d is %g, not %g", equation, far_one,
                     options.strategy ? options.strategy : "default", i,
                     fetched[i / ROWS][i % ROWS], wanted);
        }
    }
    for (int which = 0; which < 3; which++)
        if (which != far_one)
            target_free(tensors[which].data.pointer);
}

static void offsets_pass_2_to_the_32_elements(void) {
    size_t bytes = (ROWS - 1) * FAR * sizeof(float) + ROW_BYTES;
    brim_device_info info = {.size = sizeof info};
    CHECK_OK(brim_device_query(target_device(), &info));
    if (!target_is("cpu") && info.memory < bytes * 3 / 2)
        test_skip("this GPU has too little memory for tensors of over 2^31 elements");
    float *block = target_is("cpu") ? mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                                    : target_alloc(NULL, bytes);
    CHECK(block != MAP_FAILED);
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        for (int far_one = 0; far_one < 3; far_one++) {
            check_far_operand("ik,kj->ij", far_one, block, strategy);
            if (far_one != 1)
                check_far_operand("ij->ji", far_one, block, strategy);
        }
    }
    if (target_is("cpu"))
        CHECK_EQUAL(munmap(block, bytes), 0);
    else
        target_free(block);
}

/* The matrix u[i] * v[j], made and used on the device, and checked from its two factors. */
typedef struct outer_product {
    int64_t extents[2];
    float *factors[2];
    double sums[2], squares[2];
    brim_tensor vectors[2], matrix;
} outer_product;

static void check_vector(const char *equation, const brim_plan_options *options,
                         const float *actual, const float *factor, int64_t count, double scale) {
    float *fetched = malloc(count * sizeof(float));
    CHECK(fetched != NULL);
    target_copy(fetched, actual, count * sizeof(float));
    for (int64_t i = 0; i < count; i++)
        if (fetched[i] != factor[i] * scale)
            FAIL("%s by %s: element %lld of a row is %g, not %g", equation,
                 options->strategy ? options->strategy : "default", (long long)i, fetched[i],
                 factor[i] * scale);
    free(fetched);
}

/* Runs an einsum whose result is a matrix with rows `scales[i] * factor`, and checks rows spread
 * over all of it. A missed element shows as NaN there, or in the sums taken from it later. */
static void check_matrix(const char *equation, int input_count, const brim_tensor *inputs,
                         brim_tensor output, const float *scales, const float *factor,
                         int strategy) {
    enum { SAMPLED_ROWS = 24 };
    int64_t rows = output.layout.extents[0], columns = output.layout.extents[1];
    float *elements = output.data.pointer;
    brim_tensor poison = target_series(DENSE(BRIM_F32, columns), NAN, 0);
    brim_plan_options options = target_options(strategy);
    brim_plan *plan;
    char *explanation = NULL;
    brim_layout layouts[] = {inputs[0].layout, inputs[input_count - 1].layout};
    CHECK_OK(brim_plan_einsum(equation, input_count, layouts, &output.layout, &options, &plan));
    if (served(brim_plan_explain(plan, NULL, output.data, NULL, &explanation), strategy)) {
        for (int i = 0; i <= SAMPLED_ROWS; i++)
            target_copy(elements + (rows - 1) * i / SAMPLED_ROWS * columns, poison.data.pointer,
                        columns * sizeof(float));
        CHECK_OK(brim_einsum(equation, input_count, inputs, &output, &options, NULL));
        for (int i = 0; i <= SAMPLED_ROWS; i++) {
            int64_t row = (rows - 1) * i / SAMPLED_ROWS;
            check_vector(equation, &options, elements + row * columns, factor, columns,
                         scales[row]);
        }
    }
    free(explanation);
    brim_plan_destroy(plan);
    target_free(poison.data.pointer);
}

static void check_sum(const outer_product *self, const char *equation, int input_count, int kept,
                      int strategy) {
    brim_tensor inputs[] = {self->matrix, self->vectors[1 - kept]};
    brim_tensor output = target_series(self->vectors[kept].layout, NAN, 0);
    brim_plan_options options = target_options(strategy);
    if (served(brim_einsum(equation, input_count, inputs, &output, &options, NULL), strategy))
        check_vector(equation, &options, output.data.pointer, self->factors[kept],
                     self->extents[kept],
                     (input_count == 1 ? self->sums : self->squares)[1 - kept]);
    target_free(output.data.pointer);
}

/* Elsewhere the same steps run small, so that this test is itself tested. */
static void a_gpu_holds_over_2_to_the_31_elements(void) {
    int64_t side = target_is("cuda") ? 46400 : 70;
    outer_product self = {.extents = {side + 1, side}};
    for (int which = 0; which < 2; which++) {
        size_t bytes = self.extents[which] * sizeof(float);
        float *factor = self.factors[which] = malloc(bytes);
        CHECK(factor != NULL);
        for (int64_t i = 0; i < self.extents[which]; i++) {
            self.sums[which] += factor[i] = small_integer(i, which);
            self.squares[which] += factor[i] * factor[i];
        }
        self.vectors[which] = (brim_tensor){{BRIM_F32, 1, &self.extents[which], NULL},
                                            {.pointer = target_alloc(factor, bytes)}};
    }
    size_t bytes = (side + 1) * side * sizeof(float);
    self.matrix =
        (brim_tensor){DENSE(BRIM_F32, side + 1, side), {.pointer = target_alloc(NULL, bytes)}};
    brim_tensor copy = {self.matrix.layout, {.pointer = target_alloc(NULL, bytes)}};
    brim_tensor transpose = {DENSE(BRIM_F32, side, side + 1), copy.data};
    const float *u = self.factors[0], *v = self.factors[1];
    for (int strategy = -1; strategy < target_strategy_count(); strategy++) {
        check_matrix("i,j->ij", 2, self.vectors, self.matrix, u, v, strategy);
        check_matrix("ij->ij", 1, &self.matrix, copy, u, v, strategy);
        check_matrix("ij->ji", 1, &self.matrix, transpose, v, u, strategy);
        check_sum(&self, "ij->i", 1, 0, strategy);
        check_sum(&self, "ij,j->i", 2, 0, strategy);
        check_sum(&self, "ij,i->j", 2, 1, strategy);
    }
    brim_tensor total = target_series(SCALAR(BRIM_F64), NAN, 0);
    brim_plan_options options = target_options(-1);
    CHECK_OK(
        brim_einsum("ij,ji->", 2, (brim_tensor[]){self.matrix, transpose}, &total, &options, NULL));
    CHECK_HOLDS(total, DOUBLES(self.squares[0] * self.squares[1]));
    CHECK_OK(brim_einsum("ij->", 1, &transpose, &total, &options, NULL));
    CHECK_HOLDS(total, DOUBLES(self.sums[0] * self.sums[1]));
    for (int which = 0; which < 2; which++) {
        free(self.factors[which]);
        target_free(self.vectors[which].data.pointer);
    }
    target_free(total.data.pointer);
    target_free(copy.data.pointer);
    target_free(self.matrix.data.pointer);
}

/* A sliding window gives that many elements in little memory, and none of them can be skipped. */
static void a_sum_has_over_2_to_the_31_different_terms(void) {
    int64_t side = target_is("sim") ? 70 : 46400;
    brim_tensor window = target_series(DENSE(BRIM_F64, 2 * side), 0, 1);
    window.layout = (brim_layout){BRIM_F64, 2, INT64S(side, side), INT64S(1, 1)};
    brim_tensor total = target_series(SCALAR(BRIM_F64), NAN, 0);
    brim_plan_options options = target_options(-1);
    CHECK_OK(brim_einsum("ij->", 1, &window, &total, &options, NULL));
    CHECK_HOLDS(total, DOUBLES((double)(side * side * (side - 1))));
    target_free(window.data.pointer);
    target_free(total.data.pointer);
}

TEST_MAIN(TEST_CASE(a_sum_has_over_2_to_the_31_different_terms),
          TEST_CASE(offsets_pass_2_to_the_32_elements),
          TEST_CASE(a_gpu_holds_over_2_to_the_31_elements))
