/* What the buffer tests share. Each function fails the test if it cannot do its job. */
#ifndef BRIM_TESTS_BUFFER_FIXTURE_H
#define BRIM_TESTS_BUFFER_FIXTURE_H

#include "support/check.h"

#include <brim.h>
#include <brim/sim.h>

enum { RIG_MOST_DEVICES = 4, MIB = 1 << 20 };

/* A context with four simulated GPUs, or with up to four real ones. */
typedef struct rig {
    brim_context *context;
    int device_count;
    brim_device *devices[RIG_MOST_DEVICES], *cpu;
    brim_kernel *kernels[RIG_MOST_DEVICES]; /* made on first use */
} rig;

bool rig_is_simulated(void);
void rig_open(rig *self);
/* On the simulator, it checks that nothing has leaked. */
void rig_close(rig *self);

/* The kernel sets y[i] = scale * x[i] + shift, on two tensors of doubles of rank 1. */
brim_kernel *rig_kernel(rig *self, int device);
brim_status rig_launch(rig *self, int device, brim_stream *stream, const brim_tensor *y,
                       const brim_tensor *x, double scale, double shift);
/* The same on two whole buffers. */
brim_status rig_apply(rig *self, int device, brim_stream *stream, brim_buffer y, brim_buffer x,
                      double scale, double shift);

/* A buffer of `count` doubles, filled on the host with first, first + 1 and so on. */
brim_buffer rig_ramp(rig *self, int64_t count, double first);
/* Element i must be first + i * step. */
void expect_ramp(brim_buffer buffer, double first, double step);

brim_buffer_state state_of(brim_buffer buffer);
brim_statistics statistics_of(brim_device *device);

#endif
