/* One TAPP library, loaded with dlopen() as its clients load it. */
#ifndef BRIM_TESTS_DIALECT_H
#define BRIM_TESTS_DIALECT_H

#include <tapp.h>

// clang-format off
#define TAPP_FUNCTIONS(X) \
    X(TAPP_check_success) X(TAPP_explain_error) X(TAPP_create_handle) X(TAPP_destroy_handle) \
    X(TAPP_create_executor) X(TAPP_destroy_executor) X(TAPP_destroy_status) \
    X(TAPP_create_tensor_info) X(TAPP_destroy_tensor_info) X(TAPP_get_nmodes) X(TAPP_set_nmodes) \
    X(TAPP_get_extents) X(TAPP_set_extents) X(TAPP_get_strides) X(TAPP_set_strides) \
    X(TAPP_create_tensor_product) X(TAPP_destroy_tensor_product) X(TAPP_execute_product) \
    X(TAPP_execute_batched_product) X(TAPP_attr_set) X(TAPP_attr_get) X(TAPP_attr_clear)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator takes none
#define DIALECT_FIELD(name) __typeof__(name) *name;

typedef struct dialect {
    void *library;
    bool takes_handle;
    TAPP_FUNCTIONS(DIALECT_FIELD)
} dialect;

/* Ends the program if the library or any function is missing. */
dialect dialect_load(bool takes_handle);

/* Leaves out the handle where the dialect has none. */
TAPP_error dialect_create_info(const dialect *self, TAPP_tensor_info *info, TAPP_handle handle,
                               TAPP_datatype type, int rank, const int64_t *extents,
                               const int64_t *strides);

#endif
