/* Programs: many statements in index notation, planned and run as a whole.
 *
 *     v[iajb] = B[Qia] * B[Qjb]
 *     energy[] = v[iajb] * (2 * v[iajb] - v[ibja]) / (eo[i] + eo[j] - ev[a] - ev[b])
 *
 * docs/programs.md defines the language. The text is UTF-8. */
#ifndef BRIM_PROGRAM_H
#define BRIM_PROGRAM_H

#include <brim/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    BRIM_PROGRAM_MAX_LENGTH = 1 << 24,  /* bytes of text */
    BRIM_PROGRAM_MAX_FACTORS = 1 << 18, /* in all statements together */
    BRIM_PROGRAM_MAX_DEPTH = 100,       /* of parentheses and functions, one inside another */
    BRIM_PROGRAM_MAX_RANK = 64,         /* labels of one tensor */
    BRIM_PROGRAM_MAX_NAME = 255         /* bytes in a name or a label */
};

/* Any threads may run a program at once, while none destroys it. */
typedef struct brim_program brim_program;

typedef struct brim_named_tensor {
    const char *name;
    brim_tensor tensor;
} brim_named_tensor;

typedef struct brim_program_options {
    size_t size; /* sizeof(brim_program_options) */
    /* As for a plan, but `order`, `cuts` and `progress` are refused. The memory limit covers
     * what is kept of the constants too. The strategy "as_written" turns off every rewrite that
     * spans two terms, for tests and comparisons. */
    const brim_plan_options *plan;
    size_t output_count; /* with 0, the output is the last name assigned */
    const char *const *outputs;
    /* Inputs whose elements stay valid and unchanged until the program is destroyed. Brim may keep
     * copies of them on a GPU, and keeps what depends on them alone. Programs that are given the
     * same elements share one copy. A name that the text does not read is ignored. */
    size_t constant_count;
    const brim_named_tensor *constants;
} brim_program_options;

/* Parses the text, and checks all that needs no extents. It starts no device. */
brim_status brim_program_create(const char *text, const brim_program_options *options,
                                brim_program **place);

/* Runs a program on the inputs that are not constants, into all of its outputs. Both are named, in
 * any order, and may be wherever brim_plan_run() allows. An input that no output needs may be left
 * out. The first run with each set of layouts plans it.
 * An output may have any type and strides. It may overlap an input, which is then read first, but
 * not a constant or another output. The options `alpha`, `beta`, `addend` and `slices` are refused.
 * When all tensors but the constants are on the GPU that computes, later runs only queue work. They
 * can be captured in a graph, which the program must then outlive. */
brim_status brim_program_run(brim_program *self, int input_count, const brim_named_tensor *inputs,
                             int output_count, const brim_named_tensor *outputs,
                             const brim_run_options *options);

/* Gives the type and extents of each output, in their order, with null strides. It reads only the
 * inputs' types and extents. The caller frees *layouts, which is one block, with free(). */
brim_status brim_program_shapes(brim_program *self, int input_count,
                                const brim_named_tensor *inputs, brim_layout **layouts);

/* Says what brim_program_run() would do, with each statement's predicted time, and runs nothing.
 * A tensor with no data is taken to be aligned and on the device that computes. With an
 * `output_count` of 0 the outputs are dense, and where the first input is. The caller frees
 * *explanation with free(). */
brim_status brim_program_explain(brim_program *self, int input_count,
                                 const brim_named_tensor *inputs, int output_count,
                                 const brim_named_tensor *outputs, const brim_run_options *options,
                                 char **explanation);

/* An input or an output of a program. Its arrays and strings last as long as the program. */
typedef struct brim_program_tensor {
    size_t size; /* set by the caller to sizeof(brim_program_tensor) */
    const char *name;
    const char *const *labels; /* where an input is first read, or an output last assigned */
    int rank;
    bool is_constant;
    bool is_needed; /* false for an input that no output depends on */
    /* For each mode. Modes of one class, in any inputs and outputs, must have one extent. */
    const int *extent_classes;
} brim_program_tensor;

/* Inputs, with the constants, are numbered in the order of their first use. Outputs keep the order
 * of the options. The counts are 0 for NULL. */
int brim_program_input_count(const brim_program *self);
int brim_program_output_count(const brim_program *self);
brim_status brim_program_query_input(const brim_program *self, int number,
                                     brim_program_tensor *input);
brim_status brim_program_query_output(const brim_program *self, int number,
                                      brim_program_tensor *output);

/* Makes the program of the reverse pass, with the same options and constants. It has the inputs of
 * `forward`, followed by the gradient of each of `outputs`, and its outputs are the gradients of
 * `inputs`. Ask it for their names. It computes again what it needs of the forward pass, and may
 * itself be reversed. Complex gradients follow PyTorch: each is the conjugate of the derivative,
 * times the output's gradient. Either program may be destroyed first. */
brim_status brim_program_reverse(const brim_program *forward, int input_count,
                                 const char *const *inputs, int output_count,
                                 const char *const *outputs, brim_program **place);

/* Work that is queued still runs. It is gone even when this fails. NULL does nothing. */
brim_status brim_program_destroy(brim_program *self);

#ifdef __cplusplus
}
#endif

#endif
