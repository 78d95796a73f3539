/* Writes one stage. In the text, i is an item, and z, m, n and k are values of the stage's flats.
 * A thread's own sums are numbered by b, x and y, and its steps in K by j. On the tensor cores, g
 * and t are a lane's group and its place in that, as in ptx.cuh. m_own is the part of m
 * that depends on the thread, and m_step the part that is constant once loops are unrolled. */
#include "chain/gpu/writer.h"

#include "base/integer.h"
#include "tensor/type.h"

enum { MOST_UNROLLED = 1200 }; /* products and loads */

static const char *const VALUES[] = {"z", "m", "n", "k", "i"};
static const char *const OWN_PARTS[] = {"z_own", "m_own", "n_own", "k_own", "i"};
static const char *const STEPS[] = {"b", "m_step", "n_step", "k_step", "0"};

static int number_of(const writer *self, const stage *own) {
    return (int)(own - self->design->stages);
}

/* A thread's rows or columns of sums. */
static int own_span(const method *m, int axis) {
    return m->spans[axis] / (m->unit == UNIT_FMA ? 1 : axis ? 4 : 8);
}

/* The rows or columns that a thread reads, and the terms that it has of each. */
static int read_span(const method *m, int axis) {
    return m->spans[axis] / (m->unit == UNIT_FMA ? 1 : 8);
}

static int own_terms(const method *m) {
    return m->unit == UNIT_FMA ? 1 : m->depth / 4;
}

static bool is_wide(const writer *self, const stage *own) {
    return own->method.unit == UNIT_MMA_F64 || type_is_double(tensor_of(self->design, own)->type);
}

static const char *side_type(const writer *self, const stage *own, int side) {
    if (own->method.unit == UNIT_MMA_16_BIT)
        return type_cuda_name(own->side_types[side] == BRIM_F16 ? BRIM_F16 : BRIM_BF16);
    return type_cuda_name(value_type(type_is_complex(own->side_types[side]), is_wide(self, own)));
}

static const char *sum_type(const stage *own, bool is_double) {
    return type_cuda_name(value_type(stage_is_complex(own), is_double));
}

static void write_address(writer *self, const box_access *access) {
    const design *from = self->design;
    const stage *own = &from->stages[access->stage];
    bool in_shared = from->boxes[access->box].is_shared && !access_is_held(from, access);
    label_stride strides[PROBLEM_MAX_MODES];
    find_label_strides(from, access->box, access->labels, in_shared, strides);
    const method *m = &own->method;
    int terms = m->unit == UNIT_FMA || m->sharers > 1 ? m->sharers * m->depth : m->depth / 2;
    const int windows[] = {1, m->spans[0], m->spans[1], terms, 1};
    bool has_step[GROUP_COUNT];
    open_address(self, access->box, in_shared);
    for (int i = GROUP_COUNT - 1; i >= 0; i--) {
        has_step[i] = offset_is_separable(&own->flats[i], strides, windows[i]) ||
                      (m->unit == UNIT_FMA && i != GROUP_K);
        write_offset(self, &own->flats[i], has_step[i] ? OWN_PARTS[i] : VALUES[i], strides);
    }
    for (int i = 0; i < GROUP_ITEMS; i++)
        if (has_step[i])
            write_offset(self, &own->flats[i], STEPS[i], strides);
    WRITE(self, ")");
}

/* Appends " && " and a condition for each label from `first` to `end` that a tile may overshoot. */
static void write_inside(writer *self, const stage *own, int first, int end) {
    const design *from = self->design;
    for (int label = first; label < end; label++) {
        int class = step_of(from, own)->classes[label];
        if (!class_is_cut(from, class) || label_extent(from, own, label) == 1)
            continue;
        WRITE(self, " && 0");
        for (int i = 0; i < GROUP_COUNT; i++)
            write_index(self, &own->flats[i], VALUES[i], label);
        WRITE(self, " < left%d", class);
    }
}

/* These follow add_operand() and add_operands() in stages.c, and take their accesses from *next. */
static void write_step(writer *self, int step, const box_access **next);

static void write_factor(writer *self, int step) {
    const chain_problem *p = self->design->p;
    int word = self->factor_words[step];
    if (word)
        WRITE(self, "scaled(scalar<%s>(w[%d], w[%d]), ",
              type_cuda_name(p->tensors[chain_tensor_of(p, step)].type), word, word + 1);
    else
        WRITE(self, "(");
}

static void write_operand(writer *self, const chain_operand *read, bool is_double,
                          const box_access **next) {
    const chain_problem *p = self->design->p;
    int step = chain_step_of(p, read->tensor);
    WRITE(self, "%s(to<%s>(", read->conjugate ? "conjugate_if" : "",
          type_cuda_name(value_type(type_is_complex(p->tensors[read->tensor].type), is_double)));
    if (step >= 0 && self->design->is_joined[step]) {
        write_factor(self, step);
        write_step(self, step, next);
        WRITE(self, ")");
    } else {
        WRITE(self, "*");
        write_address(self, (*next)++);
    }
    WRITE(self, read->conjugate ? "), true)" : "))");
}

static void write_step(writer *self, int step, const box_access **next) {
    const chain_problem *p = self->design->p;
    const chain_step *own = &p->steps[step];
    const chain_operand *reads = &p->operands[own->first_operand];
    brim_type type = p->tensors[chain_tensor_of(p, step)].type;
    bool is_product = !own->operation_count && own->operand_count == 2, is_complex = false;
    WRITE(self, "to<%s>(", type_cuda_name(type));
    if (own->operation_count)
        WRITE(self, "Step%d::of(w%s", step, own->operand_count ? ", " : "");
    else
        WRITE(self, is_product ? "multiply_add(" : "(");
    for (int i = 0; i < own->operand_count; i++) {
        WRITE(self, "%s", i ? ", " : "");
        write_operand(self, &reads[i], type_is_double(type), next);
        is_complex |= type_is_complex(p->tensors[reads[i].tensor].type);
    }
    if (is_product)
        WRITE(self, ", empty_sum<%s>()",
              type_cuda_name(value_type(is_complex, type_is_double(type))));
    WRITE(self, "))");
}

static void write_side(writer *self, const stage *own, int side) {
    const design *from = self->design;
    const box_access *next = &from->accesses[own->first_access];
    while ((int)next->place < side)
        next++;
    if (own->is_copy) {
        WRITE(self, "*");
        write_address(self, next);
    } else if (own->side_count == 1) {
        write_step(self, own->step, &next);
    } else {
        const chain_operand *read = &from->p->operands[step_of(from, own)->first_operand + side];
        if (own->method.unit == UNIT_MMA_16_BIT && type_is_16_bit(own->side_types[side])) {
            WRITE(self, "*");
            write_address(self, next);
        } else {
            write_operand(self, read, type_is_double(tensor_of(from, own)->type), &next);
        }
    }
}

/* Defines m or n. */
static void write_position(writer *self, const stage *own, int axis, bool of_sums) {
    static const char *const PARTS[][2] = {{"g", "8 * x"},
                                           {"g", "8 * y"},
                                           {"2 * t", "y / 2 * 8 + y % 2"},
                                           {"spread_column(g / 2, g % 2)", "8 * y"},
                                           {"spread_column(t, y % 2)", "y / 2 * 8"}};
    const method *m = &own->method;
    const char *const *parts = PARTS[axis ? 1 + of_sums + 2 * (m->unit != UNIT_MMA_16_BIT) : 0];
    char name = "mn"[axis];
    if (m->unit == UNIT_FMA)
        WRITE(self, " const unsigned %c_own = 0, %c_step = %c,", name, name, "xy"[axis]);
    else
        WRITE(self, " const unsigned %c_own = %c_block * %d + %s, %c_step = %s,", name, name,
              m->spans[axis], parts[0], name, parts[1]);
    WRITE(self, " %c = %c_own + %c_step;", name, name, name);
}

/* On the tensor cores, the last block may overshoot. */
static void write_in_range(writer *self, const stage *own, int axis) {
    int size = own->flats[GROUP_M + axis].size;
    if (own->method.unit != UNIT_FMA && size < own->method.blocks[axis] * own->method.spans[axis])
        WRITE(self, " && %c < %d", "mn"[axis], size);
}

/* A term past the end of K is 0 on both sides, so that it never meets an infinity. */
static void write_reads(writer *self, const stage *own, int side, const char *into) {
    const method *m = &own->method;
    int axis = axis_of(m, side), terms = own->flats[GROUP_K].size;
    const char *type = side_type(self, own, side);
    bool is_spread = m->unit != UNIT_MMA_16_BIT;
    bool rounds = m->unit == UNIT_MMA_TF32 && own->side_types[side] == BRIM_F32;
    WRITE(self, "   EACH(%c, %d) EACH(e, %d) {", "xy"[axis], read_span(m, axis), own_terms(m));
    write_position(self, own, axis, false);
    WRITE(self,
          "\n    const unsigned k_own = sharer * %d + %s, k_step = j * %d + %s, k = k_own + "
          "k_step;\n",
          m->depth,
          m->unit == UNIT_FMA ? "0"
          : is_spread         ? "t"
                              : "2 * t",
          m->sharers * m->depth, is_spread ? "4 * e" : "e / 2 * 8 + e % 2");
    WRITE(self, "    %s[%c][e] = true", into, "xy"[axis]);
    write_in_range(self, own, axis);
    if (terms < m->k_steps * m->sharers * m->depth)
        WRITE(self, " && k < %d", terms);
    write_inside(self, own, tensor_of(self->design, own)->rank,
                 step_of(self->design, own)->label_count);
    WRITE(self, " ? %s(to<%s>(", rounds ? "ptx_round_to_tf32" : "", type);
    write_side(self, own, side);
    WRITE(self, ")) : %s{}; }\n", type);
}

/* Opens two scopes, in the second of which the thread has an item. A thread that must take part in
 * a shuffle has the last item again, but is not `live`. */
static void open_item(writer *self, const stage *own, int rounds, bool unrolls) {
    const method *m = &own->method;
    const choice *chosen = &self->design->choice;
    int lanes = method_lanes(m), slots = chosen->threads / lanes / m->sharers;
    WRITE(self, " { const unsigned thread = own_thread<%d>(), sharer = thread / %d %% %d;\n",
          chosen->threads, lanes, m->sharers);
    WRITE(self, " _Pragma(\"unroll%s\") for (int r = 0; r < %d; r++) {\n", unrolls ? "" : " 1",
          rounds);
    WRITE(self, "  const unsigned first_slot = thread / %d, slot = first_slot + r * %d;",
          lanes * m->sharers, slots);
    WRITE(self, " const bool live = %d || slot < %d;\n", m->items % slots == 0, m->items);
    if (m->unit == UNIT_FMA && m->sharers > 1)
        WRITE(self, "  const unsigned i = min(slot, %du);\n", m->items - 1);
    else
        WRITE(self, "  const unsigned i = slot; if (!live) continue;\n");
    if (m->unit == UNIT_FMA)
        return;
    int fast = m->held != 0;
    const flat item = {m->items,
                       3,
                       {{fast, m->blocks[fast], 1},
                        {!fast, m->blocks[!fast], 1},
                        {2, own->flats[GROUP_BATCH].size, 1}}};
    WRITE(self, "  const unsigned g = thread / 4 %% 8, t = thread %% 4");
    for (const struct flat_digit *digit = item.digits; digit < item.digits + item.count; digit++) {
        bool is_fixed = digit == item.digits && slots % digit->radix == 0;
        WRITE(self, ", %c_block = 0", "mnz"[digit->label]);
        if (digit->radix > 1)
            write_index(self, &item, is_fixed ? "first_slot" : "i", digit->label);
    }
    WRITE(self, ";\n");
}

static void open_batch(writer *self, const method *m) {
    WRITE(self, "  EACH(b, %d) { const unsigned z_own = %s, z = z_own + b;\n", m->batch,
          m->unit == UNIT_FMA ? "0" : "z_block");
}

/* Opens a scope for each of a thread's sums, and writes the start of a statement for those that
 * count. */
static void open_sums(writer *self, const stage *own, bool is_global) {
    const method *m = &own->method;
    open_batch(self, m);
    WRITE(self, "   EACH(x, %d) EACH(y, %d) {", own_span(m, 0), own_span(m, 1));
    write_position(self, own, 0, true);
    write_position(self, own, 1, true);
    WRITE(self, "\n    if (live");
    if (m->unit == UNIT_FMA)
        WRITE(self, " && sharer %% %d == 0", WARP);
    write_in_range(self, own, 0);
    write_in_range(self, own, 1);
    if (is_global)
        write_inside(self, own, 0, tensor_of(self->design, own)->rank);
    WRITE(self, ") ");
}

static void write_each_sum(writer *self, const method *m) {
    WRITE(self, "  EACH(b, %d) EACH(x, %d) EACH(y, %d) ", m->batch, own_span(m, 0), own_span(m, 1));
}

static void declare_sums(writer *self, const method *m, const char *type, const char *name) {
    WRITE(self, "  %s %s[%d][%d][%d];\n", type, name, m->batch, own_span(m, 0), own_span(m, 1));
}

/* All of the addend is read before the result is written, since it may be the result. */
static void write_result(writer *self, const stage *own) {
    const design *from = self->design;
    const method *m = &own->method;
    const char *type = type_cuda_name(chain_scalar_type(from->p));
    bool is_whole = from->copies == 1;
    declare_sums(self, m, type, "out");
    write_each_sum(self, m);
    WRITE(self, "out[b][x][y] = %sto<%s>(v[b][x][y]));\n", is_whole ? "scaled(alpha, " : "(", type);
    if (is_whole && from->p->addend != ADDEND_UNUSED) {
        WRITE(self, "  if (real_part(beta) != 0 || imag_part(beta) != 0)");
        open_sums(self, own, true);
        WRITE(self, "out[b][x][y] = scale_add(beta, to<%s>(*", type);
        write_address(self, &from->accesses[own->end_access]);
        WRITE(self, "), out[b][x][y]); } }\n");
    }
    open_sums(self, own, true);
    WRITE(self, "if (x %% %d == 0) put<%d>(", (int)max_i64(m->width, 1), (int)max_i64(m->width, 1));
    write_address(self, &from->accesses[own->end_access - 1]);
    if (!is_whole)
        WRITE(self, " + (split * %d + sharer / %d) * copy_stride",
              (int)(from->copies / from->splits), WARP / method_lanes(m));
    WRITE(self, ", &out[b][x][y]); } }\n");
}

static void write_stores(writer *self, const stage *own, const char *sums) {
    const design *from = self->design;
    const method *m = &own->method;
    const box_access *write = &from->accesses[own->end_access - 1];
    const char *type = type_cuda_name(tensor_of(from, own)->type);
    declare_sums(self, m, type, "v");
    write_each_sum(self, m);
    WRITE(self, "v[b][x][y] = ");
    if (own->is_copy)
        WRITE(self, "(");
    else
        write_factor(self, own->step);
    WRITE(self, "to<%s>(sum_of_lanes<%d>(%s[b][x][y])));\n", type,
          m->unit == UNIT_FMA ? (int)min_i64(m->sharers, WARP) : 1, sums);
    if (own->has_addend) {
        open_sums(self, own, false);
        WRITE(self, "v[b][x][y] = v[b][x][y] + *");
        write_address(self, write - 1);
        WRITE(self, "; } }\n");
    }
    if (write->box == CHAIN_RESULT) {
        write_result(self, own);
        return;
    }
    open_sums(self, own, false);
    WRITE(self, "*");
    write_address(self, write);
    WRITE(self, " = v[b][x][y]; } }\n");
}

static void write_sums(writer *self, const stage *own, const char *sums) {
    const method *m = &own->method;
    int reads = m->batch * (read_span(m, 0) + read_span(m, 1)) * own_terms(m);
    int products = m->batch * own_span(m, 0) * own_span(m, 1) * (stage_is_complex(own) ? 4 : 1);
    int each = products + reads * (1 + (int)(own->side_work[LEFT] + own->side_work[RIGHT]));
    int unrolled = (int)max_i64(min_i64(MOST_UNROLLED / 4 / each, 8), 1);
    if (m->held >= 0 || m->k_steps <= min_i64(MOST_UNROLLED / each, 32))
        unrolled = m->k_steps;
    WRITE(self, "  _Pragma(\"unroll %d\") for (int j = 0; j < %d; j++)", unrolled, m->k_steps);
    open_batch(self, m);
    for (int side = 0; side < own->side_count; side++) {
        int axis = axis_of(m, side);
        const char *name = axis ? "columns" : "rows";
        if (m->held == axis) {
            WRITE(self, "   auto &%s = held%d[j];\n", name, number_of(self, own));
            continue;
        }
        WRITE(self, "   %s %s[%d][%d];\n", side_type(self, own, side), name, read_span(m, axis),
              own_terms(m));
        write_reads(self, own, side, name);
    }
    if (own->side_count == 1)
        WRITE(self, "   EACH(x, %d) %s[b][x][0] = %s[b][x][0] + rows[x][0];", m->spans[0], sums,
              sums);
    else if (m->unit == UNIT_MMA_F64)
        WRITE(self, "   add_f64_products(%s[b], rows, columns, j * %d + 4 >= %d);", sums,
              m->sharers * m->depth, own->flats[GROUP_K].size);
    else
        WRITE(self, "   add_%sproducts(%s[b], rows, columns);",
              m->unit == UNIT_FMA        ? ""
              : m->unit == UNIT_MMA_TF32 ? "tf32_"
                                         : "16_bit_",
              sums);
    WRITE(self, " }\n");
}

void write_stage_start(writer *self, const stage *own) {
    const method *m = &own->method;
    if (stage_accumulates(self->design, own)) {
        const char *type = sum_type(own, totals_are_double(m));
        WRITE(self, " %s totals[%d][%d][%d][%d];\n EACH(r, %d)", type, m->rounds, m->batch,
              own_span(m, 0), own_span(m, 1), m->rounds);
        write_each_sum(self, m);
        WRITE(self, "totals[r][b][x][y] = empty_sum<%s>();\n", type);
    }
    if (m->held < 0)
        return;
    int side = m->held ^ m->row_side;
    WRITE(self, " %s held%d[%d][%d][%d] = {};\n", side_type(self, own, side), number_of(self, own),
          m->k_steps, read_span(m, m->held), own_terms(m));
    open_item(self, own, 1, true);
    WRITE(self, "  EACH(j, %d) { auto &terms = held%d[j];\n", m->k_steps, number_of(self, own));
    write_reads(self, own, side, "terms");
    WRITE(self, " } } }\n");
}

void write_stage(writer *self, const stage *own) {
    const method *m = &own->method;
    bool accumulates = stage_accumulates(self->design, own);
    int work = m->k_steps * m->batch * own_span(m, 0) * own_span(m, 1);
    open_item(self, own, m->rounds, accumulates || m->rounds * work <= 64);
    if (accumulates && is_wide(self, own)) {
        write_sums(self, own, "totals[r]");
        WRITE(self, " } }\n");
        return;
    }
    const char *type = sum_type(own, is_wide(self, own));
    declare_sums(self, m, type, "sums");
    write_each_sum(self, m);
    WRITE(self, "sums[b][x][y] = %s<%s>(%s);\n", m->unit == UNIT_FMA ? "empty_sum" : "to", type,
          m->unit == UNIT_FMA ? "" : "0");
    write_sums(self, own, "sums");
    if (accumulates) {
        write_each_sum(self, m);
        WRITE(self, "totals[r][b][x][y] = totals[r][b][x][y] + to<%s>(sums[b][x][y]);\n",
              sum_type(own, totals_are_double(m)));
    } else {
        write_stores(self, own, "sums");
    }
    WRITE(self, " } }\n");
}

void write_stage_end(writer *self, const stage *own) {
    open_item(self, own, own->method.rounds, true);
    write_stores(self, own, "totals[r]");
    WRITE(self, " } }\n");
}
