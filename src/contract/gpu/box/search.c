/* Finds a good box. It grows a few small boxes greedily, and then improves the best of them by
 * simulated annealing with a fixed seed. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"
#include "tensor/type.h"

#include <math.h>

enum { MAX_TILE = 16384 };

typedef struct search {
    const box_search_request *request;
    const box_problem *orientations;
    uint64_t random;
    int tries_left;
    box_choice best;
    double best_seconds;
} search;

static int draw(search *s, int count) {
    s->random = s->random * 6364136223846793005u + 1442695040888963407u;
    return (int)((s->random >> 32) * (uint64_t)count >> 32);
}

/* A factor against a choice whose time varies widely. Direct stores to a large D with unaligned
 * rows, and several warp tiles a warp, are predicted well on average but can take twice as long. */
static double risk_premium(const box_problem *box, const box_choice *choice,
                           const box_geometry *geometry) {
    bool ragged =
        (choice->tile[0] * type_size(box->stored) | geometry->shape[OPERAND_D].run_alignment) % 32;
    bool large = 2 * box->bytes[OPERAND_D] > box->bytes[OPERAND_A] + box->bytes[OPERAND_B];
    return choice->direct && ragged && large && geometry->warp_tiles > choice->threads / 32 ? 1.2
                                                                                            : 1;
}

static double try_choice(search *s, const box_choice *choice) {
    const box_problem *box = &s->orientations[choice->swap];
    box_geometry geometry;
    s->tries_left--;
    if (!box_geometry_init(box, choice, &geometry))
        return INFINITY;
    double seconds = box_predict(s->request->weights, box, choice, &geometry) *
                     risk_premium(box, choice, &geometry);
    if (seconds < s->best_seconds) {
        s->best_seconds = seconds;
        s->best = *choice;
    }
    return seconds;
}

/* The tile near `wanted` that cuts the extent into the most even boxes, as a multiple of `unit`. */
static int even_tile(int64_t extent, int64_t wanted, int unit) {
    wanted = max_i64(1, min_i64(wanted, MAX_TILE));
    int64_t tile = ceil_div(extent, max_i64(1, (extent + wanted / 2) / wanted));
    return (int)min_i64(extent, tile < unit ? tile : round_up(tile, unit));
}

static int64_t extent_of(const search *s, int mode) {
    return s->orientations[0].problem.modes[mode].extent;
}

static int doubled(const search *s, const box_choice *choice, int mode) {
    int tile = choice->tile[mode];
    return tile < 8 ? (int)min_i64(extent_of(s, mode), INT64_C(2) * tile)
                    : even_tile(extent_of(s, mode), INT64_C(2) * tile, 8);
}

/* The modes that are worth doubling: in each operand and role, the fastest that the box does not
 * yet span. */
static uint64_t growing_modes(const search *s, const box_choice *choice) {
    const box_problem *box = &s->orientations[0];
    uint64_t modes = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        unsigned roles_seen = 0;
        for (int i = 0; operand != OPERAND_C && i < box->rank[operand]; i++) {
            int mode = box->order[operand][i];
            unsigned role = 1u << box->problem.modes[mode].role;
            if (choice->tile[mode] == extent_of(s, mode) || (roles_seen & role))
                continue;
            roles_seen |= role;
            modes |= UINT64_C(1) << mode;
        }
    }
    return modes;
}

/* Gives M and N about `side` elements each, from the modes that are fastest in their inputs.
 * Growing by the model alone can miss such boxes, since they pay only once the sum is split. */
static void widen_output(const search *s, box_choice *choice, int side) {
    const box_problem *box = &s->orientations[0];
    for (int input = OPERAND_A; input <= OPERAND_B; input++) {
        int64_t wanted = type_is_complex(box->stored) ? side * 2 / 3 : side;
        for (int i = 0; i < box->rank[input] && wanted > 1; i++) {
            int mode = box->order[input][i];
            if (box->problem.modes[mode].role != (input == OPERAND_A ? MODE_M : MODE_N))
                continue;
            choice->tile[mode] = even_tile(extent_of(s, mode), wanted, 4);
            wanted /= choice->tile[mode];
        }
    }
}

/* Gives every operand a run of about 8 elements, which saves half of the doublings. */
static void start_with_runs(const search *s, box_choice *choice) {
    const box_problem *box = &s->orientations[0];
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int64_t wanted = 8;
        for (int i = 0; operand != OPERAND_C && i < box->rank[operand] && wanted > 1; i++) {
            int mode = box->order[operand][i];
            choice->tile[mode] =
                (int)max_i64(choice->tile[mode], even_tile(extent_of(s, mode), wanted, 4));
            wanted /= choice->tile[mode];
        }
    }
}

/* Doubles the mode that gains most, until none gains. A box that does not fit is taken to be too
 * small, since that makes too many boxes, and grows in any mode. */
static double grow(search *s, box_choice *choice) {
    double seconds = try_choice(s, choice);
    for (int doublings = 0; doublings < 40; doublings++) {
        uint64_t modes = growing_modes(s, choice);
        int best_mode = modes && isinf(seconds) ? __builtin_ctzll(modes) : -1;
        for (; modes; modes &= modes - 1) {
            int mode = __builtin_ctzll(modes), tile = choice->tile[mode];
            choice->tile[mode] = doubled(s, choice, mode);
            double grown = try_choice(s, choice);
            choice->tile[mode] = tile;
            if (grown < seconds) {
                seconds = grown;
                best_mode = mode;
            }
        }
        if (best_mode < 0)
            break;
        choice->tile[best_mode] = doubled(s, choice, best_mode);
    }
    return seconds;
}

/* Scales one mode's tile by about `factor`, and returns the factor that it got. */
static double resize(search *s, box_choice *choice, int mode, double factor) {
    static const int units[] = {1, 2, 4, 4, 8, 8, 16};
    int old = choice->tile[mode], unit = units[draw(s, COUNT_OF(units))];
    int64_t wanted = (int64_t)(old * factor + 0.5), extent = extent_of(s, mode);
    int tile = even_tile(extent, wanted, unit);
    if (tile == old || draw(s, 4) == 0)
        tile = (int)max_i64(
            1, min_i64(min_i64(extent, MAX_TILE), wanted < unit ? wanted : wanted / unit * unit));
    choice->tile[mode] = tile;
    return (double)tile / old;
}

/* Draws a mode that can grow, or shrink, or returns -1. It has the role, unless that is -1. */
static int draw_mode(search *s, const box_choice *choice, bool growing, int role, int other_than) {
    const problem *p = &s->orientations[0].problem;
    int modes[PROBLEM_MAX_MODES], count = 0;
    for (int i = 0; i < p->mode_count; i++)
        if (i != other_than && choice->tile[i] != (growing ? p->modes[i].extent : 1) &&
            (role < 0 || (int)p->modes[i].role == role))
            modes[count++] = i;
    return count ? modes[draw(s, count)] : -1;
}

/* Resizes one mode, and usually another in the opposite direction. */
static void change_tiles(search *s, box_choice *choice) {
    static const double factors[] = {1.15, 1.33, 1.5, 2, 2, 2, 3, 4, 8};
    bool growing = draw(s, 3) > 0;
    int mode = draw_mode(s, choice, growing, -1, -1);
    if (mode < 0)
        return;
    double factor = factors[draw(s, COUNT_OF(factors))];
    factor =
        resize(s, choice, mode, growing ? fmax(factor, 1 + 1.0 / choice->tile[mode]) : 1 / factor);
    if (draw(s, 3) == 0)
        return;
    int role = draw(s, 2) ? (int)s->orientations[0].problem.modes[mode].role : -1;
    int other = draw_mode(s, choice, !growing, role, mode);
    if (other >= 0)
        resize(s, choice, other, 1 / factor);
}

static void change_option(search *s, box_choice *choice) {
    static const int jobs[] = {0, 1, 2, 4, 8, 16}, waves[] = {0, 1, 1, 2, 4, 8};
    bool is_ws = choice->kind == BOX_MMA_WS;
    switch (draw(s, choice->kind == BOX_ELEMENTWISE ? 5 : 8)) {
    case 0:
        choice->stages = is_ws ? 2 + draw(s, RING_MAX_STAGES - 1) : 1 + draw(s, 3);
        break;
    case 1:
        choice->jobs_per_block = jobs[draw(s, COUNT_OF(jobs))];
        break;
    case 2:
        choice->split_waves = waves[draw(s, COUNT_OF(waves))];
        break;
    case 3:
        choice->threads = is_ws ? BOX_MAX_THREADS : BOX_MAX_THREADS >> draw(s, 3);
        break;
    case 4:
        choice->shifted = !choice->shifted;
        break;
    case 5:
    case 6:
        choice->direct = !choice->direct && draw(s, 2);
        choice->packed = !choice->direct && !choice->packed;
        break;
    default:
        choice->swap = !choice->swap;
    }
}

/* Whether the tries that are left are unlikely to beat the request's time. `gain` is how much a
 * whole search may still shrink the excess over the least time. It is larger for 16-bit boxes,
 * whose speed jumps with their alignment. */
static bool is_hopeless(const search *s) {
    const box_search_request *request = s->request;
    double gain = type_is_16_bit(s->orientations[0].stored) ? 1.2 : 0.2;
    double share_left = s->tries_left > 0 ? (double)s->tries_left / request->tries : 0;
    return !isinf(s->best_seconds) &&
           s->best_seconds - request->least_seconds >
               (request->seconds_to_beat - request->least_seconds) * (1 + gain * share_left);
}

/* Accepts a worse box too, within a margin that shrinks to 0 as the tries run out. */
static void anneal(search *s, box_choice choice, double seconds, int tries) {
    for (int left = tries; left > 0 && !is_hopeless(s); left--) {
        box_choice moved = choice;
        int kind = draw(s, 8);
        if (kind < 3)
            change_option(s, &moved);
        if (kind > 0)
            change_tiles(s, &moved);
        double moved_seconds = try_choice(s, &moved);
        double margin = 0.06 * left / tries * draw(s, 1024) / 1024;
        if (moved_seconds < seconds * (1 + margin * left / tries)) {
            choice = moved;
            seconds = moved_seconds;
        }
    }
}

double box_search(const box_search_request *request, const box_problem orientations[2],
                  box_choice *best) {
    box_kind kind = request->kind;
    int tries = request->tries;
    search s = {.request = request,
                .orientations = orientations,
                .random = request->seed,
                .tries_left = tries,
                .best_seconds = INFINITY};
    const problem *p = &orientations[0].problem;
    bool output_starts_with_m = p->mode_count > 0 && p->modes[0].role == MODE_M;
    bool can_be_direct = kind != BOX_ELEMENTWISE && orientations[0].output_has_kernel_type &&
                         orientations[0].addend_like_output;
    /* The mma kernels have five starts, of which the search makes as many as half of its tries pay
     * for: short runs and a wide output in each orientation, and one with buffered stores. */
    for (int start = 0; start < (kind == BOX_ELEMENTWISE ? 1 : 5); start++) {
        if ((start > 0 && s.tries_left < tries / 2 && !isinf(s.best_seconds)) || is_hopeless(&s))
            break;
        box_choice choice = {.kind = kind,
                             .threads = BOX_MAX_THREADS,
                             .stages = kind == BOX_MMA_WS ? 2 : 1,
                             .jobs_per_block = kind != BOX_MMA_WS,
                             .split_waves = kind == BOX_MMA_WS ? 1 : 2,
                             .direct = can_be_direct && start != 2,
                             .shifted = true,
                             .hints = orientations[0].device->properties.is_measured,
                             .swap =
                                 kind != BOX_ELEMENTWISE && output_starts_with_m == (start < 3)};
        for (int i = 0; i < p->mode_count; i++)
            choice.tile[i] = 1;
        if (start % 2)
            widen_output(&s, &choice, kind == BOX_MMA_WS ? 80 : 40);
        else
            start_with_runs(&s, &choice);
        grow(&s, &choice);
    }
    if (!isinf(s.best_seconds))
        anneal(&s, s.best, s.best_seconds, s.tries_left);
    *best = s.best;
    return s.best_seconds;
}
