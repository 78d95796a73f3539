#include "chain/cpu/view.h"

/* A run of this many vectors or cache lines is padded to whole ones, so that the next is aligned.
 */
enum { FEWEST_PADDED_VECTORS = 4, FEWEST_PADDED_LINES = 8 };

/* Strides that are multiples of this would share few sets of the L1 cache. */
enum { ALIASING_BYTES = 256 };

void step_box_of(const chain_problem *p, int step, const int64_t *widths, step_box *out) {
    const chain_step *own = &p->steps[step];
    int rank = p->tensors[chain_tensor_of(p, step)].rank;
    out->label_count = own->label_count;
    out->kept = out->summed = 0;
    for (int label = 0; label < own->label_count; label++) {
        out->extent[label] = widths[own->classes[label]];
        if (out->extent[label] > 1)
            *(label < rank ? &out->kept : &out->summed) |= label_bit(label);
    }
}

double box_points(const step_box *box, label_set labels) {
    double points = 1;
    for (; labels; labels &= labels - 1)
        points *= (double)box->extent[__builtin_ctzll(labels)];
    return points;
}

void view_of(const chain_tensor *tensor, const int64_t *strides, int64_t unit,
             const unsigned char *labels, const step_box *box, view *out) {
    out->type = tensor->type;
    out->labels = 0;
    memset(out->stride, 0, (size_t)box->label_count * sizeof *out->stride);
    for (int mode = 0; mode < tensor->rank; mode++) {
        int label = labels ? labels[mode] : mode;
        if (box->extent[label] > 1)
            out->stride[label] += strides[mode] * unit;
    }
    for (int label = 0; label < box->label_count; label++)
        if (out->stride[label])
            out->labels |= label_bit(label);
}

void order_append(mode_order *self, const mode_order *from, label_set *wanted) {
    for (int i = 0; i < from->count; i++) {
        if (has_label(*wanted, from->modes[i])) {
            self->modes[self->count++] = from->modes[i];
            *wanted &= ~label_bit(from->modes[i]);
        }
    }
}

void view_order(const view *self, label_set labels, mode_order *out) {
    out->count = 0;
    /* Later labels usually have lower strides, so they are inserted first. */
    for (labels &= self->labels; labels;) {
        int label = 63 - __builtin_clzll(labels), at = out->count++;
        labels &= ~label_bit(label);
        for (; at > 0 && abs_i64(self->stride[out->modes[at - 1]]) > abs_i64(self->stride[label]);
             at--)
            out->modes[at] = out->modes[at - 1];
        out->modes[at] = label;
    }
}

int view_run_labels(const view *self, const step_box *box, const mode_order *order) {
    int count = 0;
    for (int64_t bytes = type_size(self->type);
         count < order->count && self->stride[order->modes[count]] == bytes; count++)
        bytes *= box->extent[order->modes[count]];
    return count;
}

int64_t view_lay_out(view *self, brim_type type, const step_box *box, const mode_order *order,
                     int lane_labels, int vector_bytes) {
    int64_t bytes = type_size(type);
    self->type = type;
    self->labels = 0;
    memset(self->stride, 0, (size_t)box->label_count * sizeof *self->stride);
    for (int i = 0; i < order->count; i++) {
        if (i == lane_labels && bytes >= (int64_t)FEWEST_PADDED_VECTORS * vector_bytes)
            bytes = round_up(bytes,
                             bytes / CACHE_LINE >= FEWEST_PADDED_LINES ? CACHE_LINE : vector_bytes);
        if (i >= lane_labels && bytes % ALIASING_BYTES == 0)
            bytes += CACHE_LINE;
        self->labels |= label_bit(order->modes[i]);
        self->stride[order->modes[i]] = bytes;
        bytes *= box->extent[order->modes[i]];
    }
    return round_up(bytes, CACHE_LINE);
}

void view_copy(const view *from, const view *to, const step_box *box, const instruction_set *isa,
               copy_request *request, int64_t shift[2]) {
    mode_order order;
    view_order(to, to->labels, &order);
    request->isa = isa;
    request->types = (conversion){from->type, to->type, false};
    request->converted_side = ONE_PHASE;
    request->shape.count = 0;
    shift[SIDE_FROM] = shift[SIDE_TO] = 0;
    for (int i = 0; i < order.count; i++) {
        int label = order.modes[i];
        axis next = {box->extent[label], {from->stride[label], to->stride[label]}};
        for (int side = SIDE_FROM; to->stride[label] < 0 && side <= SIDE_TO; side++) {
            shift[side] += (next.extent - 1) * next.stride[side];
            next.stride[side] = -next.stride[side];
        }
        loop_nest_append(&request->shape, next);
    }
}
