/* Loads an image, and reads its areas and its launch bound from the library's own tables. */
#include "kernel/module.h"

#include "compiler/compile.h"
#include "compiler/rewrite.h"
#include "driver/device.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static CUresult open_library(module *loaded, const char *library, size_t bytes) {
    /* The serial keeps the name apart from those of the libraries that are still loaded. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/brim-sim-%" PRIu64 "-XXXXXX", scratch_parent(), loaded->serial);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return REFUSE(CUDA_ERROR_INVALID_IMAGE, "cannot make the file %s: %m", path);
    bool written = write(descriptor, library, bytes) == (ssize_t)bytes;
    written &= close(descriptor) == 0;
    CUresult result = CUDA_SUCCESS;
    if (!written)
        result = REFUSE(CUDA_ERROR_INVALID_IMAGE, "cannot write %s: %m", path);
    else if (!(loaded->library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        result = REFUSE(CUDA_ERROR_INVALID_IMAGE, "%s", dlerror());
    unlink(path);
    RETURN_IF_ERROR(result);
    struct link_map *map;
    loaded->kernel = dlsym(loaded->library, "brim_sim_exported");
    if (!loaded->kernel || dlinfo(loaded->library, RTLD_DI_LINKMAP, &map) != 0)
        return REFUSE(CUDA_ERROR_INVALID_IMAGE, "the image has no kernel");
    loaded->origin = map->l_addr;
    return CUDA_SUCCESS;
}

static CUresult add_area(module *loaded, uintptr_t offset, size_t bytes, area_kind kind) {
    area *areas = array_grow(loaded->areas, loaded->area_count, sizeof *areas);
    if (!areas)
        return OUT_OF_HOST_MEMORY();
    loaded->areas = areas;
    uintptr_t start = loaded->origin + offset;
    areas[loaded->area_count++] = (area){{start, start + bytes}, kind};
    return CUDA_SUCCESS;
}

/* The library's bytes are not aligned within the image. */
static Elf64_Shdr read_section(const char *library, size_t index) {
    Elf64_Ehdr header;
    Elf64_Shdr section = {0};
    memcpy(&header, library, sizeof header);
    if (index < header.e_shnum)
        memcpy(&section, library + header.e_shoff + index * sizeof section, sizeof section);
    return section;
}

/* Shared variables lie among the zeroed ones, so there each variable is an area by itself. */
static CUresult read_symbols(module *loaded, const char *library, Elf64_Shdr table) {
    const char *names = library + read_section(library, table.sh_link).sh_offset;
    for (size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        memcpy(&symbol, library + table.sh_offset + at, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT ||
            read_section(library, symbol.st_shndx).sh_type != SHT_NOBITS)
            continue;
        const char *name = names + symbol.st_name;
        area_kind kind = AREA_VARIABLE;
        if (strcmp(name, "brim_sim_dynamic_shared") == 0) {
            kind = AREA_DYNAMIC_SHARED;
        } else if (strstr(name, SHARED_VARIABLE_PREFIX) && strncmp(name, "_ZGV", 4) != 0) {
            kind = AREA_SHARED;
            symbol.st_size -= BRIM_SIM_SHARED_GAP;
            loaded->static_shared_bytes += (int)symbol.st_size;
        } else if (strstr(name, LAUNCH_BOUND_NAME) && symbol.st_size < MAX_BLOCK_THREADS) {
            loaded->max_threads = (int)symbol.st_size;
        }
        RETURN_IF_ERROR(add_area(loaded, symbol.st_value, symbol.st_size, kind));
    }
    return CUDA_SUCCESS;
}

static CUresult read_areas(module *loaded, const char *library) {
    Elf64_Shdr section;
    for (size_t i = 1; (section = read_section(library, i)).sh_type != SHT_NULL; i++) {
        if (section.sh_type == SHT_SYMTAB)
            RETURN_IF_ERROR(read_symbols(loaded, library, section));
        if (section.sh_type == SHT_PROGBITS && section.sh_flags & SHF_ALLOC)
            RETURN_IF_ERROR(add_area(loaded, section.sh_addr, section.sh_size,
                                     section.sh_flags & SHF_WRITE ? AREA_VARIABLE : AREA_CONSTANT));
    }
    return CUDA_SUCCESS;
}

/* Compares a byte at a time, since what is not an image may be shorter than a header. */
static bool is_ours(const unsigned char *image) {
    uint64_t version = image_version();
    for (size_t i = 0; i < sizeof version; i++)
        if (image[i] != ((const unsigned char *)&version)[i])
            return false;
    return true;
}

CUresult module_load(module *loaded, const void *image) {
    static uint64_t last_serial;
    if (!is_ours(image))
        return REFUSE(CUDA_ERROR_INVALID_IMAGE, "this simulator did not compile the image");
    image_header header;
    memcpy(&header, image, sizeof header);
    if (header.architecture != sim.options.architecture)
        return REFUSE(CUDA_ERROR_NO_BINARY_FOR_GPU,
                      "the image is for sm_%d, and the device is sm_%d", (int)header.architecture,
                      sim.options.architecture);
    const char *name = (const char *)image + sizeof header, *library = name + header.name_bytes;
    *loaded = (module){.serial = ++last_serial,
                       .gpu = this_thread.current,
                       .name = strdup(name),
                       .max_threads = MAX_BLOCK_THREADS};
    if (!loaded->name)
        return OUT_OF_HOST_MEMORY();
    RETURN_IF_ERROR(open_library(loaded, library, header.library_bytes));
    RETURN_IF_ERROR(read_areas(loaded, library));
    loaded->max_dynamic_shared_bytes = DEFAULT_SHARED_BYTES - loaded->static_shared_bytes;
    if (loaded->max_dynamic_shared_bytes < 0)
        return REFUSE(CUDA_ERROR_INVALID_IMAGE,
                      "%s has %d bytes of static shared memory, and the limit is %d", name,
                      loaded->static_shared_bytes, DEFAULT_SHARED_BYTES);
    return CUDA_SUCCESS;
}

void module_unload(module *loaded) {
    if (loaded->library)
        dlclose(loaded->library);
    free(loaded->areas);
    free(loaded->name);
}
