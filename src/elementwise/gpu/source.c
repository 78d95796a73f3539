/* In the text, i3 is the index of mode 3, x5 an element of operand 5, and v7 the value of
 * instruction 7. Each is an array if it differs among the repeats. */
#include "elementwise/gpu/source.h"

#include "base/integer.h"
#include "base/memory.h"
#include "contract/long_sum.h"
#include "elementwise/gpu/shared_tiles.h"
#include "tensor/type.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct name {
    char text[32];
} name;

typedef struct writer {
    const elementwise_problem *p;
    const lowered *code;
    const gpu_mapping *mapping;
    pass_kernel_source *out;
    text text;
    bool is_wide;                    /* indices and offsets need 64 bits */
    bool *is_repeated;               /* of each instruction */
    name extents[PROBLEM_MAX_MODES]; /* of those that have lanes or repeats */
    size_t tile_offset[ELEMENTWISE_MAX_OPERANDS];
} writer;

uint64_t word_of_number(brim_type compute, double value) {
    union {
        double wide;
        float narrow;
        uint64_t wide_bits;
        uint32_t narrow_bits;
    } number = {.wide = value};
    if (type_is_double(compute))
        return number.wide_bits;
    number.narrow = (float)value;
    return number.narrow_bits;
}

/* Once the argument is full, further words go into the text. */
static name word(writer *self, uint64_t value) {
    name made;
    if (self->p->operand_count + self->out->word_count == PASS_MOST_PARAMETERS) {
        snprintf(made.text, sizeof made.text, "%#" PRIx64 "ull", value);
    } else {
        snprintf(made.text, sizeof made.text, "w[%d]", self->out->word_count);
        self->out->words[self->out->word_count++] = value;
    }
    return made;
}

/* The three words that take_digit() needs. The multiplier's bits come from a long division. */
static void encode_radix(const writer *self, int64_t radix, uint64_t *words) {
    unsigned shift = ceil_log2(radix);
    uint64_t rest = (UINT64_C(1) << shift) - (uint64_t)radix, multiplier = 0;
    for (int bit = 0; bit < (self->is_wide ? 64 : 32); bit++) {
        bool fits = (rest *= 2) >= (uint64_t)radix;
        multiplier = 2 * multiplier + fits;
        rest -= fits ? (uint64_t)radix : 0;
    }
    words[0] = (uint64_t)radix;
    words[1] = multiplier + 1;
    words[2] = shift;
}

static bool needs_64_bits(const elementwise_problem *p, const gpu_mapping *mapping) {
    double most = (double)max_i64(mapping->kept.count, mapping->summed.count);
    for (int operand = 0; operand < p->operand_count; operand++) {
        double reach = 0;
        for (const elementwise_mode *mode = p->modes; mode < p->modes + p->mode_count; mode++) {
            double stride = fabs((double)mode->stride[operand]);
            reach += stride * (double)mode->extent;
            most = fmax(most, (double)mode->extent);
            if (mode - p->modes == mapping->repeat_mode)
                most = fmax(most, stride * type_size(p->type[operand]));
        }
        most = fmax(most, reach);
    }
    return most > 0x1p31 - 0x1p20; /* a last block may overshoot */
}

static void set_fixed_words(const writer *self) {
    const gpu_mapping *mapping = self->mapping;
    uint64_t *words = self->out->words;
    encode_radix(self, mapping->kept.blocks, words + WORD_KEPT_BLOCKS);
    words[WORD_KEPT_COUNT] = (uint64_t)mapping->kept.count;
    words[WORD_SUMMED_COUNT] = (uint64_t)mapping->summed.count;
    words[WORD_SPLITS] = (uint64_t)mapping->splits;
    words[WORD_SPLIT_STRIDE] = (uint64_t)pass_extent(self->p, false);
    words[WORD_GROUP_TERMS] =
        (uint64_t)sum_group_terms(ceil_div(mapping->summed.blocks, mapping->splits));
    self->out->word_count = FIXED_WORDS;
}

static void write_constants(writer *self) {
    const elementwise_problem *p = self->p;
    const gpu_mapping *mapping = self->mapping;
    unsigned summed_bits = mapping->summed.bits;
    for (int i = 0; i < mapping->summed.digits.count; i++)
        summed_bits |= mapping->lane_bits[mapping->summed.digits.modes[i]];
    const char *integer = self->is_wide ? "long long" : "int";
    text_append(&self->text, "using real = %s;\nusing Index = unsigned %s;\nusing Offset = %s;\n",
                type_is_double(p->compute) ? "double" : "float", integer, integer);
    text_append(&self->text, "#define VALUE %s\n#define SCALAR %s\n#define HAS_SUM %d\n",
                self->code->value[1] == NO_PART ? "real" : "Complex<real>",
                type_is_complex(p->compute) ? "Complex<real>" : "real",
                mapping->summed.digits.count > 0);
    text_append(
        &self->text,
        "constexpr int HAS_ADDEND = %d, REPEATS = %d, REPEAT_IS_KEPT = %d, SUMMED_BITS = %u,"
        " KEPT_FLAT_BITS = %u, SUMMED_FLAT_BITS = %u;\n",
        p->addend != ADDEND_UNUSED, mapping->repeats,
        mapping->repeats > 1 && !mode_is_summed(&p->modes[mapping->repeat_mode]), summed_bits,
        mapping->kept.bits, mapping->summed.bits);
    text_append(&self->text,
                "#define RESIDENT_BLOCKS %d\n#define IS_DOUBLE %d\n#define HAS_TILES %d\n",
                mapping->resident_blocks, type_is_double(p->compute), mapping->shared_bytes > 0);
}

/* A mode with lanes has its repeats close together. Any other has them a radix apart, so that its
 * digit still walks through memory. An index past the extent is clamped, and so is safe to read. */
static void write_index(writer *self, int mode) {
    const gpu_mapping *mapping = self->mapping;
    unsigned bits = mapping->lane_bits[mode];
    int lanes = threads_in(bits);
    if (mode != mapping->repeat_mode && lanes == 1) {
        text_append(&self->text, " const Index i%d = d%d;", mode, mode);
        return;
    }
    name extent = self->extents[mode] = word(self, (uint64_t)self->p->modes[mode].extent);
    if (mode != mapping->repeat_mode) {
        text_append(&self->text,
                    " const Index i%d = d%d * %d + thread_bits<%u>(); inside &= i%d < Index(%s);",
                    mode, mode, lanes, bits, mode, extent.text);
        return;
    }
    text_append(&self->text, " Index i%d[REPEATS]; EACH(REPEATS) { const Index i = ", mode);
    if (lanes == 1)
        text_append(&self->text, "d%d + r * Index(%s);", mode,
                    word(self, (uint64_t)mapping->radix[mode]).text);
    else
        text_append(&self->text, "(d%d * REPEATS + r) * %d + thread_bits<%u>();", mode, lanes,
                    bits);
    text_append(&self->text, " inside_at[r] = i < Index(%s); i%d[r] = min(i, Index(%s) - 1); }",
                extent.text, mode, extent.text);
}

/* Takes a mode's digit from a variable. */
static void write_take_digit(writer *self, const char *from, int mode) {
    uint64_t radix[3];
    encode_radix(self, self->mapping->radix[mode], radix);
    text_append(&self->text, "take_digit(%s", from);
    for (int i = 0; i < COUNT_OF(radix); i++)
        text_append(&self->text, ", %s", word(self, radix[i]).text);
    text_append(&self->text, ");");
}

/* The digit of the diagonal's last mode goes back by the other modes' indices, around its radix. */
static void write_skew(writer *self, int mode) {
    const gpu_mapping *mapping = self->mapping;
    text_append(&self->text, " Index skew = (0");
    for (int i = 0; i + 1 < mapping->diagonal.count; i++)
        text_append(&self->text, " + d%d * %d", mapping->diagonal.modes[i],
                    span_of(mapping, mapping->diagonal.modes[i]));
    text_append(&self->text, ") / %d & Index(w[WORD_SKEWS]); skew = ", span_of(mapping, mode));
    write_take_digit(self, "skew", mode);
    text_append(&self->text, " d%d += (d%d < skew ? Index(%s) : 0) - skew;", mode, mode,
                word(self, (uint64_t)mapping->radix[mode]).text);
}

static void write_indices(writer *self, const char *macro, const flat_index *flat) {
    const mode_order *diagonal = &self->mapping->diagonal;
    text_append(&self->text, "#define %s", macro);
    for (int i = 0; i < flat->digits.count; i++) {
        int mode = flat->digits.modes[i];
        text_append(&self->text, " Index d%d = ", mode);
        if (i + 1 == flat->digits.count)
            text_append(&self->text, "flat;");
        else
            write_take_digit(self, "flat", mode);
        if (diagonal->count && mode == diagonal->modes[diagonal->count - 1])
            write_skew(self, mode);
        write_index(self, mode);
    }
    text_append(&self->text, "\n");
}

/* A complex element that is aligned to its size moves in one instruction. */
static const char *stored_type(const elementwise_problem *p, int operand) {
    brim_type type = p->type[operand];
    if (!type_is_complex(type) || p->alignment[operand] >= type_size(type))
        return type_cuda_name(type);
    return type == BRIM_C64 ? "brim_c64" : "brim_c128";
}

static bool operand_is_repeated(const writer *self, int operand) {
    int mode = self->mapping->repeat_mode;
    return mode >= 0 && self->p->modes[mode].stride[operand];
}

/* Follows an index. A stride of 1 is part of the kernel's structure. */
static void write_stride(writer *self, int64_t stride) {
    if (stride != 0 && stride != 1)
        text_append(&self->text, " * Index(%s)", word(self, (uint64_t)stride).text);
}

/* Writes the pointer to an operand's element, for repeat r. */
static void write_pointer(writer *self, int operand) {
    const elementwise_problem *p = self->p;
    int repeat_mode = self->mapping->repeat_mode;
    bool is_repeated = operand_is_repeated(self, operand);
    text_append(&self->text, "%s((%s *)p.data[%d] + Offset(0", is_repeated ? "moved" : "",
                stored_type(p, operand), operand);
    for (int mode = 0; mode < p->mode_count; mode++) {
        int64_t stride = p->modes[mode].stride[operand];
        if (!stride || mode == repeat_mode)
            continue;
        text_append(&self->text, " + i%d", mode);
        write_stride(self, stride);
    }
    text_append(&self->text, ")");
    if (is_repeated) {
        int64_t bytes = p->modes[repeat_mode].stride[operand] * type_size(p->type[operand]);
        text_append(&self->text, ", i%d[r], %s", repeat_mode, word(self, (uint64_t)bytes).text);
    }
    text_append(&self->text, ")");
}

static name variable(char letter, int number, bool is_repeated) {
    name made;
    snprintf(made.text, sizeof made.text, "%c%d%s", letter, number, is_repeated ? "[r]" : "");
    return made;
}

static name value_of(const writer *self, int number) {
    return variable('v', number, self->is_repeated[number]);
}

/* Starts the statement that gives a variable its value. */
static void declare(writer *self, const char *type, char letter, int number, bool is_repeated) {
    text_append(&self->text, " %s", type);
    if (is_repeated)
        text_append(&self->text, " %c%d[REPEATS]; EACH(REPEATS)", letter, number);
    text_append(&self->text, " %s = ", variable(letter, number, is_repeated).text);
}

static bool find_tile(const writer *self, int operand, shared_tile *tile) {
    return self->mapping->shared_bytes &&
           shared_tile_lay_out(self->p, self->mapping, operand, tile);
}

static void write_place_in_tile(writer *self, int operand, const unsigned *constants,
                                const char *turn) {
    text_append(&self->text, "in_tile<%s", stored_type(self->p, operand));
    for (int i = 0; i < POINT_BITS; i++)
        text_append(&self->text, ",%u", constants[i]);
    text_append(&self->text, ">(%zu, %s)", self->tile_offset[operand], turn);
}

static void write_fetch(writer *self, int operand, const shared_tile *tile) {
    text_append(&self->text, " EACH(%d)", (int)ceil_div(1 << tile->bits, PASS_THREADS));
    if (tile->bits < PASS_THREAD_BITS)
        text_append(&self->text, " if (threadIdx.x < %d)", 1 << tile->bits);
    text_append(&self->text, " fetch(");
    write_place_in_tile(self, operand, tile->by_element, "r");
    text_append(&self->text, ", (%s *)p.data[%d] + Offset(0", stored_type(self->p, operand),
                operand);
    for (int mode = 0; mode < self->p->mode_count; mode++) {
        int64_t stride = self->p->modes[mode].stride[operand];
        if (stride && self->mapping->lane_bits[mode])
            text_append(&self->text, " + tile_index<%d, %d>(d%d, r, %s)",
                        span_of(self->mapping, mode), tile->shift[mode], mode,
                        self->extents[mode].text);
        else if (stride)
            text_append(&self->text, " + i%d", mode);
        write_stride(self, stride);
    }
    text_append(&self->text, "));");
}

static void write_fetches(writer *self) {
    size_t offset = 0;
    text_append(&self->text, "#define FETCH_TILES");
    for (int operand = ELEMENTWISE_FIRST_INPUT; operand < self->p->operand_count; operand++) {
        shared_tile tile;
        if (!find_tile(self, operand, &tile))
            continue;
        self->tile_offset[operand] = offset;
        offset += shared_tile_bytes(self->p, operand, &tile);
        write_fetch(self, operand, &tile);
    }
    text_append(&self->text, "\n");
}

/* All loads come first, so that they are under way together. */
static void write_loads(writer *self) {
    bool is_loaded[ELEMENTWISE_MAX_OPERANDS] = {0};
    for (int i = 0; i < self->code->count; i++) {
        int operand = self->code->instructions[i].operand;
        if (self->code->instructions[i].code != OP_LOAD || is_loaded[operand])
            continue;
        is_loaded[operand] = true;
        declare(self, stored_type(self->p, operand), 'x', operand,
                operand_is_repeated(self, operand));
        shared_tile tile;
        if (find_tile(self, operand, &tile)) {
            write_place_in_tile(self, operand, tile.by_point,
                                operand_is_repeated(self, operand) ? "r" : "0");
        } else {
            text_append(&self->text, "*");
            write_pointer(self, operand);
        }
        text_append(&self->text, ";");
    }
}

const char *opcode_spelling(opcode code) {
    static const char *const SPELLINGS[] = {[OP_COPY] = "+",
                                            [OP_NEGATE] = "-",
                                            [OP_ABS] = "fabs",
                                            [OP_SIGN] = "sign",
                                            [OP_SQRT] = "sqrt",
                                            [OP_EXP] = "exp",
                                            [OP_LOG] = "log",
                                            [OP_ADD] = "+",
                                            [OP_SUBTRACT] = "-",
                                            [OP_MULTIPLY] = "*",
                                            [OP_DIVIDE] = "/",
                                            [OP_MODULUS] = "modulus",
                                            [OP_DIRECTION] = "direction",
                                            [OP_ROOT_REAL] = "root_real",
                                            [OP_ROOT_IMAG] = "root_imag",
                                            [OP_EXP_REAL] = "exp_real",
                                            [OP_EXP_IMAG] = "exp_imag",
                                            [OP_LOG_REAL] = "log_real",
                                            [OP_LOG_IMAG] = "log_imag",
                                            [OP_SMITH_REAL] = "smith_real",
                                            [OP_SMITH_IMAG] = "smith_imag"};
    return SPELLINGS[code];
}

static void write_instruction(writer *self, int number) {
    const instruction *own = &self->code->instructions[number];
    bool is_repeated = own->code == OP_LOAD && operand_is_repeated(self, own->operand);
    for (int i = 0; i < opcode_arity(own->code); i++)
        is_repeated |= self->is_repeated[own->arguments[i]];
    declare(self, "real", 'v', number, self->is_repeated[number] = is_repeated);
    name first = value_of(self, own->arguments[0]), second = value_of(self, own->arguments[1]);
    const char *spelling = opcode_spelling(own->code);
    if (own->code == OP_LOAD)
        text_append(&self->text, "loaded(%s%s);", variable('x', own->operand, is_repeated).text,
                    own->part                                      ? ".imag"
                    : type_is_complex(self->p->type[own->operand]) ? ".real"
                                                                   : "");
    else if (own->code == OP_NUMBER)
        text_append(&self->text, "number(%s);",
                    word(self, word_of_number(self->p->compute, own->number)).text);
    else if (opcode_arity(own->code) == 1)
        text_append(&self->text, "%s(%s);", spelling, first.text);
    else if (opcode_is_complex_part(own->code))
        text_append(&self->text, "%s(%s, %s);", spelling, first.text, second.text);
    else
        text_append(&self->text, "%s %s %s;", first.text, spelling, second.text);
}

static void write_definitions(writer *self) {
    const int *value = self->code->value;
    set_fixed_words(self);
    write_constants(self);
    write_indices(self, "KEPT_INDICES", &self->mapping->kept);
    write_indices(self, "SUMMED_INDICES", &self->mapping->summed);
    write_fetches(self);
    text_append(&self->text, "#define EVALUATE");
    write_loads(self);
    for (int loads = 1; loads >= 0; loads--)
        for (int i = 0; i < self->code->count; i++)
            if ((self->code->instructions[i].code == OP_LOAD) == loads)
                write_instruction(self, i);
    text_append(&self->text, " EACH(REPEATS) value[r] = make_value<Value>(%s, %s);\n",
                value_of(self, value[0]).text, value_of(self, value[value[1] != NO_PART]).text);
    text_append(&self->text, "#define RESULT_AT ");
    write_pointer(self, ELEMENTWISE_RESULT);
    text_append(&self->text, "\n#define ADDEND_AT ");
    if (self->p->addend == ADDEND_APART)
        write_pointer(self, ELEMENTWISE_ADDEND);
    else
        text_append(&self->text, "RESULT_AT");
    text_append(&self->text, "\nconstexpr int OPERAND_COUNT = %d, WORD_COUNT = %d;",
                self->p->operand_count, self->out->word_count);
}

brim_status pass_source_write(const elementwise_problem *p, const lowered *code,
                              const gpu_mapping *mapping, pass_kernel_source *out) {
    *out = (pass_kernel_source){.words = host_calloc(PASS_MOST_PARAMETERS, sizeof *out->words)};
    writer self = {p, code, mapping, out, .is_wide = needs_64_bits(p, mapping)};
    if (!out->words || !(self.is_repeated = host_calloc((size_t)code->count, sizeof(bool))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    write_definitions(&self);
    free(self.is_repeated);
    return text_finish(&self.text, &out->definitions);
}
