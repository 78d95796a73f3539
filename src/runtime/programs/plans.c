/* A program's plans, by the layouts of its tensors. The least recently used go when there are too
 * many, or when they keep too much of what depends on the constants. */
#include "base/error.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/options.h"
#include "language/lower.h"
#include "runtime/programs/program.h"
#include "runtime/title.h"
#include "tensor/layout.h"

enum { FEWEST_PLANS = 2, MOST_PLANS = 256, SHORT_KEY_WORDS = 256 };
static const size_t MOST_KEPT_BYTES = (size_t)1 << 30, MOST_HOST_BYTES = (size_t)256 << 20;

typedef struct cached_plan {
    struct cached_plan *next;
    int users; /* under the lock, as the list is */
    brim_plan *plan;
    uint64_t hash;
    size_t key_length;
    int64_t key[];
} cached_plan;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_plans(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_plans(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_plans, unlock_plans, unlock_plans);
}

/* Writes as much of the key as there is room for, and gives its whole length. */
static size_t write_key(const definition *own, const brim_layout *const *layouts, int64_t *key,
                        size_t capacity) {
    size_t length = 0;
    for (int i = 0; i < own->interface.input_count + own->interface.output_count; i++) {
        const brim_layout *each = definition_constant(own, i) ? NULL : layouts[i];
        const brim_blocks *blocks = each ? layout_blocks(each) : NULL;
        size_t rank = blocks ? 1 : each ? each->rank : 0, start = length;
        length += 1 + 2 * rank;
        if (length > capacity)
            continue;
        key[start] = each ? (int64_t)rank << 8 | each->type : 0;
        if (blocks) {
            key[start] = -key[start];
            memcpy(key + start + 1, blocks->fingerprint, sizeof blocks->fingerprint);
            continue;
        }
        for (size_t mode = 0; mode < rank; mode++)
            key[start + 1 + mode] = each->extents[mode];
        if (each)
            layout_strides(each, key + start + 1 + rank);
    }
    return length;
}

/* With the lock held. It moves the entry to the front, and counts one more user. */
static cached_plan *find(brim_program *self, const int64_t *key, size_t length, uint64_t hash) {
    for (cached_plan **link = &self->plans, *each; (each = *link); link = &each->next) {
        if (each->hash != hash || each->key_length != length ||
            memcmp(each->key, key, length * sizeof *key) != 0)
            continue;
        *link = each->next;
        each->next = self->plans;
        each->users++;
        return self->plans = each;
    }
    return NULL;
}

/* With the lock held. A plan that the caller's graph needs stays. */
static cached_plan *take_surplus(brim_program *self) {
    cached_plan *surplus = NULL;
    size_t count = 0, bytes = 0, host_bytes = 0;
    for (cached_plan **link = &self->plans, *each; (each = *link);) {
        size_t own = each->plan->kept_bytes;
        if (count < FEWEST_PLANS || each->users || each->plan->is_captured ||
            (count < MOST_PLANS && host_bytes < MOST_HOST_BYTES &&
             (own == 0 || bytes + own <= min_size(MOST_KEPT_BYTES, each->plan->memory_limit)))) {
            count++;
            bytes += own;
            host_bytes += each->plan->host_bytes;
            link = &each->next;
        } else {
            *link = each->next;
            each->next = surplus;
            surplus = each;
        }
    }
    return surplus;
}

static brim_status destroy_list(cached_plan *first) {
    brim_status status = BRIM_OK;
    for (cached_plan *next; first; first = next) {
        next = first->next;
        CLEAN_UP(status, plan_destroy(first->plan));
        free(first);
    }
    return status;
}

static brim_status lower_and_plan(const definition *own, const inference *inferred,
                                  const bool *is_constant, progress *listener, brim_plan **plan) {
    const interface *ports = &own->interface;
    const brim_layout *const *outputs = inferred->inputs + ports->input_count;
    for (int output = 0; output < ports->output_count; output++)
        TRY(inference_check_port(inferred, &ports->outputs[output], "output", outputs[output]));
    program source;
    brim_status status = lower_statements(
        &(lowering_request){inferred, is_constant, outputs, &own->root->options, listener},
        &source);
    if (status != BRIM_OK) {
        program_release(&source);
        return status;
    }
    TRY(plan_create(own->root->devices, &source, &own->root->options, listener, plan));
    title_by_output(*plan, ports->outputs[0].name);
    return BRIM_OK;
}

/* The run's callback can cancel the planning, which it sees as none of the work. */
static brim_status make_plan(const definition *own, const brim_layout *const *layouts,
                             const brim_run_options *options, brim_plan **plan) {
    brim_run_options read;
    progress listener;
    TRY(options_read(&read, sizeof read, options, "brim_run_options"));
    progress_start(&listener, read.progress, read.progress_data, NULL);
    progress_set_range(&listener, 0, 0);
    bool *is_constant = host_calloc(own->interface.input_count, sizeof *is_constant);
    if (!is_constant)
        return BRIM_ERROR_OUT_OF_MEMORY;
    for (int input = 0; input < own->interface.input_count; input++)
        is_constant[input] = definition_constant(own, input) != NULL;
    inference inferred;
    brim_status status = infer(&own->interface, layouts, &inferred);
    if (status == BRIM_OK)
        status = lower_and_plan(own, &inferred, is_constant, &listener, plan);
    inference_release(&inferred);
    free(is_constant);
    return status;
}

static brim_status find_or_add(brim_program *self, const brim_layout *const *layouts,
                               const brim_run_options *options, const int64_t *key, size_t length,
                               cached_plan **entry) {
    uint64_t hash = hash_bytes(0, key, length * sizeof *key);
    lock_plans();
    *entry = find(self, key, length, hash);
    unlock_plans();
    if (*entry)
        return BRIM_OK;
    cached_plan *made = host_calloc(1, sizeof *made + length * sizeof *key), *unwanted = made;
    brim_status status = made ? make_plan(self->definition, layouts, options, &made->plan)
                              : BRIM_ERROR_OUT_OF_MEMORY;
    if (status == BRIM_OK) {
        made->hash = hash;
        made->key_length = length;
        memcpy(made->key, key, length * sizeof *key);
        lock_plans();
        if (!(*entry = find(self, key, length, hash))) {
            made->next = self->plans;
            made->users = 1;
            *entry = self->plans = made;
            unwanted = take_surplus(self);
        }
        unlock_plans();
    }
    CLEAN_UP(status, destroy_list(unwanted));
    if (status != BRIM_OK && *entry)
        program_plan_put(*entry);
    return status;
}

brim_status program_plan_get(brim_program *self, const brim_layout *const *layouts,
                             const brim_run_options *options, cached_plan **entry,
                             brim_plan **plan) {
    int64_t short_key[SHORT_KEY_WORDS], *key = short_key;
    size_t length = write_key(self->definition, layouts, key, SHORT_KEY_WORDS);
    if (length > SHORT_KEY_WORDS) {
        if (!(key = host_calloc(length, sizeof *key)))
            return BRIM_ERROR_OUT_OF_MEMORY;
        (void)write_key(self->definition, layouts, key, length);
    }
    brim_status status = find_or_add(self, layouts, options, key, length, entry);
    if (key != short_key)
        free(key);
    *plan = status == BRIM_OK ? (*entry)->plan : NULL;
    return status;
}

void program_plan_put(cached_plan *entry) {
    lock_plans();
    entry->users--;
    unlock_plans();
}

brim_status program_plans_destroy(brim_program *self) {
    return destroy_list(self->plans);
}
