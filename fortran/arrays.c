/* Fortran arrays as TAPP tensors. Only C can read a descriptor, which is what lets one procedure
 * take any type, rank or section without a copy. brim_tapp.f90 states the contracts. */
#include <ISO_Fortran_binding.h>
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapp.h>

enum { OPERAND_A, OPERAND_B, OPERAND_D, OPERAND_COUNT };

/* TAPP_ERROR_FORTRAN: what this file refuses, where TAPP would not know. */
enum { ERROR_FORTRAN = 200 };

/* As TAPP reports it. */
enum { ERROR_OUT_OF_MEMORY = 105 };

typedef struct layout {
    TAPP_datatype type;
    int rank;
    int64_t extents[CFI_MAX_RANK], strides[CFI_MAX_RANK];
} layout;

typedef struct contraction {
    TAPP_tensor_product product;
    layout layouts[OPERAND_COUNT];
} contraction;

typedef union scalar {
    float complex narrow;
    double complex wide;
} scalar;

TAPP_error brim_fortran_prepare(contraction **plan, const CFI_cdesc_t *a,
                                const CFI_cdesc_t *labels_a, const CFI_cdesc_t *b,
                                const CFI_cdesc_t *labels_b, const CFI_cdesc_t *d,
                                const CFI_cdesc_t *labels_d, const TAPP_element_op *op_a,
                                const TAPP_element_op *op_b);
TAPP_error brim_fortran_run(contraction *const *plan, const CFI_cdesc_t *a, const CFI_cdesc_t *b,
                            CFI_cdesc_t *d, const CFI_cdesc_t *alpha, const CFI_cdesc_t *beta,
                            const TAPP_executor *executor);
void brim_fortran_release(contraction **plan);
TAPP_error brim_fortran_contract(const CFI_cdesc_t *a, const CFI_cdesc_t *labels_a,
                                 const CFI_cdesc_t *b, const CFI_cdesc_t *labels_b, CFI_cdesc_t *d,
                                 const CFI_cdesc_t *labels_d, const CFI_cdesc_t *alpha,
                                 const CFI_cdesc_t *beta, const TAPP_element_op *op_a,
                                 const TAPP_element_op *op_b, const TAPP_executor *executor);
size_t brim_fortran_explain(TAPP_error error, size_t capacity, char *message);

static const char names[] = "abd";
static _Thread_local char refusal[256];

#define REFUSE(...) (snprintf(refusal, sizeof refusal, __VA_ARGS__), ERROR_FORTRAN)

static TAPP_error read_layout(const CFI_cdesc_t *array, char name, layout *out) {
    static const CFI_type_t types[] = {[TAPP_F32] = CFI_type_float,
                                       [TAPP_F64] = CFI_type_double,
                                       [TAPP_C32] = CFI_type_float_Complex,
                                       [TAPP_C64] = CFI_type_double_Complex};
    *out = (layout){.rank = array->rank};
    while (out->type <= TAPP_C64 && types[out->type] != array->type)
        out->type++;
    if (out->type > TAPP_C64)
        return REFUSE("%c is not real or complex of kind c_float or c_double", name);
    CFI_index_t element = (CFI_index_t)array->elem_len;
    for (int mode = 0; mode < out->rank; mode++) {
        const CFI_dim_t *dimension = &array->dim[mode];
        if (mode == out->rank - 1 && dimension->extent == -1)
            return REFUSE("%c is an assumed-size array; pass a section with a last bound", name);
        out->extents[mode] = dimension->extent > 0 ? dimension->extent : 0;
        if (dimension->extent <= 1)
            continue;
        if (dimension->sm % element)
            return REFUSE("dimension %d of %c steps by %td bytes, which is no multiple of its "
                          "elements' %td; pass a copy",
                          mode + 1, name, dimension->sm, element);
        out->strides[mode] = dimension->sm / element;
    }
    return 0;
}

/* Fortran pads a string with blanks. */
static TAPP_error read_labels(const CFI_cdesc_t *string, char name, int rank, int64_t *labels) {
    const unsigned char *text = string->base_addr;
    size_t count = 0;
    for (size_t i = 0; i < string->elem_len; i++) {
        if (text[i] != ' ' && count < (size_t)rank)
            labels[count] = text[i];
        count += text[i] != ' ';
    }
    if (count != (size_t)rank)
        return REFUSE("%c has rank %d, but %zu labels", name, rank, count);
    return 0;
}

TAPP_error brim_fortran_prepare(contraction **plan, const CFI_cdesc_t *a,
                                const CFI_cdesc_t *labels_a, const CFI_cdesc_t *b,
                                const CFI_cdesc_t *labels_b, const CFI_cdesc_t *d,
                                const CFI_cdesc_t *labels_d, const TAPP_element_op *op_a,
                                const TAPP_element_op *op_b) {
    const CFI_cdesc_t *arrays[] = {a, b, d}, *strings[] = {labels_a, labels_b, labels_d};
    int64_t labels[OPERAND_COUNT][CFI_MAX_RANK];
    TAPP_tensor_info infos[OPERAND_COUNT] = {0};
    contraction *made = calloc(1, sizeof *made);
    if (!made)
        return ERROR_OUT_OF_MEMORY;
    TAPP_error error = 0;
    for (int i = 0; i < OPERAND_COUNT && !error; i++) {
        layout *shape = &made->layouts[i];
        error = read_layout(arrays[i], names[i], shape);
        if (!error)
            error = read_labels(strings[i], names[i], shape->rank, labels[i]);
        if (!error)
            error = TAPP_create_tensor_info(&infos[i], 0, shape->type, shape->rank, shape->extents,
                                            shape->strides);
    }
    if (!error)
        error = TAPP_create_tensor_product(
            &made->product, 0, op_a ? *op_a : TAPP_IDENTITY, infos[OPERAND_A], labels[OPERAND_A],
            op_b ? *op_b : TAPP_IDENTITY, infos[OPERAND_B], labels[OPERAND_B], TAPP_IDENTITY,
            infos[OPERAND_D], labels[OPERAND_D], TAPP_IDENTITY, infos[OPERAND_D], labels[OPERAND_D],
            TAPP_DEFAULT_PREC);
    for (int i = 0; i < OPERAND_COUNT; i++)
        TAPP_destroy_tensor_info(infos[i]);
    if (error) {
        free(made);
        return error;
    }
    brim_fortran_release(plan);
    *plan = made;
    return 0;
}

static TAPP_error check_layout(const CFI_cdesc_t *array, char name, const layout *planned) {
    layout given;
    TAPP_error error = read_layout(array, name, &given);
    if (error)
        return error;
    if (given.type != planned->type)
        return REFUSE("%c has another type or kind than the plan was prepared for", name);
    if (given.rank != planned->rank)
        return REFUSE("%c has rank %d, but the plan has %d", name, given.rank, planned->rank);
    for (int mode = 0; mode < given.rank; mode++)
        if (given.extents[mode] != planned->extents[mode] ||
            given.strides[mode] != planned->strides[mode])
            return REFUSE("dimension %d of %c has extent %lld and stride %lld, but the plan has "
                          "%lld and %lld",
                          mode + 1, name, (long long)given.extents[mode],
                          (long long)given.strides[mode], (long long)planned->extents[mode],
                          (long long)planned->strides[mode]);
    return 0;
}

static bool read_number(const CFI_cdesc_t *number, double complex *value) {
    const void *at = number->base_addr;
    if (number->type == CFI_type_int32_t)
        *value = *(const int32_t *)at;
    else if (number->type == CFI_type_int64_t)
        *value = (double)*(const int64_t *)at;
    else if (number->type == CFI_type_float)
        *value = *(const float *)at;
    else if (number->type == CFI_type_double)
        *value = *(const double *)at;
    else if (number->type == CFI_type_float_Complex)
        *value = *(const float complex *)at;
    else if (number->type == CFI_type_double_Complex)
        *value = *(const double complex *)at;
    else
        return false;
    return true;
}

/* TAPP wants D's type. A complex number starts with its real part, so two forms serve all four. */
static TAPP_error read_scalar(const CFI_cdesc_t *given, const char *name, double complex value,
                              TAPP_datatype type, scalar *out) {
    if (given && (given->rank != 0 || !read_number(given, &value)))
        return REFUSE("%s is not one integer, real or complex number of 32 or 64 bits", name);
    if (cimag(value) != 0 && (type == TAPP_F32 || type == TAPP_F64))
        return REFUSE("%s has the imaginary part %g, but d is real", name, cimag(value));
    if (type == TAPP_F32 || type == TAPP_C32)
        out->narrow = (float complex)value;
    else
        out->wide = value;
    return 0;
}

TAPP_error brim_fortran_run(contraction *const *plan, const CFI_cdesc_t *a, const CFI_cdesc_t *b,
                            CFI_cdesc_t *d, const CFI_cdesc_t *alpha, const CFI_cdesc_t *beta,
                            const TAPP_executor *executor) {
    const contraction *self = *plan;
    if (!self)
        return REFUSE("the plan is not prepared");
    const CFI_cdesc_t *arrays[] = {a, b, d};
    TAPP_datatype type = self->layouts[OPERAND_D].type;
    scalar factors[2];
    TAPP_error error = read_scalar(alpha, "alpha", 1, type, &factors[0]);
    if (!error)
        error = read_scalar(beta, "beta", 0, type, &factors[1]);
    for (int i = 0; i < OPERAND_COUNT && !error; i++)
        error = check_layout(arrays[i], names[i], &self->layouts[i]);
    if (error)
        return error;
    return TAPP_execute_product(self->product, executor ? *executor : 0, NULL, &factors[0],
                                a->base_addr, b->base_addr, &factors[1], d->base_addr,
                                d->base_addr);
}

void brim_fortran_release(contraction **plan) {
    if (*plan)
        TAPP_destroy_tensor_product((*plan)->product);
    free(*plan);
    *plan = NULL;
}

TAPP_error brim_fortran_contract(const CFI_cdesc_t *a, const CFI_cdesc_t *labels_a,
                                 const CFI_cdesc_t *b, const CFI_cdesc_t *labels_b, CFI_cdesc_t *d,
                                 const CFI_cdesc_t *labels_d, const CFI_cdesc_t *alpha,
                                 const CFI_cdesc_t *beta, const TAPP_element_op *op_a,
                                 const TAPP_element_op *op_b, const TAPP_executor *executor) {
    contraction *plan = NULL;
    TAPP_error error =
        brim_fortran_prepare(&plan, a, labels_a, b, labels_b, d, labels_d, op_a, op_b);
    if (!error)
        error = brim_fortran_run(&plan, a, b, d, alpha, beta, executor);
    brim_fortran_release(&plan);
    return error;
}

size_t brim_fortran_explain(TAPP_error error, size_t capacity, char *message) {
    if (error != ERROR_FORTRAN)
        return TAPP_explain_error(error, capacity, message);
    snprintf(message, capacity, "A Fortran argument is refused: %s", refusal);
    return strlen(message);
}
