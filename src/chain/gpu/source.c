/* Writes a kernel's expressions, its loop over tiles, and its fetches. */
#include "chain/gpu/writer.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/encode.h"
#include "elementwise/gpu/source.h"
#include "tensor/scalar.h"
#include "tensor/type.h"

#include <stdio.h>

typedef struct word_name {
    char text[24];
} word_name;

/* A digit of a tile's number. It also counts the classes that continue its class in every box. */
typedef struct tile_digit {
    int class;
    int64_t radix;
} tile_digit;

/* Once the argument is full, further words go into the text. */
static word_name add_word(writer *self, uint64_t value) {
    chain_kernel_source *out = self->out;
    word_name made;
    bool fits = out->pointer_count + out->word_count < CHAIN_MOST_PARAMETERS;
    if (fits)
        out->words[out->word_count] = value;
    snprintf(made.text, sizeof made.text, fits ? "w[%" PRIu64 "]" : "%" PRIu64 "ull",
             fits ? (uint64_t)out->word_count++ : value);
    return made;
}

brim_type chain_scalar_type(const chain_problem *p) {
    brim_type last = p->tensors[chain_tensor_of(p, p->step_count - 1)].type;
    return value_type(type_is_complex(last) || type_is_complex(p->tensors[CHAIN_ADDEND].type),
                      type_is_double(last));
}

lowered *lower_step(const chain_problem *p, int step) {
    const chain_step *own = &p->steps[step];
    elementwise_problem *pass = host_alloc_aligned(sizeof *pass);
    if (!pass)
        return NULL;
    pass->operations = own->operations;
    pass->operation_count = own->operation_count;
    pass->mode_count = 1;
    for (int i = 0; i < own->operand_count; i++) {
        pass->type[ELEMENTWISE_FIRST_INPUT + i] =
            p->tensors[p->operands[own->first_operand + i].tensor].type;
        pass->modes[0].stride[ELEMENTWISE_FIRST_INPUT + i] = 1;
    }
    lowered *code = lower_expression(pass);
    free(pass);
    return code;
}

static void write_instruction(writer *self, const instruction *own, brim_type compute) {
    const int *arguments = own->arguments;
    if (own->code == OP_LOAD)
        WRITE(self, "%s_part(x%d)", own->part ? "imag" : "real",
              own->operand - ELEMENTWISE_FIRST_INPUT);
    else if (own->code == OP_NUMBER)
        WRITE(self, "number(%s)", add_word(self, word_of_number(compute, own->number)).text);
    else if (opcode_arity(own->code) == 1)
        WRITE(self, "%s(v%d)", opcode_spelling(own->code), arguments[0]);
    else if (opcode_is_complex_part(own->code))
        WRITE(self, "%s(v%d, v%d)", opcode_spelling(own->code), arguments[0], arguments[1]);
    else
        WRITE(self, "v%d %s v%d", arguments[0], opcode_spelling(own->code), arguments[1]);
}

static brim_status write_expression(writer *self, int step) {
    const chain_problem *p = self->design->p;
    brim_type type = p->tensors[chain_tensor_of(p, step)].type;
    const char *real = type_is_double(type) ? "double" : "float";
    lowered *code = lower_step(p, step);
    if (!code)
        return BRIM_ERROR_OUT_OF_MEMORY;
    WRITE(self, "struct Step%d : Functions<%s> {\n template <class Words", step, real);
    for (int i = 0; i < p->steps[step].operand_count; i++)
        WRITE(self, ", class X%d", i);
    WRITE(self, "> static __device__ __forceinline__ auto of(Words w");
    for (int i = 0; i < p->steps[step].operand_count; i++)
        WRITE(self, ", X%d x%d", i, i);
    WRITE(self, ") {\n");
    for (int i = 0; i < code->count; i++) {
        WRITE(self, "  const %s v%d = ", real, i);
        write_instruction(self, &code->instructions[i], type);
        WRITE(self, ";\n");
    }
    if (code->value[1] == NO_PART)
        WRITE(self, "  return v%d;\n} };\n", code->value[0]);
    else
        WRITE(self, "  return Complex<%s>{v%d, v%d};\n} };\n", real, code->value[0],
              code->value[1]);
    free(code);
    return BRIM_OK;
}

static void add_factors(writer *self) {
    const chain_problem *p = self->design->p;
    for (int step = 0; step < p->step_count; step++) {
        brim_scalar factor = p->steps[step].factor;
        if (scalar_is_one(factor))
            continue;
        self->factor_words[step] = self->out->word_count;
        add_word(self, word_of_number(p->tensors[chain_tensor_of(p, step)].type, factor.real));
        add_word(self, word_of_number(p->tensors[chain_tensor_of(p, step)].type, factor.imag));
    }
}

static bool is_global(const design *from, const box *own) {
    return !own->is_inner &&
           (own->tensor != CHAIN_ADDEND || (from->p->addend != ADDEND_UNUSED && from->copies == 1));
}

static int64_t class_stride(const box *own, int class) {
    for (int mode = 0; mode < own->rank; mode++)
        if (own->modes[mode].class == class)
            return own->modes[mode].stride;
    return 0;
}

static bool continues(const design *from, const tile_digit *digit, int class) {
    bool does = from->choice.tile[digit->class] == 1 && from->choice.tile[class] == 1 &&
                from->p->classes[digit->class].role == from->p->classes[class].role;
    for (const box *own = from->boxes; does && own < from->boxes + from->box_count; own++)
        does = !is_global(from, own) ||
               class_stride(own, class) == class_stride(own, digit->class) * digit->radix;
    return does;
}

/* Summed classes come first. Then neighbouring tiles share the largest box, or are close in it. */
static int list_tile_digits(const design *from, tile_digit *digits) {
    const box *largest = &from->boxes[CHAIN_RESULT];
    for (const box *own = largest; own < from->boxes + from->box_count; own++)
        if (is_global(from, own) && own->is_cut && own->elements > largest->elements)
            largest = own;
    int order[CHAIN_MAX_CLASSES], cut = 0, count = 0;
    double keys[CHAIN_MAX_CLASSES];
    for (int class = 0; class < from->p->class_count; class ++) {
        if (!class_is_cut(from, class))
            continue;
        keys[class] = (fabs((double)class_stride(largest, class)) + 1) *
                      (from->p->classes[class].role == CLASS_KEPT ? 1e20 : 1);
        int at = cut++;
        for (; at > 0 && keys[order[at - 1]] > keys[class]; at--)
            order[at] = order[at - 1];
        order[at] = class;
    }
    for (int i = 0; i < cut; i++) {
        int64_t parts = ceil_div(from->p->classes[order[i]].extent, from->choice.tile[order[i]]);
        if (count > 0 && continues(from, &digits[count - 1], order[i]))
            digits[count - 1].radix *= parts;
        else
            digits[count++] = (tile_digit){order[i], parts};
    }
    return count;
}

static void write_origin(writer *self, int number) {
    const box *own = &self->design->boxes[number];
    WRITE(self, " %s *const g%d = (%s *)p.data[%d]", global_type(self->design, own), number,
          global_type(self->design, own), own->tensor);
}

/* Defines a macro that finds the origins and the edges of a tile. */
static void write_locate(writer *self) {
    const design *from = self->design;
    tile_digit digits[CHAIN_MAX_CLASSES];
    int count = list_tile_digits(from, digits);
    WRITE(self, "#define LOCATE(number) unsigned rest = number;");
    for (int i = 0; i < count; i++) {
        int class = digits[i].class, tile = from->choice.tile[class];
        WRITE(self, " const unsigned d%d = ", class);
        if (i + 1 < count) {
            fast_divisor by = divisor_of(digits[i].radix);
            WRITE(self, "take_digit(rest, %s, ", add_word(self, by.value).text);
            WRITE(self, "%s);", add_word(self, by.multiplier | (uint64_t)by.shift << 32).text);
        } else {
            WRITE(self, "rest;");
        }
        int64_t last = from->p->classes[class].extent - (digits[i].radix - 1) * tile;
        if (tile == 1)
            continue;
        WRITE(self, " const int left%d = d%d == unsigned(%s)", class, class,
              add_word(self, (uint64_t)digits[i].radix - 1).text);
        WRITE(self, " ? int(%s) : %d;", add_word(self, (uint64_t)last).text, tile);
    }
    for (int number = 0; number < from->box_count; number++) {
        const box *own = &from->boxes[number];
        if (!is_global(from, own) || !own->is_cut)
            continue;
        write_origin(self, number);
        for (const tile_digit *digit = digits; digit < digits + count; digit++) {
            int64_t stride = class_stride(own, digit->class) * from->choice.tile[digit->class];
            if (stride)
                WRITE(self, " + d%d * (long long)%s", digit->class,
                      add_word(self, (uint64_t)stride).text);
        }
        WRITE(self, ";");
    }
    WRITE(self, "\n");
}

static void write_strides(writer *self, int number) {
    const box *own = &self->design->boxes[number];
    double reach = 0;
    for (int mode = 0; mode < own->rank; mode++)
        reach += fabs((double)own->modes[mode].stride) * (own->modes[mode].extent - 1);
    for (int mode = first_outer_mode(self->design, own); mode < own->rank; mode++)
        if (own->modes[mode].extent > 1)
            WRITE(self, " const %s g%d_%d = %s;\n", reach < 0x1p31 ? "int" : "long long", number,
                  mode, add_word(self, (uint64_t)own->modes[mode].stride).text);
    if (!own->is_cut) {
        write_origin(self, number);
        WRITE(self, ";\n");
    }
}

/* `buffer` is 0 or 1. */
static void write_shared_pointers(writer *self, const char *buffer) {
    const design *from = self->design;
    for (const box *own = from->boxes; own < from->boxes + from->box_count; own++)
        if (own->is_shared)
            WRITE(self, " char *const s%d = shared_at<char>(%d + %s * %d);\n",
                  (int)(own - from->boxes), own->offset, buffer,
                  own->is_cut && !own->is_inner ? from->buffer_bytes : 0);
}

static void write_fetch(writer *self, int number) {
    const design *from = self->design;
    const box *own = &from->boxes[number];
    int bytes = box_fetch_bytes(from, own), width = (int)ceil_div(bytes, type_size(own->type));
    int threads = from->choice.threads, rounds = (int)ceil_div(own->elements / width, threads);
    unsigned char modes[PROBLEM_MAX_MODES];
    flat all = {.size = own->elements};
    for (int mode = 0; mode < own->rank; mode++) {
        modes[mode] = (unsigned char)mode;
        if (own->modes[mode].extent > 1)
            all.digits[all.count++] = (struct flat_digit){mode, own->modes[mode].extent, 1};
    }
    WRITE(self, "  _Pragma(\"unroll %d\") for (int r = 0; r < %d; r++) {",
          rounds <= 12 && own->is_cut ? rounds
          : bytes < 4                 ? 12
                                      : 4,
          rounds);
    WRITE(self, " const unsigned e_own = thread * %d, e_step = r * %d, e = e_own + e_step;\n",
          width, threads * width);
    WRITE(self, "   if (e < %d) fetch<%d, %d>(", own->elements, bytes, width);
    for (int in_shared = 1; in_shared >= 0; in_shared--) {
        label_stride strides[PROBLEM_MAX_MODES];
        find_label_strides(from, number, modes, in_shared, strides);
        bool is_separable = offset_is_separable(&all, strides, threads * width);
        open_address(self, number, in_shared);
        write_offset(self, &all, is_separable ? "e_own" : "e", strides);
        if (is_separable)
            write_offset(self, &all, "e_step", strides);
        WRITE(self, "), ");
    }
    WRITE(self, "true");
    for (int i = 0; i < all.count; i++) {
        int class = own->modes[all.digits[i].label].class;
        if (!class_is_cut(from, class))
            continue;
        if (i + 1 == all.count) {
            WRITE(self, " && int(e) < left%d * %d", class, all.size / all.digits[i].radix);
            continue;
        }
        WRITE(self, " && 0");
        write_index(self, &all, "e", all.digits[i].label);
        WRITE(self, " < left%d", class);
    }
    WRITE(self, "); }\n");
}

/* Writes the boxes that are cut as a function of a tile, and the others as a statement. */
static void write_fetches(writer *self, bool cut) {
    const design *from = self->design;
    WRITE(self, cut ? " const auto fetch_tile = [&](unsigned tile, int buffer) "
                      "__attribute__((always_inline)) { LOCATE(tile)\n"
                    : " {\n");
    write_shared_pointers(self, cut ? "buffer" : "0");
    WRITE(self, "  const unsigned thread = own_thread<%d>();\n", from->choice.threads);
    for (int number = 0; number < from->box_count; number++)
        if (box_is_fetched(&from->boxes[number]) && from->boxes[number].is_cut == cut)
            write_fetch(self, number);
    WRITE(self, " };\n");
}

/* A block that accumulates takes a split of one kept tile's summed tiles. */
static void write_range(writer *self) {
    const design *from = self->design;
    if (!from->accumulates) {
        WRITE(self, " const unsigned first = blockIdx.x, step = gridDim.x, end = %s;\n",
              add_word(self, (uint64_t)from->kept_tiles).text);
        return;
    }
    WRITE(self, " const unsigned step = %s,", add_word(self, (uint64_t)from->splits).text);
    WRITE(self, " count = %s, split = blockIdx.x %% step,",
          add_word(self, (uint64_t)from->summed_tiles).text);
    WRITE(self, " first = blockIdx.x / step * count + split, end = first - split + count;\n");
}

static void write_loop(writer *self) {
    const design *from = self->design;
    const char *fetch_next = "  if (tile + step < end) fetch_tile(tile + step, buffer ^ 1);\n";
    WRITE(self, " int buffer = 0;\n _Pragma(\"unroll 1\")");
    WRITE(self, " for (unsigned tile = first; tile < end; tile += step, buffer ^= 1) {\n");
    if (from->prefetch == PREFETCH_NONE || from->last_fetched == from->stage_count - 1)
        WRITE(self, "  __syncthreads();\n");
    if (from->prefetch != PREFETCH_EARLY)
        WRITE(self, "%s",
              from->prefetch == PREFETCH_NONE ? "  fetch_tile(tile, 0);\n" : fetch_next);
    WRITE(self, "  await_fetches<%d>();\n  LOCATE(tile)\n", from->prefetch == PREFETCH_DOUBLE);
    write_shared_pointers(self, "buffer");
    for (int i = 0; i < from->stage_count; i++) {
        write_stage(self, &from->stages[i]);
        if (i + 1 < from->stage_count)
            WRITE(self, "  __syncthreads();\n");
        if (from->prefetch == PREFETCH_EARLY && i == from->last_fetched)
            WRITE(self, "%s", fetch_next);
    }
    WRITE(self, " }\n");
}

/* Returns the elements of one copy. */
static int64_t make_result_dense(design *from) {
    box *result = &from->boxes[CHAIN_RESULT];
    int64_t stride = 1;
    result->type = tensor_of(from, &from->stages[from->stage_count - 1])->type;
    for (box_mode *mode = result->modes; mode < result->modes + result->rank; mode++) {
        mode->stride = stride;
        stride *= from->p->classes[mode->class].extent;
    }
    return stride;
}

static void write_kernel(writer *self) {
    design *from = self->design;
    const char *scalar = type_cuda_name(chain_scalar_type(from->p));
    int64_t copy_stride = from->copies > 1 ? make_result_dense(from) : 0;
    write_locate(self);
    WRITE(self, "__global__ void __launch_bounds__(%d, %d) " CHAIN_ENTRY "(const Parameters p) {\n",
          from->choice.threads, from->resident);
    WRITE(self, " const Word *const w = p.words;\n");
    WRITE(self, " const %s alpha = scalar<%s>(w[%d], w[%d]), beta = scalar<%s>(w[%d], w[%d]);\n",
          scalar, scalar, CHAIN_WORD_ALPHA, CHAIN_WORD_ALPHA + 1, scalar, CHAIN_WORD_BETA,
          CHAIN_WORD_BETA + 1);
    for (int number = 0; number < from->box_count; number++)
        if (is_global(from, &from->boxes[number]))
            write_strides(self, number);
    write_range(self);
    write_fetches(self, false);
    write_fetches(self, true);
    if (from->prefetch != PREFETCH_NONE)
        WRITE(self, " fetch_tile(first, 0);\n commit_fetches();\n");
    for (int i = 0; i < from->stage_count; i++)
        write_stage_start(self, &from->stages[i]);
    write_loop(self);
    if (from->accumulates) {
        WRITE(self, " const long long copy_stride = %s;\n LOCATE(first)\n",
              add_word(self, (uint64_t)copy_stride).text);
        write_stage_end(self, &from->stages[from->stage_count - 1]);
    }
    WRITE(self, "}\n");
}

brim_status chain_source_write(design *from, chain_kernel_source *out) {
    const chain_problem *p = from->p;
    *out = (chain_kernel_source){.pointer_count = CHAIN_FIRST_INPUT + p->input_count,
                                 .word_count = CHAIN_FIXED_WORDS};
    writer self = {.design = from, .out = out};
    brim_status status = BRIM_OK;
    add_factors(&self);
    for (int step = 0; step < p->step_count && status == BRIM_OK; step++)
        if (p->steps[step].operation_count)
            status = write_expression(&self, step);
    write_kernel(&self);
    char *body = NULL;
    CLEAN_UP(status, text_finish(&self.text, &body));
    if (status == BRIM_OK) {
        text whole = {0};
        text_append(&whole, "struct Parameters { char *data[%d]; Word words[%d]; };\n%s",
                    out->pointer_count, out->word_count, body);
        status = text_finish(&whole, &out->text);
    }
    free(body);
    return status;
}
