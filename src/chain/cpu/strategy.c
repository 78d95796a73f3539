/* Plans a chain on the CPU: it lays out the steps for a few tilings and then for the neighbours of
 * the best, and offers the fastest. */
#include "chain/cpu/solution.h"

#include "base/error.h"
#include "base/memory.h"
#include "contract/perturb.h"

#include <inttypes.h>
#include <malloc.h>

/* Steps that take less than this have their tensors in the cache anyway, and would not repay the
 * search. */
static const double LEAST_SECONDS = 30e-6;

/* No layouts are much better than a tiling's guess. */
static const double LEAST_SHARE_OF_GUESS = 0.9;

/* One neighbour is laid out for so much of a run. None is if even a much better one would lose. */
static const double SECONDS_WORTH_A_NEIGHBOUR = 300e-6, MOST_GAIN_OF_NEIGHBOURS = 1.6;
enum { MOST_NEIGHBOURS = 32 };

typedef struct chain_choice {
    double seconds, step_cycles; /* infinite until there is a tiling */
    int layouts_left;
    chain_tiling tiling, neighbour, tilings[TILING_CANDIDATES];
    step_layout layouts[CHAIN_MAX_STEPS], trial[CHAIN_MAX_STEPS];
} chain_choice;

static brim_status try_tiling(const chain_survey *survey, const chain_tiling *tiling,
                              double seconds_to_beat, chain_choice *best) {
    double least = tiling_seconds(survey, tiling, LEAST_SHARE_OF_GUESS * tiling->step_cycles);
    if (least >= fmin(best->seconds, seconds_to_beat))
        return BRIM_OK;
    double cycles;
    best->layouts_left--;
    TRY(chain_choose_layouts(survey, tiling, best->trial, &cycles));
    double seconds = tiling_seconds(survey, tiling, cycles);
    if (seconds >= best->seconds)
        return BRIM_OK;
    best->seconds = seconds;
    best->step_cycles = cycles;
    best->tiling = *tiling;
    memcpy(best->layouts, best->trial, (size_t)survey->p->step_count * sizeof *best->trial);
    return BRIM_OK;
}

/* The guess knows nothing of vectors, and so may cut a label that they need. A neighbour has one
 * class wider, another narrower, or both. `count` stands for no class. */
static brim_status try_neighbours(const chain_survey *survey, double seconds_to_beat,
                                  chain_choice *best) {
    int count = survey->cuttable_count, moves = (count + 1) * (count + 1);
    int looks_left = 8 * best->layouts_left;
    for (int move = 0, since_gain = 0;
         since_gain < moves && best->layouts_left > 0 && looks_left > 0;
         move = (move + 1) % moves, since_gain++) {
        int wider = move % (count + 1), narrower = count - move / (count + 1);
        double before = best->seconds;
        best->neighbour = best->tiling;
        if (wider == narrower ||
            (narrower < count &&
             !tiling_vary(survey, &best->neighbour, survey->cuttable[narrower], false)) ||
            (wider < count &&
             !tiling_vary(survey, &best->neighbour, survey->cuttable[wider], true)))
            continue;
        looks_left--;
        TRY(try_tiling(survey, &best->neighbour, seconds_to_beat, best));
        since_gain = best->seconds < before ? -1 : since_gain;
    }
    return BRIM_OK;
}

static brim_status choose(const chain_survey *survey, double seconds_to_beat, chain_choice *best) {
    double hopeless = MOST_GAIN_OF_NEIGHBOURS * seconds_to_beat;
    int count = chain_list_tilings(survey, best->tilings);
    best->seconds = INFINITY;
    best->layouts_left = count;
    for (int i = 0; i < count; i++)
        TRY(try_tiling(survey, &best->tilings[i], i == 0 ? hopeless : seconds_to_beat, best));
    if (best->seconds >= hopeless)
        return BRIM_OK;
    best->layouts_left = (int)fmin(best->seconds / SECONDS_WORTH_A_NEIGHBOUR, MOST_NEIGHBOURS);
    return try_neighbours(survey, hopeless, best);
}

static void destroy(chain_solution *base) {
    cpu_chain *self = (cpu_chain *)base;
    cpu_chain_release_schedule(self);
    free(self->survey);
    free(self->operations);
    free(self);
}

static brim_status keep_problem(cpu_chain *self, const chain_survey *survey) {
    const chain_problem *p = survey->p;
    self->p = *p;
    size_t count = 0;
    for (int step = 0; step < p->step_count; step++)
        count += (size_t)p->steps[step].operation_count;
    operation *next = self->operations = host_calloc(count, sizeof *next);
    if (!next)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (chain_step *own = self->p.steps; own < self->p.steps + p->step_count; own++) {
        if (own->operation_count > 0)
            own->operations =
                memcpy(next, own->operations, (size_t)own->operation_count * sizeof *next);
        next += own->operation_count;
    }
    if (!(self->survey = chain_survey_of(&self->p, survey->cpu, &survey->weights)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base.host_bytes = malloc_usable_size(self) + malloc_usable_size(self->survey);
    return BRIM_OK;
}

static brim_status make_offer(const chain_survey *survey, const chain_choice *best,
                              chain_solution **offer) {
    size_t layout_bytes = (size_t)survey->p->step_count * sizeof *best->layouts;
    cpu_chain *self = host_calloc(1, sizeof *self + layout_bytes);
    if (!self)
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->base = (chain_solution){.strategy = &cpu_chain_strategy, .seconds = best->seconds};
    self->tiling = best->tiling;
    self->tile_cycles = best->step_cycles / self->tiling.repeats[0];
    memcpy(self->layouts, best->layouts, layout_bytes);
    brim_status status = keep_problem(self, survey);
    if (status == BRIM_OK)
        *offer = &self->base;
    else
        destroy(&self->base);
    return status;
}

static brim_status search(const chain_survey *survey, double seconds_to_beat,
                          chain_solution **offer) {
    double least = fmax(survey->arithmetic_cycles, survey->memory_cycles) / survey->threads;
    if (least >= seconds_to_beat * CYCLES_A_SECOND)
        return BRIM_OK;
    chain_choice *best = host_alloc_aligned(sizeof *best);
    if (!best)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = choose(survey, seconds_to_beat, best);
    if (status == BRIM_OK && best->seconds < seconds_to_beat)
        status = make_offer(survey, best, offer);
    free(best);
    return status;
}

/* Any attempt but the first changes each weight at random, which gives other choices to time. */
static cpu_chain_weights weights_for(const machine *cpu, unsigned attempt) {
    cpu_chain_weight_array all = {*chain_weights_of(cpu)};
    perturb_weights(all.values, CPU_CHAIN_WEIGHT_COUNT, attempt);
    return all.named;
}

static brim_status plan(const planning *request, const chain_problem *p, chain_solution **offer) {
    *offer = NULL;
    if (request->seconds_to_beat < LEAST_SECONDS)
        return BRIM_OK;
    const machine *cpu;
    TRY(machine_get(&cpu));
    cpu_chain_weights weights = weights_for(cpu, request->attempt);
    chain_survey *survey = chain_survey_of(p, cpu, &weights);
    if (!survey)
        return BRIM_ERROR_OUT_OF_MEMORY;
    brim_status status = search(survey, request->seconds_to_beat, offer);
    free(survey);
    return status;
}

static brim_status prepare(chain_solution *base) {
    cpu_chain *self = (cpu_chain *)base;
    brim_status status = cpu_chain_make_schedule(self);
    if (status != BRIM_OK)
        cpu_chain_release_schedule(self);
    return status;
}

static void describe_step(const cpu_chain *self, int step, text *out) {
    static const char *const FORMS[] = {"outer", "paired", "dot", "scaled"};
    const step_layout *layout = &self->layouts[step];
    if (step_is_pass(&self->p.steps[step])) {
        text_append(out, " pass");
        return;
    }
    int64_t run = 1;
    for (int i = 0; i < layout->lanes.count; i++)
        run *= self->tiling.width[self->p.steps[step].classes[layout->lanes.modes[i]]];
    text_append(out, " %s%" PRId64, FORMS[layout->form], run);
    for (int side = 0; side < OPERAND_D + (step == self->p.step_count - 1); side++)
        if (layout->packs[side])
            text_append(out, "+%c", "ABCD"[side]);
}

static void describe(const chain_solution *base, text *out) {
    const cpu_chain *self = (const cpu_chain *)base;
    const chain_tiling *tiling = &self->tiling;
    text_append(out, "%s, tile%s", self->survey->cpu->isa->name,
                tiling->loop_count ? "" : " whole");
    for (int loop = 0; loop < tiling->loop_count; loop++) {
        const struct chain_class *cut = &self->p.classes[tiling->loops[loop]];
        text_append(out, " %s%" PRId64 "/%" PRId64, cut->role == CLASS_SUMMED ? "k" : "",
                    tiling->width[tiling->loops[loop]], cut->extent);
    }
    text_append(out, " in %.0f KiB, steps", ceil(tiling->footprint / 1024));
    for (int step = 0; step < self->p.step_count; step++)
        describe_step(self, step, out);
    if (tiling->streams_out)
        text_append(out, ", streams out");
    if (tiling->splits > 1)
        text_append(out, ", splits the sum in %" PRId64, tiling->splits);
    text_append(out, ", threads %d", self->survey->threads);
}

/* It is about the error of the predictions, which is least for AVX-512 on AMD's processors. */
double cpu_chain_least_saving(void) {
    const machine *cpu;
    (void)machine_get(&cpu);
    return chain_weights_of(cpu) == &avx512_amd_chain_weights ? 0.1 : 0.2;
}

const chain_strategy cpu_chain_strategy = {.plan = plan,
                                           .prepare = prepare,
                                           .run = cpu_chain_run,
                                           .describe = describe,
                                           .destroy = destroy};
