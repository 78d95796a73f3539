/* A *view* is a tensor's tile as one step sees it: a stride for each of the step's labels. */
#ifndef BRIM_CHAIN_CPU_VIEW_H
#define BRIM_CHAIN_CPU_VIEW_H

#include "chain/problem.h"
#include "contract/cpu/run/copy.h"
#include "contract/mode_order.h"

typedef uint64_t label_set;

typedef struct view {
    brim_type type;
    label_set labels;                  /* along which it varies */
    int64_t stride[PROBLEM_MAX_MODES]; /* in bytes; 0 for the step's other labels */
} view;

/* The extent of each of a step's labels, in one tile. */
typedef struct step_box {
    int label_count;
    label_set kept, summed; /* neither has a label of extent 1 */
    int64_t extent[PROBLEM_MAX_MODES];
} step_box;

static inline label_set label_bit(int label) {
    return UINT64_C(1) << label;
}

static inline bool has_label(label_set labels, int label) {
    return labels >> label & 1;
}

/* `widths` has the tile's extent in each class. */
void step_box_of(const chain_problem *p, int step, const int64_t *widths, step_box *out);

double box_points(const step_box *box, label_set labels);

/* Views a tensor whose modes have these strides, times `unit` bytes. With no `labels`, mode N has
 * label N. */
void view_of(const chain_tensor *tensor, const int64_t *strides, int64_t unit,
             const unsigned char *labels, const step_box *box, view *out);

/* The same, for a tensor that is not inner. */
static inline void view_in_memory(const chain_tensor *tensor, const unsigned char *labels,
                                  const step_box *box, view *out) {
    view_of(tensor, tensor->strides, type_size(tensor->type), labels, box, out);
}

/* Appends those of `from` that are in *wanted, and takes them out of it. */
void order_append(mode_order *self, const mode_order *from, label_set *wanted);

/* Those of `labels` along which it varies, by rising size of stride. */
void view_order(const view *self, label_set labels, mode_order *out);

/* How many of the first labels of `order` make a run. */
int view_run_labels(const view *self, const step_box *box, const mode_order *order);

/* Lays out a buffer whose first `lane_labels` make a run, and returns its bytes. */
int64_t view_lay_out(view *self, brim_type type, const step_box *box, const mode_order *order,
                     int lane_labels, int vector_bytes);

/* Describes a copy between two views. It starts `shift` bytes from their first elements. */
void view_copy(const view *from, const view *to, const step_box *box, const instruction_set *isa,
               copy_request *request, int64_t shift[2]);

#endif
