/* Turns the layouts into actions, and gives each buffer its place in scratch memory. */
#include "chain/cpu/solution.h"

#include "base/error.h"
#include "base/memory.h"
#include "elementwise/modes.h"

#include <malloc.h>

/* A step packs up to three sides. The last has two forms, and three actions may follow it. */
enum { ACTIONS_A_STEP = OPERAND_COUNT, CLOSING_ACTIONS = 4 };
enum { MOST_BUFFERS = CHAIN_MAX_STEPS * OPERAND_COUNT + 5 };

/* Buffers are this far apart, so that those of equal size do not start in the same cache set. */
enum { BUFFER_GAP = 3 * CACHE_LINE };

typedef struct buffer {
    int64_t start, end;
    int first_step, last_step;
} buffer;

/* A view, and where it is. */
typedef struct placed_view {
    view seen;
    location at;
} placed_view;

typedef struct scheduler {
    cpu_chain *chain;
    chain_schedule *out;
    tiled_step step;
    const step_layout *layouts[CHAIN_MAX_STEPS];
    location tensors[CHAIN_MAX_STEPS];
    int variant_count;
    int buffer_count;
    buffer buffers[MOST_BUFFERS];
    size_t pass_bytes;
    int64_t write_buffer_bytes;
    placed_view operands[ELEMENTWISE_MAX_OPERANDS]; /* of the action in hand */
    elementwise_problem pass;
} scheduler;

/* Takes the lowest place that is free from this step to `last_step`. A buffer that is not made
 * again in every tile must outlast them all. */
static location take_buffer(scheduler *self, int64_t bytes, int level, int last_step) {
    buffer made = {0, bytes + BUFFER_GAP, level > 0 ? 0 : self->step.number,
                   level > 0 ? CHAIN_MAX_STEPS : last_step};
    for (int i = 0; i < self->buffer_count; i++) {
        const buffer *other = &self->buffers[i];
        if (other->first_step <= made.last_step && made.first_step <= other->last_step &&
            other->start < made.end && made.start < other->end) {
            made.end += other->end - made.start;
            made.start = other->end;
            i = -1;
        }
    }
    self->buffers[self->buffer_count++] = made;
    self->out->scratch_bytes = max_i64(self->out->scratch_bytes, made.end);
    return (location){IN_SCRATCH, made.start};
}

static void box_of_variant(const scheduler *self, int variant, step_box *box) {
    const chain_tiling *tiling = &self->chain->tiling;
    int64_t widths[CHAIN_MAX_CLASSES];
    memcpy(widths, tiling->width, sizeof widths);
    for (int loop = 0; loop < tiling->loop_count; loop++) {
        int class = tiling->loops[loop];
        if (variant & self->out->loops[loop].variant_bit)
            widths[class] = self->chain->p.classes[class].extent % widths[class];
    }
    step_box_of(&self->chain->p, self->step.number, widths, box);
}

static action *add_action(scheduler *self, action_kind kind, action_use use, int level,
                          const placed_view *operands, int count) {
    const chain_problem *p = &self->chain->p;
    action *made = &self->out->actions[self->out->action_count++];
    made->kind = kind;
    made->use = use;
    made->level = level;
    made->factor = p->steps[self->step.number].factor;
    made->is_last_step = self->step.number == p->step_count - 1;
    made->location_count = count;
    for (int i = 0; i < count; i++)
        made->locations[i] = operands[i].at;
    return made;
}

static brim_status add_copy(scheduler *self, action_use use, int level, const placed_view *from,
                            const placed_view *to) {
    action *made = add_action(self, ACTION_COPY, use, level, (placed_view[]){*from, *to}, 2);
    for (int variant = 0; variant < self->variant_count; variant++) {
        tile_copy *copy = made->variants[variant].copy = host_calloc(1, sizeof *copy);
        if (!copy)
            return BRIM_ERROR_OUT_OF_MEMORY;
        step_box box;
        box_of_variant(self, variant, &box);
        copy_request request;
        view_copy(&from->seen, &to->seen, &box, self->chain->survey->cpu->isa, &request,
                  copy->shift);
        (void)copy_prepare(&request, &copy->phase);
        self->chain->base.host_bytes += sizeof *copy;
    }
    return BRIM_OK;
}

/* Plans self->pass, which has its operations, over self->operands. */
static brim_status plan_passes(scheduler *self, action *made, bool sums) {
    elementwise_problem *pass = &self->pass;
    const placed_view *operands = self->operands;
    pass->operand_count = made->location_count;
    pass->compute = self->layouts[self->step.number]->buffer.type;
    pass->addend = operands[ELEMENTWISE_ADDEND].at.stream == ABSENT ? ADDEND_UNUSED : ADDEND_APART;
    for (int i = 0; i < pass->operand_count; i++) {
        pass->type[i] = operands[i].seen.type;
        if (type_is_complex(pass->type[i]))
            pass->compute = problem_compute_type(pass->compute, BRIM_C64);
        pass->alignment[i] = type_alignment(pass->type[i]);
    }
    for (int variant = 0; variant < self->variant_count; variant++) {
        step_box box;
        box_of_variant(self, variant, &box);
        pass->mode_count = 0;
        for (label_set left = box.kept | (sums ? box.summed : 0); left; left &= left - 1) {
            int label = __builtin_ctzll(left);
            elementwise_mode *mode = &pass->modes[pass->mode_count++];
            mode->extent = box.extent[label];
            for (int i = 0; i < pass->operand_count; i++)
                mode->stride[i] = operands[i].seen.stride[label] / type_size(pass->type[i]);
        }
        pass_merge_modes(pass);
        TRY(cpu_pass_plan(pass, 1, &made->variants[variant].pass));
        const elementwise_solution *planned_pass = made->variants[variant].pass;
        self->pass_bytes = max_size(self->pass_bytes, cpu_pass_scratch_bytes(planned_pass));
        self->chain->base.host_bytes += planned_pass->host_bytes;
    }
    return BRIM_OK;
}

/* The same, for the expression that is its one input. */
static brim_status plan_moves(scheduler *self, action *made, bool sums, bool conjugate) {
    bool is_complex = type_is_complex(self->operands[ELEMENTWISE_FIRST_INPUT].seen.type);
    const operation operations[] = {{.code = OPERATION_INPUT, .is_complex = is_complex},
                                    {.code = OPERATION_CONJ, .is_complex = is_complex}};
    self->pass.operations = operations;
    self->pass.operation_count = 1 + conjugate;
    brim_status status = plan_passes(self, made, sums);
    self->pass.operations = NULL;
    return status;
}

static placed_view placed(const scheduler *self, const step_source *source) {
    return (placed_view){source->seen, source->writer >= 0 ? self->tensors[source->writer]
                                                           : (location){source->stream, 0}};
}

static brim_status add_pass(scheduler *self, action_use use, const placed_view *output) {
    const chain_problem *p = &self->chain->p;
    const chain_step *own = &p->steps[self->step.number];
    self->operands[ELEMENTWISE_RESULT] = *output;
    self->operands[ELEMENTWISE_ADDEND] = (placed_view){output->seen, {ABSENT, 0}};
    for (int i = 0; i < own->operand_count + (own->addend >= 0); i++) {
        step_source source;
        step_source_of(&self->step, i, &source);
        self->operands[i < own->operand_count ? ELEMENTWISE_FIRST_INPUT + i : ELEMENTWISE_ADDEND] =
            placed(self, &source);
    }
    action *made =
        add_action(self, ACTION_PASS, use, self->chain->tiling.step_level[self->step.number],
                   self->operands, ELEMENTWISE_FIRST_INPUT + own->operand_count);
    if (own->operation_count == 0)
        return plan_moves(self, made, true, p->operands[own->first_operand].conjugate);
    self->pass.operations = own->operations;
    self->pass.operation_count = own->operation_count;
    return plan_passes(self, made, true);
}

/* Leaves A, B and C in self->operands, as the kernel will read them. */
static brim_status pack_sides(scheduler *self) {
    const step_layout *layout = self->layouts[self->step.number];
    int count = OPERAND_C + (self->chain->p.steps[self->step.number].addend >= 0);
    step_source found[OPERAND_D];
    const step_source *sources[] = {&found[layout->swapped], &found[!layout->swapped],
                                    &found[OPERAND_C]};
    for (int i = 0; i < count; i++)
        step_source_of(&self->step, i, &found[i]);
    for (int side = 0; side < count; side++) {
        const placed_view from = placed(self, sources[side]);
        placed_view *to = &self->operands[side];
        *to = from;
        if (!layout->packs[side])
            continue;
        int64_t bytes = step_packed_view(&self->step, layout, sources, side, &to->seen);
        to->at = take_buffer(self, bytes, sources[side]->level, self->step.number);
        TRY(add_copy(self, USE_ALWAYS, sources[side]->level, &from, to));
    }
    return BRIM_OK;
}

static brim_status add_product(scheduler *self, action_use use, const placed_view *output) {
    const chain_problem *p = &self->chain->p;
    const chain_step *own = &p->steps[self->step.number];
    const step_layout *layout = self->layouts[self->step.number];
    self->operands[OPERAND_D] = *output;
    if (own->addend < 0)
        self->operands[OPERAND_C] = (placed_view){output->seen, {ABSENT, 0}};
    action *made =
        add_action(self, ACTION_PRODUCT, use, self->chain->tiling.step_level[self->step.number],
                   self->operands, OPERAND_COUNT);
    step_box box;
    tile_product product = {.isa = self->chain->survey->cpu->isa,
                            .weights = &self->chain->survey->weights,
                            .box = &box,
                            .form = layout->form,
                            .lanes = &layout->lanes,
                            .has_addend = own->addend >= 0};
    for (int side = 0; side < OPERAND_COUNT; side++)
        product.sides[side] = &self->operands[side].seen;
    made->kernel = product_kernel_for(product.isa, layout->buffer.type);
    made->operands.is_complex = type_is_complex(layout->buffer.type);
    made->operands.conjugate_a = p->operands[own->first_operand + layout->swapped].conjugate;
    made->operands.conjugate_b = p->operands[own->first_operand + !layout->swapped].conjugate;
    for (int variant = 0; variant < self->variant_count; variant++) {
        box_of_variant(self, variant, &box);
        if (!(made->variants[variant].tables = product_tabulate(&product)))
            return BRIM_ERROR_OUT_OF_MEMORY;
        self->chain->base.host_bytes += malloc_usable_size(made->variants[variant].tables);
    }
    return BRIM_OK;
}

static placed_view placed_in_memory(const scheduler *self, int tensor) {
    placed_view made = {.at = {tensor, 0}};
    view_in_memory(&self->chain->p.tensors[tensor], NULL, &self->step.box, &made.seen);
    return made;
}

/* Where a run without an addend writes the result. A write buffer has the result's own runs. */
static placed_view placed_result(scheduler *self) {
    placed_view made = placed_in_memory(self, CHAIN_RESULT);
    if (!self->chain->tiling.streams_out)
        return made;
    mode_order order;
    view_order(&made.seen, made.seen.labels, &order);
    int run_labels = view_run_labels(&made.seen, &self->step.box, &order);
    made.at = (location){IN_WRITE_BUFFER, 0};
    self->write_buffer_bytes =
        view_lay_out(&made.seen, made.seen.type, &self->step.box, &order, run_labels, CACHE_LINE);
    return made;
}

static brim_status add_streaming_out(scheduler *self) {
    const placed_view sides[] = {placed_result(self), placed_in_memory(self, CHAIN_RESULT)};
    action *made = add_action(self, ACTION_STREAM_OUT, USE_WITHOUT_ADDEND, 0, sides, 2);
    mode_order order;
    view_order(&sides[SIDE_TO].seen, sides[SIDE_TO].seen.labels, &order);
    int64_t most_runs = 0;
    for (int variant = 0; variant < self->variant_count; variant++) {
        loop_nest *runs = made->variants[variant].runs = host_calloc(1, sizeof *runs);
        if (!runs)
            return BRIM_ERROR_OUT_OF_MEMORY;
        step_box box;
        box_of_variant(self, variant, &box);
        loop_nest_append(runs, (axis){type_size(sides[SIDE_TO].seen.type), {1, 1}});
        for (const int *label = order.modes; label < order.modes + order.count; label++)
            loop_nest_append(runs, (axis){box.extent[*label],
                                          {sides[SIDE_FROM].seen.stride[*label],
                                           sides[SIDE_TO].seen.stride[*label]}});
        most_runs = max_i64(most_runs, loop_nest_points(runs) / runs->axes[0].extent);
        self->chain->base.host_bytes += sizeof *runs;
    }
    for (int i = 0; i < 2; i++)
        self->out->write_buffers[i] = take_buffer(self, self->write_buffer_bytes, 1, 0).offset;
    self->out->line_runs =
        take_buffer(self, round_up(most_runs * (int64_t)sizeof(line_run), CACHE_LINE), 1, 0).offset;
    return BRIM_OK;
}

static brim_status add_step(scheduler *self, int step) {
    const chain_problem *p = &self->chain->p;
    const step_layout *layout = self->layouts[step] = &self->chain->layouts[step];
    bool is_pass = step_is_pass(&p->steps[step]), is_last = step == p->step_count - 1;
    self->step.number = step;
    step_box_of(p, step, self->chain->tiling.width, &self->step.box);
    if (!is_pass)
        TRY(pack_sides(self));
    /* The padding of a share is added up too, so nothing else may leave its bits there. */
    int level =
        self->chain->tiling.step_level[step] + (is_last && self->chain->tiling.summed_tiles > 1);
    self->tensors[step] =
        take_buffer(self, layout->bytes, level, self->chain->survey->last_reader[step]);
    brim_status (*add)(scheduler *, action_use, const placed_view *) =
        is_pass ? add_pass : add_product;
    const placed_view in_buffer = {layout->buffer, self->tensors[step]};
    if (layout->packs[OPERAND_D])
        return add(self, USE_ALWAYS, &in_buffer);
    const placed_view result = placed_result(self);
    TRY(add(self, USE_WITHOUT_ADDEND, &result));
    return p->addend == ADDEND_UNUSED ? BRIM_OK : add(self, USE_WITH_ADDEND, &in_buffer);
}

static brim_status add_closing_actions(scheduler *self) {
    chain_schedule *out = self->out;
    const step_layout *layout = self->layouts[self->step.number];
    out->tile_actions = out->action_count;
    out->share_bytes = layout->bytes;
    out->sum = out->share = self->tensors[self->step.number].offset;
    if (self->chain->tiling.summed_tiles > 1) {
        out->sum = take_buffer(self, layout->bytes, 1, 0).offset;
        out->total = take_buffer(self, layout->bytes, 1, 0).offset;
    }
    placed_view *operands = self->operands;
    operands[ELEMENTWISE_RESULT] = placed_in_memory(self, CHAIN_RESULT);
    operands[ELEMENTWISE_ADDEND] = placed_in_memory(self, CHAIN_ADDEND);
    operands[ELEMENTWISE_FIRST_INPUT] = (placed_view){layout->buffer, {IN_SCRATCH, out->sum}};
    const placed_view result = placed_result(self);
    if (layout->packs[OPERAND_D])
        TRY(add_copy(self, USE_WITHOUT_ADDEND, 0, &operands[ELEMENTWISE_FIRST_INPUT], &result));
    if (self->chain->tiling.streams_out)
        TRY(add_streaming_out(self));
    if (self->chain->p.addend == ADDEND_UNUSED)
        return BRIM_OK;
    action *made =
        add_action(self, ACTION_PASS, USE_WITH_ADDEND, 0, operands, ELEMENTWISE_FIRST_INPUT + 1);
    return plan_moves(self, made, false, false);
}

static void fill_loops(scheduler *self) {
    const chain_survey *survey = self->chain->survey;
    const chain_tiling *tiling = &self->chain->tiling;
    self->variant_count = 1;
    for (int loop = 0; loop < tiling->loop_count; loop++) {
        int64_t extent = survey->p->classes[tiling->loops[loop]].extent;
        int64_t width = tiling->width[tiling->loops[loop]];
        self->out->loops[loop].tiles = ceil_div(extent, width);
        if (extent % width) {
            self->out->loops[loop].variant_bit = self->variant_count;
            self->variant_count *= 2;
        }
    }
    for (int number = 0; number < survey->stream_count; number++) {
        const stream *each = &survey->streams[number];
        for (const struct stream_mode *mode = each->modes; mode < each->modes + each->count; mode++)
            if (tiling->loop_of[mode->class] < tiling->loop_count)
                self->out->loops[tiling->loop_of[mode->class]].stride[number] =
                    mode->stride * tiling->width[mode->class];
    }
}

static brim_status fill(scheduler *self) {
    chain_schedule *out = self->out;
    size_t loops = (size_t)self->chain->tiling.loop_count;
    size_t actions = (size_t)self->chain->p.step_count * ACTIONS_A_STEP + CLOSING_ACTIONS;
    if (!(out->loops = host_calloc(loops, sizeof *out->loops)) ||
        !(out->actions = host_calloc(actions, sizeof *out->actions)))
        return BRIM_ERROR_OUT_OF_MEMORY;
    self->chain->base.host_bytes += loops * sizeof *out->loops + actions * sizeof *out->actions;
    fill_loops(self);
    for (int step = 0; step < self->chain->p.step_count; step++)
        TRY(add_step(self, step));
    TRY(add_closing_actions(self));
    TRY(cpu_chain_list_lines(self->chain));
    out->pass_scratch = out->scratch_bytes;
    out->prefetch_groups = out->pass_scratch + round_up((int64_t)self->pass_bytes, CACHE_LINE);
    out->scratch_bytes = out->prefetch_groups + out->group_count * (int64_t)sizeof(prefetch_group);
    return BRIM_OK;
}

brim_status cpu_chain_make_schedule(cpu_chain *self) {
    scheduler *work = host_calloc(1, sizeof *work);
    if (!work)
        return BRIM_ERROR_OUT_OF_MEMORY;
    work->chain = self;
    work->out = &self->schedule;
    work->step =
        (tiled_step){.survey = self->survey, .tiling = &self->tiling, .earlier = work->layouts};
    brim_status status = fill(work);
    free(work);
    return status;
}

void cpu_chain_release_schedule(cpu_chain *self) {
    chain_schedule *schedule = &self->schedule;
    for (int i = 0; i < schedule->action_count; i++) {
        const action *each = &schedule->actions[i];
        for (int variant = 0; variant < MOST_VARIANTS; variant++) {
            if (each->kind == ACTION_PASS)
                elementwise_destroy(each->variants[variant].pass);
            else if (each->kind == ACTION_PRODUCT)
                free(each->variants[variant].tables);
            else if (each->kind == ACTION_STREAM_OUT)
                free(each->variants[variant].runs);
            else
                free(each->variants[variant].copy);
        }
    }
    for (int i = 0; schedule->lines && i < self->survey->stream_count; i++)
        free(schedule->lines[i].groups);
    free(schedule->lines);
    free(schedule->actions);
    free(schedule->loops);
    *schedule = (chain_schedule){0};
}
