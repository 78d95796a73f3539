#include "device/library.h"

#include "base/error.h"
#include "base/integer.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_TOOLKIT = 12, NEWEST_TOOLKIT = 13, OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL };

brim_status library_bind(void *library, const char *title, const library_symbol *symbols, int count,
                         void *table) {
    for (int i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return fail(BRIM_ERROR_UNAVAILABLE, "%s (%s) is too old: it lacks %s", title,
                        library_path(library), symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return BRIM_OK;
}

const char *library_path(void *library) {
    struct link_map *map;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

/* The folder of a library, or of the program. */
static bool find_folder(void *library, char folder[PATH_MAX]) {
    if (*library_path(library))
        return dlinfo(library, RTLD_DI_ORIGIN, folder) == 0;
    return realpath("/proc/self/exe", folder) && dirname(folder);
}

/* The folder of libbrim.so, or of the program that has this code linked in. */
static bool find_own_folder(char folder[PATH_MAX]) {
    static const char anchor = 0;
    Dl_info info;
    void *self;
    return dladdr1(&anchor, &info, &self, RTLD_DL_LINKMAP) && find_folder(self, folder);
}

/* Opens the first of root/pattern/file that loads. Only `pattern` may hold wildcards. */
static void *open_under(const char *root, const char *pattern, const char *file) {
    if (!root || !*root || strlen(root) >= PATH_MAX)
        return NULL;
    char path[3 * PATH_MAX], *end = path;
    for (; *root; root++) {
        if (strchr("*?[{},\\", *root))
            *end++ = '\\';
        *end++ = *root;
    }
    snprintf(end, PATH_MAX, "/%s/%s", pattern, file);
    glob_t found = {0};
    void *library = NULL;
    if (glob(path, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !library; i++)
            library = dlopen(found.gl_pathv[i], OPEN_FLAGS);
    globfree(&found);
    return library;
}

void *library_open_beside(void *library, const char *file) {
    char folder[PATH_MAX];
    return find_folder(library, folder) ? open_under(folder, ".", file) : NULL;
}

brim_status library_open_sibling(const char *file, void **library) {
    char folder[PATH_MAX];
    *library = dlopen(file, OPEN_FLAGS | RTLD_NOLOAD);
    if (!*library && find_own_folder(folder))
        *library = open_under(folder, "{.,../lib}", file);
    if (!*library)
        *library = dlopen(file, OPEN_FLAGS);
    if (!*library)
        return fail(BRIM_ERROR_UNAVAILABLE, "%s belongs beside libbrim.so, and does not load: %s",
                    file, dlerror());
    return BRIM_OK;
}

/* `roots` is a list of folders, with colons between them. */
static void *open_under_any(const char *roots, const char *pattern, const char *file) {
    void *library = NULL;
    while (roots && *roots && !library) {
        char root[PATH_MAX];
        size_t length = strcspn(roots, ":");
        snprintf(root, sizeof root, "%.*s", (int)length, roots);
        library = open_under(root, pattern, file);
        roots += length + (roots[length] == ':');
    }
    return library;
}

/* Looks where the user has pointed, then among the wheels, then in the system. */
static void *open_toolkit_file(const char *file, const char *wheel, int major) {
    char folder[PATH_MAX], beside_wheel[128], in_packages[128], in_environment[128];
    snprintf(beside_wheel, sizeof beside_wheel, "{..,../..}/nvidia/{cu%d,%s}/lib", major, wheel);
    snprintf(in_packages, sizeof in_packages, "nvidia/{cu%d,%s}/lib", major, wheel);
    snprintf(in_environment, sizeof in_environment,
             "{lib,lib/python3*/site-packages/nvidia/{cu%d,%s}/lib}", major, wheel);
    void *library = dlopen(file, OPEN_FLAGS | RTLD_NOLOAD);
    if (!library)
        library = open_under(getenv("CUDA_HOME"), "{lib64,lib}", file);
    if (!library && find_own_folder(folder))
        library = open_under(folder, beside_wheel, file);
    if (!library)
        library = open_under_any(getenv("BRIM_WHEEL_PATH"), in_packages, file);
    if (!library)
        library = dlopen(file, OPEN_FLAGS);
    if (!library)
        library = open_under(getenv("VIRTUAL_ENV"), in_environment, file);
    if (!library)
        library = open_under(getenv("CONDA_PREFIX"), in_environment, file);
    if (!library)
        library = open_under("/usr/local", "cuda*/lib64", file);
    return library;
}

brim_status library_open_toolkit(const char *name, const char *wheel, int driver_version,
                                 void **library) {
    int newest = driver_version ? driver_version / 1000 : NEWEST_TOOLKIT;
    newest = (int)max_i64(OLDEST_TOOLKIT, min_i64(newest, NEWEST_TOOLKIT));
    for (int major = newest; major >= OLDEST_TOOLKIT; major--) {
        char file[64];
        snprintf(file, sizeof file, "lib%s.so.%d", name, major);
        *library = open_toolkit_file(file, wheel, major);
        if (*library)
            return BRIM_OK;
    }
    return fail(BRIM_ERROR_UNAVAILABLE,
                "no lib%s.so.%d%s loads from CUDA_HOME, the library path or the Python "
                "environment; install the CUDA toolkit, or NVIDIA's %s wheel",
                name, newest, newest > OLDEST_TOOLKIT ? " or .12" : "", wheel);
}
