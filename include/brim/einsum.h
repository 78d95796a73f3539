/* Contractions written as in numpy.einsum, such as "abcd,ijcd->ijab", in UTF-8. A label is an
 * ASCII letter or any character past ASCII. Messages number the inputs from 0, or call one or two
 * of them A and B, and the output D. Every function here is thread-safe, and keeps none of the
 * arrays or strings that it is given. */
#ifndef BRIM_EINSUM_H
#define BRIM_EINSUM_H

#include <brim/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most bytes in an equation, and the most modes in the inputs of an equation or a network. */
enum { BRIM_EINSUM_MAX_LENGTH = 1 << 20 };

/* The most inputs of an equation or a network. */
enum { BRIM_NETWORK_MAX_INPUTS = 16384 };

/* Plans and runs in one call, as brim_plan_einsum() and brim_plan_run() would. The context keeps
 * the plan for later calls with the same equation, layouts and options. It has room for about
 * 96 MiB of them, which is some 8,000 of two inputs, and for 64 tuned ones. */
brim_status brim_einsum(const char *equation, int input_count, const brim_tensor *inputs,
                        const brim_tensor *output, const brim_plan_options *plan_options,
                        const brim_run_options *run_options);

/* A plan for brim_plan_run(), which the caller destroys. An input's mode of extent 1 broadcasts. */
brim_status brim_plan_einsum(const char *equation, int input_count, const brim_layout *inputs,
                             const brim_layout *output, const brim_plan_options *options,
                             brim_plan **plan);

/* Gives the rank of the output, and writes its extents if `capacity` of them is enough. It reads
 * only the inputs' ranks and extents. */
brim_status brim_einsum_shape(const char *equation, int input_count, const brim_layout *inputs,
                              int capacity, int *rank, int64_t *extents);

/* For brim_einsum_labels(): a "..." that the output lacks is summed, and not refused. */
enum { BRIM_EINSUM_SUM_ELLIPSIS = 1 };

/* Spells an equation out as labels for brim_plan_network(): those of each input's modes in turn,
 * and then the output's. It gives the output's rank, and writes the labels if `capacity` of them is
 * enough, as twice the inputs' modes always is. It reads only the inputs' ranks and extents.
 * A letter's label is its code point. The modes of "..." are negative, and end at -1. Each mode
 * that broadcasts has a label of its own, from 0x110000 on. */
brim_status brim_einsum_labels(const char *equation, int input_count, const brim_layout *inputs,
                               unsigned flags, int capacity, int *output_rank, int64_t *labels);

/* As brim_plan_einsum(), from integer labels and with conjugates. Nothing broadcasts: a label has
 * one extent. */
brim_status brim_plan_network(int input_count, const brim_operand *inputs,
                              const brim_operand *output, const brim_plan_options *options,
                              brim_plan **plan);

/* Writes the 2 * (input_count - 1) entries of the order that brim_plan_network() would take, in the
 * form of brim_plan_options.order. The same arguments always give the same order. It starts no
 * device. */
brim_status brim_network_order(int input_count, const brim_operand *inputs,
                               const brim_operand *output, const brim_plan_options *options,
                               int *order);

/* The most cuts that a path can have. A plan can run up to 2^40 slices. */
enum { BRIM_PATH_MAX_CUTS = 512 };

typedef struct brim_path_info {
    size_t size;          /* sizeof(brim_path_info) */
    double flops;         /* in all slices, as brim_plan_explain() counts them */
    double multiply_adds; /* the same, with 1 for each whatever the type */
    double peak_memory;   /* bytes of intermediates, without the operands or kernels' scratch */
    double slice_count;   /* which may be more than a plan can have */
    size_t cut_count;
} brim_path_info;

/* As brim_network_order(), with the cuts that go with the order and what it costs. It serves
 * networks that are far too costly to plan. `cuts` is NULL, or has room for BRIM_PATH_MAX_CUTS.
 * Given an order in the options, it only cuts and costs that. Of the options' device it reads only
 * whether that is a GPU, so "sim" serves to search for a GPU on a machine that has none. */
brim_status brim_network_path(int input_count, const brim_operand *inputs,
                              const brim_operand *output, const brim_plan_options *options,
                              int *order, brim_cut *cuts, brim_path_info *info);

#ifdef __cplusplus
}
#endif

#endif
