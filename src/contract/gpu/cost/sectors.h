/* Arithmetic that the cost models share, mostly on how contiguous runs of bytes fall on sectors and
 * cache lines. The searches call it very often, so it is inline. */
#ifndef BRIM_CONTRACT_GPU_COST_SECTORS_H
#define BRIM_CONTRACT_GPU_COST_SECTORS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum { SECTOR = 32, CACHE_LINE = 128 };

/* Unlike fmax() and fmin(), these compile to one instruction. */
static inline double larger(double a, double b) {
    return a > b ? a : b;
}

static inline double smaller(double a, double b) {
    return a < b ? a : b;
}

/* How many aligned pieces of `block` bytes a run touches, on average. */
static inline double blocks_touched(double run_bytes, int alignment, int block) {
    if (alignment >= block)
        return (double)(int64_t)((run_bytes + block - 1) / block);
    return larger(1, (run_bytes + block - alignment) / block);
}

/* How many of its sectors a run covers only in part, on average. */
static inline double partial_sectors(double run_bytes, int alignment) {
    double sectors = blocks_touched(run_bytes, alignment, SECTOR);
    return smaller(sectors, 2 * (sectors - run_bytes / SECTOR));
}

/* Contiguous bytes, and the alignment of where they start. */
typedef struct memory_run {
    double bytes;
    int alignment;
} memory_run;

/* The aligned pieces of `block` bytes that a run touches, for each of its bytes. */
static inline double blocks_per_byte(memory_run run, int block) {
    return blocks_touched(run.bytes, run.alignment, block) / run.bytes;
}

static inline double partial_sectors_per_byte(memory_run run) {
    return partial_sectors(run.bytes, run.alignment) / run.bytes;
}

/* A flat index is cut into windows that each span `part` values of one of its digits. Unless `part`
 * divides the extent, some windows wrap around and so fall into two runs. Returns a run's average
 * length, and sets in *starts the bits that a run's offset may have. */
static inline double window_on_digit(double part, int64_t extent, int64_t stride, int64_t *starts) {
    int64_t whole = (int64_t)part;
    bool divides = (double)whole == part && extent % whole == 0;
    *starts |= divides                 ? stride * whole
               : (double)whole == part ? stride * (whole | extent)
                                       : stride;
    return divides ? part : part * (double)extent / (part + (double)extent - 1);
}

static inline double fourth_power(double value) {
    return value * value * value * value;
}

/* The time of two things that mostly overlap: their 4-norm. */
static inline double norm(double a, double b) {
    return sqrt(sqrt(fourth_power(a) + fourth_power(b)));
}

/* The 8-norm, since a ring lets producers and consumers overlap almost perfectly. */
static inline double sharp_norm(double a, double b) {
    return sqrt(norm(a * a, b * b));
}

#endif
