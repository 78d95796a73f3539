/* A *program* is what every plan holds: nodes, which run in order, over values.
 *
 * A *value* is a tensor: one of the caller's, or a temporary. Its modes have *labels*, which are
 * numbered for the whole program. A *view* is a value that gives other labels to the modes of
 * another, its *storage*. A *node* is one operation, which reads some values and writes one.
 *
 * A *cut* divides a label into parts, the last of which may be short. A *loop* is a range of nodes
 * that runs once for each combination of its cuts' parts, or *slice*. A network has at most one
 * loop. There, the slices that add to the same elements of the output come one
 * after another, and make a *block*.
 *
 * A front end builds a program, passes rewrite it, and the driver runs it. */
#ifndef BRIM_PROGRAM_PROGRAM_H
#define BRIM_PROGRAM_PROGRAM_H

#include "base/text.h"
#include "chain/problem.h"
#include "tensor/blocks.h"
#include "tensor/scalar.h"

#include <brim/plan.h>

/* Each cut at least doubles the count of a loop's slices, so this bounds its cuts too. */
enum { PROGRAM_MAX_CUTS = 40 };

/* For the number of a cut, loop, step, node or value, where there is none. */
enum { NONE = -1 };

typedef struct program_label {
    int64_t extent;
    int64_t width; /* of a full part; the extent unless the label is cut, or is to be */
    int cut;       /* in the loop whose nodes have the label */
} program_label;

typedef struct value_mode {
    /* It has an extent of 2 or more. Only a view repeats one: elsewhere a diagonal is one mode. */
    int label;
    int position;   /* among the caller's modes, for messages */
    int64_t stride; /* in elements */
} value_mode;

typedef enum value_kind {
    VALUE_GIVEN,     /* the caller's */
    VALUE_TEMPORARY, /* in the pool of the device that computes */
    VALUE_STAND_IN,  /* the same, but on the device that holds the output */
    VALUE_SPILLED,   /* the same, but on the host, since it does not fit */
    VALUE_KEPT,      /* depends on constants alone, and stays on the device between runs */
    VALUE_INNER,     /* exists only in the tiles of a chain */
    VALUE_VIEW       /* has a mode for each of its storage's, in their order */
} value_kind;

/* What a value depends on. That of a node's result is the greatest of its operands'. */
typedef enum dependence { ON_NUMBERS, ON_CONSTANTS, ON_INPUTS } dependence;

typedef struct program_value {
    value_kind kind;
    brim_type type;
    int rank;
    int first_mode; /* see value_modes() */
    int storage;    /* itself, unless it is a view */
    /* Of a block-sparse storage, whose modes are those at their `position`. The program owns them.
     */
    const brim_blocks *blocks;

    /* These are for a temporary, or for a value that is kept. */
    size_t bytes;              /* from pass_lay_out() */
    int first_node, last_node; /* its lifetime, from pass_find_lifetimes() */
    bool is_whole;             /* a loop uses it, but it holds every slice and not just one */
    bool is_laid_out;          /* its strides are final */
    int original;              /* the constant of which it is a plain copy, or NONE */
    uint64_t fingerprint[2];   /* of how a value that depends on constants alone is computed */

    /* From program_find_uses(), for a storage. A front end sets the dependence of an input. */
    int writer; /* the last node that writes it, or NONE */
    int reads;
    dependence dependence;
} program_value;

/* A node computes result = alpha * f(inputs) + beta * addend. The *addend* is C of one contraction.
 */
enum {
    NODE_RESULT,
    NODE_ADDEND,
    NODE_FIRST_INPUT,
    NODE_MAX_OPERANDS = NODE_FIRST_INPUT + EXPRESSION_MAX_INPUTS
};

/* Nodes run in the order of their phases. Only the middle one can be replayed as a graph. */
typedef enum node_phase {
    PHASE_ENTER = -1, /* copies an input to a temporary */
    PHASE_BODY,
    PHASE_LEAVE /* copies a temporary to an output, or updates an input that is one */
} node_phase;

typedef struct node {
    const struct node_kind *kind;
    brim_type compute;
    int step; /* its number in the order of a network, or its statement; NONE if a pass added it */
    brim_scalar alpha, beta;
    bool is_scaled;      /* it takes the caller's alpha and beta in place of its own */
    bool takes_strategy; /* a strategy that the caller forces applies to it */
    bool allows_tf32;    /* whatever the program's precision */
    bool is_once;        /* only kept values need it, so it runs only when they are missing */
    node_phase phase;
    int first_operation, operation_count; /* of an element-wise node's expression */
    int first_inner, inner_count;         /* of the nodes that a chain computes, in order */
    const struct sparse_problem *sparse;  /* of a sparse node */
    const struct section_slice *slice;    /* NULL unless a block-sparse network is sliced */

    int loop;
    /* In a network's loop it runs after every `period` slices of a block, and after the last. If
     * its addend is its result, it adds to that, but overwrites it once in every `restart`. */
    int64_t period, restart;
    /* In any other loop, it runs only in the first part of each of `idle_cuts`. If it has
     * `summed_cuts` it overwrites its result in their first part, and later adds to it. */
    uint64_t idle_cuts, summed_cuts;
    /* A node that streams operands from the host may run beside those that come after this many. */
    int runs_aside_after;

    uint64_t cuts;     /* a bit for each cut that touches it, from pass_check() */
    double flops;      /* in a full slice, from pass_check() */
    size_t live_bytes; /* of all but the caller's values while it runs; pass_find_lifetimes() */

    int operand_count;
    bool conjugate[NODE_FIRST_INPUT + 2]; /* of a contraction's operands */
    int operands[NODE_MAX_OPERANDS];      /* values */
} node;

typedef struct cut {
    int label;
    int64_t parts;
} cut;

typedef struct loop {
    int first_node, node_count;
    int cut_count;
    cut cuts[PROGRAM_MAX_CUTS]; /* the first is the innermost; a network's summed labels lead */
    uint64_t short_cuts;        /* a bit for each cut whose last part is short */
    int64_t slices, block_slices;
} loop;

/* What messages and explanations need of a program's text. */
typedef struct program_listing {
    const char *const *input_names, *const *output_names;
    int statement_count;
    const struct listed_statement {
        int line;
        int length;
        const char *text; /* of its first line, with no comment */
    } * statements;
    uint64_t created_at; /* from kept_now() */
} program_listing;

typedef struct program {
    /* The inputs are the first values. The outputs and one addend follow, and then the rest. */
    int input_count, output_count;
    bool reads_inputs; /* false for a sum over no terms */
    brim_type compute; /* of a network's sums and temporaries */
    brim_precision precision;
    const program_listing *listing; /* borrowed; NULL for a network */
    bool has_blocks;                /* one of the caller's values is block-sparse */
    struct owned *owned;            /* see program_own() */
    size_t owned_bytes;
    int64_t section_slices; /* from pass_slice_sections(), if it has cut anything */

    program_label *labels; /* starts the block that holds the next six arrays too */
    program_value *values;
    value_mode *modes;
    node *nodes; /* none if the outputs are empty */
    node *inner; /* the nodes of chains */
    operation *operations;
    loop *loops;
    int inner_count, inner_capacity;
    int label_count, value_count, mode_count, node_count, operation_count, loop_count;
    int label_capacity, value_capacity, mode_capacity, node_capacity, operation_capacity,
        loop_capacity;

    double flops;      /* of all steps in all slices, from pass_check() */
    size_t peak_bytes; /* the most of any node's live_bytes */
    size_t kept_bytes;
    chain_rounding rounding; /* from pass_narrow() */
    int stand_in;            /* the value of that kind, or NONE */
    bool is_replayed; /* its body is worth a graph, and touches no value that changes address */
    bool streams;     /* in every run, some node has an operand that is not on the device */
} program;

/* Whether it was written as statements, and is not one network. */
static inline bool program_has_statements(const program *self) {
    return self->listing != NULL;
}

/* The first output. */
static inline int program_output(const program *self) {
    return self->input_count;
}

static inline int program_addend(const program *self) {
    return self->input_count + self->output_count;
}

static inline int program_given_count(const program *self) {
    return program_addend(self) + 1;
}

static inline bool value_is_output(const program *self, int number) {
    return number >= program_output(self) && number < program_addend(self);
}

/* Whether the driver allocates and frees it in each run. */
static inline bool value_is_temporary(const program_value *self) {
    return self->kind >= VALUE_TEMPORARY && self->kind <= VALUE_SPILLED;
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

/* A value's first mode with that label, or NULL. */
static inline const value_mode *value_find_mode(const program *self, int number, int label) {
    for (int i = 0; i < self->values[number].rank; i++)
        if (value_modes(self, number)[i].label == label)
            return &value_modes(self, number)[i];
    return NULL;
}

static inline bool value_has_label(const program *self, int number, int label) {
    return value_find_mode(self, number, label) != NULL;
}

/* Its first mode whose label an earlier one has too, or NULL. */
const value_mode *value_repeated_mode(const program *self, int number);

/* The storage of a node's operand, or NONE if it lacks that operand. */
static inline int node_storage(const program *self, const node *of, int operand) {
    int number = of->operands[operand];
    return number == NONE ? NONE : self->values[number].storage;
}

/* NULL for a dense value. */
static inline const brim_blocks *value_blocks(const program *self, int number) {
    return self->values[self->values[number].storage].blocks;
}

/* One slice, and no cuts. */
extern const loop NO_LOOP;

static inline const loop *node_loop(const program *self, const node *of) {
    return of->loop == NONE ? &NO_LOOP : &self->loops[of->loop];
}

static inline const loop *network_loop(const program *self) {
    return self->loop_count ? self->loops : &NO_LOOP;
}

/* The elements that a value stores in one full slice. A count past any real size stays finite. */
double value_elements(const program *self, int number);
double value_bytes(const program *self, int number);

/* The extent of a label in a slice where the cuts in `short_cuts` are at their last part. */
int64_t label_width(const program *self, int label, uint64_t short_cuts);

/* The cut that moves a value's mode through its storage from one slice to the next, or NONE. */
static inline int value_mode_cut(const program *self, int number, int mode) {
    int storage = self->values[number].storage;
    bool holds_every_part = storage < program_given_count(self) ||
                            self->labels[value_modes(self, storage)[mode].label].cut == NONE;
    return holds_every_part ? self->labels[value_modes(self, number)[mode].label].cut : NONE;
}

static inline bool node_accumulates(const node *self) {
    return self->operands[NODE_ADDEND] == self->operands[NODE_RESULT];
}

static inline bool node_conjugates(const node *self, int operand) {
    return operand < (int)sizeof self->conjugate && self->conjugate[operand];
}

/* Steps through the subsets of `cuts`, from the empty one. It returns to 0 after the last. */
static inline uint64_t next_subset(uint64_t subset, uint64_t cuts) {
    return (subset - cuts) & cuts;
}

/* Whether this operand is a node's first use of a temporary that no later node reads. */
bool node_ends_lifetime(const program *self, int number, int operand);

/* The first node that takes the caller's alpha and beta. If alpha is 0, a run starts there. */
int program_scaled_node(const program *self);

/* Starts a program with one output and no values or nodes, whose labels the caller then fills in.
 * The other counts are only what to make room for. Release it after a failure too. */
brim_status program_start(program *self, int label_count, int value_count, int mode_count,
                          int node_count);
/* Starts an empty one with the operands and options of `model`, and as much room as that uses. */
brim_status program_start_like(const program *model, program *self);
brim_status program_copy(const program *from, program *to);
void program_release(program *self);
size_t program_host_bytes(const program *self);

/* Has the program and its copies share an object, which the last of them releases. A failure
 * releases it at once. */
brim_status program_own(program *self, void *object, void (*release)(void *), size_t bytes);
/* Gives a storage blocks, and takes over the caller's reference to them likewise. */
brim_status program_give_blocks(program *self, int storage, brim_blocks *blocks);
/* Gives the last value, which has no modes yet, the blocks of a layout that has any. */
brim_status program_take_blocks_of(program *self, const brim_layout *layout);
/* Gives a storage the packed form of another's blocks, if that has any. */
brim_status program_give_blocks_like(program *self, int storage, int model);

/* These add one more at the end, and may move the arrays. */
brim_status program_add_label(program *self, int64_t extent);
/* The value has no modes. */
brim_status program_add_value(program *self, value_kind kind, brim_type type);
/* Adds a mode to the last value. If that is a dense one of the caller's and has the label, it adds
 * the stride. */
brim_status program_add_mode(program *self, value_mode mode);
/* Adds a value with the labels and the blocks of `model`, and no strides yet. */
brim_status program_add_value_like(program *self, value_kind kind, brim_type type, int model);
brim_status program_add_node(program *self, const node *added);
brim_status program_add_inner(program *self, node added);
brim_status program_add_operation(program *self, const operation *added);
/* Adds a loop with no cuts yet, and puts its nodes in it. */
brim_status program_add_loop(program *self, int first_node, int node_count);

/* A node that runs in every slice, is not scaled, and has no addend or input yet. */
void node_start(node *self, const struct node_kind *kind, brim_type compute, int result);

/* Appends a line for each storage, cut and node. */
void program_print(const program *self, text *out);

typedef struct short_name {
    char text[48];
} short_name;

/* What messages call one of the caller's values: "input 3", "the output" or "the addend". */
short_name operand_name(int input_count, int operand);
/* The same, but "A" to "D" in a contraction of one or two inputs. */
short_name operand_letter(int input_count, int operand);
/* In a network, one of those two. Otherwise the value's name, as in "input t2". */
short_name given_name(const program *self, int number);
short_name given_letter(const program *self, int number);

#endif
