/* Brim: tensor contraction on GPUs and CPUs. This header brings in the whole API.
 *
 * Unless its comment says otherwise, a function may be called from any thread, borrows its
 * arguments only for the call, and changes nothing when it refuses. An options struct starts with
 * its own size; zero in any other field means the default, and so does a null options pointer.
 *
 * What a _create or brim_plan_ function makes is the caller's until its _destroy. What a _get
 * function or an accessor gives is borrowed. A _query function fills a struct whose `size` the
 * caller has set. An array follows its count, and a stream follows the work that goes on it. */
#ifndef BRIM_H
#define BRIM_H

#include <brim/buffer.h>
#include <brim/context.h>
#include <brim/device.h>
#include <brim/einsum.h>
#include <brim/kernel.h>
#include <brim/ops.h>
#include <brim/plan.h>
#include <brim/pool.h>
#include <brim/scope.h>
#include <brim/statistics.h>
#include <brim/status.h>
#include <brim/stream.h>
#include <brim/tensor.h>

#endif
