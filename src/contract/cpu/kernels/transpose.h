/* Transposing in registers. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_TRANSPOSE_H
#define BRIM_CONTRACT_CPU_KERNELS_TRANSPOSE_H

#include "contract/cpu/kernels/vector.h"

/* Takes `width / unit` vectors as squares that lie side by side, each `width` lanes wide, and
 * transposes every one by exchanging ever smaller quarters. Their units are `unit` lanes wide. */
SPECIALIZED void transpose_squares(vector *rows, int unit, int width) {
    UNROLLED for (int distance = width / 2; distance >= unit; distance /= 2) {
        index_vector upper = (lane_numbers() & distance) != 0;
        index_vector low_picks = lane_numbers() + (upper & (LANES - distance));
        UNROLLED for (int i = 0; i < width / unit; i++) {
            if (i * unit & distance)
                continue;
            vector first = rows[i], second = rows[i + distance / unit];
            rows[i] = shuffle(first, second, low_picks);
            rows[i + distance / unit] = shuffle(first, second, low_picks + distance);
        }
    }
}

SPECIALIZED void transpose_square(vector *rows, int unit) {
    transpose_squares(rows, unit, LANES);
}

#endif
