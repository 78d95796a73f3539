/* A set-associative table of atomic pointers. Eviction is random: by age, a cycle one plan longer
 * than the table would never hit. A full table admits only a plan that it has turned away before,
 * so shapes that never come again do not displace those that do. */
#include "runtime/plan_cache.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "program/plan.h"

enum { WAYS = 8, PLAIN_SETS = 4096, TUNED_SETS = 64, SHORT_KEY_WORDS = 128 };

/* A tag is part of a hash, and only a hint: a race may leave a wrong one, which costs a miss. */
typedef struct plan_set {
    _Atomic uint32_t tags[WAYS], refused_tags[WAYS];
    _Atomic(kept_plan *) entries[WAYS];
} plan_set;

typedef struct plan_table {
    plan_set *sets;
    size_t set_count; /* a power of two */
    int64_t budget;
    int64_t (*cost)(const kept_plan *kept);
    _Atomic int64_t charged; /* by the entries that are out too */
    _Atomic uint64_t draws;
} plan_table;

/* A tuned plan holds kernels on a GPU, and took long to make. So those are
 * counted apart, and a call that did not ask for tuning never evicts one. */
typedef struct plan_cache {
    plan_table plain, tuned;
    plan_set plain_sets[PLAIN_SETS], tuned_sets[TUNED_SETS];
} plan_cache;

static int64_t cost_in_bytes(const kept_plan *kept) {
    return (int64_t)(sizeof *kept + kept->key_length * sizeof *kept->key + kept->plan->host_bytes);
}

static int64_t cost_of_one(const kept_plan *kept) {
    (void)kept;
    return 1;
}

static brim_status find_cache(device_set *devices, plan_cache **cache) {
    brim_device *cpu = device_set_cpu(devices);
    if ((*cache = cpu->plans))
        return BRIM_OK;
    plan_cache *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->plain = (plan_table){made->plain_sets, PLAIN_SETS, PLAN_CACHE_BYTES, cost_in_bytes, 0, 0};
    made->tuned =
        (plan_table){made->tuned_sets, TUNED_SETS, PLAN_CACHE_TUNED_PLANS, cost_of_one, 0, 0};
    if (atomic_compare_exchange_strong(&cpu->plans, cache, made))
        *cache = made;
    else
        free(made);
    return BRIM_OK;
}

static plan_set *set_of(const plan_table *table, uint64_t hash) {
    return &table->sets[hash & (table->set_count - 1)];
}

static uint32_t tag_of(uint64_t hash) {
    return (uint32_t)(hash >> 32) | 1;
}

static uint64_t draw(plan_table *table) {
    return hash_word(hash_word(0, ++table->draws), 0);
}

static kept_plan *take_way(plan_set *set, size_t way) {
    return set->entries[way] ? atomic_exchange(&set->entries[way], NULL) : NULL;
}

void plan_cache_discard(kept_plan *kept) {
    if (!kept)
        return;
    if (kept->charged)
        kept->table->charged -= kept->charged;
    brim_plan_destroy(kept->plan);
    free(kept);
}

static void store(kept_plan *kept) {
    plan_table *table = kept->table;
    plan_set *set = set_of(table, kept->hash);
    uint32_t tag = tag_of(kept->hash);
    size_t way = 0;
    for (; way < WAYS; way++) {
        kept_plan *none = NULL;
        if (!set->entries[way] && atomic_compare_exchange_strong(&set->entries[way], &none, kept))
            break;
    }
    if (way == WAYS) {
        way = draw(table) % WAYS;
        kept_plan *evicted = atomic_exchange(&set->entries[way], kept);
        set->tags[way] = tag;
        plan_cache_discard(evicted);
    } else if (set->tags[way] != tag) {
        set->tags[way] = tag;
    }
}

static kept_plan *take_match(plan_table *table, uint64_t hash, const uint64_t *key, size_t length) {
    plan_set *set = set_of(table, hash);
    for (size_t way = 0; way < WAYS; way++) {
        kept_plan *kept = set->tags[way] == tag_of(hash) ? take_way(set, way) : NULL;
        if (kept && kept->key_length == length && memcmp(kept->key, key, length * sizeof *key) == 0)
            return kept;
        if (kept)
            store(kept);
    }
    return NULL;
}

static kept_plan *new_entry(plan_table *table, const plan_request *request, size_t length) {
    kept_plan *made = host_calloc(1, sizeof *made + length * sizeof *made->key);
    if (made) {
        made->table = table;
        made->key_length = plan_key_write(request, made->key, length);
        made->hash = hash_bytes(0, made->key, length * sizeof *made->key);
    }
    return made;
}

brim_status plan_cache_take(device_set *devices, const plan_request *request, kept_plan **kept) {
    plan_cache *cache;
    TRY(find_cache(devices, &cache));
    plan_table *table = request->options->tuning ? &cache->tuned : &cache->plain;
    uint64_t key[SHORT_KEY_WORDS];
    size_t length = plan_key_write(request, key, SHORT_KEY_WORDS);
    bool is_short = length <= SHORT_KEY_WORDS;
    *kept =
        is_short ? take_match(table, hash_bytes(0, key, length * sizeof *key), key, length) : NULL;
    if (*kept)
        return BRIM_OK;
    kept_plan *made = new_entry(table, request, length);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    *kept = is_short ? NULL : take_match(table, made->hash, made->key, length);
    if (*kept)
        free(made);
    else
        *kept = made;
    return BRIM_OK;
}

static bool has_room(const kept_plan *kept, int64_t cost) {
    const plan_table *table = kept->table;
    const plan_set *set = set_of(table, kept->hash);
    bool has_way = false;
    for (size_t way = 0; way < WAYS; way++)
        has_way |= !set->entries[way];
    return has_way && table->charged + cost <= table->budget;
}

/* If it was not, it is remembered as refused now. */
static bool was_refused(const kept_plan *kept) {
    plan_set *set = set_of(kept->table, kept->hash);
    for (size_t way = 0; way < WAYS; way++) {
        if (set->refused_tags[way] == tag_of(kept->hash)) {
            set->refused_tags[way] = 0;
            return true;
        }
    }
    set->refused_tags[draw(kept->table) % WAYS] = tag_of(kept->hash);
    return false;
}

/* Sweeps from a random slot. What is still over the budget after a whole turn is in use. */
static void evict_to_budget(plan_table *table) {
    size_t slots = table->set_count * WAYS, first = draw(table) % slots;
    /* An odd stride reaches every slot. A fixed one would favour the entries after long gaps. */
    size_t stride = draw(table) % slots | 1;
    for (size_t i = 0; i < slots && table->charged > table->budget; i++) {
        size_t slot = (first + i * stride) % slots;
        plan_cache_discard(take_way(&table->sets[slot / WAYS], slot % WAYS));
    }
}

void plan_cache_put(kept_plan *kept) {
    plan_table *table = kept->table;
    /* A plan grows with each placement that it meets, so it is weighed after every run. */
    int64_t cost = table->cost(kept);
    if (cost > table->budget || (!kept->charged && !has_room(kept, cost) && !was_refused(kept))) {
        plan_cache_discard(kept);
        return;
    }
    if (cost != kept->charged) {
        table->charged += cost - kept->charged;
        kept->charged = cost;
        evict_to_budget(table);
    }
    store(kept);
}

static void empty(plan_table *table) {
    for (size_t slot = 0; table->charged > 0 && slot < table->set_count * WAYS; slot++)
        plan_cache_discard(take_way(&table->sets[slot / WAYS], slot % WAYS));
}

void plan_cache_detach(brim_device *device) {
    plan_cache *cache = atomic_exchange(&device->plans, NULL);
    if (!cache)
        return;
    empty(&cache->plain);
    empty(&cache->tuned);
    free(cache);
}
