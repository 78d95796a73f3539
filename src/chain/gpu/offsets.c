/* Writes offsets and indices, with as few divisions as the strides allow. */
#include "chain/gpu/writer.h"

#include "tensor/type.h"

brim_type value_type(bool is_complex, bool is_double) {
    return is_complex ? (is_double ? BRIM_C128 : BRIM_C64) : is_double ? BRIM_F64 : BRIM_F32;
}

const char *global_type(const design *from, const box *own) {
    bool is_sums = own->tensor == CHAIN_RESULT && from->copies > 1;
    if (is_sums || from->p->tensors[own->tensor].alignment >= type_size(own->type))
        return type_cuda_name(own->type);
    return own->type == BRIM_C64 ? "brim_c64" : "brim_c128";
}

/* Only a dense run has its strides in the text. It ends with the first mode that is cut. */
int first_outer_mode(const design *from, const box *own) {
    int64_t run = 1;
    for (int mode = 0; mode < own->rank; mode++) {
        if (own->modes[mode].stride != run)
            return mode;
        if (class_is_cut(from, own->modes[mode].class))
            return mode + 1;
        run *= own->modes[mode].extent;
    }
    return own->rank;
}

void find_label_strides(const design *from, int number, const unsigned char *labels, bool in_shared,
                        label_stride strides[PROBLEM_MAX_MODES]) {
    const box *own = &from->boxes[number];
    int outer = in_shared ? own->rank : first_outer_mode(from, own);
    for (int label = 0; label < PROBLEM_MAX_MODES; label++)
        strides[label] = (label_stride){0, number, -1};
    for (int mode = 0; mode < own->rank; mode++) {
        label_stride *stride = &strides[labels[mode]];
        stride->value += in_shared ? own->modes[mode].pitch : own->modes[mode].stride;
        stride->mode = mode < outer ? -1 : mode;
    }
}

static void write_digit(writer *self, const flat *index, const char *value, int below, int radix) {
    WRITE(self, " + int(%s", value);
    if (below > 1)
        WRITE(self, " / %d", below);
    if (below * radix < index->size)
        WRITE(self, " %% %d", radix);
    WRITE(self, ")");
}

void write_offset(writer *self, const flat *index, const char *value, const label_stride *strides) {
    const struct flat_digit *digit = index->digits, *end = digit + index->count;
    for (int below = 1, radix; digit < end; below *= radix) {
        const label_stride *stride = &strides[digit->label];
        int scale = digit->scale;
        for (radix = digit++->radix; digit < end && stride->mode < 0; radix *= digit++->radix)
            if (strides[digit->label].mode >= 0 ||
                strides[digit->label].value * digit->scale != stride->value * scale * radix)
                break;
        if (!stride->value)
            continue;
        write_digit(self, index, value, below, radix);
        if (stride->mode >= 0)
            WRITE(self, " * %d * g%d_%d", scale, stride->box, stride->mode);
        else if (stride->value * scale != 1)
            WRITE(self, " * %" PRId64, stride->value * scale);
    }
}

void write_index(writer *self, const flat *index, const char *value, int label) {
    for (int i = 0, below = 1; i < index->count; below *= index->digits[i++].radix) {
        if (index->digits[i].label != label)
            continue;
        write_digit(self, index, value, below, index->digits[i].radix);
        WRITE(self, " * %d", index->digits[i].scale);
    }
}
