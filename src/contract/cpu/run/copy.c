/* A block is copied in runs where both sides are contiguous along the same axis, by transposing in
 * registers where they are contiguous along different ones, and else element by element. */
#include "contract/cpu/run/copy.h"

#include <math.h>
#include <string.h>

enum { LARGEST_UNIT = 16, SHORTEST_CONVERTED_RUN = 5, FEWEST_REPEATS = 8, START_CYCLES = 300 };

/* How a copy is done. A set of axes is a bit mask of their positions in the loop nest. */
typedef struct copy_route {
    copy_method method;
    int64_t run;             /* elements that are contiguous on both sides: they move as a unit */
    uint64_t rest;           /* the axes outside that run */
    uint64_t chain[2];       /* for a transpose, the axes that make a run on each side */
    int64_t chain_length[2]; /* in units */
    interleaving interleaved;
    double cycles;
} copy_route;

/* Lengthens one side's chain by an axis of `route->rest`, if one continues it. */
static bool grow_chain(const loop_nest *shape, copy_route *route, int side, int64_t unit) {
    int64_t length = route->chain_length[side];
    if (length > COPY_LIST_LIMIT / 2)
        return false;
    for (int i = 0; i < shape->count; i++) {
        uint64_t bit = UINT64_C(1) << i;
        if (route->rest & bit && shape->axes[i].stride[side] == length * unit) {
            route->rest &= ~bit;
            route->chain[side] |= bit;
            route->chain_length[side] *= shape->axes[i].extent;
            return true;
        }
    }
    return false;
}

/* A vector holds `side` units. Each square loads all its rows, though AVX-512 has bands of half the
 * height, and stores only the columns that exist. Narrow rows need fewer shuffles. */
static double transpose_cycles(const instruction_set *isa, int64_t side, int64_t rows,
                               int64_t columns) {
    int64_t across = ceil_div(columns, side), down = ceil_div(rows, side);
    int64_t loaded_rows = round_up(rows, isa->vector_bytes == 64 && side >= 8 ? side / 2 : side);
    double each_load = side >= 8 && columns <= side / 2 ? 2 : 3;
    return each_load * (double)(loaded_rows * across) +
           (double)((3 * columns + 4 * across) * down) + 20;
}

static copy_route transposed_route(const copy_request *request, copy_route route, double units) {
    const int64_t unit[2] = {route.run * type_size(request->types.from),
                             route.run * type_size(request->types.to)};
    int64_t *length = route.chain_length;
    route.method = COPY_TRANSPOSED;
    length[SIDE_FROM] = length[SIDE_TO] = 1;
    for (bool grew = true; grew;) {
        int shorter = length[SIDE_FROM] < length[SIDE_TO] ? SIDE_FROM : SIDE_TO;
        grew = grow_chain(&request->shape, &route, shorter, unit[shorter]) ||
               grow_chain(&request->shape, &route, !shorter, unit[!shorter]);
    }
    int64_t side = request->isa->vector_bytes / max_i64(unit[SIDE_FROM], 4);
    route.cycles = units *
                   transpose_cycles(request->isa, side, length[SIDE_TO], length[SIDE_FROM]) /
                   (double)(length[SIDE_FROM] * length[SIDE_TO]);
    return route;
}

/* Turns a transpose of two axes into an interleaving, if one side is a dense array of short records
 * and that is faster. */
static void try_interleaving(const copy_request *request, copy_route *route, double units) {
    if (!request->isa->moves->interleave || __builtin_popcountll(route->chain[SIDE_FROM]) != 1 ||
        __builtin_popcountll(route->chain[SIDE_TO]) != 1)
        return;
    int dense = route->chain_length[SIDE_FROM] < route->chain_length[SIDE_TO] ? SIDE_FROM : SIDE_TO;
    const axis *fields = &request->shape.axes[__builtin_ctzll(route->chain[dense])];
    const axis *records = &request->shape.axes[__builtin_ctzll(route->chain[!dense])];
    int unit = (int)fields->stride[dense], side = request->isa->vector_bytes / unit;
    if (fields->extent > MOST_FIELDS || records->stride[dense] != fields->extent * unit ||
        unit < 4 || conversion_changes(&request->types))
        return;
    double count = (double)fields->extent, length = (double)records->extent;
    double cycles =
        units * ((count + 2) / side + (40 + 5 * count * fmod(length, side)) / (count * length));
    if (cycles < route->cycles) {
        route->method = COPY_INTERLEAVED;
        route->cycles = cycles;
        route->interleaved = (interleaving){records->extent, fields->stride[!dense],
                                            (int)fields->extent, unit, dense == SIDE_FROM};
        route->chain[SIDE_FROM] = route->chain[SIDE_TO] = 0;
    }
}

static copy_route choose_route(const copy_request *request) {
    const loop_nest *shape = &request->shape;
    int from_size = type_size(request->types.from), to_size = type_size(request->types.to);
    bool converts = conversion_changes(&request->types);
    bool in_lanes = conversion_is_in_lanes(&request->types);
    copy_route route = {.method = COPY_UNITS, .run = 1, .rest = (UINT64_C(1) << shape->count) - 1};
    if (shape->count > 0 && shape->axes[0].stride[SIDE_FROM] == from_size &&
        shape->axes[0].stride[SIDE_TO] == to_size &&
        (in_lanes || shape->axes[0].extent >= SHORTEST_CONVERTED_RUN)) {
        route.run = shape->axes[0].extent;
        route.rest--;
    }
    int64_t unit = route.run * from_size;
    double units = (double)loop_nest_points(shape) / (double)route.run;
    if (converts ? route.run > 1 : unit > LARGEST_UNIT || unit & (unit - 1)) {
        int64_t vectors = ceil_div(route.run * max_i64(max_i64(from_size, to_size), 4),
                                   request->isa->vector_bytes);
        route.method = COPY_RUNS;
        route.cycles = units * ((!in_lanes     ? 30
                                 : vectors > 4 ? 4
                                 : vectors > 1 ? 2
                                               : 0) +
                                3 * (double)vectors);
        return route;
    }
    route.cycles = units * (converts ? 4 : 1.8);
    if (!in_lanes || unit >= request->isa->vector_bytes)
        return route;
    copy_route transposed = transposed_route(request, route, units);
    try_interleaving(request, &transposed, units);
    return transposed.cycles < route.cycles ? transposed : route;
}

/* Two phases may pay if a single one would convert element by element. */
static bool may_split(const copy_request *request, const copy_route *route) {
    return request->types.from != request->types.to && request->converted_side != ONE_PHASE &&
           (!conversion_is_in_lanes(&request->types) || route->method == COPY_UNITS ||
            route->run == 2);
}

static void sort_axes(loop_nest *shape, int side) {
    for (int i = 1; i < shape->count; i++) {
        axis next = shape->axes[i];
        int at = i;
        for (; at > 0 && abs_i64(shape->axes[at - 1].stride[side]) > abs_i64(next.stride[side]);
             at--)
            shape->axes[at] = shape->axes[at - 1];
        shape->axes[at] = next;
    }
}

/* Separates the conversion from the change of layout. */
static void split_request(const copy_request *request, copy_request phases[2]) {
    int own = request->converted_side;
    brim_type middle = own == SIDE_FROM ? request->types.to : request->types.from;
    loop_nest all;
    all.count = request->shape.count;
    memcpy(all.axes, request->shape.axes, (size_t)all.count * sizeof *all.axes);
    sort_axes(&all, own);
    /* stride[2] is that of the dense array between the phases. */
    int64_t bytes = type_size(middle);
    for (int i = 0; i < all.count; i++) {
        all.axes[i].stride[2] = bytes;
        bytes *= all.axes[i].extent;
    }
    for (int i = 0; i < 2; i++) {
        copy_request *phase = &phases[i];
        int from = i == 0 ? SIDE_FROM : 2, to = i == 0 ? 2 : SIDE_TO;
        phase->isa = request->isa;
        phase->types.from = i == 0 ? request->types.from : middle;
        phase->types.to = i == 0 ? middle : request->types.to;
        phase->types.conjugate = request->types.conjugate && i == own;
        phase->shape.count = 0;
        sort_axes(&all, to);
        for (const axis *next = all.axes; next < all.axes + all.count; next++)
            loop_nest_append(&phase->shape,
                             (axis){next->extent, {next->stride[from], next->stride[to]}});
    }
}

/* Returns how many phases the copy takes. If it is two, they are described in `phases`. */
static int choose_phases(const copy_request *request, copy_request phases[2],
                         copy_route routes[2]) {
    copy_route direct = routes[0] = choose_route(request);
    if (!may_split(request, &direct))
        return 1;
    split_request(request, phases);
    for (int i = 0; i < 2; i++)
        routes[i] = choose_route(&phases[i]);
    if (START_CYCLES + routes[0].cycles + routes[1].cycles < direct.cycles)
        return 2;
    routes[0] = direct;
    return 1;
}

double copy_cycles(const copy_request *request, const blocking_weights *weights) {
    copy_request phases[2];
    copy_route routes[2];
    double cycles = 0;
    for (int i = choose_phases(request, phases, routes) - 1; i >= 0; i--) {
        double factor = routes[i].method == COPY_RUNS    ? weights->copy_by_runs
                        : routes[i].method == COPY_UNITS ? weights->copy_by_units
                                                         : weights->copy_by_transposes;
        cycles += weights->copy_start + factor * routes[i].cycles;
    }
    return cycles;
}

static void start_list(repeating_list *list) {
    list->count = list->total = 1;
    for (int side = SIDE_FROM; side <= SIDE_TO; side++)
        list->shift[side] = list->offset[side][0] = 0;
}

/* Adds an outer axis to the list. False if the list is full. */
static bool list_axis(repeating_list *list, axis next) {
    if (list->count < list->total || list->count > COPY_LIST_LIMIT / 2)
        return false;
    int64_t most = COPY_LIST_LIMIT / list->count;
    list->total *= next.extent;
    if (next.extent > most)
        next.extent = most > 16 ? most / 16 * 16 : most;
    for (int side = SIDE_FROM; side <= SIDE_TO; side++) {
        loop_nest_extend_offsets(&next, 1, side, list->offset[side], list->count);
        list->shift[side] = next.extent * next.stride[side];
    }
    list->count *= next.extent;
    return true;
}

static move_list list_round(const repeating_list *list, int64_t round) {
    return (move_list){min_i64(list->count, list->total - round * list->count),
                       list->offset[SIDE_FROM], list->offset[SIDE_TO]};
}

static void list_chain(repeating_list *list, const loop_nest *shape, uint64_t chain, int side) {
    while (chain) {
        int first = __builtin_ctzll(chain);
        for (int i = first + 1; i < shape->count; i++)
            if (chain >> i & 1 && shape->axes[i].stride[side] < shape->axes[first].stride[side])
                first = i;
        list_axis(list, shape->axes[first]);
        chain &= ~(UINT64_C(1) << first);
    }
}

static inline void move_sized(const char *from, char *to, move_list list, size_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < list.count; i++)
        memcpy(to + list.to[i], from + list.from[i], size);
}

static void move_units(const char *from, char *to, move_list list, int64_t unit) {
    if (unit == 2)
        move_sized(from, to, list, 2);
    else if (unit == 4)
        move_sized(from, to, list, 4);
    else if (unit == 8)
        move_sized(from, to, list, 8);
    else
        move_sized(from, to, list, LARGEST_UNIT);
}

/* Gathers the elements, converts them side by side, and scatters them. */
static void convert_units(const copy_phase *self, const char *from, char *to, move_list list,
                          background_io *background) {
    _Alignas(CACHE_LINE) char before[COPY_LIST_LIMIT * LARGEST_UNIT],
        after[COPY_LIST_LIMIT * LARGEST_UNIT];
    int64_t dense[COPY_LIST_LIMIT];
    int from_size = type_size(self->types.from), to_size = type_size(self->types.to);
    for (int64_t i = 0; i < list.count; i++)
        dense[i] = i * from_size;
    move_units(from, before, (move_list){list.count, list.from, dense}, from_size);
    self->moves->copy_runs(before, after, (run_list){{1, dense, dense}, .repeats = 1}, list.count,
                           &self->types, background);
    for (int64_t i = 0; i < list.count; i++)
        dense[i] = i * to_size;
    move_units(after, to, (move_list){list.count, dense, list.to}, to_size);
}

static void transpose_rounds(const copy_phase *self, const char *from, char *to, move_list starts,
                             background_io *background) {
    const repeating_list *rows = &self->rows, *columns = &self->columns;
    transposition shape = {.starts = starts, .unit = (int)self->run * type_size(self->types.from)};
    for (int64_t i = 0; i * rows->count < rows->total; i++) {
        shape.rows = list_round(rows, i);
        for (int64_t j = 0; j * columns->count < columns->total; j++) {
            shape.columns = list_round(columns, j);
            self->moves->transpose(from + i * rows->shift[SIDE_FROM] +
                                       j * columns->shift[SIDE_FROM],
                                   to + i * rows->shift[SIDE_TO] + j * columns->shift[SIDE_TO],
                                   &shape, &self->types, background);
        }
    }
}

static void move_round(const copy_phase *self, const char *from, char *to, move_list list,
                       background_io *background) {
    const move_kernels *moves = self->moves;
    int64_t unit = self->run * type_size(self->types.from);
    if (self->method == COPY_TRANSPOSED) {
        transpose_rounds(self, from, to, list, background);
    } else if (self->method == COPY_INTERLEAVED) {
        for (int64_t i = 0; i < list.count; i++)
            moves->interleave(from + list.from[i], to + list.to[i], &self->interleaved, background);
    } else if (self->method == COPY_RUNS) {
        const axis *repeat = &self->repeat;
        run_list runs = {list, repeat->extent, repeat->stride[SIDE_FROM], repeat->stride[SIDE_TO]};
        moves->copy_runs(from, to, runs, self->run, &self->types, background);
    } else if (conversion_changes(&self->types)) {
        background_advance(background, list.count * 3);
        convert_units(self, from, to, list, background);
    } else {
        for (int64_t done = 0; done < list.count; done += 64) {
            move_list piece = {min_i64(list.count - done, 64), list.from + done, list.to + done};
            background_advance(background, piece.count * 2);
            move_units(from, to, piece, unit);
        }
    }
}

static void prepare_phase(const copy_request *request, const copy_route *route, copy_phase *out) {
    const loop_nest *shape = &request->shape;
    out->moves = request->isa->moves;
    out->types = request->types;
    out->method = route->method;
    out->run = route->run;
    out->interleaved = route->interleaved;
    start_list(&out->list);
    start_list(&out->rows);
    start_list(&out->columns);
    list_chain(&out->rows, shape, route->chain[SIDE_TO], SIDE_TO);
    list_chain(&out->columns, shape, route->chain[SIDE_FROM], SIDE_FROM);

    /* A transpose of several rounds is finished at one start before the next. */
    bool lists = out->rows.count == out->rows.total && out->columns.count == out->columns.total;

    /* Axes that stay within a cache line on either side go innermost, to use each line at once.
     * Runs repeat along the longest of the first few. */
    out->outer.count = 0;
    out->repeat = (axis){.extent = 1};
    for (int wide = 0; wide <= 1; wide++) {
        for (int i = 0; i < shape->count; i++) {
            axis next = shape->axes[i];
            int64_t least = min_i64(abs_i64(next.stride[SIDE_FROM]), next.stride[SIDE_TO]);
            if (!(route->rest >> i & 1) || (least >= CACHE_LINE) != wide)
                continue;
            if (route->method == COPY_RUNS && out->repeat.extent < FEWEST_REPEATS &&
                out->repeat.extent < next.extent && out->list.total < FEWEST_REPEATS) {
                axis shorter = out->repeat;
                out->repeat = next;
                next = shorter;
            }
            if (next.extent > 1 && !(lists && list_axis(&out->list, next)))
                loop_nest_append(&out->outer, next);
        }
    }
}

int copy_prepare(const copy_request *request, copy_phase *phases) {
    copy_request parts[2];
    copy_route routes[2];
    int count = choose_phases(request, parts, routes);
    for (int i = 0; i < count; i++)
        prepare_phase(count == 1 ? request : &parts[i], &routes[i], &phases[i]);
    return count;
}

void copy_run(const copy_phase *self, const char *from, char *to, background_io *background) {
    const repeating_list *list = &self->list;
    int64_t index[PROBLEM_MAX_MODES], offset[SIDE_COUNT] = {0};
    for (int i = 0; i < self->outer.count; i++)
        index[i] = 0;
    do {
        for (int64_t round = 0; round * list->count < list->total; round++)
            move_round(self, from + offset[SIDE_FROM] + round * list->shift[SIDE_FROM],
                       to + offset[SIDE_TO] + round * list->shift[SIDE_TO], list_round(list, round),
                       background);
    } while (loop_nest_advance(&self->outer, index, offset));
}

void copy_in_background(const loop_nest *runs, const char *from, char *to, line_run *listed,
                        background_io *background) {
    background_write_until(background, background->write_count);
    background->write_count = background->written = 0;
    background->run = (line_run){0};
    background->next_run = listed;

    loop_nest starts;
    starts.count = runs->count - 1;
    memcpy(starts.axes, runs->axes + 1, (size_t)starts.count * sizeof *starts.axes);
    int64_t index[PROBLEM_MAX_MODES] = {0}, offset[SIDE_COUNT] = {0}, bytes = runs->axes[0].extent;
    do {
        const char *source = from + offset[SIDE_FROM];
        char *target = to + offset[SIDE_TO];
        int64_t head = min_i64((int64_t)(-(uintptr_t)target % CACHE_LINE), bytes);
        int64_t lines = (bytes - head) / CACHE_LINE, tail = head + lines * CACHE_LINE;
        if (head > 0)
            memcpy(target, source, (size_t)head);
        if (tail < bytes)
            memcpy(target + tail, source + tail, (size_t)(bytes - tail));
        if (lines > 0)
            *listed++ = (line_run){source + head, target + head, target + tail};
        background->write_count += lines;
    } while (loop_nest_advance(&starts, index, offset));
}
