/* Squares a matrix through TAPP, in either dialect. BRIM_DEVICE chooses the device. */
#include <stdio.h>
#include <tapp.h>

int main(void) {
    double a[] = {1, 2, 3, 4}, d[4] = {0}, alpha = 1, beta = 0;
    int64_t extents[] = {2, 2}, strides[] = {2, 1};
    int64_t ik[] = {'i', 'k'}, kj[] = {'k', 'j'}, ij[] = {'i', 'j'};
    TAPP_handle handle;
    TAPP_tensor_info info;
    TAPP_tensor_product plan;
    TAPP_create_handle(&handle);
#ifdef BRIM_TAPP_NOHANDLE
    TAPP_create_tensor_info(&info, TAPP_F64, 2, extents, strides);
#else
    TAPP_create_tensor_info(&info, handle, TAPP_F64, 2, extents, strides);
#endif
    /* A refused info or plan passes its error on, so one check at the end is enough. */
    TAPP_create_tensor_product(&plan, handle, TAPP_IDENTITY, info, ik, TAPP_IDENTITY, info, kj,
                               TAPP_IDENTITY, info, ij, TAPP_IDENTITY, info, ij, TAPP_DEFAULT_PREC);
    TAPP_error error = TAPP_execute_product(plan, 0, NULL, &alpha, a, a, &beta, NULL, d);
    char message[256];
    TAPP_explain_error(error, sizeof message, message);
    printf("%s: %g %g %g %g\n", message, d[0], d[1], d[2], d[3]); /* Success: 7 10 15 22 */
    TAPP_destroy_tensor_product(plan);
    TAPP_destroy_tensor_info(info);
    TAPP_destroy_handle(handle);
    return error;
}
