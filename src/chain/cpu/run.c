/* Runs a chain: shares its tiles among threads, and adds up the summed ones in a fixed order. */
#include "chain/cpu/solution.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/workers.h"
#include "tensor/scalar.h"

enum { TILES_BETWEEN_CARRIES = 16 };

typedef struct chain_job {
    const cpu_chain *chain;
    const chain_arguments *arguments;
    action_use skipped;
    const arithmetic_kernels *sums; /* in the last step's precision */
    char *split_sums;               /* of each unit, if the sum is split */
    atomic_int_least64_t *next_range;
} chain_job;

typedef struct tile_position {
    int variant;
    int moved; /* the outermost loop that has moved since the tile before */
    int64_t index[CHAIN_MAX_CLASSES];
    int64_t offset[MOST_STREAMS];
} tile_position;

/* One thread's state. */
typedef struct tile_walk {
    const chain_job *job;
    const cpu_chain *chain;
    char *scratch;
    tile_position here, next;
    background_io background;
    int write_buffer; /* that this tile fills */
} tile_walk;

static void move_loop(const cpu_chain *chain, tile_position *at, int loop, int64_t index) {
    const chain_loop *own = &chain->schedule.loops[loop];
    for (int i = 0; i < chain->survey->stream_count; i++)
        at->offset[i] += (index - at->index[loop]) * own->stride[i];
    at->index[loop] = index;
    at->variant &= ~own->variant_bit;
    if (index == own->tiles - 1)
        at->variant |= own->variant_bit;
}

static void advance(const cpu_chain *chain, tile_position *at) {
    for (at->moved = 0; at->moved < chain->tiling.loop_count; at->moved++) {
        bool wraps = at->index[at->moved] + 1 == chain->schedule.loops[at->moved].tiles;
        move_loop(chain, at, at->moved, wraps ? 0 : at->index[at->moved] + 1);
        if (!wraps)
            return;
    }
}

static void start_walk(tile_walk *self, const chain_job *job, void *scratch, int64_t tile) {
    const cpu_chain *chain = job->chain;
    *self = (tile_walk){.job = job, .chain = chain, .scratch = scratch};
    /* AMD's processors are a little faster with prefetches to L1. */
    self->background = (background_io){.cycles = (int64_t)chain->tile_cycles,
                                       .prefetches_to_l2 = !chain->survey->cpu->is_amd,
                                       .prefetch_due = INT64_MAX};
    for (int loop = 0; loop < chain->tiling.loop_count; loop++) {
        move_loop(chain, &self->here, loop, tile % chain->schedule.loops[loop].tiles);
        tile /= chain->schedule.loops[loop].tiles;
    }
    self->next = self->here;
}

/* Spreads the next tile's prefetches and the last one's writes over as long as that took. */
static void plan_background(tile_walk *self) {
    const cpu_chain *chain = self->chain;
    prefetch_group *first = (prefetch_group *)(self->scratch + chain->schedule.prefetch_groups);
    prefetch_group *end = first;
    int64_t rounds = 0;
    for (int i = 0; i < chain->survey->stream_count; i++) {
        const stream_lines *lines = &chain->schedule.lines[i];
        bool is_unread = i == CHAIN_ADDEND || (i == CHAIN_RESULT && chain->tiling.streams_out);
        if (self->next.offset[i] == self->here.offset[i] ||
            (is_unread && self->job->skipped == USE_WITH_ADDEND))
            continue;
        intptr_t start = (intptr_t)self->job->arguments->data[chain->survey->streams[i].tensor] +
                         self->next.offset[i];
        for (int64_t group = 0; group < lines->group_count; group++, end++) {
            *end = lines->groups[group];
            for (int run = 0; run < PREFETCH_RUNS; run++)
                end->start[run] += start;
        }
        rounds += lines->rounds;
    }
    background_io *background = &self->background;
    background->prefetch_interval = background->cycles / (rounds + 1);
    background->prefetch_due = rounds > 0 ? 0 : INT64_MAX;
    background_pace_writes(background, (double)background->cycles);
    background->cycles = background->prefetch_offset = background->pause_due = 0;
    background->group = first;
    background->groups_end = end;
}

static char *address(const tile_walk *self, location at) {
    if (at.stream == IN_WRITE_BUFFER)
        return self->scratch + self->chain->schedule.write_buffers[self->write_buffer];
    if (at.stream < 0)
        return at.stream == IN_SCRATCH ? self->scratch + at.offset : NULL;
    char *data = self->job->arguments->data[self->chain->survey->streams[at.stream].tensor];
    return data + self->here.offset[at.stream];
}

static void act(tile_walk *self, const action *own, brim_scalar alpha, brim_scalar beta) {
    int variant = self->here.variant;
    if (own->kind == ACTION_PRODUCT) {
        kernel_operands operands = own->operands;
        operands.a = address(self, own->locations[OPERAND_A]);
        operands.b = address(self, own->locations[OPERAND_B]);
        operands.c = address(self, own->locations[OPERAND_C]);
        operands.d = address(self, own->locations[OPERAND_D]);
        operands.alpha = alpha;
        operands.beta = beta;
        own->kernel(own->variants[variant].tables, &operands, &self->background);
    } else if (own->kind == ACTION_COPY) {
        const tile_copy *copy = own->variants[variant].copy;
        copy_run(&copy->phase, address(self, own->locations[SIDE_FROM]) + copy->shift[SIDE_FROM],
                 address(self, own->locations[SIDE_TO]) + copy->shift[SIDE_TO], &self->background);
    } else if (own->kind == ACTION_STREAM_OUT) {
        copy_in_background(own->variants[variant].runs, address(self, own->locations[SIDE_FROM]),
                           address(self, own->locations[SIDE_TO]),
                           (line_run *)(self->scratch + self->chain->schedule.line_runs),
                           &self->background);
        self->write_buffer ^= 1;
    } else {
        void *data[ELEMENTWISE_MAX_OPERANDS];
        for (int i = 0; i < own->location_count; i++)
            data[i] = address(self, own->locations[i]);
        cpu_pass_run_alone(own->variants[variant].pass,
                           &(elementwise_arguments){.data = data, .alpha = alpha, .beta = beta},
                           self->scratch + self->chain->schedule.pass_scratch);
    }
}

static void compute_tile(tile_walk *self) {
    const chain_schedule *schedule = &self->chain->schedule;
    for (const action *each = schedule->actions; each < schedule->actions + schedule->tile_actions;
         each++) {
        if (each->level > self->here.moved || each->use == self->job->skipped)
            continue;
        brim_scalar scale = each->is_last_step ? self->job->arguments->alpha : (brim_scalar){1, 0};
        act(self, each, scalar_times(each->factor, scale), scale);
    }
}

static void write_result(tile_walk *self) {
    const chain_schedule *schedule = &self->chain->schedule;
    for (int i = schedule->tile_actions; i < schedule->action_count; i++)
        if (schedule->actions[i].use != self->job->skipped)
            act(self, &schedule->actions[i], (brim_scalar){1, 0}, self->job->arguments->beta);
}

/* Adds share number `done`, of `count`, to the sum. */
static void add_share(tile_walk *self, int64_t done, int64_t count) {
    const chain_schedule *schedule = &self->chain->schedule;
    const arithmetic_kernels *kernels = self->job->sums;
    char *sum = self->scratch + schedule->sum, *total = self->scratch + schedule->total;
    int64_t bytes = schedule->share_bytes;
    if (done == 0)
        memcpy(sum, self->scratch + schedule->share, (size_t)bytes);
    else
        kernels->add(sum, self->scratch + schedule->share, bytes);
    if (count <= TILES_BETWEEN_CARRIES)
        return;
    if (done == 0)
        memset(total, 0, (size_t)bytes);
    else if (done == count - 1)
        kernels->add(sum, total, bytes);
    else if (done % TILES_BETWEEN_CARRIES == 0)
        kernels->carry(total, sum, bytes);
}

static int64_t first_tile_of(const chain_tiling *tiling, int64_t unit) {
    return unit / tiling->splits * tiling->summed_tiles +
           even_share_start(tiling->summed_tiles, tiling->splits, unit % tiling->splits);
}

/* False if the run was cancelled. */
static bool run_unit(tile_walk *self, int64_t unit, bool is_first) {
    const cpu_chain *chain = self->chain;
    const chain_schedule *schedule = &chain->schedule;
    progress *listener = self->job->arguments->progress;
    bool sums = chain->tiling.summed_tiles > 1;
    int64_t count =
        sums ? first_tile_of(&chain->tiling, unit + 1) - first_tile_of(&chain->tiling, unit) : 1;
    if (sums && is_first)
        memset(self->scratch + schedule->share, 0, (size_t)schedule->share_bytes);
    for (int64_t done = 0; done < count; done++) {
        if (listener && !progress_count(listener, 1))
            return false;
        if (done > 0 || !is_first)
            advance(chain, &self->here);
        advance(chain, &self->next);
        plan_background(self);
        compute_tile(self);
        if (sums)
            add_share(self, done, count);
    }
    if (self->job->split_sums)
        memcpy(self->job->split_sums + unit * schedule->share_bytes, self->scratch + schedule->sum,
               (size_t)schedule->share_bytes);
    else
        write_result(self);
    return true;
}

/* Each thread has one task, and takes ranges until none is left. So it makes only once what is the
 * same in every tile. */
static void take_ranges(const void *shared, int64_t task, void *scratch) {
    const chain_job *job = shared;
    const chain_tiling *tiling = &job->chain->tiling;
    int64_t units = tiling->kept_tiles * tiling->splits, range;
    (void)task;
    for (int moved = tiling->loop_count;
         (range = atomic_fetch_add(job->next_range, 1)) < tiling->ranges;
         moved = tiling->loop_count - 1) {
        int64_t first = even_share_start(units, tiling->ranges, range);
        int64_t end = even_share_start(units, tiling->ranges, range + 1);
        tile_walk self;
        start_walk(&self, job, scratch, first_tile_of(tiling, first));
        self.here.moved = moved;
        int64_t unit = first;
        while (unit < end && run_unit(&self, unit, unit == first))
            unit++;
        background_finish(&self.background);
        if (unit < end)
            return;
    }
}

/* Adds up the splits of one kept tile pairwise, and writes them. */
static void join_splits(const void *shared, int64_t kept_tile, void *scratch) {
    const chain_job *job = shared;
    const chain_schedule *schedule = &job->chain->schedule;
    int64_t splits = job->chain->tiling.splits, bytes = schedule->share_bytes;
    char *sums = job->split_sums + kept_tile * splits * bytes;
    for (int64_t apart = 1; apart < splits; apart *= 2)
        for (int64_t split = 0; split + apart < splits; split += 2 * apart)
            job->sums->add(sums + split * bytes, sums + (split + apart) * bytes, bytes);
    tile_walk self;
    start_walk(&self, job, scratch, kept_tile * job->chain->tiling.summed_tiles);
    memcpy(self.scratch + schedule->sum, sums, (size_t)bytes);
    write_result(&self);
}

static void keep_reporting(const void *shared) {
    progress_count(((const chain_job *)shared)->arguments->progress, 0);
}

static brim_status share_tiles(const chain_job *job) {
    const chain_tiling *tiling = &job->chain->tiling;
    progress *listener = job->arguments->progress;
    workers_job tasks = {.run = take_ranges,
                         .shared = job,
                         .task_count = min_i64(job->chain->survey->threads, tiling->ranges),
                         .scratch_bytes = (size_t)job->chain->schedule.scratch_bytes,
                         .threads = job->chain->survey->threads};
    if (listener) {
        progress_expect(listener, tiling->kept_tiles * tiling->summed_tiles);
        tasks.while_waiting = keep_reporting;
    }
    TRY(workers_run(&tasks));
    brim_status status = listener ? progress_status(listener) : BRIM_OK;
    if (status != BRIM_OK || !job->split_sums)
        return status;
    tasks.run = join_splits;
    tasks.task_count = tiling->kept_tiles;
    return workers_run(&tasks);
}

brim_status cpu_chain_run(const chain_solution *base, const chain_arguments *arguments) {
    const cpu_chain *self = (const cpu_chain *)base;
    bool has_addend = self->p.addend != ADDEND_UNUSED && arguments->data[CHAIN_ADDEND] &&
                      !scalar_is_zero(arguments->beta);
    brim_type last_type = self->layouts[self->p.step_count - 1].buffer.type;
    atomic_int_least64_t next_range = 0;
    chain_job job = {.chain = self,
                     .arguments = arguments,
                     .skipped = has_addend ? USE_WITHOUT_ADDEND : USE_WITH_ADDEND,
                     .sums = machine_kernels(self->survey->cpu, last_type),
                     .next_range = &next_range};
    int64_t units = self->tiling.kept_tiles * self->tiling.splits;
    if (self->tiling.splits > 1 &&
        !(job.split_sums = host_alloc_aligned((size_t)(units * self->schedule.share_bytes))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = share_tiles(&job);
    free(job.split_sums);
    return status;
}
