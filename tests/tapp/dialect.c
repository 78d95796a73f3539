#include "tapp/dialect.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static void *loaded(void *result) {
    if (!result) {
        printf("cannot load TAPP: %s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    return result;
}

#define LOAD_FIELD(name) self.name = (__typeof__(self.name))loaded(dlsym(self.library, #name));

dialect dialect_load(bool takes_handle) {
    char program[PATH_MAX], path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/../lib/libbrim_tapp%s.so",
             dirname(loaded(realpath("/proc/self/exe", program))), takes_handle ? "" : "_nohandle");
    dialect self = {.library = loaded(dlopen(path, RTLD_NOW | RTLD_GLOBAL)),
                    .takes_handle = takes_handle};
    TAPP_FUNCTIONS(LOAD_FIELD)
    return self;
}

TAPP_error dialect_create_info(const dialect *self, TAPP_tensor_info *info, TAPP_handle handle,
                               TAPP_datatype type, int rank, const int64_t *extents,
                               const int64_t *strides) {
    typedef TAPP_error without_handle(TAPP_tensor_info *, TAPP_datatype, int, const int64_t *,
                                      const int64_t *);
    if (self->takes_handle)
        return self->TAPP_create_tensor_info(info, handle, type, rank, extents, strides);
    void *function = (void *)self->TAPP_create_tensor_info;
    return ((without_handle *)function)(info, type, rank, extents, strides);
}
