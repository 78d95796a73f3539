/* Planning for the wgmma kernel, which multiplies 16-bit and TF32 inputs on Hopper's tensor cores.
 * TMA gathers the inputs where they lie, so each needs a mode of stride 1 that is not a batch mode,
 * and its other strides must be multiples of 16 bytes. D may have any layout.
 *
 * device/scheduler_parameters.h defines side, line, job and strip. The other words are:
 *
 *   lead     modes of one role that TMA sees as one. Each side has a lead of lines, and the two
 *            share a lead of terms. The other modes are *outer*, and add up to an offset.
 *   panel    some lines of a lead, which one TMA instruction copies. A tile has a few on each side.
 *   slot     the place of a line in a tile. A panel's slots are a multiple of 8, so some are empty.
 *   k step   the terms that fill one stage of the ring: 32, 64 or 128 bytes of each line
 *   entries  values of D's fastest mode, if that is a batch mode. One job computes several, so that
 *            its stores are not single elements.
 *   piece    the adjacent columns that a store thread moves at once
 *
 * The search varies a wgmma_choice. A wgmma_geometry follows from the choice, the cost model reads
 * the geometry, and the winner is encoded as the kernel's argument. */
#ifndef BRIM_CONTRACT_GPU_WGMMA_WGMMA_H
#define BRIM_CONTRACT_GPU_WGMMA_WGMMA_H

#include "contract/gpu/cost/correction.h"
#include "contract/gpu/cost/weights.h"
#include "contract/gpu/encode.h"
#include "contract/gpu/wgmma/kernel/parameters.h"

/* kernels.c: writes the kernel's entry, and returns its source. */
const char *wgmma_kernel_entry(brim_type type, int columns, bool adds_outside,
                               char entry[KERNEL_ENTRY_CAPACITY]);

/* problem.c */

/* Some modes as one flat index, fastest first. */
typedef struct flat_modes {
    int count;
    unsigned char modes[WGMMA_MAX_DIGITS];
    int64_t extent;
} flat_modes;

typedef struct wgmma_side {
    bool along_lines; /* the input is contiguous along its lead of lines, and not of terms */
    flat_modes lead, outer;
} wgmma_side;

/* How a problem's modes are grouped. */
typedef struct wgmma_grouping {
    bool swap; /* the inputs are exchanged */
    /* An input that is contiguous along its terms has a choice of leads: the one with D's fastest
     * line, or the longest. */
    bool longest_lead[2];
} wgmma_grouping;

typedef struct wgmma_problem {
    problem problem;
    const brim_device *device;
    double floor_seconds; /* from correction_floor() */
    int size;             /* of an input's element */
    wgmma_side sides[2];
    flat_modes lead_terms, outer_terms, batch;
    bool has_entries;
    double bytes[OPERAND_COUNT];
    /* Each operand's modes by rising stride. */
    int order[OPERAND_COUNT][PROBLEM_MAX_MODES], rank[OPERAND_COUNT];
} wgmma_problem;

/* False if the kernel cannot do the problem, or if a `longest_lead` would change nothing. */
bool wgmma_problem_init(wgmma_problem *self, const brim_device *device, const problem *p,
                        wgmma_grouping grouping);

/* The first so many values of each flat index. */
typedef struct wgmma_window {
    double lead[2], outer[2], terms, batch;
} wgmma_window;

/* An operand's contiguous bytes within a window, for elements of a given size. */
memory_run wgmma_run_in_window(const wgmma_problem *self, int operand, const wgmma_window *window,
                               int size);

/* Whether an input's contiguous lead is made of aligned pieces of 256 bytes. L2 then gains by
 * fetching so many at a time, where it would lose if they straddled two rows. */
bool wgmma_has_long_rows(const wgmma_problem *self, int side);

/* How many of a side's first lines are adjacent in D, apart from the entries between them. */
int64_t wgmma_adjacent_lines(const wgmma_problem *self, int side);

/* How a warp's stores lie in a tile. */
typedef enum wgmma_stores {
    WGMMA_ALONG_LINES, /* on the side of D's fastest line */
    WGMMA_ALONG_RUNS,  /* on that side for its adjacent lines, and then on the other */
    WGMMA_SHIFTED,     /* on the aligned 16 bytes of each panel's columns, which must be adjacent */
    WGMMA_STORES_COUNT
} wgmma_stores;

typedef struct wgmma_choice {
    wgmma_grouping grouping;
    int step_products; /* 1, 2 or 4 instructions make a k step */
    /* A panel has 16, 32 or 64 lines if its input is contiguous along them. */
    int panel_lines[2], panels[2];
    int entries;
    int buffers;      /* 1 or 2 for the output; the stages get the memory that is left */
    bool inner_batch; /* neighbours in the first batch mode run together */
    bool evicts;      /* L2 drops D's lines first */
    bool is_dynamic;  /* the schedule */
    wgmma_stores stores;
    int splits;                      /* at most */
    int stages, strip_width, blocks; /* at most; 0 for what suits the GPU */
} wgmma_choice;

/* geometry.c */

typedef struct wgmma_geometry {
    int columns; /* of an instruction */
    int step_terms;
    int panel_slots[2], slots[2];
    int64_t lead_panels[2], panels[2], tiles[2];
    int64_t lead_k_steps, k_steps, k_steps_per_split, splits;
    int64_t entry_groups, batches, inner_batches, jobs;
    int strip_width, blocks, stages;
    unsigned input_at[2], stage_bytes, shared_bytes;
    wgmma_buffer_parameters buffer;
    /* The store threads take `pieces` along each side at once, so each has `rounds` of them. It
     * holds the offsets of `held` of those along one side, and goes along the other. */
    int width, fast_side, pieces[2], rounds[2];
    int held_side, held;
    /* The entries are stored eight at a time instead. Only the correction knows of that. */
    bool transposes;
} wgmma_geometry;

/* False if the choice does not fit the kernel or the GPU. */
bool wgmma_geometry_init(const wgmma_problem *self, const wgmma_choice *choice,
                         wgmma_geometry *out);

/* encode.c */

/* All but the pointers, the scalars and `split_stride`. `stored` has the modes of self->problem,
 * and the D that the kernel writes. */
void wgmma_encode(const wgmma_problem *self, const problem *stored, const wgmma_choice *choice,
                  const wgmma_geometry *geometry, wgmma_parameters *out);

/* Describes one side's input, at `data`, to TMA. The device's context must be current. */
brim_status wgmma_encode_map(const wgmma_problem *self, const wgmma_choice *choice, int side,
                             brim_device *device, void *data, void *map);

/* cost.c: the seconds that the formulas give, and those with their correction. The first appends
 * the correction's features to `told`, unless that is NULL. */
double wgmma_model(const wgmma_weights *weights, const wgmma_problem *self,
                   const wgmma_choice *choice, const wgmma_geometry *geometry, features *told);
double wgmma_predict(const wgmma_weights *weights, const wgmma_problem *self,
                     const wgmma_choice *choice, const wgmma_geometry *geometry);

/* search.c: returns the best choice's seconds, or infinity if the kernel cannot do the problem. */
double wgmma_search(const wgmma_weights *weights, const brim_device *device, const problem *p,
                    size_t scratch_limit, wgmma_choice *best);

/* strategy.c: offers a solution for one choice, or none if that does not fit. It is for the tests
 * and for timing the model's samples. */
brim_status wgmma_offer(brim_device *device, const problem *p, const wgmma_choice *choice,
                        solution **offer);

#endif
