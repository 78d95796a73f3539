/* Draws contractions that are more regular than draw_cases()'s, as those of applications are: few
 * modes, extents that repeat or are round, roles that are missing, and layouts near a GEMM's. */
#include "base/integer.h"
#include "training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH, ROWS, COLUMNS, TERMS, ROLE_COUNT, EXTENT_TRIES = 200, HEAVY_FLOPS_PER_BYTE = 60 };

/* The roles of A, B and the output. */
static const int ROLES[CASE_OPERANDS][3] = {
    {BATCH, ROWS, TERMS}, {BATCH, COLUMNS, TERMS}, {BATCH, ROWS, COLUMNS}};

/* Every size of element. Double precision is the commonest, so it has two more turns. */
static const brim_type TYPES[] = {BRIM_F16, BRIM_F64,  BRIM_F32, BRIM_F64,
                                  BRIM_C64, BRIM_C128, BRIM_F64};

static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

typedef struct drawing {
    unsigned short state[3];
    double scale;
    char roles[ROLE_COUNT][sizeof LETTERS]; /* the labels of each */
    bench_case made;
} drawing;

static int between(drawing *self, int low, int high) {
    return low + (int)((unsigned)nrand48(self->state) % (unsigned)(high - low + 1));
}

static bool chance(drawing *self, double probability) {
    return erand48(self->state) < probability;
}

static void deal_labels(drawing *self, const int counts[ROLE_COUNT]) {
    const char *next = LETTERS;
    for (int role = 0; role < ROLE_COUNT; next += counts[role++])
        snprintf(self->roles[role], sizeof self->roles[role], "%.*s", counts[role], next);
}

/* Each operand starts with its roles apart, and then has up to `most_moves` labels moved. */
static void lay_out(drawing *self, int most_moves) {
    for (int operand = 0; operand < CASE_OPERANDS; operand++) {
        char *labels = self->made.labels[operand];
        const int *own = ROLES[operand], first = between(self, 1, 2);
        snprintf(labels, CASE_MAX_RANK + 1, "%.20s%.22s%.22s", self->roles[own[0]],
                 self->roles[own[first]], self->roles[own[3 - first]]);
        int last = (int)strlen(labels) - 1;
        for (int moves = between(self, 0, most_moves); moves > 0 && last > 0; moves--) {
            int from = between(self, 0, last), to = between(self, 0, last);
            char label = labels[from];
            memmove(labels + from, labels + from + 1, (size_t)(last - from));
            memmove(labels + to + 1, labels + to, (size_t)(last - to));
            labels[to] = label;
        }
    }
}

static bool has_good_size(const drawing *self) {
    double bytes = case_bytes(&self->made) / self->scale;
    return bytes >= 1e8 && bytes <= 2e9 && case_flops(&self->made) / self->scale <= 3e11 &&
           *self->made.labels[0] && *self->made.labels[1];
}

/* The labels share a few extents, which are multiples of `unit` unless they are smaller. */
static bool draw_extents(drawing *self, int unit) {
    for (int attempt = 0; attempt < EXTENT_TRIES; attempt++) {
        int64_t palette[4];
        int count = between(self, 2, COUNT_OF(palette));
        for (int i = 0; i < count; i++) {
            int64_t extent =
                (int64_t)(2 * pow(chance(self, 0.15) ? 1e6 : 1e3, erand48(self->state)));
            palette[i] = unit == 0       ? INT64_C(1) << ceil_log2(extent)
                         : extent < unit ? extent
                                         : extent / unit * unit;
        }
        memset(self->made.extents, 0, sizeof self->made.extents);
        for (int role = 0; role < ROLE_COUNT; role++)
            for (const char *label = self->roles[role]; *label; label++)
                self->made.extents[(int)*label] = palette[between(self, 0, count - 1)];
        if (has_good_size(self))
            return true;
    }
    return false;
}

static bool draw_regular(drawing *self) {
    static const int units[] = {1, 1, 1, 2, 4, 8, 0};
    deal_labels(self,
                (const int[]){chance(self, 0.4) ? between(self, 1, 3) : 0,
                              chance(self, 0.9) ? between(self, 1, 4) : 0,
                              chance(self, 0.8) ? between(self, 1, 3) : 0,
                              chance(self, 0.88) ? between(self, 1, 2 + chance(self, 0.3)) : 0});
    lay_out(self, 3);
    return draw_extents(self, units[between(self, 0, COUNT_OF(units) - 1)]);
}

static bool draw_qubits(drawing *self) {
    int terms = between(self, 1, chance(self, 0.5) ? 4 : 12);
    deal_labels(self, (const int[]){between(self, 0, 4), between(self, 8, 22),
                                    chance(self, 0.5) ? terms : between(self, 1, 12), terms});
    lay_out(self, chance(self, 0.5) ? 3 : 30);
    memset(self->made.extents, 0, sizeof self->made.extents);
    for (int role = 0; role < ROLE_COUNT; role++)
        for (const char *label = self->roles[role]; *label; label++)
            self->made.extents[(int)*label] = 2;
    return has_good_size(self);
}

/* Inputs whose rows are multiples of 16 bytes, and not along the batch. */
static bool draw_aligned(drawing *self) {
    deal_labels(self, (const int[]){between(self, 0, 3), between(self, 1, 2), between(self, 1, 2),
                                    1 + chance(self, 0.25)});
    lay_out(self, 2);
    if (!draw_extents(self, chance(self, 0.5) ? 0 : 8))
        return false;
    for (int input = 0; input < 2; input++) {
        char last = strchr(self->made.labels[input], '\0')[-1];
        if (strchr(self->roles[BATCH], last) || case_extent(&self->made, last) % 8 != 0)
            return false;
    }
    return true;
}

/* What TTGT leaves when it moves only the inputs: matrices in the order of any output. */
static bool draw_scattered(drawing *self) {
    deal_labels(self,
                (const int[]){between(self, 0, 1), between(self, 1, 4), between(self, 1, 4), 1});
    lay_out(self, 8);
    for (int input = 0; input < 2; input++) {
        char *next = self->made.labels[input];
        for (int i = 0; i < 2; i++)
            for (const char *label = self->made.labels[CASE_OUTPUT]; *label; label++)
                if (strchr(self->roles[ROLES[input][i]], *label))
                    *next++ = *label;
        *next = *self->roles[TERMS];
    }
    if (!draw_extents(self, 1))
        return false;
    self->made.extents[(int)*self->roles[TERMS]] =
        8 * (int64_t)(2 * pow(400, erand48(self->state)));
    return has_good_size(self);
}

bool draw_regular_cases(int count, uint32_t seed, double scale, case_list *cases) {
    drawing self = {{3, (unsigned short)seed, (unsigned short)(seed >> 16)}, .scale = scale};
    for (int i = 0; i < count; i++) {
        self.made = (bench_case){.type = TYPES[i % COUNT_OF(TYPES)], .input_count = 2};
        while (!(i % 12 ? draw_regular : draw_qubits)(&self))
            continue;
        if (!case_list_add(cases, &self.made))
            return false;
    }
    return true;
}

/* A product that is bound by memory, in which A or the output is far larger than B. */
static bool draw_lopsided(drawing *self, bool is_output) {
    static const int units[] = {1, 2, 4, 8, 8, 0};
    deal_labels(self, (const int[]){chance(self, 0.15), between(self, 2, 4),
                                    between(self, 1, is_output ? 3 : 2), 1 + chance(self, 0.25)});
    lay_out(self, 6);
    if (!draw_extents(self, units[between(self, 0, COUNT_OF(units) - 1)]))
        return false;
    double all = case_bytes(&self->made) / (double)brim_type_size(self->made.type);
    return case_elements(&self->made, is_output ? CASE_OUTPUT : 0) >
               (is_output ? 0.8 : 0.4) * all &&
           case_flops(&self->made) < HEAVY_FLOPS_PER_BYTE / 3.0 * case_bytes(&self->made);
}

bool draw_lopsided_cases(int count, uint32_t seed, double scale, case_list *cases) {
    drawing self = {{6, (unsigned short)seed, (unsigned short)(seed >> 16)}, .scale = scale};
    for (int i = 0; i < count; i++) {
        self.made = (bench_case){.type = TYPES[i % COUNT_OF(TYPES)], .input_count = 2};
        while (!draw_lopsided(&self, i % 2) || case_bytes(&self.made) > 8e8 * scale)
            continue;
        if (!case_list_add(cases, &self.made))
            return false;
    }
    return true;
}

static bool draw_large_matrices(drawing *self) {
    static const int64_t units[] = {1, 2, 4, 8, 16, 64};
    int64_t unit = units[between(self, 0, COUNT_OF(units) - 1)];
    deal_labels(self, (const int[]){0, 1, 1, 1});
    lay_out(self, 0);
    memset(self->made.extents, 0, sizeof self->made.extents);
    for (const char *label = "abc"; *label; label++)
        self->made.extents[(int)*label] =
            round_up((int64_t)(250 * pow(100, erand48(self->state))), unit);
    return has_good_size(self);
}

bool draw_heavy_cases(int count, uint32_t seed, double scale, case_list *cases) {
    drawing self = {{5, (unsigned short)seed, (unsigned short)(seed >> 16)}, .scale = scale};
    for (int i = 0; i < count; i++) {
        static const brim_type types[] = {BRIM_F64, BRIM_C128, BRIM_F64, BRIM_F32,
                                          BRIM_F64, BRIM_C128, BRIM_C64};
        self.made = (bench_case){.type = types[i % COUNT_OF(types)], .input_count = 2};
        while (!(i % 3 ? draw_large_matrices : draw_regular)(&self) ||
               case_flops(&self.made) < HEAVY_FLOPS_PER_BYTE * case_bytes(&self.made))
            continue;
        if (!case_list_add(cases, &self.made))
            return false;
    }
    return true;
}

bool draw_tensor_core_cases(int count, uint32_t seed, double scale, case_list *cases) {
    drawing self = {{4, (unsigned short)seed, (unsigned short)(seed >> 16)}, .scale = scale};
    for (int i = 0; i < count; i++) {
        self.made = (bench_case){.type = BRIM_BF16, .input_count = 2};
        while (!(i % 5 < 3 ? draw_aligned : draw_scattered)(&self))
            continue;
        if (!case_list_add(cases, &self.made))
            return false;
    }
    return true;
}
