/* Dividing the blocks of D into tasks, and choosing the blocks that are packed once. */
#include "base/error.h"
#include "base/memory.h"
#include "sparse/counting_sort.h"
#include "sparse/cpu/tiles.h"

#include <math.h>
#include <string.h>

enum {
    TASKS_A_THREAD = 12,
    LEAST_TILE_OUTPUTS = 4096, /* rather than have smaller tiles, threads split the sum */
    /* With fewer readers, a block is as well packed into the cache by each. */
    FEWEST_READERS = 3,
    /* Longer rows of a packed block would lie on too many pages. */
    LONGEST_SHARED_ROW = 8 << 10,
    MOST_SHARED_BYTES = 256 << 20
};

/* A longer task would delay the reports of progress. */
static const double LONGEST_TASK_CYCLES = 3e7;

/* The side whose blocks are the larger, if they are large enough to be worth keeping in a cache. */
static int side_to_follow(const sparse_schedule *self) {
    const sparse_problem *p = self->p;
    double elements[SIDE_COUNT] = {0};
    for (int64_t sum = 0; p->input_count == 2 && sum < p->operands[OPERAND_D].count; sum++) {
        if (p->sums[sum].pair_count == 0)
            continue;
        const int64_t *extent = sparse_sum_extents(p, sum);
        double terms = (double)sparse_pair_terms(p, p->sums[sum].first_pair);
        elements[SIDE_A] += terms * (double)range_extent(self->modes[MODE_M], extent);
        elements[SIDE_B] += terms * (double)range_extent(self->modes[MODE_N], extent);
        elements[SIDE_D] += (double)L1_BYTES / self->dense.size;
    }
    int larger = elements[SIDE_A] > elements[SIDE_B] ? SIDE_A : SIDE_B;
    return elements[larger] > elements[SIDE_D] ? larger : SIDE_D;
}

/* Sums that start with the same large block become neighbours. */
static brim_status order_sums(sparse_schedule *self) {
    const sparse_problem *p = self->p;
    int side = side_to_follow(self);
    int32_t count = (int32_t)p->operands[OPERAND_D].count;
    int32_t blocks = side == SIDE_D ? 1 : (int32_t)p->operands[self->operand[side]].count;
    if (!(self->order = host_calloc((size_t)count, sizeof *self->order)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    int32_t *keys = host_calloc((size_t)count + (size_t)blocks + 1, sizeof *keys);
    if (!keys)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int32_t sum = 0; sum < count && side != SIDE_D; sum++)
        if (p->sums[sum].pair_count > 0)
            keys[sum] = block_of(self, &p->pairs[p->sums[sum].first_pair], side);
    counting_sort(count, NULL, keys, blocks, keys + count, self->order);
    free(keys);
    return BRIM_OK;
}

static brim_status add_task(sparse_schedule *self, sparse_task task) {
    /* The array doubles whenever its count reaches a power of two. */
    if ((self->task_count & (self->task_count - 1)) == 0) {
        void *grown = host_realloc(self->tasks, 2 * (size_t)self->task_count + 1, sizeof task);
        if (!grown)
            return BRIM_ERROR_OUT_OF_MEMORY;
        self->tasks = grown;
    }
    self->tasks[self->task_count++] = task;
    return BRIM_OK;
}

/* Makes several tasks of one block. Threads should be able to take `shares` of it at once. */
static brim_status divide_sum(sparse_schedule *self, sparse_task task, int64_t shares) {
    int64_t sum = self->order[task.first], stride[PROBLEM_MAX_MODES];
    int64_t outputs = sum_elements(self->p, sum);
    sum_cut cut;
    task.most_outputs = max_i64(outputs / shares, LEAST_TILE_OUTPUTS);
    cut_sum(self, sum, task.most_outputs, &cut);
    int64_t pieces = max_i64(cut.terms / piece_terms(self), self->p->sums[sum].pair_count);
    task.parts = (int32_t)max_i64(min_i64(shares / cut.tiles, pieces), 1);
    double cycles = task.cycles;
    if (task.parts > 1) {
        task.partials = self->partial_bytes;
        task.cycles /= task.parts;
        self->partial_bytes +=
            (size_t)(cut.tiles * task.parts * pack_layout(self, SIDE_D, cut.modes.width, stride));
        for (; task.part < task.parts; task.part++)
            TRY(add_task(self, task));
        return BRIM_OK;
    }
    int64_t ranges =
        (int64_t)fmin(fmax((double)shares, ceil(cycles / LONGEST_TASK_CYCLES)), (double)cut.tiles);
    for (int64_t range = 0; range < ranges; range++) {
        task.first_tile = even_share_start(cut.tiles, ranges, range);
        task.end_tile = even_share_start(cut.tiles, ranges, range + 1);
        task.cycles = cycles * (double)(task.end_tile - task.first_tile) / (double)cut.tiles;
        TRY(add_task(self, task));
    }
    return BRIM_OK;
}

/* Tasks within a factor of two keep their order, in which neighbours share blocks. */
static int dearest_first(const void *one, const void *other) {
    const sparse_task *x = one, *y = other;
    int64_t differences[] = {ilogb(y->cycles) - ilogb(x->cycles), x->first - y->first,
                             x->first_tile - y->first_tile, x->part - y->part};
    for (int i = 0; i < COUNT_OF(differences); i++)
        if (differences[i] != 0)
            return differences[i] < 0 ? -1 : 1;
    return 0;
}

brim_status schedule_plan_tasks(sparse_schedule *self, const double *running_cycles) {
    TRY(order_sums(self));
    const int32_t count = (int32_t)self->p->operands[OPERAND_D].count;
    double share = running_cycles[count] / (self->threads > 1 ? self->threads * TASKS_A_THREAD : 1);
    double most = fmin(share, LONGEST_TASK_CYCLES);
    for (int32_t place = 0; place < count;) {
        sparse_task task = {place, place, .parts = 1, .end_tile = INT64_MAX,
                            .most_outputs = INT64_MAX};
        for (; place < count; task.end = ++place) {
            int32_t sum = self->order[place];
            double cycles = fmax(running_cycles[sum + 1] - running_cycles[sum], 1);
            if (place > task.first && task.cycles + cycles > most)
                break;
            task.cycles += cycles;
        }
        if (task.end == task.first + 1 && task.cycles > most)
            TRY(divide_sum(self, task, (int64_t)ceil(task.cycles / share)));
        else
            TRY(add_task(self, task));
    }
    if (self->threads > 1 && self->task_count > 1)
        qsort(self->tasks, (size_t)self->task_count, sizeof *self->tasks, dearest_first);
    for (int64_t i = 0; i < self->task_count; i++)
        self->progress_units += task_units(&self->tasks[i]);
    return BRIM_OK;
}

/* What the pairs that read one block have in common. */
typedef struct block_readers {
    int32_t sum, pair; /* the first */
    int32_t packing;   /* how many would pack it, or -1 if they see it with different extents */
    bool is_read;
} block_readers;

/* A block with a stride of 0 may have any extent there. */
static bool has_same_extents(const sparse_schedule *self, int side, const block_readers *first,
                             const int64_t *extent) {
    int64_t before[PROBLEM_MAX_MODES];
    load_sum_extents(self->p, first->sum, before);
    load_pair_extents(self->p, first->pair, before);
    for (int role = 0; role < MODE_ROLE_COUNT; role++)
        for (int mode = self->modes[role].first; mode < self->modes[role].end; mode++)
            if (side_has_role(side, role) && before[mode] != extent[mode])
                return false;
    return true;
}

static void count_readers(const sparse_schedule *self, int side, block_readers *readers) {
    const sparse_problem *p = self->p;
    int64_t extent[PROBLEM_MAX_MODES];
    for (int32_t sum = 0; sum < p->operands[OPERAND_D].count; sum++) {
        const sparse_sum *own = &p->sums[sum];
        load_sum_extents(p, sum, extent);
        for (int32_t pair = own->first_pair; pair < own->first_pair + own->pair_count; pair++) {
            int32_t block = block_of(self, &p->pairs[pair], side);
            block_readers *known = &readers[block];
            load_pair_extents(p, pair, extent);
            if (!known->is_read)
                *known = (block_readers){sum, pair, 0, true};
            else if (known->packing < 0 || !has_same_extents(self, side, known, extent))
                known->packing = -1;
            if (known->packing >= 0)
                known->packing += input_is_packed(self, side, extent,
                                                  sparse_strides(p, self->operand[side], block));
        }
    }
}

static brim_status share_packs(sparse_schedule *self, int side, const block_readers *readers,
                               size_t limit) {
    int64_t blocks = self->p->operands[self->operand[side]].count, wanted = 0;
    for (int64_t block = 0; block < blocks; block++)
        wanted += readers[block].packing >= FEWEST_READERS;
    if (wanted == 0)
        return BRIM_OK;
    void *grown =
        host_realloc(self->packs, (size_t)(self->pack_count + wanted), sizeof *self->packs);
    if (!grown)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->packs = grown;
    if (!(self->packed_at[side] = host_calloc((size_t)blocks, sizeof(int64_t))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    size_t *taken = &self->base.scratch_bytes;
    for (int64_t block = 0; block < blocks; block++) {
        const block_readers *own = &readers[block];
        int64_t extent[PROBLEM_MAX_MODES], stride[PROBLEM_MAX_MODES];
        self->packed_at[side][block] = -1;
        if (own->packing < FEWEST_READERS)
            continue;
        load_sum_extents(self->p, own->sum, extent);
        load_pair_extents(self->p, own->pair, extent);
        size_t bytes = (size_t)pack_layout(self, side, extent, stride);
        int64_t row = range_extent(self->modes[lane_role_of(self)], extent) * self->dense.size;
        if (bytes > limit - *taken ||
            (self->dense.method->has_lanes[side] && row > LONGEST_SHARED_ROW))
            continue;
        self->packed_at[side][block] = (int64_t)*taken;
        self->packs[self->pack_count++] = (shared_pack){own->sum, own->pair, side};
        *taken += bytes;
    }
    return BRIM_OK;
}

brim_status schedule_plan_packs(sparse_schedule *self, size_t limit) {
    const sparse_problem *p = self->p;
    for (int side = 0; side < p->input_count && p->pair_count >= FEWEST_READERS; side++) {
        int operand = self->operand[side];
        if (!self->dense.method->in_vectors[side] && p->type[operand] == p->compute)
            continue;
        block_readers *readers = host_calloc((size_t)p->operands[operand].count, sizeof *readers);
        if (!readers)
            return BRIM_ERROR_OUT_OF_MEMORY;
        count_readers(self, side, readers);
        brim_status status = share_packs(self, side, readers, min_size(limit, MOST_SHARED_BYTES));
        free(readers);
        TRY(status);
    }
    return BRIM_OK;
}
