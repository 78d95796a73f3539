/* The part of the table that describes the groups: their parts, and a record for each block. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "sparse/gpu/engine.h"
#include "tensor/scalar.h"
#include "tensor/type.h"

#include <complex.h>
#include <string.h>

typedef struct record_writer {
    int operand, mode_count;
    int modes[3 * INDEX_MAX_MODES];
    int *words;
    unsigned width, count;
} record_writer;

typedef struct encoder {
    const sparse_problem *problem;
    const arrangement *arranged;
    const grouping *joined;
    record_writer inputs[2], c, d;
    table_part *parts;
    table_weight *weights;
    table_scales *scales;
    uint32_t part_count;
    bool reads_c, fits;
} encoder;

static brim_status add_records(encoder *self, device_table *table, int operand, int first,
                               int second, size_t count, record_writer *writer,
                               table_records *field) {
    const int indices[3] = {INDEX_BATCH, first, second};
    *writer = (record_writer){.operand = operand};
    for (int i = 0; i < 3; i++)
        for (int m = 0; m < self->arranged->mode_counts[indices[i]]; m++)
            writer->modes[writer->mode_count++] = self->arranged->modes[indices[i]][m];
    field->width = writer->width = (unsigned)round_up(2 + writer->mode_count, 2);
    writer->words = table_add(table, count * writer->width, sizeof(int), (void *)&field->words);
    return writer->words ? BRIM_OK : BRIM_ERROR_OUT_OF_MEMORY;
}

static inline int64_t extent_of(const sparse_problem *p, int mode, int64_t sum, int64_t pair) {
    int kept = sparse_kept_count(p);
    return mode < kept ? sparse_sum_extents(p, sum)[mode]
                       : sparse_pair_extents(p, pair)[mode - kept];
}

static inline void write_record(encoder *self, record_writer *writer, int64_t block, int64_t sum,
                                int64_t pair) {
    const sparse_problem *p = self->problem;
    int *words = writer->words + (size_t)writer->count++ * writer->width;
    if (block == NO_BLOCK)
        return;
    int64_t size = type_size(p->type[writer->operand]);
    int64_t offset = p->operands[writer->operand].offsets[block] * size;
    const int64_t *strides = sparse_strides(p, writer->operand, block);
    memcpy(words, &offset, sizeof offset);
    for (int i = 0; i < writer->mode_count; i++) {
        int mode = writer->modes[i];
        int64_t stride = extent_of(p, mode, sum, pair) > 1 ? strides[mode] * size : 0;
        self->fits &= abs_i64(stride) <= INT32_MAX;
        words[2 + i] = (int)stride;
    }
}

/* Returns the product of all the index's extents. */
static int64_t write_extents(const encoder *self, int index, int64_t sum, int64_t pair,
                             unsigned extents[INDEX_MAX_MODES - 1]) {
    int64_t product = 1;
    for (int m = 0; m < self->arranged->mode_counts[index]; m++) {
        int64_t extent = extent_of(self->problem, self->arranged->modes[index][m], sum, pair);
        if (m < INDEX_MAX_MODES - 1)
            extents[m] = (unsigned)extent;
        product *= extent;
    }
    return product;
}

/* The part after it gets its start. */
static void write_part(encoder *self, int index, int64_t sum, int64_t pair) {
    table_part *own = &self->parts[self->part_count++];
    own[1].start = own->start + (unsigned)write_extents(self, index, sum, pair, own->extents);
}

static int32_t cell_of(const encoder *self, const group *own, int32_t row, int32_t column) {
    bool swapped = self->arranged->operands[0] == OPERAND_B;
    return self->joined->cells[own->first_cell + (swapped ? column : row) * own->part_counts[1] +
                               (swapped ? row : column)];
}

/* A pair is left out if its weight is 0. That of a lone pair is 1, whatever its coefficient. */
static bool is_term_part(const sparse_problem *p, const group *own, int64_t sum, int64_t pair) {
    brim_scalar coefficient = p->pairs[pair].coefficient;
    return own->term_parts == p->sums[sum].pair_count || coefficient.real != 0 ||
           coefficient.imag != 0;
}

static void write_lines(encoder *self, const group *own, int side) {
    const sparse_problem *p = self->problem;
    int operand = self->arranged->operands[side];
    for (int32_t i = 0; i < own->part_counts[operand]; i++) {
        int32_t sum = cell_of(self, own, side ? 0 : i, side ? i : 0);
        int64_t first = p->sums[sum].first_pair;
        write_part(self, side, sum, 0);
        for (int64_t pair = first; pair < first + p->sums[sum].pair_count; pair++)
            if (is_term_part(p, own, sum, pair))
                write_record(self, &self->inputs[side],
                             operand == OPERAND_A ? p->pairs[pair].a : p->pairs[pair].b, sum, pair);
    }
    self->part_count++;
}

static void write_terms(encoder *self, const group *own) {
    const sparse_problem *p = self->problem;
    int32_t sum = cell_of(self, own, 0, 0);
    int64_t first = p->sums[sum].first_pair;
    for (int64_t pair = first; pair < first + p->sums[sum].pair_count; pair++) {
        if (!is_term_part(p, own, sum, pair))
            continue;
        if (self->weights) {
            /* The epilogue conjugates the sum, weights and all. */
            brim_scalar given = pair_weight(p, sum, pair, sum_scale(p, sum));
            double complex weight = __builtin_complex(
                given.real, p->conjugate[self->arranged->operands[0]] ? -given.imag : given.imag);
            double complex inverse = 1 / weight;
            self->weights[self->part_count] =
                (table_weight){{creal(weight), cimag(weight)}, {creal(inverse), cimag(inverse)}};
        }
        write_part(self, INDEX_TERM, sum, pair);
    }
    self->part_count++;
}

static void write_outputs(encoder *self, const group *own) {
    const sparse_problem *p = self->problem;
    const int *operands = self->arranged->operands;
    for (int32_t i = 0; i < own->part_counts[operands[0]]; i++)
        for (int32_t j = 0; j < own->part_counts[operands[1]]; j++) {
            int32_t sum = cell_of(self, own, i, j);
            if (self->scales) {
                brim_scalar alpha = sum_scale(p, sum), beta = p->sums[sum].c_coefficient;
                if (p->sums[sum].c == NO_BLOCK)
                    beta = (brim_scalar){0};
                self->scales[self->d.count] =
                    (table_scales){{alpha.real, alpha.imag}, {beta.real, beta.imag}};
            }
            write_record(self, &self->d, sum, sum, 0);
            if (self->c.words)
                write_record(self, &self->c, p->sums[sum].c, sum, 0);
        }
}

static void write_group(encoder *self, const group *own, uint32_t first[3], table_group *out) {
    unsigned records[2] = {self->inputs[0].count, self->inputs[1].count};
    for (int side = 0; side < 2; side++) {
        first[side] = self->part_count;
        write_lines(self, own, side);
    }
    first[INDEX_TERM] = self->part_count;
    write_terms(self, own);
    out->term_parts = (unsigned)own->term_parts;
    out->column_parts = (unsigned)own->part_counts[self->arranged->operands[1]];
    for (int side = 0; side < 2; side++)
        out->first_input[side] = records[side] - first[side] * out->term_parts - first[INDEX_TERM];
    out->first_output = self->d.count - first[INDEX_ROW] * out->column_parts - first[INDEX_COLUMN];
    write_extents(self, INDEX_BATCH, cell_of(self, own, 0, 0), 0, out->batch_extents);
    write_outputs(self, own);
}

/* Finds whether C needs records of its own, and whether beta needs scales. */
static void examine_addend(const sparse_problem *p, bool *is_apart, bool *is_scaled) {
    *is_apart = p->type[OPERAND_C] != p->type[OPERAND_D];
    for (int64_t sum = 0; sum < p->operands[OPERAND_D].count; sum++) {
        const sparse_sum *own = &p->sums[sum];
        *is_scaled |= own->c == NO_BLOCK || !scalar_is_one(own->c_coefficient);
        *is_apart |=
            own->c != NO_BLOCK &&
            (p->operands[OPERAND_C].offsets[own->c] != p->operands[OPERAND_D].offsets[sum] ||
             memcmp(sparse_strides(p, OPERAND_C, own->c), sparse_strides(p, OPERAND_D, sum),
                    (size_t)sparse_kept_count(p) * sizeof(int64_t)) != 0);
    }
}

static brim_status add_arrays(encoder *self, device_table *table, group_parameters *out) {
    const grouping *joined = self->joined;
    size_t parts = 0, records[2] = {0}, sums = (size_t)self->problem->operands[OPERAND_D].count;
    for (const group *each = joined->groups; each < joined->groups + joined->count; each++) {
        parts += (size_t)each->part_counts[0] + (size_t)each->part_counts[1] +
                 (size_t)each->term_parts + 3;
        for (int input = 0; input < 2; input++)
            records[input] += (size_t)each->part_counts[input] * (size_t)each->term_parts;
    }
    bool c_is_apart = false, has_scales = joined->has_scales;
    if (self->reads_c)
        examine_addend(self->problem, &c_is_apart, &has_scales);
    for (int side = 0; side < 2; side++) {
        int operand = self->arranged->operands[side];
        TRY(add_records(self, table, operand, side, INDEX_TERM, records[operand],
                        &self->inputs[side], &out->inputs[side].records));
    }
    TRY(add_records(self, table, OPERAND_D, INDEX_COLUMN, INDEX_ROW, sums, &self->d, &out->d));
    if (c_is_apart)
        TRY(add_records(self, table, OPERAND_C, INDEX_COLUMN, INDEX_ROW, sums, &self->c, &out->c));
    if (!(self->parts = table_add(table, parts, sizeof *self->parts, (void *)&out->parts)) ||
        (joined->has_weights && !(self->weights = table_add(table, parts, sizeof *self->weights,
                                                            (void *)&out->weights))) ||
        (has_scales &&
         !(self->scales = table_add(table, sums, sizeof *self->scales, (void *)&out->scales))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    return BRIM_OK;
}

static void encode_operands(const group_plan *plan, group_parameters *out) {
    const sparse_request *request = plan->request;
    const sparse_problem *p = request->problem;
    const int *operands = plan->arranged.operands;
    out->epilogue = sparse_epilogue(p, operands[0]);
    out->epilogue.has_kernel_type = is_aligned_as(request, OPERAND_C, plan->type) &&
                                    is_aligned_as(request, OPERAND_D, plan->type);
    out->conjugate_columns = p->conjugate[OPERAND_A] != p->conjugate[OPERAND_B];
    for (int side = 0; side < 2; side++) {
        out->inputs[side].type = (unsigned char)p->type[operands[side]];
        out->inputs[side].converts = !is_aligned_as(request, operands[side], plan->type);
        out->inputs[side].is_small =
            plan->arranged.input_elements[side] * type_size(p->type[operands[side]]) < 256 * 1024;
        out->inputs[side].along_terms = plan->arranged.along_terms[side];
    }
    for (int index = 0; index < INDEX_COUNT; index++)
        out->mode_counts[index] = (unsigned)plan->arranged.mode_counts[index];
}

brim_status encode_groups(group_plan *plan, gpu_solution *out, bool *fits) {
    const grouping *joined = plan->joined;
    group_parameters *parameters = &out->parameters.groups;
    encoder self = {joined->problem, &plan->arranged, joined,
                    .reads_c = plan->request->home[OPERAND_C] != NULL, .fits = true};
    encode_operands(plan, parameters);
    TRY(add_arrays(&self, &out->table, parameters));
    table_group *groups =
        table_add(&out->table, (size_t)joined->count, sizeof *groups, (void *)&parameters->groups);
    if (!groups ||
        !(plan->first_parts = host_calloc((size_t)joined->count, sizeof *plan->first_parts)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int32_t i = 0; i < joined->count; i++)
        write_group(&self, &joined->groups[i], plan->first_parts[i], &groups[i]);
    plan->parts = self.parts;
    *fits = self.fits;
    return BRIM_OK;
}
