/* The boxes that the search starts from, and its random moves. The kernel fixes how many rows,
 * columns and terms suit it, so most moves give one role a size, and fill that from modes that some
 * operand has next to each other. Every move leaves a box whose sums the kernel can hold. */
#include "base/integer.h"
#include "base/random.h"
#include "contract/gpu/machine.h"
#include "contract/gpu/repack/repack.h"

static const int MOST_OF_ROLE[MODE_ROLE_COUNT] = {[MODE_BATCH] = REPACK_MAX_UNITS,
                                                  [MODE_M] = REPACK_MAX_UNITS * REPACK_UNIT_ROWS,
                                                  [MODE_N] = REPACK_MAX_COLUMNS,
                                                  [MODE_K] = REPACK_MAX_TERMS};

/* A first box has about so many elements of the inputs, and copies runs of so many bytes whole. */
enum { FIRST_STAGE_ELEMENTS = 28000, FIRST_BULK_BYTES = 128 };

typedef struct mover {
    const repack_problem *facts;
    uint64_t *random;
    repack_choice *choice;
} mover;

static int draw(const mover *m, int count) {
    return random_below(m->random, count);
}

static int extent_in_box(const mover *m, mode_role role) {
    const repack_modes *all = &m->facts->of_role[0][role];
    int extent = 1;
    for (int i = 0; i < all->count; i++)
        extent *= m->choice->tile[all->modes[i]];
    return extent;
}

/* Gives a mode the largest tile up to `most` that cuts it evenly. Half the time that is rounded up
 * to a multiple of 8, which may align the runs. */
static int cut_evenly(const mover *m, int mode, int most) {
    const int extent = m->facts->extent[mode], boxes = (extent - 1) / most + 1;
    const int tile = (extent - 1) / boxes + 1, aligned = (tile + 7) / 8 * 8;
    return m->choice->tile[mode] = boxes > 1 && aligned <= most && draw(m, 2) ? aligned : tile;
}

/* Gives a role at most `size` values, from its modes in the order of the largest operand. If it
 * `varies`, the other operands take turns too, and a mode may be passed over or leave room. */
static void fill(const mover *m, mode_role role, int size, bool varies) {
    static const struct {
        int count, operands[3];
    } OWNERS[MODE_ROLE_COUNT] = {[MODE_BATCH] = {3, {0, 1, REPACK_D}},
                                 [MODE_M] = {2, {0, REPACK_D}},
                                 [MODE_N] = {2, {1, REPACK_D}},
                                 [MODE_K] = {2, {0, 1}}};
    const repack_problem *facts = m->facts;
    const int *owners = OWNERS[role].operands, count = facts->of_role[0][role].count;
    int largest = owners[0];
    for (int i = 1; i < OWNERS[role].count; i++)
        largest = facts->bytes[owners[i]] > facts->bytes[largest] ? owners[i] : largest;
    unsigned done = 0;
    for (int left = count; left > 0; left--) {
        int operand = varies && draw(m, 2) ? owners[draw(m, OWNERS[role].count)] : largest;
        const unsigned char *next = facts->of_role[operand][role].modes;
        next += varies && !done && count > 1 && draw(m, 12) == 0;
        while (done >> *next & 1)
            next++;
        done |= 1u << *next;
        int most = size;
        if (varies && left > 1 && draw(m, 3) == 0)
            most = (int)max_i64(1, min_i64(size, facts->extent[*next]) / (2 + draw(m, 7)));
        size /= cut_evenly(m, *next, most);
    }
}

static int most_rows(const mover *m) {
    return repack_kernel_for(extent_in_box(m, MODE_N))->units / extent_in_box(m, MODE_BATCH) *
           REPACK_UNIT_ROWS;
}

/* Shrinks the columns if no unit is left for the rows, and then the rows. */
static void fit_units(const mover *m) {
    const int pairs_of_entries = (extent_in_box(m, MODE_BATCH) + 1) / 2;
    if (most_rows(m) == 0)
        fill(m, MODE_N, REPACK_MAX_COLUMNS >> ceil_log2(pairs_of_entries), true);
    if (extent_in_box(m, MODE_M) > most_rows(m))
        fill(m, MODE_M, most_rows(m), true);
}

/* A size for a role that wastes little of the kernel: the present one rounded up, or another. */
static int draw_size(const mover *m, mode_role role) {
    static const int COLUMNS[] = {32, 64, 64, 128, 128, 192, 256, 256};
    const int now = extent_in_box(m, role);
    const bool stays = draw(m, 2);
    switch (role) {
    case MODE_BATCH:
        return 1 + draw(m, REPACK_MAX_UNITS >> draw(m, 3));
    case MODE_M:
        return (int)round_up(stays ? now : most_rows(m) >> draw(m, 3), REPACK_UNIT_ROWS);
    case MODE_N:
        return stays ? repack_kernel_for(now)->columns : COLUMNS[draw(m, COUNT_OF(COLUMNS))];
    default:
        return (int)min_i64(stays ? round_up(now, REPACK_FRAGMENT)
                                  : round_up(now * (2 + draw(m, 7)) / 4 + 1, 2LL * REPACK_FRAGMENT),
                            REPACK_MAX_TERMS);
    }
}

static void refill(const mover *m) {
    mode_role role = (mode_role)draw(m, MODE_ROLE_COUNT);
    if (m->facts->of_role[0][role].count == 0)
        role = (mode_role)(MODE_M + draw(m, 3));
    fill(m, role, draw_size(m, role), true);
    fit_units(m);
}

/* Shrinks one mode's tile by up to a half, or grows it up to three times. */
static void resize_mode(const mover *m) {
    if (m->facts->problem.mode_count == 0)
        return;
    const int mode = draw(m, m->facts->problem.mode_count), extent = m->facts->extent[mode];
    const mode_role role = m->facts->problem.modes[mode].role;
    const int tile = m->choice->tile[mode], others = extent_in_box(m, role) / tile;
    const bool shrinks = tile == extent || (tile > 1 && draw(m, 3) == 0);
    int64_t wanted = shrinks ? tile - 1 - draw(m, (tile + 1) / 2)
                             : ceil_div(extent, ceil_div(extent, tile + 1 + draw(m, 2 * tile)));
    cut_evenly(m, mode, (int)max_i64(1, min_i64(wanted, MOST_OF_ROLE[role] / others)));
    fit_units(m);
}

static void change_option(const mover *m) {
    repack_choice *choice = m->choice;
    bool *const flags[] = {&choice->packs[0],  &choice->packs[1], &choice->bulk[0],
                           &choice->bulk[1],   &choice->holds_b,  &choice->evicts,
                           &choice->prefetches};
    const int option = draw(m, COUNT_OF(flags) + 3);
    if (option < COUNT_OF(flags))
        *flags[option] = !*flags[option];
    else if (option == COUNT_OF(flags))
        choice->split_waves = draw(m, 4);
    else
        choice->images = (choice->images + 1 + draw(m, 2)) % 3;
}

void repack_move(const repack_problem *self, uint64_t *random, repack_choice *choice) {
    static void (*const MOVES[][3])(const mover *) = {{change_option},
                                                      {change_option, refill},
                                                      {refill},
                                                      {refill},
                                                      {refill},
                                                      {refill, refill},
                                                      {refill, refill},
                                                      {refill, refill, refill},
                                                      {resize_mode},
                                                      {resize_mode, resize_mode},
                                                      {resize_mode, resize_mode}};
    const mover m = {self, random, choice};
    const int move = draw(&m, COUNT_OF(MOVES));
    for (int i = 0; i < COUNT_OF(MOVES[0]) && MOVES[move][i]; i++)
        MOVES[move][i](&m);
}

void repack_shrink(const repack_problem *self, uint64_t *random, repack_choice *choice) {
    const mover m = {self, random, choice};
    if (choice->holds_b)
        choice->holds_b = false;
    else if (choice->images > 1 && draw(&m, 2))
        choice->images = 1;
    else
        fill(&m, MODE_K, (int)round_up(extent_in_box(&m, MODE_K) * 3 / 5 + 1, REPACK_FRAGMENT),
             draw(&m, 2));
}

void repack_start(const repack_problem *self, uint64_t *random, bool varies,
                  repack_choice *choice) {
    const mover m = {self, random, choice};
    const double *bytes = self->bytes, all = bytes[0] + bytes[1] + bytes[REPACK_D];
    choice->images = bytes[REPACK_D] > all / 2 ? 2 : bytes[REPACK_D] > all / 8;
    choice->split_waves = 1;
    choice->evicts = gpu_should_evict_output(self->device, &self->problem);
    fill(&m, MODE_BATCH, varies ? 1 << draw(&m, 4) : 1, varies);
    fill(&m, MODE_N, REPACK_MAX_COLUMNS >> (varies ? draw(&m, 3) : 0), varies);
    fill(&m, MODE_M, MOST_OF_ROLE[MODE_M], varies);
    fit_units(&m);
    int lines =
        extent_in_box(&m, MODE_BATCH) * (extent_in_box(&m, MODE_M) + extent_in_box(&m, MODE_N));
    int64_t terms = round_up(FIRST_STAGE_ELEMENTS / lines, 2LL * REPACK_FRAGMENT);
    fill(&m, MODE_K, (int)min_i64(terms, REPACK_MAX_TERMS), varies);
    for (int side = 0; side < 2; side++) {
        choice->packs[side] = bytes[side] < all / (varies ? 4 << draw(&m, 4) : 8);
        choice->bulk[side] =
            repack_run_in_window(self, side, choice->tile).bytes >= FIRST_BULK_BYTES;
    }
}
