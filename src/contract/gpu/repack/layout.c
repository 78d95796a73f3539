/* Lays a raw box or an image out in shared memory. Each run is misaligned there as it is in global
 * memory, so that it moves in aligned chunks, and whole chunks of padding spread it over the banks.
 */
#include "base/integer.h"
#include "contract/gpu/repack/repack.h"

enum { CHUNK_ELEMENTS = REPACK_CHUNK / 2, BANKS = 32, LINES = 8, OTHERS = 4, SAMPLES = 2 };

/* A run that is a multiple of 32 bytes stops at this length, since it would crowd a few banks. */
enum { LONG_RUN = 32 };

static const double GUESSED_CONFLICTS[3] = {1.4, 1.4, 1.9};

static void find_runs(const repack_problem *self, const repack_choice *choice, int operand,
                      repack_layout *out) {
    const repack_modes *order = &self->order[operand];
    const int *stride = self->stride[operand];
    unsigned starts = (unsigned)self->problem.alignment[MATRICES[operand]] / 2;
    out->run = out->runs = 1;
    out->outer.count = 0;
    for (int i = 0; i < order->count; i++) {
        int mode = order->modes[i], tile = choice->tile[mode];
        bool continues = !out->outer.count && stride[mode] == out->run &&
                         (out->run < LONG_RUN || out->run % 16 != 0);
        if (continues) {
            out->stride[mode] = out->run;
            out->run *= tile;
        } else if (tile > 1) {
            repack_append(&out->outer, mode);
            out->runs *= tile;
        }
        if (!continues)
            starts |= (unsigned)stride[mode];
        else if (tile < self->extent[mode])
            starts |= (unsigned)stride[mode] * (unsigned)(tile | self->extent[mode]);
    }
    /* Stores start on sectors, and those of long runs on cache lines. */
    int bytes = 2 * out->run, known = 2 * (int)lowest_bit(starts);
    out->alignment = operand != REPACK_D || bytes < 2 * SECTOR ? REPACK_CHUNK
                     : bytes < 8 * CACHE_LINE                  ? SECTOR
                                                               : CACHE_LINE;
    out->is_aligned = known >= REPACK_CHUNK && bytes % REPACK_CHUNK == 0;
    out->starts_on_words = known >= 4;
    int reach = bytes + (known < out->alignment ? out->alignment - known : 0);
    out->chunks = (reach + out->alignment - 1) / out->alignment * (out->alignment / REPACK_CHUNK);
}

/* `padding` has the chunks that are added to each outer mode's stride. */
static void set_strides(const repack_problem *self, const repack_choice *choice, int operand,
                        const int *padding, repack_layout *out) {
    int span = out->run, gap = out->is_aligned ? 0 : CHUNK_ELEMENTS - 1;
    for (int i = 0; i < out->outer.count; i++) {
        int mode = out->outer.modes[i], stride = span + gap;
        stride += (self->stride[operand][mode] - stride) & (CHUNK_ELEMENTS - 1);
        out->stride[mode] = stride += padding[i] * CHUNK_ELEMENTS;
        span += (choice->tile[mode] - 1) * stride;
    }
    out->bytes = (2 * (span + gap) + REPACK_CHUNK - 1) & -REPACK_CHUNK;
}

/* The coordinates of the lines and of the others in a few of a warp's accesses. */
typedef struct accesses {
    const repack_modes *const *lanes;
    int coordinates[SAMPLES][2][LINES][REPACK_MAX_MODES];
    unsigned varying; /* the modes in which the lanes of one access differ */
} accesses;

static void sample_accesses(const repack_choice *choice, int operand, accesses *out) {
    for (int which = 0; which < 2; which++) {
        const repack_modes *flat = out->lanes[which];
        const int count = which ? OTHERS : LINES, step = which && operand == REPACK_D ? 2 : 1;
        int values = 1;
        for (int i = 0; i < flat->count; i++)
            values *= choice->tile[flat->modes[i]];
        for (int sample = 0; sample < SAMPLES; sample++) {
            int(*own)[REPACK_MAX_MODES] = out->coordinates[sample][which];
            for (int lane = 0; lane < count; lane++) {
                int value = values * (2 * sample + 1) / 5 / (count * step) * count * step;
                value = value + lane * step < values ? value + lane * step : values - 1;
                for (int i = 0; i < flat->count; i++) {
                    own[lane][i] = value % choice->tile[flat->modes[i]];
                    value /= choice->tile[flat->modes[i]];
                    out->varying |= (unsigned)(own[lane][i] != own[0][i]) << flat->modes[i];
                }
            }
        }
    }
}

/* The most words that one bank must serve. */
static int conflicts_of(const accesses *all, int sample, const int *stride) {
    int offsets[2][LINES] = {{0}}, last_word[BANKS], most = 1;
    unsigned char counts[BANKS] = {0};
    for (int which = 0; which < 2; which++)
        for (int lane = 0; lane < (which ? OTHERS : LINES); lane++)
            for (int i = 0; i < all->lanes[which]->count; i++)
                offsets[which][lane] +=
                    all->coordinates[sample][which][lane][i] * stride[all->lanes[which]->modes[i]];
    /* Lanes that share a word are neighbours along the side with the shorter steps. */
    const bool lines_first =
        (unsigned)(offsets[0][1] - offsets[0][0]) < (unsigned)(offsets[1][1] - offsets[1][0]);
    for (int lane = 0; lane < LINES * OTHERS; lane++) {
        int word = (sample + offsets[0][lines_first ? lane % LINES : lane / OTHERS] +
                    offsets[1][lines_first ? lane / LINES : lane % OTHERS]) >>
                   1;
        int bank = word & (BANKS - 1);
        if (!counts[bank] || last_word[bank] != word)
            most += ++counts[bank] > most;
        last_word[bank] = word;
    }
    return most;
}

static double mean_conflicts(const accesses *all, const int *stride) {
    int sum = 0;
    for (int sample = 0; sample < SAMPLES; sample++)
        sum += conflicts_of(all, sample, stride);
    return (double)sum / SAMPLES;
}

/* Pads one mode after another. A box that grows by half must save a whole conflict. */
static void pad(const repack_problem *self, const repack_choice *choice, int operand,
                const repack_modes *const lanes[2], repack_layout *out) {
    accesses all;
    all.lanes = lanes;
    all.varying = 0;
    sample_accesses(choice, operand, &all);
    int padding[REPACK_MAX_MODES] = {0};
    set_strides(self, choice, operand, padding, out);
    const double each_byte = 2.0 / out->bytes;
    out->conflicts = mean_conflicts(&all, out->stride);
    double best = out->conflicts + each_byte * out->bytes;
    for (int i = 0; i < out->outer.count; i++) {
        int chosen = 0;
        while (all.varying >> out->outer.modes[i] & 1 && ++padding[i] < 8) {
            set_strides(self, choice, operand, padding, out);
            if (1 + each_byte * out->bytes >= best)
                break;
            double conflicts = mean_conflicts(&all, out->stride);
            if (conflicts + each_byte * out->bytes < best) {
                best = conflicts + each_byte * out->bytes;
                out->conflicts = conflicts;
                chosen = padding[i];
            }
        }
        padding[i] = chosen;
    }
    set_strides(self, choice, operand, padding, out);
}

void repack_layout_init(const repack_problem *self, const repack_choice *choice, int operand,
                        const repack_modes *const lanes[2], repack_layout *out) {
    memset(out->stride, 0, sizeof out->stride);
    find_runs(self, choice, operand, out);
    if (lanes) {
        pad(self, choice, operand, lanes, out);
        return;
    }
    set_strides(self, choice, operand, (const int[REPACK_MAX_MODES]){out->run >= LONG_RUN}, out);
    out->conflicts = GUESSED_CONFLICTS[operand];
}
