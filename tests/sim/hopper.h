/* What the kernel of hopper.cu can get wrong. */
#ifndef BRIM_TESTS_SIM_HOPPER_H
#define BRIM_TESTS_SIM_HOPPER_H

enum {
    NO_MISTAKE,
    EXPECTS_TOO_MUCH,
    ODD_COLUMN,
    PAST_THE_END,
    NO_WAIT_FOR_COPY,
    NO_FENCE,
    NO_WAIT_FOR_SUMS
};

#endif
