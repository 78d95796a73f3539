/* What the correction of the box kernels' model is told of a choice, beside that model's terms. */
#include "base/integer.h"
#include "contract/gpu/box/box.h"

/* The elements of a box, as a share of those that an average one has inside the tensor. */
static double overhang(const box_problem *self, const box_choice *choice, const box_geometry *g) {
    double covered = 1, inside = 1;
    for (int i = 0; i < g->grid_modes; i++) {
        covered *= (double)g->count[g->grid[i]] * choice->tile[g->grid[i]];
        inside *= (double)self->problem.modes[g->grid[i]].extent;
    }
    return covered / inside;
}

static void add_operand(const box_problem *self, const box_geometry *g, int operand,
                        features *out) {
    static const box_shape absent = {.elements = 1, .run_bytes = 1, .run_alignment = 1};
    bool exists = operand == OPERAND_D || operand < self->problem.input_count;
    const box_shape *shape = exists ? &g->shape[operand] : &absent;
    double all = self->bytes[OPERAND_A] + self->bytes[OPERAND_B] + self->bytes[OPERAND_D];
    add_feature(out, exists ? self->bytes[operand] / all : 0);
    add_logarithm(out, shape->elements * type_size(self->stored));
    add_run(out, (memory_run){(double)shape->run_bytes, shape->run_alignment});
    add_logarithm(out, (double)lowest_bit(shape->run_bytes | CACHE_LINE));
    add_feature(out, shape->partition.threads);
    if (operand == OPERAND_D)
        return;
    add_logarithm(out, 1 + shape->vector * type_size(self->stored));
    add_feature(out, shape->chunks > 0);
    add_feature(out, shape->is_loaded_once);
}

/* The bytes from one of an operand's runs to the next, which decide what DRAM channels and cache
 * sets a box uses, and how many of the runs are that far apart. */
static void add_pitch(const box_problem *self, const box_choice *choice, int operand,
                      features *out) {
    int64_t run = 1, pitch = 1, count = 1;
    for (int i = 0; i < self->rank[operand] && count == 1; i++) {
        int mode = self->order[operand][i];
        int64_t stride = abs_i64(self->problem.modes[mode].stride[operand]);
        if (stride == run) {
            run *= choice->tile[mode];
        } else if (choice->tile[mode] > 1) {
            pitch = stride * type_size(self->stored);
            count = choice->tile[mode];
        }
    }
    add_logarithm(out, (double)pitch);
    add_logarithm(out, (double)lowest_bit(pitch));
    add_logarithm(out, (double)count);
}

void box_add_features(const box_problem *self, const box_choice *choice,
                      const box_geometry *geometry, features *out) {
    const box_geometry *g = geometry;
    const device_properties *gpu = &self->device->properties;
    add_feature(out, choice->kind == BOX_ELEMENTWISE);
    add_feature(out, choice->kind == BOX_MMA_WS);
    add_logarithm(out, type_size(self->stored));
    add_feature(out, type_is_complex(self->stored));
    add_feature(out, choice->threads);
    add_feature(out, choice->stages);
    add_feature(out, choice->direct);
    add_feature(out, choice->packed);
    add_feature(out, choice->jobs_per_block == 0);
    add_feature(out, self->problem.modes[0].role == MODE_M);
    add_feature(out, g->paired_columns && choice->kind != BOX_ELEMENTWISE);
    add_feature(out, g->kernel->rows);
    add_feature(out, g->kernel->columns);
    add_feature(out, g->resident_blocks);
    add_feature(out, (double)g->shared.total * g->resident_blocks / gpu->shared_per_processor);
    add_feature(out, overhang(self, choice, g));
    add_logarithm(out, choice->kind == BOX_ELEMENTWISE ? 1 : g->warp_tiles);
    add_logarithm(out, (double)g->jobs_per_block);
    add_logarithm(out, (double)g->blocks / gpu->processors / g->resident_blocks);
    add_logarithm(out, (double)g->k_steps_per_split);
    add_logarithm(out, (double)g->splits);
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        add_logarithm(out, g->extent[role]);
    int larger_input = box_larger_input(self);
    add_operand(self, g, larger_input, out);
    add_operand(self, g, !larger_input, out);
    add_operand(self, g, OPERAND_D, out);
    add_pitch(self, choice, larger_input, out);
    add_pitch(self, choice, OPERAND_D, out);
    add_feature(out, choice->hints && self->evicts_output);
    for (int i = 0; i < 2; i++) {
        int input = larger_input ^ i;
        bool is_summed = false, exists = input < self->problem.input_count;
        add_feature(out, box_prefetches(self, choice, g, input));
        add_logarithm(out,
                      exists ? box_boxes_until_continued(self, choice, g, input, &is_summed) : 1);
        add_feature(out, is_summed);
    }
    add_logarithm(out, 1 + self->bytes[!larger_input]);
}
