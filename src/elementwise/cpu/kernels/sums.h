/* Adding a strip to a tile's sums. A strip is summed in the kernel's precision and the strips in
 * double, so that a long sum of floats stays accurate. */
#ifndef BRIM_ELEMENTWISE_CPU_KERNELS_SUMS_H
#define BRIM_ELEMENTWISE_CPU_KERNELS_SUMS_H

#include "contract/cpu/kernels/vector.h"
#include "elementwise/cpu/kernels/kernels.h"

typedef double double_lanes __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

SPECIALIZED double sum_of_rows(const char *from, int64_t stride, int64_t rows, int64_t columns) {
    enum { CHAINS = 4, GROUP_LANES = CHAINS * LANES };
    vector sums[CHAINS] = {{0}};
    for (int64_t row = 0; row < rows; row++) {
        const real *own = (const real *)(from + row * stride);
        int64_t done = 0;
        for (; done + GROUP_LANES <= columns; done += GROUP_LANES) {
            UNROLLED for (int64_t i = 0; i < CHAINS; i++) {
                sums[i] += load(own + done + i * LANES);
            }
        }
        for (; done + LANES <= columns; done += LANES)
            sums[0] += load(own + done);
        if (done < columns)
            sums[1] += load_part(own + done, (int)(columns - done));
    }
    vector all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
        all += shuffle(all, all, lane_numbers() ^ distance);
    }
    return all[0];
}

SPECIALIZED void add_rows(const char *from, int64_t stride, int64_t rows, double *to, int lanes) {
    vector sum = {0};
    for (int64_t row = 0; row < rows; row++)
        sum += lanes == LANES ? load(from + row * stride) : load_part(from + row * stride, lanes);
    *(double_lanes *)to += __builtin_convertvector(sum, double_lanes);
}

static void add_up_kernel(const place *value, const place *sums, const strip *at) {
    int64_t stride = value->stride[ROWS], columns = at->columns;
    int64_t together = sums->stride[ROWS] ? 1 : at->rows;
    for (int64_t row = 0; row < at->rows; row += together) {
        const char *from = place_in_strip(value, at) + row * stride;
        double *to = (double *)(place_in_strip(sums, at) + row * sums->stride[ROWS]);
        if (!sums->stride[COLUMNS]) {
            *to += sum_of_rows(from, stride, together, columns);
            continue;
        }
        int64_t done = 0;
        for (; done + LANES <= columns; done += LANES)
            add_rows(from + done * REAL_BYTES, stride, together, to + done, LANES);
        if (done < columns)
            add_rows(from + done * REAL_BYTES, stride, together, to + done, (int)(columns - done));
    }
}

#endif
