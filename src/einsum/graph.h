/* Labelled operands, checked against each other, with their labels numbered from 0. */
#ifndef BRIM_EINSUM_GRAPH_H
#define BRIM_EINSUM_GRAPH_H

#include <brim/einsum.h>

typedef struct graph_label {
    int64_t name, extent;
    int holders;     /* how many operands have it, the output included */
    int last_holder; /* the output is number input_count */
} graph_label;

typedef struct graph {
    int input_count;
    const brim_operand *inputs, *output; /* borrowed */
    int label_count;
    graph_label *labels;
    int *first_mode;  /* of each operand in mode_labels, and then the count of all modes */
    int *mode_labels; /* the label of each mode */
    bool has_empty_label;
} graph;

/* The limits on the inputs, and on the modes that they have together. */
brim_status graph_check_input_count(int input_count);
brim_status graph_check_mode_count(int modes);

/* On failure there is nothing to release. */
brim_status graph_create(int input_count, const brim_operand *inputs, const brim_operand *output,
                         graph *out);
void graph_release(graph *self);

static inline const brim_operand *graph_operand(const graph *self, int operand) {
    return operand < self->input_count ? &self->inputs[operand] : self->output;
}

static inline const int *graph_labels_of(const graph *self, int operand) {
    return self->mode_labels + self->first_mode[operand];
}

static inline bool graph_keeps(const graph *self, int label) {
    return self->labels[label].last_holder == self->input_count;
}

typedef struct short_name {
    char text[48];
} short_name;

/* "input 3" or "the output". */
short_name graph_operand_name(int input_count, int operand);

#endif
