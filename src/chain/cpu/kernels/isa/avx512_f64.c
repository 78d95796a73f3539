/* The AVX-512 product kernel in double precision. */
#define REAL_BYTES 8
#define VECTOR_BYTES 64

#include "chain/cpu/kernels/product.h"

void avx512_product_f64(const product_tables *tables, const kernel_operands *operands,
                        background_io *background) {
    run_product(tables, operands, background);
}
