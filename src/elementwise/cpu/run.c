/* Runs a pass: shares its tiles among threads, and applies alpha, beta and the addend. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/workers.h"
#include "elementwise/cpu/solution.h"
#include "elementwise/strategy.h"
#include "tensor/scalar.h"

#include <string.h>

enum { TASKS_A_THREAD = 8, TILES_BETWEEN_COUNTS = 32, MOST_TERMS = 4 };

/* The steps that write the result. They are made for each run, so that a beta of 0 reads no
 * addend and a factor of 1 usually costs nothing. */
typedef struct epilogue_steps {
    int count;
    step steps[2 * MOST_TERMS];
    int factor_count;
    union {
        double wide[2 * MOST_TERMS];
        float narrow[2 * MOST_TERMS];
    } factors;
} epilogue_steps;

typedef struct job {
    const cpu_pass *pass;
    const elementwise_arguments *arguments;
    bool reads_addend;
    int strip_steps; /* of the pass's own, after those of a tile */
    epilogue_steps epilogue;
    int64_t tasks;
    double *split_sums; /* of each split of each kept tile */
} job;

/* One thread's position. */
typedef struct cursor {
    const job *job;
    char *bases[BASE_COUNT];
    int64_t counts[AXIS_COUNT];
    const char *gathered[ELEMENTWISE_MAX_OPERANDS]; /* the base of the tile that a buffer holds */
    int uncounted_tiles;
} cursor;

typedef struct term {
    double factor;
    const place *value;
} term;

static place add_factor(job *self, double value) {
    int number = self->epilogue.factor_count++, size = self->pass->real_bytes;
    if (size == sizeof(double))
        self->epilogue.factors.wide[number] = value;
    else
        self->epilogue.factors.narrow[number] = (float)value;
    return (place){.base = BASE_FACTORS, .offset = (int64_t)number * size};
}

/* Lists the terms of one part of by * x, and counts them. */
static int list_terms(brim_scalar by, const place *x, int x_parts, int part, term *out) {
    int count = 0;
    if (part < x_parts && (by.real != 0 || by.imag == 0))
        out[count++] = (term){by.real, &x[part]};
    if (1 - part < x_parts && by.imag != 0)
        out[count++] = (term){part ? by.imag : -by.imag, &x[1 - part]};
    return count;
}

static void add_part_of_epilogue(job *self, int part) {
    const cpu_pass *pass = self->pass;
    const cpu_operand *addend = &pass->operands[ELEMENTWISE_ADDEND];
    const place *result = &pass->operands[ELEMENTWISE_RESULT].places[part];
    epilogue_steps *out = &self->epilogue;
    term terms[MOST_TERMS];
    int count =
        list_terms(self->arguments->alpha, pass->sum_count ? pass->rounded_sums : pass->value,
                   pass->value_parts, part, terms);
    if (self->reads_addend)
        count +=
            list_terms(self->arguments->beta, addend->places, addend->parts, part, terms + count);
    if (count == 0)
        out->steps[out->count++] = (step){OP_COPY, *result, {add_factor(self, 0)}};
    const place *so_far = NULL;
    for (int i = 0; i < count; i++) {
        const place *to = i + 1 == count ? result : &pass->spare;
        if (i == 0 && terms[i].factor == 1 && count > 1) {
            so_far = terms[i].value;
            continue;
        }
        step *next = &out->steps[out->count++];
        *next = (step){OP_MULTIPLY, *to, {*terms[i].value, add_factor(self, terms[i].factor)}};
        if (so_far) {
            next->code = OP_MULTIPLY_ADD;
            next->arguments[2] = *so_far;
        }
        so_far = to;
    }
}

static void make_epilogue(job *self) {
    const cpu_pass *pass = self->pass;
    const cpu_operand *result = &pass->operands[ELEMENTWISE_RESULT];
    brim_scalar alpha = self->arguments->alpha;
    self->epilogue.count = self->epilogue.factor_count = 0;
    self->strip_steps = pass->step_count - pass->tile_steps;
    if (self->strip_steps > 0 && !pass->sum_count && !self->reads_addend && alpha.real == 1 &&
        alpha.imag == 0 && pass->value_parts == 1 && result->parts == 1) {
        /* The last step gives the value, and can write the result itself. */
        self->strip_steps--;
        self->epilogue.steps[self->epilogue.count++] = pass->steps[pass->step_count - 1];
        self->epilogue.steps[0].result = result->places[0];
        return;
    }
    for (int part = 0; part < result->parts; part++)
        add_part_of_epilogue(self, part);
}

static void start_cursor(cursor *self, const job *work, void *scratch) {
    *self = (cursor){.job = work};
    self->bases[BASE_SCRATCH] = scratch;
    self->bases[BASE_NUMBERS] = work->pass->numbers;
    self->bases[BASE_FACTORS] = (char *)&work->epilogue.factors;
}

static void move_to_tile(cursor *self, int64_t number) {
    const cpu_pass *pass = self->job->pass;
    int64_t counts[AXIS_COUNT], offsets[ELEMENTWISE_MAX_OPERANDS];
    memcpy(counts, pass->length, sizeof counts);
    memset(offsets, 0, (size_t)pass->operand_count * sizeof *offsets);
    for (const tile_loop *loop = pass->loops; number > 0; loop++) {
        int64_t index = number % loop->tiles;
        number /= loop->tiles;
        if (loop->axis < AXIS_COUNT && index + 1 == loop->tiles)
            counts[loop->axis] = loop->last_length;
        for (int operand = 0; operand < pass->operand_count; operand++)
            offsets[operand] += index * loop->stride[operand];
    }
    bool is_reshaped = memcmp(counts, self->counts, sizeof counts) != 0;
    memcpy(self->counts, counts, sizeof counts);
    for (int operand = 0; operand < pass->operand_count; operand++) {
        char *data = self->job->arguments->data[operand];
        self->bases[operand] = data ? data + offsets[operand] : NULL;
        if (is_reshaped)
            self->gathered[operand] = NULL;
    }
}

/* Gathers a buffered operand's tile, or scatters the result's. */
static void move_operand(cursor *self, int operand) {
    const cpu_pass *pass = self->job->pass;
    const cpu_operand *own = &pass->operands[operand];
    if (!own->is_buffered || self->gathered[operand] == self->bases[operand])
        return;
    self->gathered[operand] = self->bases[operand];
    int64_t counts[AXIS_COUNT];
    for (int i = 0; i < AXIS_COUNT; i++)
        counts[i] = own->map.stride[i] ? self->counts[i] : 1;
    (operand == ELEMENTWISE_RESULT ? pass->kernels->scatter : pass->kernels->gather)(
        &own->map, counts, self->bases[operand], self->bases[BASE_SCRATCH] + own->places[0].offset);
}

/* `at` starts as zeros, apart from its bases. False after the last strip. */
static bool next_strip(const cpu_pass *pass, const int64_t *counts, strip *at) {
    at->first_row += at->rows;
    if (at->first_row == counts[ROWS]) {
        at->first_row = 0;
        at->plane++;
    }
    at->columns = counts[COLUMNS];
    at->rows = min_i64(pass->strip_rows, counts[ROWS] - at->first_row);
    return at->plane < counts[PLANES];
}

/* Adds the tile to the sums or, if nothing is summed, writes it. */
static void compute_tile(cursor *self) {
    const job *work = self->job;
    const cpu_pass *pass = work->pass;
    const pass_kernels *kernels = pass->kernels;
    bool sums = pass->sum_count > 0;
    for (int operand = ELEMENTWISE_FIRST_INPUT - (!sums && work->reads_addend);
         operand < pass->operand_count; operand++)
        move_operand(self, operand);
    kernels->run_steps(pass->steps, pass->tile_steps,
                       &(strip){self->bases, .rows = 1, .columns = self->counts[COLUMNS]});
    for (strip at = {.bases = self->bases}; next_strip(pass, self->counts, &at);) {
        kernels->run_steps(pass->steps + pass->tile_steps, work->strip_steps, &at);
        for (int part = 0; sums && part < pass->value_parts; part++)
            kernels->add_up(&pass->value[part], &pass->sums[part], &at);
        if (!sums)
            kernels->run_steps(work->epilogue.steps, work->epilogue.count, &at);
    }
    if (!sums)
        move_operand(self, ELEMENTWISE_RESULT);
}

static double *sums_of(const cursor *self) {
    return (double *)(self->bases[BASE_SCRATCH] + self->job->pass->sums[0].offset);
}

static void write_sums(cursor *self) {
    const job *work = self->job;
    const cpu_pass *pass = work->pass;
    const double *sums = sums_of(self);
    float *rounded = (float *)(self->bases[BASE_SCRATCH] + pass->rounded_sums[0].offset);
    for (int64_t i = 0; pass->real_bytes == sizeof(float) && i < pass->sum_count; i++)
        rounded[i] = (float)sums[i];
    if (work->reads_addend)
        move_operand(self, ELEMENTWISE_ADDEND);
    int64_t counts[AXIS_COUNT];
    for (int i = 0; i < AXIS_COUNT; i++)
        counts[i] = pass->is_summed[i] ? 1 : self->counts[i];
    for (strip at = {.bases = self->bases}; next_strip(pass, counts, &at);)
        pass->kernels->run_steps(work->epilogue.steps, work->epilogue.count, &at);
    move_operand(self, ELEMENTWISE_RESULT);
}

static bool may_go_on(cursor *self) {
    progress *listener = self->job->arguments->progress;
    if (!listener || self->uncounted_tiles++ % TILES_BETWEEN_COUNTS > 0)
        return true;
    return progress_count(listener, TILES_BETWEEN_COUNTS);
}

/* A *unit* is one split of one kept tile. False if the run was cancelled. */
static bool run_unit(cursor *self, int64_t unit) {
    const cpu_pass *pass = self->job->pass;
    int64_t first = unit / pass->splits * pass->summed_tiles, split = unit % pass->splits;
    int64_t end = first + even_share_start(pass->summed_tiles, pass->splits, split + 1);
    size_t sum_bytes = (size_t)pass->sum_count * sizeof(double);
    memset(sums_of(self), 0, sum_bytes);
    for (first += even_share_start(pass->summed_tiles, pass->splits, split); first < end; first++) {
        if (!may_go_on(self))
            return false;
        move_to_tile(self, first);
        compute_tile(self);
    }
    if (pass->splits > 1)
        memcpy(self->job->split_sums + unit * pass->sum_count, sums_of(self), sum_bytes);
    else if (pass->sum_count)
        write_sums(self);
    return true;
}

static void run_task(const void *shared, int64_t task, void *scratch) {
    const job *work = shared;
    cursor self;
    start_cursor(&self, work, scratch);
    int64_t units = work->pass->kept_tiles * work->pass->splits;
    int64_t unit = even_share_start(units, work->tasks, task);
    for (int64_t end = even_share_start(units, work->tasks, task + 1); unit < end; unit++)
        if (!run_unit(&self, unit))
            return;
}

static void join_splits(const void *shared, int64_t kept_tile, void *scratch) {
    const job *work = shared;
    const cpu_pass *pass = work->pass;
    cursor self;
    start_cursor(&self, work, scratch);
    move_to_tile(&self, kept_tile * pass->summed_tiles);
    double *sums = sums_of(&self);
    const double *next = work->split_sums + kept_tile * pass->splits * pass->sum_count;
    memset(sums, 0, (size_t)pass->sum_count * sizeof *sums);
    for (int64_t split = 0; split < pass->splits; split++)
        for (int64_t i = 0; i < pass->sum_count; i++)
            sums[i] += *next++;
    write_sums(&self);
}

static void report_while_waiting(const void *shared) {
    progress_count(((const job *)shared)->arguments->progress, 0);
}

static brim_status run_job(const job *work) {
    const cpu_pass *pass = work->pass;
    progress *listener = work->arguments->progress;
    if (listener)
        progress_expect(listener, round_up(pass->kept_tiles * pass->summed_tiles / work->tasks + 1,
                                           TILES_BETWEEN_COUNTS) *
                                      work->tasks);
    workers_job tasks = {.run = run_task,
                         .shared = work,
                         .task_count = work->tasks,
                         .scratch_bytes = pass->scratch_bytes,
                         .threads = pass->threads,
                         .while_waiting = listener ? report_while_waiting : NULL};
    TRY(workers_run(&tasks));
    if (listener)
        TRY(progress_status(listener));
    if (pass->splits == 1)
        return BRIM_OK;
    tasks.run = join_splits;
    tasks.task_count = pass->kept_tiles;
    return workers_run(&tasks);
}

/* It does not clear the job, whose epilogue is large. */
static void start_job(job *self, const cpu_pass *pass, const elementwise_arguments *arguments) {
    int64_t units = pass->kept_tiles * pass->splits;
    self->pass = pass;
    self->arguments = arguments;
    self->reads_addend =
        pass->operands[ELEMENTWISE_ADDEND].parts && !scalar_is_zero(arguments->beta);
    self->tasks = pass->threads > 1 ? min_i64(units, (int64_t)pass->threads * TASKS_A_THREAD) : 1;
    self->split_sums = NULL;
    make_epilogue(self);
}

size_t cpu_pass_scratch_bytes(const elementwise_solution *base) {
    return ((const cpu_pass *)base)->scratch_bytes;
}

void cpu_pass_run_alone(const elementwise_solution *base, const elementwise_arguments *arguments,
                        void *scratch) {
    job work;
    start_job(&work, (const cpu_pass *)base, arguments);
    run_task(&work, 0, scratch);
}

brim_status cpu_pass_run(const elementwise_solution *base, const elementwise_arguments *arguments) {
    const cpu_pass *pass = (const cpu_pass *)base;
    int64_t units = pass->kept_tiles * pass->splits;
    job work;
    start_job(&work, pass, arguments);
    if (pass->splits > 1 &&
        !(work.split_sums = host_alloc_aligned((size_t)(units * pass->sum_count) * sizeof(double))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = run_job(&work);
    free(work.split_sums);
    return status;
}
