/* A *tiling* cuts a problem into tiles, and says how long each operand's part of a tile stays on
 * the device. A *slot* is the device memory for one such part.
 *
 * The tiles run in a nest of loops, one for each mode that is cut. The sums are innermost, so a
 * tile of D is finished before the next begins and never goes back up. */
#ifndef BRIM_STAGING_TILING_H
#define BRIM_STAGING_TILING_H

#include "contract/long_sum.h"
#include "contract/problem.h"
#include "device/device.h"

/* A tile's operands arrive while the tile before it runs, so this many are under way at once. */
enum { TILES_IN_FLIGHT = 2 };

/* Each role has at most one mode whose last tile is short. */
enum { TILING_MAX_SHAPES = 1 << MODE_ROLE_COUNT };

typedef struct tiling_request {
    const brim_device *device;
    const problem *p;           /* canonical */
    bool staged[OPERAND_COUNT]; /* it lives elsewhere, so its tiles pass through slots */
    bool addend_shares_slots;   /* C's tiles go straight into D's slots */
    bool sums_apart;            /* a sum that is cut cannot be kept in D's tile */
    size_t limit;
    double whole_seconds; /* to compute it all as one tile */
    /* What is set aside for a tile's scratch: some bytes, and a share of those of its operands. */
    double scratch_bytes, scratch_share;
} tiling_request;

typedef struct tile_slots {
    int depth;      /* its tiles are kept through this many of the innermost loops */
    int64_t window; /* which touch this many of them */
    int64_t count;  /* of slots; 0 if it has none */
    double bytes;   /* of one */
} tile_slots;

typedef struct tiling {
    int64_t tile[PROBLEM_MAX_MODES], count[PROBLEM_MAX_MODES];
    int loop_count;
    int loops[PROBLEM_MAX_MODES]; /* the modes that are cut, innermost first */
    int64_t tiles;
    int64_t terms; /* the tiles that add to the same elements of D */
    tile_slots slots[OPERAND_COUNT];
    double sums_bytes; /* 0 unless the sums are kept apart; half is a long sum's total */
    double bytes;      /* of the slots and the sums */
    double seconds;    /* predicted */
} tiling;

/* The tiling of one tile, whether it fits or not. */
void tiling_whole(const tiling_request *request, tiling *out);

/* Whether one tile fits, and moves so quickly that no cut could gain. `whole_seconds` need not be
 * known yet. */
bool tiling_whole_will_do(const tiling_request *request, const tiling *whole);

/* The quickest tiling that fits. If none does, it is false and gives the smallest. */
bool tiling_search(const tiling_request *request, tiling *best);

/* The time of the whole run, given that of a full tile. */
double tiling_predict(const tiling_request *request, const tiling *self, double tile_seconds);

/* The bytes of A, B and D that a full tile touches. */
double tiling_operand_bytes(const problem *p, const tiling *self);

/* In a transfer, each contiguous run costs as much as this many more bytes. */
enum { TILING_RUN_COST_BYTES = 256 };

/* Bytes a second between the host and a GPU. It is that of pageable memory, so that a tiling, and
 * with it the result's bits, do not depend on what is pinned. */
double tiling_link_rate(void);

#endif
