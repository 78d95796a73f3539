/* Lays boxes out in shared memory, and deals a stage's points to lanes, by counting the bank
 * conflicts of a few sample warps. */
#include "chain/gpu/design.h"

#include "base/integer.h"
#include "contract/gpu/device/parameters.h"
#include "tensor/type.h"

#include <string.h>

enum { BANK_BYTES = 128, SAMPLES = 2, SAMPLE_LANES = SAMPLES * WARP };

static const double PLAIN_COPY_CYCLES = 1000; /* of the path, with a few under way at once */

static const double SUBWORD_PARTIALS =
    2.5; /* what one counts as, if it is written in halves of words */

static const int PADS[] = {4, 2, 1, 8, 3, 6, 5, 7, 12, 16, 24};

/* The stride of each of a stage's labels in a box. */
static void find_strides(const design *self, const box_access *access, int64_t *strides) {
    const box *own = &self->boxes[access->box];
    int labels = step_of(self, &self->stages[access->stage])->label_count;
    memset(strides, 0, (size_t)labels * sizeof *strides);
    for (int mode = 0; mode < own->rank; mode++)
        strides[access->labels[mode]] +=
            own->is_shared ? own->modes[mode].pitch : own->modes[mode].stride;
}

/* Adds a key for each label that has none yet, so that an earlier access decides the order. */
static void add_keys(const design *self, const box_access *access, double rank, double *keys) {
    int64_t strides[PROBLEM_MAX_MODES];
    find_strides(self, access, strides);
    for (int label = 0; label < step_of(self, &self->stages[access->stage])->label_count; label++)
        if (strides[label] && keys[label] == INFINITY)
            keys[label] = rank * (double)abs_i64(strides[label]);
}

static const box_access *largest_read(const design *self, const stage *own, int side) {
    const box_access *largest = NULL;
    for (const box_access *a = self->accesses + own->first_access; (int)a->place <= side; a++)
        if ((int)a->place == side && !access_is_held(self, a) &&
            (!largest || self->boxes[a->box].elements > self->boxes[largest->box].elements))
            largest = a;
    return largest;
}

/* Lanes follow the result in global memory, or else the largest box that is read. */
static int order_labels(const design *self, const stage *own, int *order) {
    double keys[PROBLEM_MAX_MODES];
    int labels = step_of(self, own)->label_count, count = 0;
    for (int label = 0; label < PROBLEM_MAX_MODES; label++)
        keys[label] = INFINITY;
    const box_access *write = &self->accesses[own->end_access - 1];
    const box_access *reads[2] = {largest_read(self, own, LEFT), largest_read(self, own, RIGHT)};
    bool right_first = !reads[LEFT] || (reads[RIGHT] && self->boxes[reads[RIGHT]->box].elements >
                                                            self->boxes[reads[LEFT]->box].elements);
    if (write->box == CHAIN_RESULT && stage_stores(self, own) > 0.1)
        add_keys(self, write, 1, keys);
    for (int i = 0; i < 2; i++)
        if (reads[i ^ right_first])
            add_keys(self, reads[i ^ right_first], i ? 1e20 : 1, keys);
    add_keys(self, write, 1e40, keys);
    for (int label = 0; label < labels; label++) {
        if (label_extent(self, own, label) == 1)
            continue;
        int at = count++;
        for (; at > 0 && keys[order[at - 1]] > keys[label]; at--)
            order[at] = order[at - 1];
        order[at] = label;
    }
    return count;
}

static void append_digit(flat *to, int label, int radix, int scale) {
    if (radix > 1)
        to->digits[to->count++] = (struct flat_digit){label, radix, scale};
    to->size *= radix;
}

/* A thread's registers take the outermost labels, and leave the inner ones to the lanes. */
void stage_arrange(design *self, stage *own) {
    const method *m = &own->method;
    int order[MOST_DIGITS], in_registers[MOST_DIGITS], count = order_labels(self, own, order);
    int width = (int)max_i64(m->width, 1), wanted[] = {m->batch, m->spans[0] / width, m->spans[1]};
    for (int i = count - 1; i >= 0; i--) {
        group in = group_of_label(self, own, order[i]);
        in_registers[i] = label_extent(self, own, order[i]) / (i ? 1 : width);
        if (m->unit == UNIT_FMA && in != GROUP_K)
            wanted[in] /= in_registers[i] =
                (int)greatest_common_divisor(in_registers[i], wanted[in]);
    }
    for (int i = 0; i < GROUP_COUNT; i++) {
        own->flats[i].size = 1;
        own->flats[i].count = 0;
    }
    for (int i = 0; i < count; i++) {
        group in = group_of_label(self, own, order[i]);
        if (m->row_side == RIGHT && (in == GROUP_M || in == GROUP_N))
            in = GROUP_M + GROUP_N - in;
        int inner = i ? 1 : width, rest = label_extent(self, own, order[i]) / in_registers[i];
        append_digit(&own->flats[in], order[i], inner, 1);
        append_digit(&own->flats[in], order[i], in_registers[i], rest);
        append_digit(&own->flats[GROUP_ITEMS], order[i], rest / inner, inner);
    }
}

/* The offsets of a flat's first `count` values. Those past its end repeat the last. */
static void list_offsets(const flat *index, const int64_t *strides, int count, int64_t *offsets) {
    int known = 1;
    offsets[0] = 0;
    for (int i = 0; i < index->count && known < count; i++) {
        const struct flat_digit *digit = &index->digits[i];
        int end = (int)min_i64((int64_t)known * digit->radix, count);
        for (int at = known; at < end; at++)
            offsets[at] = offsets[at - known] + strides[digit->label] * digit->scale;
        known = end;
    }
    for (; known < count; known++)
        offsets[known] = offsets[known - 1];
}

/* The divisions that an offset takes. */
static int count_breaks(const flat *index, const int64_t *strides) {
    int breaks = 0;
    for (const struct flat_digit *d = index->digits + 1; d < index->digits + index->count; d++)
        breaks += strides[d->label] * d->scale != strides[d[-1].label] * d[-1].scale * d[-1].radix;
    return breaks;
}

/* Fills `lanes` with the offsets of the sample warps, and returns the divisions for an address. */
static int sample_lanes(const stage *own, int place, const int64_t *strides, int64_t *lanes) {
    const method *m = &own->method;
    int64_t slow[SAMPLE_LANES], fast[SAMPLE_LANES];
    if (m->unit == UNIT_FMA) {
        int bits = (int)ceil_log2(m->sharers);
        list_offsets(&own->flats[GROUP_ITEMS], strides, SAMPLE_LANES, slow);
        list_offsets(&own->flats[GROUP_K], strides, (int)min_i64(m->sharers, SAMPLE_LANES), fast);
        for (int lane = 0; lane < SAMPLE_LANES; lane++)
            lanes[lane] = slow[lane >> bits] + fast[lane & (m->sharers - 1)];
        return count_breaks(&own->flats[GROUP_ITEMS], strides);
    }
    bool is_spread = m->unit != UNIT_MMA_16_BIT, is_columns = place != SUMS && axis_of(m, place);
    const flat *by_group = &own->flats[is_columns ? GROUP_N : GROUP_M];
    const flat *in_group = &own->flats[place == SUMS ? GROUP_N : GROUP_K];
    list_offsets(by_group, strides, 8 * SAMPLES, slow);
    list_offsets(in_group, strides, 8, fast);
    for (int lane = 0; lane < SAMPLE_LANES; lane++) {
        int g = lane / 4 % 8, first = by_group->size > 8 ? lane / WARP * 8 : 0;
        if (is_columns && is_spread)
            g = g % 2 ? SECOND_COLUMN(g / 2, 8) : g / 2;
        lanes[lane] = slow[first + g] + fast[is_spread ? lane % 4 : lane % 4 * 2];
    }
    return count_breaks(by_group, strides) + (place == SUMS ? count_breaks(in_group, strides) : 0);
}

/* Shared memory serves the lanes that ask for 128 bytes together. */
static int count_wavefronts(const int64_t *lanes, int size, int bytes) {
    int shift = (int)ceil_log2(max_i64(bytes, 4)), banks = BANK_BYTES >> shift, total = 0;
    bool is_uniform = true;
    for (int first = 0; first < WARP; first += banks) {
        int words[WARP][WARP];
        unsigned char counts[WARP] = {0}, most = 1;
        for (int lane = first; lane < first + banks; lane++) {
            int word = (int)(lanes[lane] * size) >> shift, bank = word & (banks - 1), at = 0;
            while (at < counts[bank] && words[bank][at] != word)
                at++;
            words[bank][at] = word;
            if (at == counts[bank] && ++counts[bank] > most)
                most = counts[bank];
            is_uniform &= lanes[lane] == lanes[0];
        }
        total += most;
    }
    return is_uniform ? (total + 1) / 2 : total;
}

/* The largest power of two that divides, in bytes, the start of each of a store's runs. */
static int64_t store_alignment(const design *self, const stage *own, const int64_t *strides) {
    const box *result = &self->boxes[CHAIN_RESULT];
    int64_t multiples = box_run_alignment(self, result), size = type_size(result->type);
    for (int i = 0; i < GROUP_COUNT; i++) {
        const flat *index = &own->flats[i];
        int64_t width = max_i64(own->method.width, 1);
        int64_t run = i == GROUP_ITEMS ? width : own->method.unit != UNIT_FMA || width > 1;
        for (const struct flat_digit *d = index->digits; d < index->digits + index->count; d++) {
            int64_t stride = strides[d->label] * d->scale;
            multiples |= stride == run ? 0 : stride * size;
            run = stride == run ? run * d->radix : 0;
        }
    }
    return lowest_bit(multiples);
}

/* The sectors that one store of a warp touches, and those of them that it does not fill. */
static tally count_sectors(const int64_t *lanes, int size, int width, int64_t shift) {
    int64_t sectors[WARP];
    int count = 0, filled[WARP] = {0}, partials = 0;
    for (int lane = 0; lane < WARP; lane++) {
        int at = 0;
        sectors[count] = (lanes[lane] * size + shift) / SECTOR_BYTES;
        while (sectors[at] != sectors[count])
            at++;
        count += at == count;
        filled[at] += lane == 0 || lanes[lane] != lanes[lane - 1] ? size * width : 0;
    }
    for (int i = 0; i < count; i++)
        partials += filled[i] < SECTOR_BYTES;
    return (tally){.wavefronts = count, .partials = partials};
}

/* The elements that the compiler moves at once: neighbours that one thread has, and are aligned. */
static int vector_width(const stage *own, const box_access *access, const box *in) {
    const method *m = &own->method;
    int width = 16 / type_size(in->type), label = -1;
    for (int mode = 0; mode < in->rank; mode++) {
        const box_mode *each = &in->modes[mode];
        if (each->extent > 1 && each->pitch == 1)
            label = access->labels[mode];
        while (each->extent > 1 && (each->pitch == 1 ? each->extent : each->pitch) % width)
            width /= 2;
    }
    const flat *pairs = &own->flats[access->place == SUMS ? GROUP_N : GROUP_K];
    if (m->unit != UNIT_FMA)
        return m->unit == UNIT_MMA_16_BIT && pairs->count && pairs->digits[0].label == label
                   ? (int)min_i64(width, 2)
                   : 1;
    for (int i = 0; i < own->flats[GROUP_ITEMS].count; i++)
        if (own->flats[GROUP_ITEMS].digits[i].label == label)
            return (int)min_i64(width, own->flats[GROUP_ITEMS].digits[i].scale);
    return label < 0 || m->sharers > 1 ? 1 : width;
}

tally access_measure(const design *self, const box_access *access) {
    const stage *own = &self->stages[access->stage];
    const box *in = &self->boxes[access->box];
    double moves, addresses;
    access_counts(self, access, &moves, &addresses);
    if (moves == 0)
        return (tally){0};
    int64_t strides[PROBLEM_MAX_MODES], lanes[SAMPLE_LANES];
    find_strides(self, access, strides);
    int breaks = sample_lanes(own, access->place, strides, lanes), size = type_size(in->type);
    tally cost = {.instructions = addresses * (2 + 3 * breaks)};
    const method *m = &own->method;
    if (access->place != SUMS && (m->unit != UNIT_FMA || m->sharers > 1)) { /* lanes differ in k */
        double rows =
            m->batch * m->spans[axis_of(m, access->place)] / (m->unit == UNIT_FMA ? 1.0 : 8);
        cost.instructions += 3 * count_breaks(&own->flats[GROUP_K], strides) * moves / rows;
    }
    if (!in->is_shared) {
        int64_t alignment = store_alignment(self, own, strides);
        int width = (int)max_i64(m->width, 1);
        cost.instructions += moves + 2 * moves / width;
        moves /= width;
        for (int i = 0; i < 2 * SAMPLES; i++) {
            tally one =
                count_sectors(lanes + (ptrdiff_t)(i % SAMPLES) * WARP, size, width, i * alignment);
            cost.wavefronts += moves * one.wavefronts / (2 * SAMPLES);
            cost.partials += moves * one.partials / (2 * SAMPLES);
        }
        cost.partials *= size * width < 4 ? SUBWORD_PARTIALS : 1;
        return cost;
    }
    int width = vector_width(own, access, in), wavefronts = 0;
    for (const int64_t *warp = lanes; warp < lanes + SAMPLE_LANES; warp += WARP)
        wavefronts += count_wavefronts(warp, size, size * width);
    cost.instructions += moves / width;
    cost.wavefronts = moves / width * wavefronts / SAMPLES;
    return cost;
}

/* Only the innermost of several modes may be cut within a copy, so that the width does not depend
 * on an outer extent. */
int box_fetch_bytes(const design *self, const box *own) {
    int size = type_size(own->type), mode = 0;
    int64_t run = 1, multiples = self->p->tensors[own->tensor].alignment | 16;
    for (bool is_cut = false; mode < own->rank && !is_cut; mode++) {
        const box_mode *each = &own->modes[mode];
        is_cut = class_is_cut(self, each->class);
        if (each->stride != run || each->pitch != run || (is_cut && (mode > 0 || own->rank == 1)))
            break;
        run *= each->extent;
        multiples |= is_cut ? self->p->classes[each->class].extent * size : 0;
    }
    multiples |= run * size;
    for (; mode < own->rank; mode++)
        multiples |=
            (own->modes[mode].stride | (own->modes[mode].extent > 1 ? own->modes[mode].pitch : 0)) *
            size;
    return (int)lowest_bit(multiples);
}

tally box_fetch_tally(const design *self, const box *own) {
    int bytes = box_fetch_bytes(self, own), breaks = 0;
    int64_t stride = 1, pitch = 1;
    for (const box_mode *mode = own->modes; mode < own->modes + own->rank; mode++) {
        if (mode->extent == 1)
            continue;
        breaks += mode->stride != stride || mode->pitch != pitch;
        stride = mode->stride * mode->extent;
        pitch = (int64_t)mode->pitch * mode->extent;
    }
    double copies = ceil((double)own->elements * type_size(own->type) / bytes / WARP);
    bool waits = bytes < 4 || self->request->device->properties.architecture < 80;
    return (tally){copies * (6 + 3 * fmin(breaks, 4)), .wavefronts = copies * (2 + bytes / 4.0),
                   .path = waits ? copies * WARP / self->choice.threads * PLAIN_COPY_CYCLES : 0};
}

/* `order` has the modes from the innermost, and `pads` the elements added to the pitch of each. */
static void set_pitches(box *own, const int *order, const int *pads) {
    int pitch = 1;
    for (int i = 0; i < own->rank; i++) {
        box_mode *mode = &own->modes[order ? order[i] : i];
        mode->pitch = pitch + (pads ? pads[i] : 0);
        pitch = mode->pitch * mode->extent;
    }
    own->bytes = (int)round_up((int64_t)pitch * type_size(own->type), 16);
}

void design_pack_boxes(design *self) {
    for (int i = 0; i < self->box_count; i++)
        set_pitches(&self->boxes[i], NULL, NULL);
}

static double layout_cost(const design *self, const box *own) {
    tally sum = own->is_cut && !own->is_inner ? box_fetch_tally(self, own) : (tally){0};
    for (const box_access *a = self->accesses; a < self->accesses + self->access_count; a++)
        if (&self->boxes[a->box] == own)
            tally_add(&sum, access_measure(self, a));
    return sum.wavefronts + sum.instructions / 4 + (double)own->bytes / BANK_BYTES;
}

static void arrange_readers(design *self, const box *own) {
    for (const box_access *a = self->accesses; a < self->accesses + self->access_count; a++)
        if (&self->boxes[a->box] == own && a->place != SUMS)
            stage_arrange(self, &self->stages[a->stage]);
}

/* Pads one mode after another, and returns the cost. */
static double choose_pads(design *self, box *own, const int *order, int *pads) {
    memset(pads, 0, (size_t)own->rank * sizeof *pads);
    set_pitches(own, order, pads);
    arrange_readers(self, own);
    double least = layout_cost(self, own), ideal = 0;
    for (const box_access *a = self->accesses; a < self->accesses + self->access_count; a++)
        if (&self->boxes[a->box] == own)
            ideal += access_measure(self, a).wavefronts - access_guess(self, a).wavefronts;
    ideal = least - 0.9 * ideal;
    for (int i = 1; i < own->rank && least > ideal; i++) {
        const box_mode *mode = &own->modes[order[i]];
        int best = 0, pitch = mode->pitch;
        for (int j = 0; j < COUNT_OF(PADS) && mode->extent > 1 && least > ideal; j++) {
            if (2 * PADS[j] > pitch || PADS[j] * type_size(own->type) >= BANK_BYTES)
                continue;
            pads[i] = PADS[j];
            set_pitches(own, order, pads);
            double cost = layout_cost(self, own);
            best = cost < least ? PADS[j] : best;
            least = fmin(least, cost);
        }
        pads[i] = best;
        set_pitches(own, order, pads);
    }
    return least;
}

/* The modes of an inner box in the order of its writer's flats, from group `first`. With
 * `sums_last`, those that its last reader sums go outermost. */
static void order_modes(const design *self, const box *own, group first, bool sums_last,
                        int *order) {
    const stage *writer = &self->stages[own->first];
    const group groups[] = {GROUP_ITEMS, first, GROUP_M + GROUP_N - first, GROUP_BATCH};
    uint64_t late = 0, placed = 0;
    for (const box_access *a = self->accesses; a < self->accesses + self->access_count; a++)
        for (int mode = 0; sums_last && &self->boxes[a->box] == own && mode < own->rank; mode++)
            if (a->stage == own->last &&
                a->labels[mode] >= tensor_of(self, &self->stages[a->stage])->rank)
                late |= UINT64_C(1) << mode;
    int count = 0;
    for (int pass = 0; pass < 2 * COUNT_OF(groups); pass++) {
        const flat *index = &writer->flats[groups[pass % COUNT_OF(groups)]];
        for (int i = 0; i < index->count; i++) {
            int mode = index->digits[i].label;
            if ((placed | (pass < COUNT_OF(groups) ? late : 0)) >> mode & 1)
                continue;
            placed |= UINT64_C(1) << mode;
            order[count++] = mode;
        }
    }
    for (int mode = 0; mode < own->rank; mode++)
        if (!(placed >> mode & 1))
            order[count++] = mode;
}

/* The order that follows the result, for the box that the last stage copies or adds to it. */
static void order_as_result(const design *self, int *order) {
    for (int mode = 0; mode < self->boxes[CHAIN_RESULT].rank; mode++)
        order[mode] = self->accesses[self->access_count - 2].labels[mode];
}

static void lay_out(design *self, box *own) {
    enum { ORDERS = 5 };
    int orders[ORDERS][PROBLEM_MAX_MODES] = {{0}}, pads[ORDERS][PROBLEM_MAX_MODES], best = 0;
    bool is_last = own->tensor == chain_tensor_of(self->p, self->p->step_count - 1);
    double least = INFINITY;
    for (int i = 0; i < (own->is_inner ? ORDERS - !is_last : 1); i++) {
        for (int mode = 0; mode < own->rank; mode++)
            orders[i][mode] = mode;
        if (i == ORDERS - 1)
            order_as_result(self, orders[i]);
        else if (own->is_inner)
            order_modes(self, own, i % 2 ? GROUP_N : GROUP_M, i < 2, orders[i]);
        bool is_new = true;
        for (int j = 0; j < i; j++)
            is_new &= memcmp(orders[i], orders[j], sizeof orders[i]) != 0;
        double cost = is_new ? choose_pads(self, own, orders[i], pads[i]) : INFINITY;
        best = cost < least ? i : best;
        least = fmin(least, cost);
    }
    set_pitches(own, orders[best], pads[best]);
    arrange_readers(self, own);
}

void design_pad_boxes(design *self) {
    for (int i = 0; i < self->stage_count; i++)
        stage_arrange(self, &self->stages[i]);
    for (int inner = 1; inner >= 0; inner--)
        for (box *own = self->boxes; own < self->boxes + self->box_count; own++)
            if (own->is_shared && own->is_inner == inner)
                lay_out(self, own);
}

static bool is_reused(const design *self, const box *own) {
    return own->is_shared && (own->is_inner || (own->is_cut && self->prefetch == PREFETCH_NONE));
}

/* The lowest offset from `floor` that no earlier box takes while this one is live. */
static int first_fit(const design *self, const box *own, int floor) {
    int offset = floor;
    for (const box *other = self->boxes; other < own;) {
        bool collides = is_reused(self, other) && other->first <= own->last &&
                        own->first <= other->last && other->offset < offset + own->bytes &&
                        offset < other->offset + other->bytes;
        offset = collides ? other->offset + other->bytes : offset;
        other = collides ? self->boxes : other + 1;
    }
    return offset;
}

/* First come the boxes that are fetched ahead, once or twice, and then those that stay. */
void design_place_boxes(design *self) {
    box *end = self->boxes + self->box_count;
    int floor = 0;
    for (int cut = 1; cut >= 0; cut--) {
        for (box *own = self->boxes; own < end; own++)
            if (own->is_shared && !is_reused(self, own) && own->is_cut == cut) {
                own->offset = floor;
                floor += own->bytes;
            }
        if (cut)
            floor += self->buffer_bytes = self->prefetch == PREFETCH_DOUBLE ? floor : 0;
    }
    self->shared_bytes = floor;
    for (box *own = self->boxes; own < end; own++)
        if (is_reused(self, own)) {
            own->offset = first_fit(self, own, floor);
            self->shared_bytes = (int)max_i64(self->shared_bytes, own->offset + own->bytes);
        }
}
