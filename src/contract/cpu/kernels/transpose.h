/* Transposing in registers. */
#ifndef BRIM_CONTRACT_CPU_KERNELS_TRANSPOSE_H
#define BRIM_CONTRACT_CPU_KERNELS_TRANSPOSE_H

#include "contract/cpu/kernels/vector.h"

/* Transposes a square of units that are `unit` lanes wide, by exchanging ever smaller quarters. */
SPECIALIZED void transpose_square(vector *rows, int unit) {
    UNROLLED for (int distance = LANES / 2; distance >= unit; distance /= 2) {
        index_vector upper = (lane_numbers() & distance) != 0;
        index_vector low_picks = lane_numbers() + (upper & (LANES - distance));
        UNROLLED for (int i = 0; i < LANES / unit; i++) {
            if (i * unit & distance)
                continue;
            vector first = rows[i], second = rows[i + distance / unit];
            rows[i] = shuffle(first, second, low_picks);
            rows[i + distance / unit] = shuffle(first, second, low_picks + distance);
        }
    }
}

#endif
