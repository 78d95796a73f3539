/* Tensor maps, and the copies that TMA makes through them. async.c decides when a copy lands. */
#ifndef BRIM_SIM_KERNEL_HOPPER_TENSOR_MAP_H
#define BRIM_SIM_KERNEL_HOPPER_TENSOR_MAP_H

#include "kernel/machine.h"

#include <stdbool.h>
#include <stdint.h>

/* A box of rows. Only its first `read_bytes` of `read_rows` are inside the tensor. */
typedef struct tensor_copy {
    uintptr_t from, pitch;
    unsigned to; /* a shared address */
    unsigned short rows, read_rows;
    unsigned char row_bytes, read_bytes;
    bool rounds_to_tf32;
} tensor_copy;

/* The first spoils the copy's target. Both are false after a fault. */
bool tensor_copy_start(int thread, brim_sim_word to, brim_sim_word map, const int coordinates[3],
                       tensor_copy *out);
bool tensor_copy_land(int thread, const tensor_copy *self);

static inline unsigned tensor_copy_bytes(const tensor_copy *self) {
    return (unsigned)self->rows * self->row_bytes;
}

/* Where a shared address is moved by the swizzle of rows of 32, 64 or 128 bytes. */
static inline unsigned swizzled(unsigned address, unsigned row_bytes) {
    return address ^ (address >> 3 & (row_bytes - 16));
}

#endif
