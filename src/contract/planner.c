#include "contract/planner.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "contract/presum.h"

#include <malloc.h>
#include <string.h>

enum { FIRST_BUCKET_COUNT = 8 };

/* Every field of a canonical problem, and of the question about it, with no padding. */
typedef struct question_key {
    size_t length;
    uint64_t words[24 + (2 + OPERAND_COUNT) * PROBLEM_MAX_MODES];
} question_key;

typedef struct answer {
    struct answer *next; /* in its bucket */
    solution *solution;  /* NULL if no offer beat the time */
    uint64_t hash;
    size_t key_length;
    uint64_t key[];
} answer;

/* The device's own strategies, then those that only delegate. */
static const strategy *strategy_at(const brim_device *device, int index) {
    const strategy *const *own = device_is_gpu(device) ? gpu_strategies : cpu_strategies;
    for (; *own; own++, index--)
        if (index == 0)
            return *own;
    return index == 0 ? &presum_strategy : NULL;
}

/* -1 if the device has none of that name. */
static int strategy_index(const brim_device *device, const char *name) {
    const strategy *each;
    for (int index = 0; (each = strategy_at(device, index)); index++)
        if (strcmp(each->name, name) == 0)
            return index;
    return -1;
}

const char *planner_strategy_name(const brim_device *device, int index) {
    const strategy *found = strategy_at(device, index);
    return found ? found->name : NULL;
}

planning planning_for_child(const planning *request, const strategy *parent) {
    planning child = planning_on(request->planner, request->device);
    child.ancestors = request->ancestors;
    for (int index = 0; strategy_at(request->device, index); index++)
        child.ancestors |= (unsigned)(strategy_at(request->device, index) == parent) << index;
    return child;
}

void solution_release(solution *self) {
    if (!self || --self->references > 0)
        return;
    if (self->strategy->destroy)
        self->strategy->destroy(self);
    free(self);
}

/* `asked` has a bit for each strategy. */
static brim_status take_best_offer(const planning *question, unsigned asked, const problem *p,
                                   solution **best) {
    planning request = *question;
    const strategy *candidate;
    for (int index = 0; (candidate = strategy_at(request.device, index)); index++) {
        solution *offer = NULL;
        if (asked >> index & 1)
            TRY(candidate->plan(&request, p, &offer));
        bool is_unbounded = !*best && isinf(request.seconds_to_beat);
        if (offer && offer->scratch_bytes <= request.scratch_limit &&
            (is_unbounded || offer->seconds < request.seconds_to_beat)) {
            solution_release(*best);
            *best = offer;
            offer->references = 1;
            request.seconds_to_beat = offer->seconds;
        } else {
            solution_release(offer);
        }
    }
    if (*best || !isinf(request.seconds_to_beat))
        return BRIM_OK;
    return fail(BRIM_ERROR_UNSUPPORTED, "on %s, strategy \"%s\" cannot do this contraction%s",
                request.device->name, request.forced ? request.forced : "plain",
                request.scratch_limit < SIZE_MAX / 2 ? " within the memory limit" : "");
}

static void write_key(const planning *request, unsigned asked, const problem *p,
                      question_key *key) {
    uint64_t *next = key->words;
    *next++ = (uintptr_t)request->device;
    *next++ = (uint64_t)asked << 32 | request->attempt;
    *next++ = (uint64_t)request->ancestors << 1 | (request->forced != NULL);
    memcpy(next++, &request->seconds_to_beat, sizeof *next);
    *next++ = request->scratch_limit;
    *next++ = (uint64_t)p->input_count << 32 | p->compute;
    *next++ = (uint64_t)p->addend << 4 | (uint64_t)p->adds_outside << 3 |
              (uint64_t)p->allow_split << 2 | (uint64_t)p->allow_tf32 << 1 | p->input_is_output;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        *next++ = (uint64_t)p->alignment[operand] << 32 | (uint64_t)p->type[operand] << 1 |
                  (operand < OPERAND_D && p->conjugate[operand]);
    for (const problem_mode *mode = p->modes; mode < p->modes + p->mode_count; mode++) {
        *next++ = (uint64_t)mode->extent;
        *next++ = mode->role;
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            *next++ = (uint64_t)mode->stride[operand];
    }
    key->length = (size_t)(next - key->words);
}

static const answer *recall(const planner *self, const question_key *key, uint64_t hash) {
    const answer *each = self->buckets ? self->buckets[hash % self->bucket_count] : NULL;
    while (each && (each->hash != hash || each->key_length != key->length ||
                    memcmp(each->key, key->words, key->length * sizeof *key->words) != 0))
        each = each->next;
    return each;
}

static void link_answer(planner *self, answer *added) {
    answer **bucket = &self->buckets[added->hash % self->bucket_count];
    added->next = *bucket;
    *bucket = added;
}

static brim_status grow(planner *self) {
    planner larger = {.bucket_count = self->buckets ? 4 * self->bucket_count : FIRST_BUCKET_COUNT,
                      .answer_count = self->answer_count};
    if (!(larger.buckets = (answer **)host_calloc(larger.bucket_count, sizeof(answer *))))
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; self->buckets && i < self->bucket_count; i++) {
        for (answer *each = self->buckets[i], *next; each; each = next) {
            next = each->next;
            link_answer(&larger, each);
        }
    }
    free((void *)self->buckets);
    *self = larger;
    return BRIM_OK;
}

static brim_status remember(planner *self, const question_key *key, uint64_t hash,
                            solution *found) {
    if (!self->buckets || self->answer_count == self->bucket_count)
        TRY(grow(self));
    size_t key_bytes = key->length * sizeof *key->words;
    answer *added = host_calloc(1, sizeof *added + key_bytes);
    if (!added)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *added = (answer){.solution = found, .hash = hash, .key_length = key->length};
    memcpy(added->key, key->words, key_bytes);
    link_answer(self, added);
    self->answer_count++;
    if (found)
        found->references++;
    return BRIM_OK;
}

static brim_status solve_canonical(const planning *request, unsigned asked, const problem *p,
                                   solution **found) {
    if (!request->planner)
        return take_best_offer(request, asked, p, found);
    question_key key;
    write_key(request, asked, p, &key);
    uint64_t hash = hash_bytes(0, key.words, key.length * sizeof *key.words);
    const answer *known = recall(request->planner, &key, hash);
    if (!known) {
        TRY(take_best_offer(request, asked, p, found));
        return remember(request->planner, &key, hash, *found);
    }
    if ((*found = known->solution))
        known->solution->references++;
    return BRIM_OK;
}

brim_status planner_solve(const planning *request, const problem *p, planned *out) {
    unsigned asked = ~request->ancestors;
    out->solution = NULL;
    if (request->forced) {
        int index = strategy_index(request->device, request->forced);
        if (index < 0)
            return fail(BRIM_ERROR_ARGUMENT, "%s has no strategy named \"%s\"",
                        request->device->name, request->forced);
        asked = 1u << index;
    }
    problem canonical = *p;
    problem_normalize(&canonical, out->shift);
    brim_status status = solve_canonical(request, asked, &canonical, &out->solution);
    if (status != BRIM_OK)
        planned_destroy(out);
    return status;
}

void planner_release(planner *self) {
    for (size_t i = 0; i < self->bucket_count; i++) {
        for (answer *each = self->buckets[i], *next; each; each = next) {
            next = each->next;
            solution_release(each->solution);
            free(each);
        }
    }
    free((void *)self->buckets);
    *self = (planner){0};
}

brim_status planned_prepare(planned *self) {
    solution *chosen = self->solution;
    if (!chosen || chosen->is_prepared)
        return BRIM_OK;
    if (chosen->strategy->prepare)
        TRY(chosen->strategy->prepare(chosen));
    chosen->is_prepared = true;
    return BRIM_OK;
}

brim_status planned_specialize(planned *self) {
    solution *chosen = self->solution;
    if (!chosen || chosen->is_specialized || !chosen->strategy->specialize)
        return BRIM_OK;
    TRY(chosen->strategy->specialize(chosen));
    chosen->is_specialized = true;
    return BRIM_OK;
}

brim_status planned_copy(const planned *self, void *to, void *from, brim_stream *stream) {
    return planned_run(
        self, &(run_arguments){.data = {from, NULL, NULL, to}, .alpha = {1, 0}, .stream = stream});
}

void planned_describe(const planned *self, text *out) {
    const strategy *chosen = self->solution->strategy;
    text_append(out, "%s", chosen->name);
    if (chosen->describe) {
        text_append(out, " ");
        chosen->describe(self->solution, out);
    }
}

size_t planned_host_bytes(const planned *self) {
    return malloc_usable_size(self->solution);
}

void planned_destroy(planned *self) {
    solution_release(self->solution);
    self->solution = NULL;
}
