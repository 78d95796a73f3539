/* A *program* is what every plan holds: nodes, which run in order, over values.
 *
 * A *value* is a tensor: one of the caller's, or a temporary. Its modes have *labels*, which are
 * numbered for the whole program. A *node* is one operation, which reads some values and writes
 * one. A *cut* divides a label into parts, the last of which may be short. The nodes then run once
 * for each combination of parts, or *slice*. The slices that add to the same elements of the output
 * come one after another, and make a *block*.
 *
 * A front end builds a program, passes rewrite it, and the driver runs it. */
#ifndef BRIM_PROGRAM_PROGRAM_H
#define BRIM_PROGRAM_PROGRAM_H

#include "base/text.h"

#include <brim/plan.h>

/* Each cut at least doubles the count of slices, so this bounds the count of cuts too. */
enum { PROGRAM_MAX_CUTS = 40 };

/* In a label's `cut`, a node's `step`, and the place of an operand that a node lacks. */
enum { NONE = -1 };

typedef struct program_label {
    int64_t extent;
    int64_t width; /* of a full part; the extent unless the label is cut */
    int cut;
} program_label;

typedef struct value_mode {
    int label;      /* has an extent of 2 or more, and comes once: a diagonal is one mode */
    int position;   /* among the caller's modes, for messages */
    int64_t stride; /* in elements */
} value_mode;

typedef enum value_kind {
    VALUE_GIVEN,     /* the caller's */
    VALUE_TEMPORARY, /* holds one slice, in the pool of the device that computes */
    VALUE_STAND_IN   /* the same, but on the device that holds the output */
} value_kind;

typedef struct program_value {
    value_kind kind;
    brim_type type;
    int rank;
    int first_mode; /* see value_modes() */
    /* These are for a temporary. */
    size_t bytes;              /* from pass_lay_out() */
    int first_node, last_node; /* its lifetime, from pass_find_lifetimes() */
} program_value;

/* A node computes result = alpha * f(inputs) + beta * addend. The *addend* is C of one contraction.
 */
enum { NODE_RESULT, NODE_ADDEND, NODE_FIRST_INPUT, NODE_MAX_OPERANDS = 16 };

typedef struct node {
    const struct node_kind *kind;
    int operand_count;
    int operands[NODE_MAX_OPERANDS]; /* values */
    bool conjugate[NODE_MAX_OPERANDS];
    int step;            /* its number in the order of a network, or NONE if a pass added it */
    bool is_scaled;      /* it takes the caller's alpha and beta; any other has 1 and 0 */
    bool takes_strategy; /* a strategy that the caller forces applies to it */
    /* It runs after every `period` slices of a block, and after the last. If its addend is its
     * result, it adds to that, but overwrites it once in every `restart` slices. */
    int64_t period, restart;

    uint64_t cuts;     /* a bit for each cut that touches it, from pass_check() */
    double flops;      /* in a full slice, from pass_check() */
    size_t live_bytes; /* of the temporaries while it runs, from pass_find_lifetimes() */
} node;

typedef struct cut {
    int label;
    int64_t parts;
} cut;

typedef struct program {
    /* The inputs are the first values. The output and the addend follow, and then temporaries. */
    int input_count;
    bool reads_inputs; /* false for a sum over no terms */
    brim_type compute; /* of sums and temporaries */
    brim_precision precision;

    program_label *labels; /* starts the block that holds the next three arrays too */
    program_value *values;
    value_mode *modes;
    node *nodes; /* none if the output is empty */
    int label_count, value_count, mode_count, node_count;
    int value_capacity, mode_capacity, node_capacity;

    int cut_count;
    cut cuts[PROGRAM_MAX_CUTS]; /* of summed labels first; the first is the innermost loop */
    uint64_t short_cuts;        /* a bit for each cut whose last part is short */
    int64_t slices, block_slices;

    double flops;      /* of all steps in all slices, from pass_check() */
    size_t peak_bytes; /* the most of any node's live_bytes */
    int stand_in;      /* the value of that kind, or NONE */
} program;

static inline int program_output(const program *self) {
    return self->input_count;
}

static inline int program_addend(const program *self) {
    return self->input_count + 1;
}

static inline int program_given_count(const program *self) {
    return self->input_count + 2;
}

/* An order numbers the inputs, and then the result of each step. These convert to and from that. */
static inline int value_of_order_operand(const program *self, int operand) {
    return operand < self->input_count ? operand
                                       : operand - self->input_count + program_given_count(self);
}

static inline int order_operand_of_value(const program *self, int number) {
    return number < self->input_count ? number
                                      : number - program_given_count(self) + self->input_count;
}

static inline value_mode *value_modes(const program *self, int number) {
    return self->modes + self->values[number].first_mode;
}

/* The elements of a value in one full slice. A count past any real size stays finite. */
double value_elements(const program *self, int number);

/* The extent of a label in a slice where the cuts in `short_cuts` are at their last part. */
int64_t label_width(const program *self, int label, uint64_t short_cuts);

static inline bool node_accumulates(const node *self) {
    return self->operands[NODE_ADDEND] == self->operands[NODE_RESULT];
}

/* Whether this input is a node's first use of a temporary that no later node reads. */
bool node_ends_lifetime(const program *self, int number, int input);

/* The node that takes the caller's alpha and beta. If alpha is 0, a run starts there. */
int program_scaled_node(const program *self);

/* Starts a program with no values or nodes, whose labels the caller then fills in. The counts are
 * only what to make room for. Release it after a failure too. */
brim_status program_start(program *self, int label_count, int value_count, int mode_count,
                          int node_count);
brim_status program_copy(const program *from, program *to);
void program_release(program *self);
size_t program_host_bytes(const program *self);

/* Adds a value with no modes, as the last. These calls may move the arrays. */
brim_status program_add_value(program *self, value_kind kind, brim_type type);
/* Adds a mode to the last value, or adds its stride to that of the mode which has the label. */
brim_status program_add_mode(program *self, value_mode mode);
/* Adds a value with the labels of `model`, and no strides yet. */
brim_status program_add_value_like(program *self, value_kind kind, brim_type type, int model);
brim_status program_add_node(program *self, const node *added);

/* Appends a line for each value, cut and node. */
void program_print(const program *self, text *out);

typedef struct short_name {
    char text[48];
} short_name;

/* What messages call one of the caller's values: "input 3", "the output" or "the addend". */
short_name operand_name(int input_count, int operand);
/* The same, but "A" to "D" in a contraction of one or two inputs. */
short_name operand_letter(int input_count, int operand);

#endif
