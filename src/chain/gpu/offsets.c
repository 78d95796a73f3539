/* Writes offsets and indices, with as few divisions as the strides allow. */
#include "chain/gpu/writer.h"

#include "base/integer.h"
#include "tensor/type.h"

static bool is_power_of_two(int value) {
    return (value & (value - 1)) == 0;
}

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
        stride->value += in_shared ? (int64_t)own->modes[mode].pitch * type_size(own->type)
                                   : own->modes[mode].stride;
        stride->mode = mode < outer ? -1 : mode;
    }
}

/* A value is small, so it is divided by one product and a shift. The compiler's own way takes
 * several times as many instructions. */
static void write_quotient(writer *self, const flat *index, const char *value, int divisor) {
    for (int shift = 0; shift < 32 && !is_power_of_two(divisor); shift++) {
        int64_t by = ceil_div(INT64_C(1) << shift, divisor);
        if (by * index->size < INT64_C(1) << 31 &&
            (by * divisor - (INT64_C(1) << shift)) * index->size < INT64_C(1) << shift) {
            WRITE(self, "int(%s * %d >> %d)", value, (int)by, shift);
            return;
        }
    }
    WRITE(self, "int(%s / %d)", value, divisor);
}

static void write_digit(writer *self, const flat *index, const char *value, int below, int radix) {
    WRITE(self, " + (");
    write_quotient(self, index, value, below);
    if (below * radix < index->size && is_power_of_two(radix)) {
        WRITE(self, " & %d", radix - 1);
    } else if (below * radix < index->size) {
        WRITE(self, " - %d * ", radix);
        write_quotient(self, index, value, below * radix);
    }
    WRITE(self, ")");
}

/* Each digit adds its quotient times what its stride has beyond those before it. */
static bool write_offset_by_quotients(writer *self, const flat *index, const char *value,
                                      const label_stride *strides) {
    const struct flat_digit *end = index->digits + index->count;
    for (const struct flat_digit *digit = index->digits; digit < end; digit++)
        if (strides[digit->label].mode >= 0 ||
            abs_i64(strides[digit->label].value) * index->size >= 1 << 30)
            return false;
    if (is_power_of_two(index->size))
        return false;
    int64_t expected = 0;
    int below = 1;
    WRITE(self, " + (0");
    for (const struct flat_digit *digit = index->digits; digit < end; below *= digit++->radix) {
        int64_t stride = strides[digit->label].value * digit->scale;
        if (stride != expected) {
            WRITE(self, " + %d * ", (int)(stride - expected));
            write_quotient(self, index, value, below);
        }
        expected = stride * digit->radix;
    }
    WRITE(self, ")");
    return true;
}

/* The digits from `first` that continue one another in a box. Returns their end. */
static const struct flat_digit *find_run(const flat *index, const struct flat_digit *first,
                                         const label_stride *strides, int *radix) {
    const struct flat_digit *digit = first + 1, *end = index->digits + index->count;
    const label_stride *stride = &strides[first->label];
    for (*radix = first->radix; digit < end && stride->mode < 0; *radix *= digit++->radix)
        if (strides[digit->label].mode >= 0 ||
            strides[digit->label].value * digit->scale != stride->value * first->scale * *radix)
            break;
    return digit;
}

bool offset_is_separable(const flat *index, const label_stride *strides, int window) {
    int radix = 1;
    if (index->count > 0)
        find_run(index, index->digits, strides, &radix);
    return radix == index->size || radix % window == 0 ||
           (is_power_of_two(index->size) && is_power_of_two(window));
}

void write_offset(writer *self, const flat *index, const char *value, const label_stride *strides) {
    if (write_offset_by_quotients(self, index, value, strides))
        return;
    const struct flat_digit *digit = index->digits, *end = digit + index->count;
    for (int below = 1, radix; digit < end; below *= radix) {
        const label_stride *stride = &strides[digit->label];
        int scale = digit->scale;
        digit = find_run(index, digit, strides, &radix);
        if (!stride->value)
            continue;
        write_digit(self, index, value, below, radix);
        if (stride->mode >= 0)
            WRITE(self, " * %d * g%d_%d", scale, stride->box, stride->mode);
        else
            WRITE(self, " * %" PRId64, stride->value * scale);
    }
}

void open_address(writer *self, int number, bool in_shared) {
    if (in_shared)
        WRITE(self, "(%s *)(s%d", type_cuda_name(self->design->boxes[number].type), number);
    else
        WRITE(self, "(g%d", number);
}

void write_index(writer *self, const flat *index, const char *value, int label) {
    for (int i = 0, below = 1; i < index->count; below *= index->digits[i++].radix) {
        if (index->digits[i].label != label)
            continue;
        write_digit(self, index, value, below, index->digits[i].radix);
        WRITE(self, " * %d", index->digits[i].scale);
    }
}
