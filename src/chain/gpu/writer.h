/* What the files that write a chain's kernel share. In the text, s3 is box 3 in shared memory, g3
 * is its origin in global memory, and g3_1 the stride of its mode 1 there. left5 is the part of
 * class 5's tile that is inside its extent. */
#ifndef BRIM_CHAIN_GPU_WRITER_H
#define BRIM_CHAIN_GPU_WRITER_H

#include "chain/gpu/source.h"

#include <inttypes.h>

typedef struct writer {
    design *design;
    chain_kernel_source *out;
    text text;
    int factor_words[CHAIN_MAX_STEPS]; /* the first of two, or 0 for a factor of 1 */
} writer;

#define WRITE(self, ...) text_append(&(self)->text, __VA_ARGS__)

/* A box's stride for one label, in bytes for shared memory and else in elements. It is in the
 * variable of `mode` unless that is negative. */
typedef struct label_stride {
    int64_t value;
    int box, mode;
} label_stride;

/* offsets.c. `labels` has the label of each of the box's modes. */
void find_label_strides(const design *from, int number, const unsigned char *labels, bool in_shared,
                        label_stride strides[PROBLEM_MAX_MODES]);
/* The first of a box's modes whose stride in global memory is not in the text. */
int first_outer_mode(const design *from, const box *own);
/* Each appends " + " and a term, unless that is 0: the offset of a flat's value, and its share of a
 * label's index. */
void write_offset(writer *self, const flat *index, const char *value, const label_stride *strides);
void write_index(writer *self, const flat *index, const char *value, int label);
/* Whether the offset of a sum of two values is the sum of their offsets, if they never carry past a
 * multiple of `window`. The compiler does not find such constant parts itself. */
bool offset_is_separable(const flat *index, const label_stride *strides, int window);
/* Starts an address, which offsets and a closing parenthesis follow. */
void open_address(writer *self, int number, bool in_shared);

/* The type of a tensor's elements in global memory. */
const char *global_type(const design *from, const box *own);
brim_type value_type(bool is_complex, bool is_double);

/* stage_source.c. The first comes before the loop over tiles, the second in it, and the third,
 * for a stage that accumulates, after it. */
void write_stage_start(writer *self, const stage *own);
void write_stage(writer *self, const stage *own);
void write_stage_end(writer *self, const stage *own);

#endif
