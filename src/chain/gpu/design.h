/* The *design* of a chain's kernel. A block takes one tile after another. It copies each input's
 * *box*, the part that the tile needs, to shared memory, and runs the *stages* there, with a
 * barrier after each.
 *
 * A stage is a step, with the element-wise steps that have *joined* it: those are evaluated where
 * they are read. It has two *sides*, which it multiplies, or one. Its work is divided into *items*,
 * each a register tile for one thread or, on the tensor cores, for one warp. */
#ifndef BRIM_CHAIN_GPU_DESIGN_H
#define BRIM_CHAIN_GPU_DESIGN_H

#include "chain/chain.h"
#include "tensor/type.h"

enum {
    WARP = 32,
    MOST_DIGITS = 24, /* so a stage has at most 2^24 points in a tile */
    MOST_STAGES = CHAIN_MAX_STEPS + 1,
    MOST_ACCESSES = CHAIN_MAX_OPERANDS + 2 * MOST_STAGES + 2,
    MOST_BOXES = CHAIN_MAX_OPERANDS + MOST_STAGES + 2,
    SECTOR_BYTES = 32,
    LONG_CLASS_TILES = 128
};

typedef struct box_mode {
    int64_t stride; /* in global memory */
    int class;
    int extent, pitch; /* in the tile; the pitch is the stride in shared memory */
} box_mode;

/* Boxes CHAIN_RESULT and CHAIN_ADDEND are those tensors', and stay in global memory. */
typedef struct box {
    int tensor, rank;
    brim_type type;
    bool is_inner;
    bool is_cut;     /* so it differs among the tiles */
    bool is_shared;  /* it is in shared memory */
    int first, last; /* the stages between which it is live */
    int elements, bytes, offset;
    box_mode modes[PROBLEM_MAX_MODES]; /* by rising stride, unless it is inner */
} box;

/* A stage's reading or writing of a box. */
typedef struct box_access {
    int box, stage;
    enum { LEFT, RIGHT, SUMS } place;        /* a side, or the points of the stage's tensor */
    unsigned char labels[PROBLEM_MAX_MODES]; /* of each mode of the box */
} box_access;

/* A mixed-radix number, fastest digit first. Each digit times its scale adds to a label's index. */
typedef struct flat {
    int size, count;
    struct flat_digit {
        int label, radix, scale;
    } digits[MOST_DIGITS];
} flat;

/* A stage's labels are in these groups, as a contraction's modes are. Without tensor cores the
 * first three flats span a thread's registers, and GROUP_ITEMS has the rest of their labels. */
typedef enum group { GROUP_BATCH, GROUP_M, GROUP_N, GROUP_K, GROUP_ITEMS, GROUP_COUNT } group;

typedef enum unit { UNIT_FMA, UNIT_MMA_F64, UNIT_MMA_TF32, UNIT_MMA_16_BIT } unit;

/* How a stage is computed. */
typedef struct method {
    unit unit;
    int row_side;       /* the side that has the M labels */
    int batch;          /* an item's batch indices */
    int spans[2];       /* an item's rows and columns */
    int blocks[2];      /* the items that cover M and N */
    int items, rounds;  /* a thread or warp has one item in each round */
    int sharers;        /* the threads or warps that divide an item's sum */
    int depth, k_steps; /* the terms that one instruction adds, and each sharer's instructions */
    int held;           /* 0 or 1 if the rows' or the columns' side stays in registers; else -1 */
    int width; /* in a copy, the neighbouring elements that a thread stores at once; else 0 */
    int registers, held_registers;
} method;

typedef struct stage {
    int step; /* it is the last step's again in a stage that only copies that to the result */
    bool is_copy;
    int side_count;
    int first_access, end_access; /* those of the left side, the right, the addend, and the write */
    bool has_addend;
    uint64_t side_labels[2];
    brim_type side_types[2];
    double side_work[2];    /* the instructions for one element, beyond its loads */
    int sizes[GROUP_ITEMS]; /* in a tile; M is the left side's here */
    method method;
    flat flats[GROUP_COUNT];
} stage;

typedef enum prefetch {
    PREFETCH_NONE,   /* other blocks hide the wait, and inner tensors reuse the inputs' memory */
    PREFETCH_EARLY,  /* the next tile's inputs are fetched once this tile's have been read */
    PREFETCH_DOUBLE, /* they are fetched a whole tile ahead, into a second buffer */
    PREFETCH_COUNT
} prefetch;

/* All else in a design follows from these. */
typedef struct choice {
    int tile[CHAIN_MAX_CLASSES];
    int threads, registers;
    bool joins, copies_result;
} choice;

/* What a block does for one tile. */
typedef struct tally {
    double instructions; /* of warps */
    double wavefronts;   /* cycles of shared memory and L1 */
    double arithmetic;   /* cycles of a processor's floating-point units */
    double conversions;  /* to and from f64, which have a unit of their own */
    double partials;     /* sectors of global memory that a store covers only in part */
    double path;         /* cycles that the block would take alone */
} tally;

/* All that the cost model knows of a kernel. */
typedef struct workload {
    tally tile;
    double memory_bytes, runs, cache_bytes; /* of a tile; a run is contiguous in memory */
    double edges;     /* the sectors that its result shares with other tiles */
    double uncovered; /* the share of a fetch's latency that the block's own work does not hide */
    double resident, warps, tiles, blocks, setup_bytes, sums_bytes, spills;
} workload;

typedef struct design {
    const chain_problem *p;
    const planning *request;
    double step_work[CHAIN_MAX_STEPS]; /* the instructions for one point */

    choice choice;
    bool is_joined[CHAIN_MAX_STEPS];
    int box_count, access_count, stage_count;
    bool accumulates; /* a summed class is cut, so the last stage's sums last for many tiles */
    prefetch prefetch;
    int last_fetched; /* the last stage that reads an input that is cut */
    int shared_bytes, buffer_bytes, resident;
    int64_t kept_tiles, summed_tiles, splits, blocks;
    int64_t copies; /* of the result, as partial sums; with 1 the kernel writes the result itself */
    workload workload;
    double seconds, score; /* the score leaves out what a long outer extent makes negligible */

    stage stages[MOST_STAGES];
    box_access accesses[MOST_ACCESSES];
    box boxes[MOST_BOXES];
} design;

static inline void tally_add(tally *sum, tally more) {
    sum->instructions += more.instructions;
    sum->wavefronts += more.wavefronts;
    sum->arithmetic += more.arithmetic;
    sum->conversions += more.conversions;
    sum->partials += more.partials;
    sum->path += more.path;
}

static inline bool class_is_cut(const design *self, int class) {
    return self->choice.tile[class] < self->p->classes[class].extent;
}

static inline const chain_step *step_of(const design *self, const stage *own) {
    return &self->p->steps[own->step];
}

static inline const chain_tensor *tensor_of(const design *self, const stage *own) {
    return &self->p->tensors[chain_tensor_of(self->p, own->step)];
}

static inline bool stage_is_complex(const stage *self) {
    return type_is_complex(self->side_types[LEFT]) ||
           type_is_complex(self->side_types[self->side_count - 1]);
}

static inline bool stage_accumulates(const design *self, const stage *own) {
    return self->accumulates && own == &self->stages[self->stage_count - 1];
}

/* Sums that last for many tiles are f64, which keeps a long f32 sum accurate, unless its terms have
 * 16-bit precision. */
static inline bool totals_are_double(const method *self) {
    return self->unit == UNIT_FMA || self->unit == UNIT_MMA_F64;
}

/* The times in a tile that a stage stores its sums. */
static inline double stage_stores(const design *self, const stage *own) {
    if (!stage_accumulates(self, own))
        return 1;
    return self->summed_tiles < LONG_CLASS_TILES ? 1 / (double)self->summed_tiles : 0;
}

static inline bool box_is_fetched(const box *self) {
    return self->is_shared && !self->is_inner;
}

/* The threads that work on one item, apart from its sharers. */
static inline int method_lanes(const method *self) {
    return self->unit == UNIT_FMA ? 1 : WARP;
}

/* 0 for the side with the rows, and 1 for that with the columns. */
static inline int axis_of(const method *self, int side) {
    return side != self->row_side;
}

static inline bool access_is_held(const design *self, const box_access *access) {
    const method *own = &self->stages[access->stage].method;
    return access->place != SUMS && own->held == axis_of(own, access->place);
}

/* stages.c: makes the stages, boxes and accesses for choice.joins and choice.copies_result. */
void design_build_stages(design *self);
/* Gives them the extents of choice.tile. It is false if they are far too large. */
bool design_apply_tile(design *self);
/* The group of a label; M is the left side's. */
group group_of_label(const design *self, const stage *own, int label);
int label_extent(const design *self, const stage *own, int label);

/* methods.c: chooses each stage's method, for about so many resident blocks. */
void design_choose_methods(design *self, double resident);
/* The warps' loads or stores for an access, in a tile, and the addresses that they start from. */
void access_counts(const design *self, const box_access *access, double *moves, double *addresses);
/* The cost of an access, if it has no bank conflicts. */
tally access_guess(const design *self, const box_access *access);
/* Adds a stage's work to `sum`, given the instructions and wavefronts of its accesses. */
void stage_tally(const design *self, const stage *own, tally moves, tally *sum);

/* layout.c: orders a stage's flats, by the layouts of its boxes. */
void stage_arrange(design *self, stage *own);
/* The cost of an access of an arranged stage, with its bank conflicts or its sectors. */
tally access_measure(const design *self, const box_access *access);
/* The bytes that one thread copies at once to a box that is fetched. */
int box_fetch_bytes(const design *self, const box *own);
tally box_fetch_tally(const design *self, const box *own);
/* Both set the pitches and bytes. The second orders and pads, and arranges every stage. */
void design_pack_boxes(design *self);
void design_pad_boxes(design *self);
/* Sets the offsets and shared_bytes, for self->prefetch. */
void design_place_boxes(design *self);

/* cost.c: completes the design for its choice, and is false if that does not fit the GPU. Unless
 * `is_final`, it assumes that there are no bank conflicts. */
bool design_complete(design *self, bool is_final);
/* The bytes of a box's contiguous runs in global memory. */
double box_run_bytes(const design *self, const box *own);
/* The largest power of two, up to a sector's bytes, that divides the address of each such run. */
int64_t box_run_alignment(const design *self, const box *own);
/* 1 for attempt 0, and else a factor near 1 that depends on the attempt and the key. */
double attempt_noise(const design *self, uint64_t key);

/* search.c: leaves *found NULL if no design fits, or beats request->seconds_to_beat. The caller
 * frees it. It borrows both arguments. */
brim_status design_search(const planning *request, const chain_problem *p, design **found);

#endif
