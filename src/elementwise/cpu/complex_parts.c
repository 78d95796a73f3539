/* The parts of complex functions, an element at a time and in double precision. */
#include "elementwise/cpu/kernels/kernels.h"

#include <math.h>

typedef double real;
#define REAL_FUNCTION static real

#include "elementwise/complex_parts.h"

static real (*const FUNCTIONS[])(real, real) = {
    [OP_MODULUS] = modulus,      [OP_DIRECTION] = direction, [OP_ROOT_REAL] = root_real,
    [OP_ROOT_IMAG] = root_imag,  [OP_EXP_REAL] = exp_real,   [OP_EXP_IMAG] = exp_imag,
    [OP_LOG_REAL] = log_real,    [OP_LOG_IMAG] = log_imag,   [OP_SMITH_REAL] = smith_real,
    [OP_SMITH_IMAG] = smith_imag};

static void *element_of(const place *self, const strip *at, int64_t row, int64_t column) {
    return place_in_strip(self, at) + row * self->stride[ROWS] + column * self->stride[COLUMNS];
}

void run_complex_part(const step *self, const strip *at, bool is_double) {
    real (*function)(real, real) = FUNCTIONS[self->code];
    int64_t rows = self->result.stride[ROWS] ? at->rows : 1;
    int64_t columns = self->result.stride[COLUMNS] ? at->columns : 1;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            void *x = element_of(&self->arguments[0], at, row, column);
            void *y = element_of(&self->arguments[1], at, row, column);
            void *result = element_of(&self->result, at, row, column);
            if (is_double)
                *(double *)result = function(*(double *)x, *(double *)y);
            else
                *(float *)result = (float)function(*(float *)x, *(float *)y);
        }
    }
}
