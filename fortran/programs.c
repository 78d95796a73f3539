/* Programs on Fortran arrays. brim.f90 states the contracts. */
#include "descriptors.h"

#include <stdlib.h>
#include <string.h>

enum { DESCRIPTOR_WORDS = 64 };

/* As type(brim_named_tensor) of brim.f90. Its faults are found when it is used, where they can be
 * told. */
typedef struct named_array {
    char name[BRIM_PROGRAM_MAX_NAME + 1];
    int64_t name_length; /* which may be more than it holds */
    union {
        CFI_CDESC_T(CFI_MAX_RANK) descriptor;
        int64_t words[DESCRIPTOR_WORDS];
    };
} named_array;

_Static_assert(sizeof(named_array) == 256 + 8 + 8 * DESCRIPTOR_WORDS, "brim.f90 has this size");

typedef struct tensor_list {
    int count;
    brim_named_tensor *tensors;
    layout *layouts;
} tensor_list;

/* One function serves all four types, but a generic interface needs a name for each. */
typedef named_array naming(const CFI_cdesc_t *name, const CFI_cdesc_t *array);
naming brim_fortran_named_float;
__attribute__((alias("brim_fortran_named_float"))) naming brim_fortran_named_double,
    brim_fortran_named_float_complex, brim_fortran_named_double_complex;

TAPP_error brim_fortran_create_program(brim_program **program, const char *text, size_t length,
                                       char *outputs, size_t constant_count,
                                       const named_array *constants,
                                       const CFI_cdesc_t *memory_limit, const char *device,
                                       const int *precision, const int *tuning,
                                       const CFI_cdesc_t *search_effort);
TAPP_error brim_fortran_run_program(brim_program *program, size_t input_count,
                                    const named_array *inputs, size_t output_count,
                                    const named_array *outputs, const TAPP_executor *executor,
                                    char **explanation);
void brim_fortran_destroy_program(brim_program **program);

named_array brim_fortran_named_float(const CFI_cdesc_t *name, const CFI_cdesc_t *array) {
    const char *text = name->base_addr;
    size_t length = name->elem_len;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    named_array made = {.name_length = (int64_t)length};
    if (length > 0)
        memcpy(made.name, text, length < BRIM_PROGRAM_MAX_NAME ? length : BRIM_PROGRAM_MAX_NAME);
    if (array->base_addr)
        memcpy(&made.descriptor, array,
               offsetof(CFI_cdesc_t, dim) + array->rank * sizeof(CFI_dim_t));
    return made;
}

static TAPP_error out_of_memory(void) {
    return error_of_program(brim_fail(BRIM_ERROR_OUT_OF_MEMORY, "out of memory on the host"));
}

static TAPP_error read_tensor(const named_array *array, layout *shape, brim_named_tensor *out) {
    static const brim_type types[] = {[TAPP_F32] = BRIM_F32,
                                      [TAPP_F64] = BRIM_F64,
                                      [TAPP_C32] = BRIM_C64,
                                      [TAPP_C64] = BRIM_C128};
    if (array->name_length == 0)
        return REFUSE("an array has no name; make each with named()");
    if (array->name_length > BRIM_PROGRAM_MAX_NAME)
        return REFUSE("the name %s... is over the limit of %d bytes", array->name,
                      BRIM_PROGRAM_MAX_NAME);
    if (!array->descriptor.base_addr)
        return REFUSE("%s is not allocated or associated", array->name);
    TAPP_error error = read_layout((const CFI_cdesc_t *)&array->descriptor, array->name, shape);
    if (!error)
        *out =
            (brim_named_tensor){array->name,
                                {{types[shape->type], shape->rank, shape->extents, shape->strides},
                                 {.pointer = array->descriptor.base_addr}}};
    return error;
}

/* Release the list after a failure too. */
static TAPP_error read_tensors(size_t count, const named_array *arrays, tensor_list *out) {
    *out = (tensor_list){(int)count, calloc(count + 1, sizeof *out->tensors),
                         calloc(count + 1, sizeof *out->layouts)};
    if (!out->tensors || !out->layouts)
        return out_of_memory();
    TAPP_error error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = read_tensor(&arrays[i], &out->layouts[i], &out->tensors[i]);
    return error;
}

static void release_tensors(tensor_list *list) {
    free(list->tensors);
    free(list->layouts);
}

/* One that is not given is 0, the default. */
static TAPP_error read_count(const CFI_cdesc_t *given, const char *name, size_t *count) {
    double complex value = 0;
    if (given && (given->rank != 0 || !read_number(given, &value) || cimag(value) != 0 ||
                  !(creal(value) >= 1 && creal(value) < 0x1p63)))
        return REFUSE("%s is not one number of 1 or more", name);
    *count = (size_t)creal(value);
    return 0;
}

/* Cuts `outputs` into its names. */
static TAPP_error create(const char *text, char *outputs, const tensor_list *constants,
                         const brim_plan_options *plan, brim_program **program) {
    const char **names = calloc(strlen(outputs) / 2 + 1, sizeof *names);
    if (!names)
        return out_of_memory();
    brim_program_options options = {.size = sizeof options,
                                    .plan = plan,
                                    .outputs = names,
                                    .constant_count = (size_t)constants->count,
                                    .constants = constants->tensors};
    for (char *name; (name = strtok_r(outputs, ", ", &outputs));)
        names[options.output_count++] = name;
    TAPP_error error = error_of_program(brim_program_create(text, &options, program));
    free(names);
    return error;
}

TAPP_error brim_fortran_create_program(brim_program **program, const char *text, size_t length,
                                       char *outputs, size_t constant_count,
                                       const named_array *constants,
                                       const CFI_cdesc_t *memory_limit, const char *device,
                                       const int *precision, const int *tuning,
                                       const CFI_cdesc_t *search_effort) {
    if (strlen(text) < length)
        return REFUSE("byte %zu of the text is zero, and would end it", strlen(text) + 1);
    tensor_list tensors;
    brim_plan_options plan = {.size = sizeof plan,
                              .precision = precision ? *precision : BRIM_PRECISION_DEFAULT,
                              .tuning = tuning ? *tuning : BRIM_TUNING_NONE};
    brim_program *made = NULL;
    TAPP_error error = read_tensors(constant_count, constants, &tensors);
    if (!error)
        error = read_count(memory_limit, "memory_limit", &plan.memory_limit);
    if (!error)
        error = read_count(search_effort, "search_effort", &plan.search_effort);
    if (!error && *device)
        error = error_of_program(brim_device_get(NULL, device, &plan.device));
    if (!error)
        error = create(text, outputs, &tensors, &plan, &made);
    release_tensors(&tensors);
    if (!error) {
        brim_program_destroy(*program);
        *program = made;
    }
    return error;
}

/* With `explanation` it runs nothing, and sets that to a string for free(). */
TAPP_error brim_fortran_run_program(brim_program *program, size_t input_count,
                                    const named_array *inputs, size_t output_count,
                                    const named_array *outputs, const TAPP_executor *executor,
                                    char **explanation) {
    if (!program)
        return REFUSE("the program has not been created");
    brim_run_options options = {.size = sizeof options,
                                .cuda_stream = executor && *executor ? *(void **)*executor : NULL};
    tensor_list in, out = {0};
    TAPP_error error = read_tensors(input_count, inputs, &in);
    if (!error)
        error = read_tensors(output_count, outputs, &out);
    if (!error && explanation)
        error = error_of_program(brim_program_explain(program, in.count, in.tensors, out.count,
                                                      out.tensors, &options, explanation));
    else if (!error)
        error = error_of_program(
            brim_program_run(program, in.count, in.tensors, out.count, out.tensors, &options));
    release_tensors(&in);
    release_tensors(&out);
    return error;
}

void brim_fortran_destroy_program(brim_program **program) {
    brim_program_destroy(*program);
    *program = NULL;
}
