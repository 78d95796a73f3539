/* The linker sends Brim's calls of the C library here, whether they go through base/memory.h or
 * not. The build takes its list of --wrap options from this file. */
#include "base/system/system.h"
#include "faults/inject.h"
#include "faults/ledger.h"
#include "faults/stand_in.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names

static bool fails(call_kind kind, const char *name) {
    int code = inject_decide(kind, name);
    if (code > 0)
        errno = code;
    return code > 0;
}

/* As fails(), for a call that may also move fewer bytes than it was asked to. */
static bool transfer_fails(const char *name, size_t *bytes) {
    int code = inject_decide(CALL_FILE, name);
    if (code == SHORT_TRANSFER)
        *bytes -= *bytes / 2;
    else if (code)
        errno = code;
    return code > 0;
}

static void *noted(void *block, size_t bytes, const char *source) {
    ledger_add(block, bytes, source);
    return block;
}

__typeof__(free) __real_free, __wrap_free;
void __wrap_free(void *block) {
    ledger_remove(block);
    __real_free(block);
}

__typeof__(malloc) __real_malloc, __wrap_malloc;
void *__wrap_malloc(size_t bytes) {
    return fails(CALL_HOST, "malloc") ? NULL : noted(__real_malloc(bytes), bytes, "malloc");
}

__typeof__(calloc) __real_calloc, __wrap_calloc;
void *__wrap_calloc(size_t count, size_t size) {
    return fails(CALL_HOST, "calloc") ? NULL
                                      : noted(__real_calloc(count, size), count * size, "calloc");
}

__typeof__(reallocarray) __real_reallocarray, __wrap_reallocarray;
void *__wrap_reallocarray(void *block, size_t count, size_t size) {
    if (fails(CALL_HOST, "reallocarray"))
        return NULL;
    ledger_remove(block);
    return noted(__real_reallocarray(block, count, size), count * size, "reallocarray");
}

__typeof__(newlocale) __real_newlocale, __wrap_newlocale;
locale_t __wrap_newlocale(int categories, const char *name, locale_t base) {
    return fails(CALL_HOST, "newlocale") ? (locale_t)0 : __real_newlocale(categories, name, base);
}

__typeof__(aligned_alloc) __real_aligned_alloc, __wrap_aligned_alloc;
void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    if (fails(CALL_HOST, "aligned_alloc"))
        return NULL;
    return noted(__real_aligned_alloc(alignment, bytes), bytes, "aligned_alloc");
}

__typeof__(posix_memalign) __real_posix_memalign, __wrap_posix_memalign;
int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes) {
    if (fails(CALL_HOST, "posix_memalign") || __real_posix_memalign(block, alignment, bytes) != 0)
        return ENOMEM;
    ledger_add(*block, bytes, "posix_memalign");
    return 0;
}

__typeof__(strdup) __real_strdup, __wrap_strdup;
char *__wrap_strdup(const char *string) {
    return fails(CALL_HOST, "strdup") ? NULL : noted(__real_strdup(string), 0, "strdup");
}

__typeof__(mmap) __real_mmap, __wrap_mmap;
void *__wrap_mmap(void *address, size_t bytes, int rights, int flags, int file, off_t offset) {
    if (fails(CALL_HOST, "mmap"))
        return MAP_FAILED;
    ledger_map((int64_t)bytes);
    return __real_mmap(address, bytes, rights, flags, file, offset);
}

__typeof__(munmap) __real_munmap, __wrap_munmap;
int __wrap_munmap(void *address, size_t bytes) {
    ledger_map(-(int64_t)bytes);
    return __real_munmap(address, bytes);
}

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *data) {
    return fails(CALL_HOST, "pthread_create")
               ? EAGAIN
               : __real_pthread_create(thread, attributes, run, data);
}

__typeof__(pthread_key_create) __real_pthread_key_create, __wrap_pthread_key_create;
int __wrap_pthread_key_create(pthread_key_t *key, void (*destroy)(void *)) {
    return fails(CALL_HOST, "pthread_key_create") ? ENOMEM
                                                  : __real_pthread_key_create(key, destroy);
}

__typeof__(pthread_setspecific) __real_pthread_setspecific, __wrap_pthread_setspecific;
int __wrap_pthread_setspecific(pthread_key_t key, const void *value) {
    if (fails(CALL_HOST, "pthread_setspecific"))
        return ENOMEM;
    ledger_keep(value);
    return __real_pthread_setspecific(key, value);
}

__typeof__(pthread_atfork) __real_pthread_atfork, __wrap_pthread_atfork;
int __wrap_pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    return fails(CALL_HOST, "pthread_atfork") ? ENOMEM
                                              : __real_pthread_atfork(before, parent, child);
}

__typeof__(atexit) __real_atexit, __wrap_atexit;
int __wrap_atexit(void (*handler)(void)) {
    return fails(CALL_HOST, "atexit") ? -1 : __real_atexit(handler);
}

/* Its text appears when it is closed. */
static struct {
    FILE *file;
    char **bytes;
} in_memory;

__typeof__(open_memstream) __real_open_memstream, __wrap_open_memstream;
FILE *__wrap_open_memstream(char **bytes, size_t *size) {
    if (fails(CALL_HOST, "open_memstream"))
        return NULL;
    in_memory.bytes = bytes;
    in_memory.file = __real_open_memstream(bytes, size);
    return in_memory.file;
}

__typeof__(fopen) __real_fopen, __wrap_fopen;
FILE *__wrap_fopen(const char *path, const char *mode) {
    return fails(CALL_FILE, "fopen") ? NULL : __real_fopen(path, mode);
}

/* A stream and a descriptor are gone even when closing fails. */
__typeof__(fclose) __real_fclose, __wrap_fclose;
int __wrap_fclose(FILE *file) {
    bool is_memory = file == in_memory.file;
    int result = __real_fclose(file);
    if (is_memory) {
        ledger_add(*in_memory.bytes, 0, "open_memstream");
        in_memory.file = NULL;
    }
    return fails(is_memory ? CALL_HOST : CALL_FILE, "fclose") ? EOF : result;
}

__typeof__(close) __real_close, __wrap_close;
int __wrap_close(int file) {
    int result = __real_close(file);
    return fails(CALL_FILE, "close") ? -1 : result;
}

__typeof__(fgets) __real_fgets, __wrap_fgets;
char *__wrap_fgets(char *line, int capacity, FILE *file) {
    return fails(CALL_FILE, "fgets") ? NULL : __real_fgets(line, capacity, file);
}

/* A stream in memory keeps its own record of failures, which only closing it can imitate. */
__typeof__(fwrite) __real_fwrite, __wrap_fwrite;
size_t __wrap_fwrite(const void *items, size_t size, size_t count, FILE *file) {
    if (file != in_memory.file && count > 0 && fails(CALL_FILE, "fwrite"))
        return 0;
    return __real_fwrite(items, size, count, file);
}

__typeof__(open) __real_open, __wrap_open;
int __wrap_open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return fails(CALL_FILE, "open") ? -1 : __real_open(path, flags, mode);
}

__typeof__(mkostemp) __real_mkostemp, __wrap_mkostemp;
int __wrap_mkostemp(char *pattern, int flags) {
    return fails(CALL_FILE, "mkostemp") ? -1 : __real_mkostemp(pattern, flags);
}

__typeof__(read) __real_read, __wrap_read;
ssize_t __wrap_read(int file, void *to, size_t bytes) {
    return transfer_fails("read", &bytes) ? -1 : __real_read(file, to, bytes);
}

__typeof__(pread) __real_pread, __wrap_pread;
ssize_t __wrap_pread(int file, void *to, size_t bytes, off_t offset) {
    return transfer_fails("pread", &bytes) ? -1 : __real_pread(file, to, bytes, offset);
}

__typeof__(pwrite) __real_pwrite, __wrap_pwrite;
ssize_t __wrap_pwrite(int file, const void *from, size_t bytes, off_t offset) {
    return transfer_fails("pwrite", &bytes) ? -1 : __real_pwrite(file, from, bytes, offset);
}

__typeof__(readv) __real_readv, __wrap_readv;
ssize_t __wrap_readv(int file, const struct iovec *parts, int count) {
    size_t moved = (size_t)count;
    return transfer_fails("readv", &moved) ? -1 : __real_readv(file, parts, (int)moved);
}

__typeof__(writev) __real_writev, __wrap_writev;
ssize_t __wrap_writev(int file, const struct iovec *parts, int count) {
    size_t moved = (size_t)count;
    return transfer_fails("writev", &moved) ? -1 : __real_writev(file, parts, (int)moved);
}

__typeof__(fstat) __real_fstat, __wrap_fstat;
int __wrap_fstat(int file, struct stat *status) {
    return fails(CALL_FILE, "fstat") ? -1 : __real_fstat(file, status);
}

__typeof__(fstatat) __real_fstatat, __wrap_fstatat;
int __wrap_fstatat(int folder, const char *name, struct stat *status, int flags) {
    return fails(CALL_FILE, "fstatat") ? -1 : __real_fstatat(folder, name, status, flags);
}

__typeof__(futimens) __real_futimens, __wrap_futimens;
int __wrap_futimens(int file, const struct timespec times[2]) {
    return fails(CALL_FILE, "futimens") ? -1 : __real_futimens(file, times);
}

__typeof__(fallocate) __real_fallocate, __wrap_fallocate;
int __wrap_fallocate(int file, int mode, off_t offset, off_t bytes) {
    return fails(CALL_FILE, "fallocate") ? -1 : __real_fallocate(file, mode, offset, bytes);
}

__typeof__(ftruncate) __real_ftruncate, __wrap_ftruncate;
int __wrap_ftruncate(int file, off_t bytes) {
    return fails(CALL_FILE, "ftruncate") ? -1 : __real_ftruncate(file, bytes);
}

__typeof__(mkdir) __real_mkdir, __wrap_mkdir;
int __wrap_mkdir(const char *path, mode_t mode) {
    return fails(CALL_FILE, "mkdir") ? -1 : __real_mkdir(path, mode);
}

__typeof__(rename) __real_rename, __wrap_rename;
int __wrap_rename(const char *from, const char *to) {
    return fails(CALL_FILE, "rename") ? -1 : __real_rename(from, to);
}

__typeof__(unlink) __real_unlink, __wrap_unlink;
int __wrap_unlink(const char *path) {
    return fails(CALL_FILE, "unlink") ? -1 : __real_unlink(path);
}

__typeof__(unlinkat) __real_unlinkat, __wrap_unlinkat;
int __wrap_unlinkat(int folder, const char *name, int flags) {
    return fails(CALL_FILE, "unlinkat") ? -1 : __real_unlinkat(folder, name, flags);
}

__typeof__(scandirat) __real_scandirat, __wrap_scandirat;
int __wrap_scandirat(int folder, const char *path, struct dirent ***entries,
                     int (*keep)(const struct dirent *),
                     int (*compare)(const struct dirent **, const struct dirent **)) {
    if (fails(CALL_FILE, "scandirat"))
        return -1;
    int count = __real_scandirat(folder, path, entries, keep, compare);
    for (int i = 0; i < count; i++)
        ledger_add((*entries)[i], 0, "scandirat");
    if (count > 0)
        ledger_add(*entries, 0, "scandirat");
    return count;
}

__typeof__(glob) __real_glob, __wrap_glob;
int __wrap_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found) {
    if (fails(CALL_HOST, "glob"))
        return GLOB_NOSPACE;
    int result = __real_glob(pattern, flags, on_error, found);
    if (result == 0)
        ledger_add(found->gl_pathv, 0, "glob");
    return result;
}

__typeof__(globfree) __real_globfree, __wrap_globfree;
void __wrap_globfree(glob_t *found) {
    ledger_remove(found->gl_pathv);
    __real_globfree(found);
}

/* Why the last dlopen() failed, if it was made to. */
static char loader_complaint[2 * PATH_MAX];

__typeof__(dlopen) __real_dlopen, __wrap_dlopen;
void *__wrap_dlopen(const char *file, int flags) {
    *loader_complaint = '\0';
    if (!fails(CALL_LOAD, "dlopen"))
        return __real_dlopen(flags & RTLD_NOLOAD ? file : stand_in_file(file), flags);
    snprintf(loader_complaint, sizeof loader_complaint, "%s: cannot open shared object file: %s",
             file, strerror(errno));
    return NULL;
}

__typeof__(dlerror) __real_dlerror, __wrap_dlerror;
char *__wrap_dlerror(void) {
    return *loader_complaint ? loader_complaint : __real_dlerror();
}

__typeof__(dlsym) __real_dlsym, __wrap_dlsym;
void *__wrap_dlsym(void *library, const char *name) {
    if (fails(CALL_LOAD, "dlsym"))
        return NULL;
    void *address = stand_in_symbol(name);
    return address ? address : __real_dlsym(library, name);
}

/* Every flow begins with the same hundred reads of /proc and /sys. */
__typeof__(system_cpus) __real_system_cpus, __wrap_system_cpus;
int __wrap_system_cpus(const char *root) {
    inject_enter_system_files();
    int cpus = __real_system_cpus(root);
    inject_leave_system_files();
    return cpus;
}

__typeof__(system_cpu_quota) __real_system_cpu_quota, __wrap_system_cpu_quota;
int64_t __wrap_system_cpu_quota(const char *root) {
    inject_enter_system_files();
    int64_t cpus = __real_system_cpu_quota(root);
    inject_leave_system_files();
    return cpus;
}

__typeof__(system_memory) __real_system_memory, __wrap_system_memory;
size_t __wrap_system_memory(const char *root) {
    inject_enter_system_files();
    size_t bytes = __real_system_memory(root);
    inject_leave_system_files();
    return bytes;
}

// NOLINTEND(bugprone-reserved-identifier)
