/* A network whose temporaries do not fit runs on a few sections at a time. Each slice has blocks of
 * its own, so the nodes are written out once for each, and there is no loop. Cuts along the
 * output's labels write it part by part. Cuts along summed labels add up in an accumulator. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "program/nodes/contraction.h"
#include "program/passes/memory/memory.h"
#include "program/passes/sparse/sparse.h"

enum { MOST_CUTS = 8, MOST_SLICED_NODES = 1 << 16 };

typedef struct section_slicing {
    int count;
    struct label_cut {
        int label, parts;
        bool is_summed;
    } cuts[MOST_CUTS];
    int64_t slices;
} section_slicing;

typedef struct slicer {
    const program *source; /* whose temporaries have no blocks yet */
    pass_context *context;
    const sections *of_labels;
    double *weights; /* for each label, the bytes of the temporaries that have it */
} slicer;

/* The first section of a part. Parts are about equally wide, and each has a section or more. */
static int part_start(sections own, int64_t extent, int parts, int part) {
    int section = 0;
    int64_t passed = 0;
    for (int begun = 1; begun <= part; begun++)
        do
            passed += own.extents[section++];
        while (own.count - section > parts - begun &&
               passed + own.extents[section] / 2 < even_share_start(extent, parts, begun));
    return part == parts ? own.count : section;
}

/* Slice numbers count through the summed cuts first. */
static brim_status add_slice(const slicer *self, const section_slicing *chosen, int64_t number,
                             bool with_summed, program *out, const section_slice **added) {
    size_t bytes = sizeof(section_slice) + chosen->count * sizeof(struct section_cut);
    section_slice *slice = host_calloc(1, bytes);
    if (!slice)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int turn = 0; turn < 2 * chosen->count; turn++) {
        struct label_cut own = chosen->cuts[turn % chosen->count];
        if (own.is_summed != (turn < chosen->count))
            continue;
        sections all = self->of_labels[own.label];
        int64_t extent = self->source->labels[own.label].extent;
        int part = (int)(number % own.parts);
        number /= own.parts;
        if (with_summed || !own.is_summed)
            slice->cuts[slice->count++] =
                (struct section_cut){own.label,
                                     {all, part_start(all, extent, own.parts, part),
                                      part_start(all, extent, own.parts, part + 1)}};
    }
    *added = slice;
    return program_own(out, slice, free, bytes);
}

/* Appends the source's nodes with new temporaries. The last still writes the output. */
static brim_status add_steps(const program *source, const section_slice *slice, program *out) {
    int first = program_given_count(source), shift = out->value_count - first;
    for (int number = first; number < source->value_count; number++) {
        TRY(program_add_value(out, VALUE_TEMPORARY, source->values[number].type));
        for (int i = 0; i < source->values[number].rank; i++)
            TRY(program_add_mode(out, value_modes(source, number)[i]));
    }
    for (int number = 0; number < source->node_count; number++) {
        node step = source->nodes[number];
        step.slice = slice;
        for (int operand = 0; operand < step.operand_count; operand++)
            step.operands[operand] += step.operands[operand] >= first ? shift : 0;
        TRY(program_add_node(out, &step));
    }
    return BRIM_OK;
}

/* An accumulator has the output's own blocks, as far as they are in the slice. */
static brim_status add_accumulator(const slicer *self, node *epilogue, program *out) {
    int output = program_output(out), sum = out->value_count;
    TRY(program_add_value_like(out, VALUE_TEMPORARY, out->compute, output));
    out->values[sum].blocks = NULL;
    for (int i = 0; i < out->values[sum].rank; i++)
        value_modes(out, sum)[i].position = i;
    epilogue->operands[NODE_FIRST_INPUT] = sum;
    if (out->values[sum].rank == 0)
        return BRIM_OK;
    node_term room;
    brim_blocks *blocks;
    node copy = contraction_node(out->compute, sum, output, NONE);
    copy.slice = epilogue->slice;
    TRY(node_term_of(&room, out, self->of_labels, &copy));
    room.term.operands[OPERAND_A].is_stored_only = true;
    TRY(term_reach(&room.term, &blocks));
    return program_give_blocks(out, sum, blocks);
}

/* The slices from `first` on that add to the same part of the output. */
static brim_status add_block_of_slices(const slicer *self, const section_slicing *chosen,
                                       int64_t first, int64_t count, program *out) {
    const node *last = &self->source->nodes[self->source->node_count - 1];
    node epilogue = contraction_node(out->compute, program_output(out), 0, NONE);
    epilogue.is_scaled = true;
    epilogue.operands[NODE_ADDEND] = last->operands[NODE_ADDEND];
    epilogue.conjugate[NODE_RESULT] = last->conjugate[NODE_RESULT];
    epilogue.conjugate[NODE_ADDEND] = last->conjugate[NODE_ADDEND];
    for (int64_t i = 0; i < count; i++) {
        const section_slice *slice;
        TRY(add_slice(self, chosen, first + i, true, out, &slice));
        TRY(add_steps(self->source, slice, out));
        if (count == 1)
            return BRIM_OK;
        if (i == 0) {
            TRY(add_slice(self, chosen, first, false, out, &epilogue.slice));
            TRY(add_accumulator(self, &epilogue, out));
        }
        node *writer = &out->nodes[out->node_count - 1];
        writer->is_scaled = writer->conjugate[NODE_RESULT] = writer->conjugate[NODE_ADDEND] = false;
        writer->operands[NODE_RESULT] = epilogue.operands[NODE_FIRST_INPUT];
        writer->operands[NODE_ADDEND] = i > 0 ? writer->operands[NODE_RESULT] : NONE;
    }
    return program_add_node(out, &epilogue);
}

/* Release the program after a failure too. */
static brim_status write_slices(const slicer *self, const section_slicing *chosen, program *out) {
    int64_t summed = 1;
    for (int i = 0; i < chosen->count; i++)
        summed *= chosen->cuts[i].is_summed ? chosen->cuts[i].parts : 1;
    TRY(program_copy(self->source, out));
    if (chosen->count > 0) {
        out->section_slices = chosen->slices;
        out->node_count = 0;
        out->value_count = program_given_count(out);
    }
    for (int64_t first = 0; first < chosen->slices && chosen->count > 0; first += summed)
        TRY(add_block_of_slices(self, chosen, first, summed, out));
    TRY(pass_find_blocks(out, self->context));
    estimate_live_bytes(out, self->context);
    return BRIM_OK;
}

static void weigh_labels(const slicer *self, const program *sliced) {
    int at = 0;
    while (sliced->nodes[at].live_bytes < sliced->peak_bytes)
        at++;
    for (int label = 0; label < sliced->label_count; label++)
        self->weights[label] = 0;
    for (int number = program_given_count(sliced); number < sliced->value_count; number++) {
        const program_value *own = &sliced->values[number];
        bool is_live = own->first_node != NONE && own->first_node <= at && at <= own->last_node;
        for (int i = 0; is_live && i < own->rank; i++)
            self->weights[value_modes(sliced, number)[i].label] += (double)own->bytes;
    }
}

/* Doubles the parts of the label that most of the peak has. One that more nodes have repeats less
 * work, and one of the output's needs no accumulator. It is false if none can be cut further. */
static bool cut_further(const slicer *self, section_slicing *chosen) {
    const program *source = self->source;
    struct label_cut best = {NONE, 0, false};
    int best_place = 0;
    double most = 0;
    for (int label = 0; label < source->label_count; label++) {
        int place = 0, holders = 0;
        while (place < chosen->count && chosen->cuts[place].label != label)
            place++;
        int parts = place < chosen->count ? chosen->cuts[place].parts : 1;
        int finer = (int)min_i64(2 * (int64_t)parts, self->of_labels[label].count);
        if (self->weights[label] == 0 || finer <= parts || place == MOST_CUTS ||
            chosen->slices / parts * finer * source->node_count > MOST_SLICED_NODES)
            continue;
        for (const node *each = source->nodes; each < source->nodes + source->node_count; each++)
            holders += value_has_label(source, each->operands[NODE_FIRST_INPUT], label) ||
                       value_has_label(source, each->operands[NODE_FIRST_INPUT + 1], label);
        bool is_summed = !value_has_label(source, program_output(source), label);
        double merit = self->weights[label] * holders * (is_summed ? 0.9 : 1);
        if (merit > most) {
            most = merit;
            best = (struct label_cut){label, finer, is_summed};
            best_place = place;
        }
    }
    if (best.label == NONE)
        return false;
    chosen->slices /= best_place < chosen->count ? chosen->cuts[best_place].parts : 1;
    chosen->slices *= best.parts;
    chosen->count += best_place == chosen->count;
    chosen->cuts[best_place] = best;
    return true;
}

/* The temporaries take more than their share of the limit only if they cannot be cut to that. */
static brim_status search(const slicer *self, program *out) {
    section_slicing chosen = {.slices = 1}, least = chosen;
    size_t limit = self->context->limit, least_bytes = SIZE_MAX;
    do {
        program_release(out);
        TRY(write_slices(self, &chosen, out));
        if (out->peak_bytes <= temporaries_share(limit))
            return BRIM_OK;
        if (out->peak_bytes < least_bytes && least_bytes > limit) {
            least_bytes = out->peak_bytes;
            least = chosen;
        }
        weigh_labels(self, out);
    } while (cut_further(self, &chosen));
    if (least_bytes > limit)
        return fail(BRIM_ERROR_OUT_OF_MEMORY,
                    "the memory limit is %zu bytes, but the intermediates need %zu even when "
                    "sliced by sections",
                    limit, least_bytes);
    program_release(out);
    return write_slices(self, &least, out);
}

brim_status pass_slice_sections(program *whole, pass_context *context) {
    if (context->limit == SIZE_MAX || whole->node_count == 1)
        return pass_find_blocks(whole, context);
    sections *of_labels;
    TRY(program_find_sections(whole, &of_labels));
    slicer work = {whole, context, of_labels, host_calloc(whole->label_count, sizeof(double))};
    program sliced = {0};
    brim_status status = work.weights ? search(&work, &sliced) : BRIM_ERROR_OUT_OF_MEMORY;
    free(work.weights);
    free(of_labels);
    program_release(status == BRIM_OK ? whole : &sliced);
    if (status == BRIM_OK)
        *whole = sliced;
    return status;
}
