#include "faults/ledger.h"

#include "support/check.h"

#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BLOCKS = 1 << 14 };

typedef struct entry {
    uintptr_t address;
    size_t bytes;
    const char *source;
    bool kept;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries; /* mapped, so that the search of the globals does not find them */
static int entry_count, descriptors_at_first;
static _Atomic int64_t mapped_bytes;

/* The simulator keeps its memory in a file for good, and so does the timeline. */
static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int count = 0;
    for (const struct dirent *each; (each = readdir(folder));) {
        char target[PATH_MAX] = "";
        count += readlinkat(dirfd(folder), each->d_name, target, sizeof target - 1) > 0 &&
                 !strstr(target, "memfd:brim-sim") && !strstr(target, "timeline.kept");
    }
    closedir(folder);
    return count;
}

void ledger_open(void) {
    descriptors_at_first = count_descriptors();
    entries = mmap(NULL, MOST_BLOCKS * sizeof *entries, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(entries != MAP_FAILED);
    mapped_bytes = 0;
}

static entry *find(const void *block) {
    for (int i = entry_count - 1; i >= 0; i--)
        if (entries[i].address == (uintptr_t)block)
            return &entries[i];
    return NULL;
}

void ledger_add(const void *block, size_t bytes, const char *source) {
    if (!entries || !block)
        return;
    pthread_mutex_lock(&lock);
    CHECK(entry_count < MOST_BLOCKS);
    entry *place = find(block);
    *(place ? place : &entries[entry_count++]) = (entry){(uintptr_t)block, bytes, source, false};
    pthread_mutex_unlock(&lock);
}

void ledger_remove(const void *block) {
    pthread_mutex_lock(&lock);
    entry *found = find(block);
    if (found)
        *found = entries[--entry_count];
    pthread_mutex_unlock(&lock);
}

void ledger_keep(const void *block) {
    pthread_mutex_lock(&lock);
    entry *found = find(block);
    if (found)
        found->kept = true;
    pthread_mutex_unlock(&lock);
}

void ledger_map(int64_t bytes) {
    mapped_bytes += bytes;
}

/* It reads the gaps between variables too. */
__attribute__((no_sanitize("address", "thread"))) static void keep_what_is_named(uintptr_t start,
                                                                                 uintptr_t end) {
    for (uintptr_t at = start; at + sizeof(void *) <= end; at += sizeof(void *)) {
        const void *word = *(void *const *)at;
        entry *found = word ? find(word) : NULL;
        if (found && !found->kept) {
            found->kept = true;
            keep_what_is_named(found->address, found->address + found->bytes);
        }
    }
}

void ledger_check(void) {
    extern char data_start[], end[];
    pthread_mutex_lock(&lock);
    keep_what_is_named((uintptr_t)data_start, (uintptr_t)end);
    for (int i = 0; i < entry_count; i++)
        if (!entries[i].kept)
            FAIL("%zu bytes from %s have leaked", entries[i].bytes, entries[i].source);
    pthread_mutex_unlock(&lock);
    if (mapped_bytes != 0)
        FAIL("a mapping of %lld bytes has leaked", (long long)mapped_bytes);
    if (count_descriptors() != descriptors_at_first)
        FAIL("a descriptor has leaked");
}
