#include "kernel/cache.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"

enum { BUCKETS = 1024 };

typedef struct cache_entry {
    kernel_function function; /* first, so that a function leads back to its entry */
    struct cache_entry *next;
    uint64_t hash;
    const void *origin;
    char *text;
    int64_t holders;
    int64_t released_at; /* by the cache's count of releases */
} cache_entry;

typedef struct kernel_cache {
    pthread_mutex_t lock; /* never held while compiling */
    cache_entry *buckets[BUCKETS];
    int64_t releases;
    _Atomic int64_t idle; /* changed under the lock */
    _Atomic int64_t compiled, from_disk, from_memory, loaded;
} kernel_cache;

brim_status kernel_cache_attach(brim_device *device) {
    device->kernels = host_calloc(1, sizeof *device->kernels);
    if (!device->kernels)
        return BRIM_ERROR_OUT_OF_MEMORY;
    pthread_mutex_init(&device->kernels->lock, NULL);
    return BRIM_OK;
}

static void free_entry(cache_entry *entry) {
    free(entry->text);
    free(entry);
}

static brim_status unload_list(void *first) {
    brim_status status = BRIM_OK;
    for (cache_entry *entry = first, *next; entry; entry = next) {
        next = entry->next;
        entry->function.device->kernels->loaded--;
        CLEAN_UP(status, function_unload(&entry->function));
        free_entry(entry);
    }
    return status;
}

brim_status kernel_cache_detach(brim_device *device) {
    kernel_cache *cache = device->kernels;
    brim_status status = BRIM_OK;
    for (int i = 0; i < BUCKETS; i++)
        CLEAN_UP(status, unload_list(cache->buckets[i]));
    pthread_mutex_destroy(&cache->lock);
    free(cache);
    device->kernels = NULL;
    return status;
}

static uint64_t hash_key(const kernel_key *key) {
    return hash_bytes((uintptr_t)key->origin, key->text, strlen(key->text));
}

/* With the lock held. */
static cache_entry *hold(kernel_cache *cache, const kernel_key *key, uint64_t hash) {
    for (cache_entry *entry = cache->buckets[hash % BUCKETS]; entry; entry = entry->next)
        if (entry->hash == hash && entry->origin == key->origin &&
            strcmp(entry->text, key->text) == 0) {
            cache->idle -= entry->holders++ == 0;
            return entry;
        }
    return NULL;
}

brim_status kernel_cache_find(brim_device *device, const kernel_key *key,
                              kernel_function **function) {
    TRY(device_usable(device));
    uint64_t hash = hash_key(key);
    pthread_mutex_lock(&device->kernels->lock);
    cache_entry *entry = hold(device->kernels, key, hash);
    pthread_mutex_unlock(&device->kernels->lock);
    device->kernels->from_memory += entry != NULL;
    *function = entry ? &entry->function : NULL;
    return BRIM_OK;
}

static brim_status build(brim_device *device, const kernel_recipe *recipe,
                         kernel_function *function) {
    const cuda_compiler *compiler;
    compile_result code;
    bool from_disk;
    TRY(device_usable(device));
    TRY(device_compiler(device, &compiler));
    TRY(kernel_compile(compiler, device->properties.architecture, recipe, &code, &from_disk));
    ++*(from_disk ? &device->kernels->from_disk : &device->kernels->compiled);
    brim_status status = function_load(device, recipe->title, &code, function);
    compile_result_free(&code);
    device->kernels->loaded += status == BRIM_OK;
    return status;
}

brim_status kernel_cache_add(brim_device *device, const kernel_key *key,
                             const kernel_recipe *recipe, kernel_function **function) {
    cache_entry *made = host_calloc(1, sizeof *made);
    if (!made)
        return BRIM_ERROR_OUT_OF_MEMORY;
    made->hash = hash_key(key);
    made->origin = key->origin;
    made->text = host_strdup(key->text);
    made->holders = 1;
    brim_status status =
        made->text ? build(device, recipe, &made->function) : BRIM_ERROR_OUT_OF_MEMORY;
    if (status != BRIM_OK) {
        free_entry(made);
        return status;
    }
    kernel_cache *cache = device->kernels;
    pthread_mutex_lock(&cache->lock);
    /* Another thread may have built the same meanwhile. */
    cache_entry *earlier = recipe->includes_files ? NULL : hold(cache, key, made->hash);
    if (!earlier) {
        made->next = cache->buckets[made->hash % BUCKETS];
        cache->buckets[made->hash % BUCKETS] = made;
    }
    pthread_mutex_unlock(&cache->lock);
    *function = earlier ? &earlier->function : &made->function;
    return earlier ? device_release(device, unload_list, made) : BRIM_OK;
}

/* Unlinks the older idle entries, leaving half of the limit, so that one device sync serves
 * many. */
static cache_entry *take_old_entries(kernel_cache *cache) {
    cache_entry *taken = NULL;
    for (int i = 0; i < BUCKETS; i++)
        for (cache_entry **link = &cache->buckets[i], *entry; (entry = *link);) {
            if (entry->holders > 0 ||
                entry->released_at > cache->releases - KERNEL_CACHE_IDLE_LIMIT / 2) {
                link = &entry->next;
                continue;
            }
            *link = entry->next;
            entry->next = taken;
            taken = entry;
            cache->idle--;
        }
    return taken;
}

static brim_status wait_and_unload(void *first) {
    brim_status status = brim_device_synchronize(((cache_entry *)first)->function.device);
    CLEAN_UP(status, unload_list(first));
    return status;
}

brim_status kernel_cache_release(kernel_function *function) {
    brim_device *device = function->device;
    if (device_is_inherited(device))
        return device_usable(device);
    if (function->is_kept)
        return BRIM_OK;
    kernel_cache *cache = device->kernels;
    cache_entry *entry = (cache_entry *)function;
    pthread_mutex_lock(&cache->lock);
    if (--entry->holders == 0) {
        entry->released_at = ++cache->releases;
        cache->idle++;
    }
    pthread_mutex_unlock(&cache->lock);
    return BRIM_OK;
}

brim_status kernel_cache_trim(brim_device *device) {
    kernel_cache *cache = device->kernels;
    if (cache->idle <= KERNEL_CACHE_IDLE_LIMIT || device_is_inherited(device))
        return BRIM_OK;
    pthread_mutex_lock(&cache->lock);
    cache_entry *old = cache->idle > KERNEL_CACHE_IDLE_LIMIT ? take_old_entries(cache) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return old ? device_release(device, wait_and_unload, old) : BRIM_OK;
}

kernel_counts kernel_cache_counts(const brim_device *device) {
    const kernel_cache *cache = device->kernels;
    if (!cache)
        return (kernel_counts){0};
    return (kernel_counts){cache->compiled, cache->from_disk, cache->from_memory, cache->loaded};
}
