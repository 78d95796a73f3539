/* One operand of a term, as rows that have a column for each of the term's labels. */
#ifndef BRIM_SPARSE_JOIN_BLOCK_LIST_H
#define BRIM_SPARSE_JOIN_BLOCK_LIST_H

#include "sparse/join/term.h"

typedef struct block_list {
    int64_t count;
    int columns;
    uint64_t labels;      /* that the operand has; its other columns are 0 */
    int32_t *coordinates; /* rows */
    /* These are NULL unless they were asked for. */
    int64_t *offsets, *strides;
    brim_scalar *coefficients;
} block_list;

static inline uint64_t label_bit(int label) {
    return label == NO_LABEL ? 0 : UINT64_C(1) << label;
}

static inline const int32_t *list_coordinates(const block_list *self, int64_t row) {
    return self->coordinates + row * self->columns;
}

static inline int64_t *list_strides(const block_list *self, int64_t row) {
    return self->strides + row * self->columns;
}

/* The labels of an operand, and those of them that it has just once. */
uint64_t operand_labels(const term_operand *self);
uint64_t operand_single_labels(const term_operand *self);

/* Lists an operand's blocks, with those that its symmetry implies, unless it is D. An absent one
 * has none, but for B beside an A, which has one with no labels. Release it after a failure too. */
brim_status block_list_make(const sparse_term *term, int operand, bool needs_storage,
                            block_list *out);
void block_list_release(block_list *self);

/* A *key* is the coordinates of some labels, as the digits of one number. */
typedef struct key_digits {
    int count;
    int labels[PROBLEM_MAX_MODES];
    uint64_t weights[PROBLEM_MAX_MODES];
    uint64_t end; /* above every key */
} key_digits;

/* The first label is the most significant. */
brim_status key_digits_of(const sparse_term *term, const int *labels, int count, key_digits *out);

/* The part of a row's key that comes from the labels in `among`. */
static inline uint64_t key_of(const key_digits *digits, const int32_t *coordinates,
                              uint64_t among) {
    uint64_t key = 0;
    for (int i = 0; i < digits->count; i++)
        if (among >> digits->labels[i] & 1)
            key += digits->weights[i] * (uint64_t)coordinates[digits->labels[i]];
    return key;
}

/* Finds the rows of a list that have a key, in rising order. */
typedef struct row_index {
    key_digits digits;
    uint64_t mask;
    struct row_slot {
        uint64_t key;
        int32_t first, count; /* the slot is free if the count is 0 */
    } * slots;
    int32_t *next; /* of each row, the next with its key, or NO_BLOCK */
} row_index;

/* Release it after a failure too. */
brim_status row_index_make(const sparse_term *term, const block_list *list, uint64_t labels,
                           row_index *out);
void row_index_release(row_index *self);

static inline struct row_slot *row_index_slot(const row_index *self, uint64_t key) {
    uint64_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> 32 & self->mask;
    while (self->slots[at].count && self->slots[at].key != key)
        at = (at + 1) & self->mask;
    return &self->slots[at];
}

/* NO_BLOCK if there is none. */
static inline int32_t row_index_first(const row_index *self, uint64_t key) {
    const struct row_slot *slot = row_index_slot(self, key);
    return slot->count ? slot->first : NO_BLOCK;
}

/* A and B, with B indexed by the labels that they share. */
typedef struct input_join {
    block_list a, b;
    row_index index;
    int64_t matches; /* pairs of rows that agree on those labels */
} input_join;

/* Release it after a failure too. */
brim_status input_join_make(const sparse_term *term, bool needs_storage, input_join *out);
void input_join_release(input_join *self);

/* The first row of B that meets a row of A. The index has the rest. */
static inline int32_t input_join_first(const input_join *self, int64_t row) {
    return row_index_first(
        &self->index, key_of(&self->index.digits, list_coordinates(&self->a, row), UINT64_MAX));
}

/* Refuses more than BRIM_BLOCKS_MAX_COUNT of `what`. */
brim_status check_block_count(double count, const char *what);

#endif
