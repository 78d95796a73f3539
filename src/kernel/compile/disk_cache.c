/* An entry is one file, named by its key's hash. It holds the whole key and a checksum, so neither
 * a collision nor damage can give wrong code. It is renamed into place, so processes need no
 * lock. */
#include "kernel/compile/disk_cache.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/size.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { DEFAULT_LIMIT = 512 << 20 };

/* Entries, and the temporary files of writers that died. Nothing else is ever removed. */
static const char OUR_FILES[] = "brim-????????????????.kernel*";

/* The key, the symbol and the image follow. The two strings keep their terminators. */
typedef struct entry_header {
    uint64_t checksum;
    uint64_t key_size, symbol_size, image_size;
} entry_header;

static const char *setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static brim_status read_limit(int64_t *limit) {
    const char *value = setting("BRIM_CACHE_LIMIT");
    *limit = DEFAULT_LIMIT;
    if (value && !size_parse(value, limit))
        return fail(BRIM_ERROR_ARGUMENT,
                    "BRIM_CACHE_LIMIT is \"%.100s\"; give bytes, such as 1000000, 64M or 2G",
                    value);
    return BRIM_OK;
}

brim_status disk_cache_find(disk_cache *cache) {
    TRY(read_limit(&cache->limit));
    const char *root = setting("BRIM_CACHE_DIR"), *below = "";
    if (!root) {
        root = setting("XDG_CACHE_HOME");
        below = "/brim";
        /* The XDG rules say to ignore a relative path. */
        if (!root || *root != '/') {
            root = setting("HOME");
            below = "/.cache/brim";
        }
    }
    if (!root || cache->limit == 0 ||
        snprintf(cache->folder, sizeof cache->folder, "%s%s", root, below) >=
            (int)sizeof cache->folder)
        cache->folder[0] = '\0';
    return BRIM_OK;
}

static void name_entry(const disk_cache *cache, const char *key, const char *ending,
                       char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/brim-%016" PRIx64 ".kernel%.7s", cache->folder,
             hash_bytes(0, key, strlen(key)), ending);
}

static uint64_t checksum(const entry_header *header, const compile_result *code) {
    return hash_bytes(hash_bytes(0, code->symbol, header->symbol_size), code->image,
                      header->image_size);
}

static bool read_entry(int file, const char *key, compile_result *code) {
    struct stat status;
    entry_header header;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
        read(file, &header, sizeof header) != sizeof header)
        return false;
    uint64_t rest = (uint64_t)status.st_size - sizeof header;
    if (header.key_size != strlen(key) + 1 || header.symbol_size - 1 >= rest ||
        header.image_size - 1 >= rest ||
        header.key_size + header.symbol_size + header.image_size != rest)
        return false;
    char *stored_key = malloc(header.key_size);
    code->symbol = malloc(header.symbol_size);
    code->image = malloc(header.image_size);
    code->image_size = header.image_size;
    const struct iovec parts[] = {{stored_key, header.key_size},
                                  {code->symbol, header.symbol_size},
                                  {code->image, header.image_size}};
    bool good =
        stored_key && code->symbol && code->image && readv(file, parts, 3) == (ssize_t)rest &&
        memcmp(stored_key, key, header.key_size) == 0 &&
        checksum(&header, code) == header.checksum && code->symbol[header.symbol_size - 1] == '\0';
    free(stored_key);
    return good;
}

bool disk_cache_load(const disk_cache *cache, const char *key, compile_result *code) {
    if (!cache->folder[0])
        return false;
    char path[PATH_MAX];
    name_entry(cache, key, "", path);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    compile_result entry = {0};
    bool hit = read_entry(file, key, &entry);
    if (hit) {
        futimens(file, NULL);
        *code = entry;
    } else {
        free(entry.symbol);
        free(entry.image);
    }
    close(file);
    return hit;
}

typedef struct listed_file {
    char name[40];
    int64_t bytes;
    struct timespec used;
} listed_file;

static int is_ours(const struct dirent *entry) {
    return fnmatch(OUR_FILES, entry->d_name, 0) == 0 &&
           strlen(entry->d_name) < sizeof(((listed_file *)NULL)->name);
}

static int newest_first(const void *left, const void *right) {
    struct timespec a = ((const listed_file *)left)->used, b = ((const listed_file *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec > b.tv_sec ? -1 : 1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

static void trim(int folder, int64_t limit) {
    struct dirent **entries;
    int listed = scandirat(folder, ".", &entries, is_ours, NULL), count = 0;
    if (listed < 0)
        return;
    listed_file *files = calloc((size_t)listed + 1, sizeof *files);
    for (int i = 0; i < listed; i++) {
        struct stat status;
        const char *name = entries[i]->d_name;
        if (files && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            files[count] = (listed_file){.bytes = status.st_size, .used = status.st_mtim};
            memcpy(files[count++].name, name, strlen(name));
        }
        free(entries[i]);
    }
    free(entries);
    if (files)
        qsort(files, (size_t)count, sizeof *files, newest_first);
    for (int i = 0; i < count; i++)
        if ((limit -= files[i].bytes) < 0)
            unlinkat(folder, files[i].name, 0);
    free(files);
}

/* Makes the folders above a file. They are private, since what is in them will be run. */
static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
}

void disk_cache_store(const disk_cache *cache, const char *key, const compile_result *code) {
    entry_header header = {0, strlen(key) + 1, strlen(code->symbol) + 1, code->image_size};
    header.checksum = checksum(&header, code);
    int64_t bytes =
        (int64_t)(sizeof header + header.key_size + header.symbol_size + header.image_size);
    if (!cache->folder[0] || bytes > cache->limit)
        return;
    char path[PATH_MAX], temporary[PATH_MAX];
    name_entry(cache, key, "", path);
    name_entry(cache, key, ".XXXXXX", temporary);
    make_folders(path);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return;
    const struct iovec parts[] = {{&header, sizeof header},
                                  {(void *)key, header.key_size},
                                  {code->symbol, header.symbol_size},
                                  {code->image, header.image_size}};
    bool written = writev(file, parts, 4) == bytes;
    if (close(file) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
    int folder = open(cache->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        trim(folder, cache->limit);
        close(folder);
    }
}
