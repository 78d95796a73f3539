/* The path `plain`: its table, its jobs and its predicted time. */
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "contract/gpu/machine.h"
#include "sparse/cut.h"
#include "sparse/gpu/engine.h"
#include "tensor/type.h"

enum { WARPS = SPARSE_PLAIN_THREADS / 32, RESIDENT_WARPS = 48 };

/* A warp's time for one term in each lane, and for each pair, while all are busy. */
static const double TERM_SECONDS = 0.9e-6, PAIR_SECONDS = 0.6e-6;

/* How one block of D is cut into jobs. */
typedef struct plain_cut {
    int64_t elements, terms; /* of the block, and of each of its elements */
    int64_t job_elements, splits;
    unsigned log_lanes;
    double round_seconds; /* of a warp, for as many elements as it takes at once */
} plain_cut;

static int workers_of(const sparse_request *request) {
    return RESIDENT_WARPS * request->planning->device->properties.processors;
}

/* Whether lanes that share an element read A's first block closer together than others would. */
static bool reads_along_terms(const sparse_problem *p, int64_t sum, int fastest) {
    int64_t pair = p->sums[sum].first_pair;
    const int64_t *strides = sparse_strides(p, OPERAND_A, p->pairs[pair].a);
    int term = sparse_kept_count(p);
    return term < p->mode_count && sparse_pair_extents(p, pair)[0] > 1 && strides[term] != 0 &&
           abs_i64(strides[term]) < abs_i64(strides[fastest]);
}

static plain_cut measure(const sparse_problem *p, const int *order, int64_t sum) {
    const sparse_sum *own = &p->sums[sum];
    plain_cut cut = {sum_elements(p, sum), sum_terms(p, sum), .splits = 1};
    if (own->pair_count > 0) {
        unsigned useful = (unsigned)min_i64(ceil_log2(cut.terms / own->pair_count), 5);
        unsigned idle = 5 - (unsigned)min_i64(ceil_log2(cut.elements), 5);
        bool all = cut.elements == 1 || reads_along_terms(p, sum, order[0]);
        cut.log_lanes = all || useful < idle ? useful : idle;
    }
    cut.round_seconds =
        (double)max_i64(cut.terms >> cut.log_lanes, own->pair_count) * TERM_SECONDS +
        (own->pair_count + 1) * PAIR_SECONDS;
    return cut;
}

static double cut_seconds(const plain_cut *cut) {
    return (double)ceil_div(cut->elements, 32 >> cut->log_lanes) * cut->round_seconds;
}

/* D's modes, by rising stride in its largest block. */
static void order_modes(const sparse_problem *p, int order[PROBLEM_MAX_MODES]) {
    int64_t largest = 0, most = 0;
    for (int64_t sum = 0; sum < p->operands[OPERAND_D].count; sum++) {
        int64_t elements = sum_elements(p, sum);
        if (elements > most) {
            most = elements;
            largest = sum;
        }
    }
    int64_t sizes[PROBLEM_MAX_MODES];
    for (int mode = 0; mode < p->mode_count; mode++) {
        bool moves = mode < sparse_kept_count(p) && sparse_sum_extents(p, largest)[mode] > 1;
        sizes[mode] = moves ? abs_i64(sparse_strides(p, OPERAND_D, largest)[mode]) : INT64_MAX;
        int at = mode;
        for (; at > 0 && sizes[order[at - 1]] > sizes[mode]; at--)
            order[at] = order[at - 1];
        order[at] = mode;
    }
}

double predict_plain(const sparse_request *request) {
    const sparse_problem *p = request->problem;
    int order[PROBLEM_MAX_MODES] = {0};
    double total = 0, longest = 0;
    if (p->operands[OPERAND_D].count == 0)
        return 0;
    order_modes(p, order);
    for (int64_t sum = 0; sum < p->operands[OPERAND_D].count; sum++) {
        plain_cut cut = measure(p, order, sum);
        total += cut_seconds(&cut);
        longest = cut.round_seconds > longest ? cut.round_seconds : longest;
    }
    if (request->planning->scratch_limit > 0)
        longest =
            fmin(longest, 2 * LEAST_SPLIT_SECONDS + finish_seconds(request->planning->device, 0));
    return GPU_LAUNCH_SECONDS + fmax(total / workers_of(request), longest);
}

/* Fills one half of `blocks` and of `axes`. */
static void write_block(const sparse_problem *p, const int *order, int mode_count, int operand,
                        int64_t block, plain_blocks *blocks, plain_axis *axes) {
    if (block == NO_BLOCK)
        return;
    int64_t size = type_size(p->type[operand]);
    blocks->offsets[operand % 2] = p->operands[operand].offsets[block] * size;
    for (int i = 0; i < mode_count; i++)
        if (axes[i].extent > 1)
            axes[i].strides[operand % 2] = sparse_strides(p, operand, block)[order[i]] * size;
}

static brim_status encode_blocks(const sparse_problem *p, const int *order, gpu_solution *out) {
    sparse_plain_parameters *own = &out->parameters.plain;
    size_t sum_count = (size_t)p->operands[OPERAND_D].count, pair_count = (size_t)p->pair_count;
    int kept = sparse_kept_count(p), modes = p->mode_count;
    plain_blocks *sums, *pairs;
    plain_axis *sum_axes, *pair_axes;
    if (!(sums = table_add(&out->table, sum_count, sizeof *sums, (void *)&own->sums)) ||
        !(pairs = table_add(&out->table, pair_count, sizeof *pairs, (void *)&own->pairs)) ||
        !(sum_axes = table_add(&out->table, sum_count * (size_t)kept, sizeof *sum_axes,
                               (void *)&own->sum_axes)) ||
        !(pair_axes = table_add(&out->table, pair_count * (size_t)modes, sizeof *pair_axes,
                                (void *)&own->pair_axes)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int64_t i = 0; i < (int64_t)sum_count; i++, sum_axes += kept) {
        const sparse_sum *sum = &p->sums[i];
        if (sum->c != NO_BLOCK)
            sums[i] =
                (plain_blocks){.coefficient = {sum->c_coefficient.real, sum->c_coefficient.imag}};
        for (int m = 0; m < kept; m++)
            sum_axes[m].extent = sparse_sum_extents(p, i)[order[m]];
        write_block(p, order, kept, OPERAND_C, sum->c, &sums[i], sum_axes);
        write_block(p, order, kept, OPERAND_D, i, &sums[i], sum_axes);
        for (int64_t j = sum->first_pair; j < sum->first_pair + sum->pair_count; j++) {
            plain_axis *axes = pair_axes + j * modes;
            brim_scalar by = p->pairs[j].coefficient;
            /* The epilogue conjugates the sum, coefficients and all. */
            pairs[j] = (plain_blocks){
                .coefficient = {by.real, p->conjugate[OPERAND_A] ? -by.imag : by.imag},
                .terms = sparse_pair_terms(p, j)};
            for (int m = 0; m < modes; m++)
                axes[m].extent =
                    m < kept ? sum_axes[m].extent : sparse_pair_extents(p, j)[m - kept];
            write_block(p, order, modes, OPERAND_A, p->pairs[j].a, &pairs[j], axes);
            write_block(p, order, modes, OPERAND_B, p->pairs[j].b, &pairs[j], axes);
        }
    }
    return BRIM_OK;
}

typedef struct plain_maker {
    const sparse_problem *problem;
    plain_job *jobs, *finishes;
    int64_t job_count, finish_count, partial_values;
} plain_maker;

/* Sets the size of a block's jobs, so that each takes about `target`, and counts them. */
static void choose_jobs(plain_maker *self, plain_cut *cut, double target, int64_t most_values) {
    int64_t at_once = 32 >> cut->log_lanes;
    double rounds = fmin(fmax(target / cut->round_seconds, 1), 1 << 20);
    cut->job_elements = (int64_t)rounds * at_once;
    int64_t splits = (int64_t)fmin(
        cut->round_seconds / fmax(4 * target, LEAST_SPLIT_SECONDS),
        (double)min_i64(cut->terms, (most_values - self->partial_values) / cut->elements));
    int64_t ranges = ceil_div(cut->elements, cut->job_elements);
    if (splits > 1) {
        cut->splits = splits;
        self->partial_values += splits * cut->elements;
        self->finish_count += ranges;
    }
    self->job_count += ranges * cut->splits;
}

static void add_jobs(plain_maker *self, int64_t sum, const plain_cut *cut) {
    const sparse_problem *p = self->problem;
    for (int64_t first = 0; first < cut->elements; first += cut->job_elements) {
        plain_job job = {.first_element = first,
                         .terms = cut->splits,
                         .partial = cut->splits > 1 ? self->partial_values : -1,
                         .sum = (unsigned)sum,
                         .first_pair = (unsigned)p->sums[sum].first_pair,
                         .elements = (unsigned)min_i64(cut->job_elements, cut->elements - first),
                         .log_lanes = 5 - ceil_log2(min_i64(cut->elements, 32))};
        if (cut->splits > 1)
            self->finishes[self->finish_count++] = job;
        job.log_lanes = cut->log_lanes;
        for (int64_t split = 0; split < cut->splits; split++) {
            job.terms = even_share_start(cut->terms, cut->splits, split + 1) -
                        even_share_start(cut->terms, cut->splits, split);
            while (split > 0 && job.first_term >= sparse_pair_terms(p, job.first_pair))
                job.first_term -= sparse_pair_terms(p, job.first_pair++);
            if (cut->splits > 1) {
                job.partial = self->partial_values;
                self->partial_values += job.elements;
            }
            self->jobs[self->job_count++] = job;
            job.first_term += job.terms;
        }
    }
}

static void set_launch(sparse_launch *launch, int64_t jobs) {
    launch->kernel = KERNEL_PLAIN;
    launch->jobs = jobs;
    launch->blocks = ceil_div(jobs, WARPS);
    launch->threads = SPARSE_PLAIN_THREADS;
}

static brim_status make_jobs(const sparse_request *request, const int *order, plain_cut *cuts,
                             gpu_solution *out) {
    const sparse_problem *p = request->problem;
    int64_t sum_count = p->operands[OPERAND_D].count;
    size_t size = (size_t)type_size(p->compute);
    double total = 0;
    for (int64_t sum = 0; sum < sum_count; sum++) {
        cuts[sum] = measure(p, order, sum);
        total += cut_seconds(&cuts[sum]);
    }
    /* With four jobs for each worker, all end at nearly the same time. */
    double target = total / (4.0 * workers_of(request));
    plain_maker counted = {.problem = p};
    for (int64_t sum = 0; sum < sum_count; sum++)
        choose_jobs(&counted, &cuts[sum], target, 0);
    /* Splits add at most a job for each worker, and half as many that finish them. */
    size_t job_bytes =
        (size_t)(counted.job_count + 2 * (int64_t)workers_of(request) + 1) * sizeof(plain_job);
    int64_t most_values =
        (int64_t)min_size(room_for_partials(request, out, job_bytes) / size, INT32_MAX);
    counted = (plain_maker){.problem = p};
    for (int64_t sum = 0; sum < sum_count; sum++)
        choose_jobs(&counted, &cuts[sum], target, most_values);
    plain_maker self = {.problem = p};
    if (!(self.jobs = table_add(&out->table, (size_t)counted.job_count, sizeof(plain_job),
                                (void *)&out->main.job_table)) ||
        !(self.finishes = table_add(&out->table, (size_t)counted.finish_count, sizeof(plain_job),
                                    (void *)&out->finish.job_table)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int64_t sum = 0; sum < sum_count; sum++)
        add_jobs(&self, sum, &cuts[sum]);
    set_launch(&out->main, self.job_count);
    set_launch(&out->finish, self.finish_count);
    out->partial_bytes = (size_t)self.partial_values * size;
    return BRIM_OK;
}

brim_status encode_plain(const sparse_request *request, gpu_solution *out) {
    const sparse_problem *p = request->problem;
    if (p->operands[OPERAND_D].count == 0)
        return BRIM_OK;
    out->parameters.plain = (sparse_plain_parameters){
        .epilogue = sparse_epilogue(p, OPERAND_A),
        .kept_modes = sparse_kept_count(p),
        .modes = p->mode_count,
        .has_dot_products = p->input_count == 2 && sparse_summed_count(p) == 1 &&
                            is_aligned_as(request, OPERAND_A, p->compute) &&
                            is_aligned_as(request, OPERAND_B, p->compute),
        .types = {(unsigned char)p->type[OPERAND_A], (unsigned char)p->type[OPERAND_B]},
        .conjugate_b = p->conjugate[OPERAND_A] != p->conjugate[OPERAND_B]};
    int order[PROBLEM_MAX_MODES] = {0};
    order_modes(p, order);
    TRY(encode_blocks(p, order, out));
    plain_cut *cuts = host_calloc((size_t)p->operands[OPERAND_D].count, sizeof *cuts);
    if (!cuts)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = make_jobs(request, order, cuts, out);
    free(cuts);
    return status;
}
