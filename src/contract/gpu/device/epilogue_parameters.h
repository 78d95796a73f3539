/* The epilogue's part of every kernel's argument. The host and the kernels both read this. */
#ifndef BRIM_CONTRACT_GPU_DEVICE_EPILOGUE_PARAMETERS_H
#define BRIM_CONTRACT_GPU_DEVICE_EPILOGUE_PARAMETERS_H

/* L2's policies for a store, as sm_90 encodes them; CUTLASS has the same constants. Choosing
 * between two results of `createpolicy` would cost three instructions for each store. */
#define L2_EVICT_NORMAL 0x1000000000000000ull
#define L2_EVICT_FIRST 0x12f0000000000000ull

typedef struct epilogue_parameters {
    const char *c; /* null when beta is 0 */
    char *d;
    unsigned long long store_policy; /* for store_with_hint() */
    double alpha[2], beta[2];
    float alpha_f32[2], beta_f32[2];
    unsigned char type_c, type_d;
    unsigned char scaled; /* alpha is not 1 */
    /* conj(A) * B is conj(A * conj(B)), so a main loop never conjugates A. */
    unsigned char conjugate_sum, conjugate_c;
    unsigned char has_kernel_type; /* C and D have it, and are aligned to its size */
} epilogue_parameters;

#endif
