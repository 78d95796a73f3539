/* How every kernel finishes an element of D. C and the kernels both read this file. */
#ifndef BRIM_CONTRACT_GPU_DEVICE_EPILOGUE_PARAMETERS_H
#define BRIM_CONTRACT_GPU_DEVICE_EPILOGUE_PARAMETERS_H

typedef struct epilogue_parameters {
    const char *c; /* null when beta is 0 */
    char *d;
    double alpha[2], beta[2];
    float narrow_alpha[2], narrow_beta[2];
    unsigned char type_c, type_d;
    unsigned char scaled; /* alpha is not 1 */
    /* conj(A) * B is conj(A * conj(B)), so A itself is never conjugated. */
    unsigned char conjugate_b, conjugate_sum, conjugate_c;
    unsigned char native; /* C and D have the kernel's own type, aligned to its size */
} epilogue_parameters;

#endif
