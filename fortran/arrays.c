/* Contractions of Fortran arrays, through TAPP. brim_tapp.f90 states the contracts. */
#include "descriptors.h"

#include <stdlib.h>

enum { OPERAND_A, OPERAND_B, OPERAND_D, OPERAND_COUNT };

/* As TAPP reports it. */
enum { ERROR_OUT_OF_MEMORY = 105 };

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

static const char *const names[] = {"a", "b", "d"};

/* Fortran pads a string with blanks. */
static TAPP_error read_labels(const CFI_cdesc_t *string, const char *name, int rank,
                              int64_t *labels) {
    const unsigned char *text = string->base_addr;
    size_t count = 0;
    for (size_t i = 0; i < string->elem_len; i++) {
        if (text[i] != ' ' && count < (size_t)rank)
            labels[count] = text[i];
        count += text[i] != ' ';
    }
    if (count != (size_t)rank)
        return REFUSE("%s has rank %d, but %zu labels", name, rank, count);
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

static TAPP_error check_layout(const CFI_cdesc_t *array, const char *name, const layout *planned) {
    layout given;
    TAPP_error error = read_layout(array, name, &given);
    if (error)
        return error;
    if (given.type != planned->type)
        return REFUSE("%s has another type or kind than the plan was prepared for", name);
    if (given.rank != planned->rank)
        return REFUSE("%s has rank %d, but the plan has %d", name, given.rank, planned->rank);
    for (int mode = 0; mode < given.rank; mode++)
        if (given.extents[mode] != planned->extents[mode] ||
            given.strides[mode] != planned->strides[mode])
            return REFUSE("dimension %d of %s has extent %lld and stride %lld, but the plan has "
                          "%lld and %lld",
                          mode + 1, name, (long long)given.extents[mode],
                          (long long)given.strides[mode], (long long)planned->extents[mode],
                          (long long)planned->strides[mode]);
    return 0;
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
