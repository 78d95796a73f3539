/* Decides whether a kernel may touch an address. The kernel also gets a window: a range around the
 * address that it may then touch with no further trap. */
#include "kernel/block.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static bool is_shared(const area *part) {
    return part->kind == AREA_SHARED || part->kind == AREA_DYNAMIC_SHARED;
}

static span usable(const area *part) {
    uintptr_t start = part->addresses.start;
    return part->kind == AREA_DYNAMIC_SHARED ? (span){start, start + block.shape.shared_bytes}
                                             : part->addresses;
}

static bool holds(span outer, uintptr_t address, size_t bytes) {
    return address >= outer.start && address < outer.end && bytes <= outer.end - address;
}

static const area *area_holding(uintptr_t address, size_t bytes) {
    for (size_t i = 0; i < block.module->area_count; i++)
        if (holds(usable(&block.module->areas[i]), address, bytes))
            return &block.module->areas[i];
    return NULL;
}

/* The shared memory that a stray address is closest to, if the address is in the module at all. The
 * system may put device memory right beside a module, so nearness alone would blame the wrong one.
 */
static const area *nearest_shared(uintptr_t address) {
    const area *nearest = NULL;
    Dl_info stray, own;
    if (!dladdr((void *)address, &stray) || block.module->area_count == 0 ||
        !dladdr((void *)block.module->areas[0].addresses.start, &own) ||
        stray.dli_fbase != own.dli_fbase)
        return NULL;
    size_t least = BRIM_SIM_MAX_SHARED_BYTES;
    for (size_t i = 0; i < block.module->area_count; i++) {
        const area *part = &block.module->areas[i];
        span used = usable(part);
        size_t distance = address < used.start  ? used.start - address
                          : address >= used.end ? address - used.end
                                                : 0;
        if (is_shared(part) && distance < least) {
            nearest = part;
            least = distance;
        }
    }
    return nearest;
}

static void report(int thread, const char *what, uintptr_t address, size_t bytes) {
    char place[MESSAGE_BYTES / 2];
    const area *shared = nearest_shared(address);
    if (area_holding(address, bytes) && !is_shared(area_holding(address, bytes)))
        snprintf(place, sizeof place, "in the kernel's constants or variables");
    else if (shared)
        snprintf(place, sizeof place, "at offset %td of %zu bytes of %s shared memory",
                 (ptrdiff_t)(address - shared->addresses.start),
                 (size_t)(usable(shared).end - shared->addresses.start),
                 shared->kind == AREA_SHARED ? "static" : "dynamic");
    else
        memory_describe(address, bytes, place, sizeof place);
    block_fault(thread, CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %zu bytes at %p, %s", what, bytes,
                (void *)address, place);
}

bool access_check(int thread, uintptr_t address, size_t bytes, bool writes) {
    brim_sim_window *window = &block.machine->windows[writes][brim_sim_window_slot(address)];
    if (holds((span){window->start, window->start + window->bytes}, address, bytes))
        return true;
    const area *own = area_holding(address, bytes);
    span allowed;
    if (own && !(writes && own->kind == AREA_CONSTANT)) {
        allowed = usable(own);
    } else if (!writes && holds(block.parameters, address, bytes)) {
        allowed = block.parameters;
    } else if (!memory_open(block.module->gpu, address, bytes, writes ? USE_WRITE : USE_READ,
                            &allowed)) {
        report(thread, writes ? "write" : "read", address, bytes);
        return false;
    }
    *window = (brim_sim_window){allowed.start, allowed.end - allowed.start};
    return true;
}

bool access_check_aligned(int thread, uintptr_t address, size_t bytes, const char *what) {
    if (address & (bytes - 1))
        block_fault(thread, CUDA_ERROR_MISALIGNED_ADDRESS, "%s at %p is not aligned to %zu bytes",
                    what, (void *)address, bytes);
    return !block_faulted();
}

void *access_shared(int thread, brim_sim_word address, size_t bytes, const char *what) {
    static size_t last; /* the area that held the last address, if the module is the same */
    const module *loaded = block.module;
    uintptr_t generic = loaded->origin + address;
    const area *part = &loaded->areas[last < loaded->area_count ? last : 0];
    if (!holds(usable(part), generic, bytes))
        part = area_holding(generic, bytes);
    if (!part || !is_shared(part)) {
        report(thread, what, generic, bytes);
        return NULL;
    }
    last = (size_t)(part - loaded->areas);
    return access_check_aligned(thread, generic, bytes, what) ? (void *)generic : NULL;
}

void access_spoil_shared(void) {
    for (size_t i = 0; i < block.module->area_count; i++) {
        span used = usable(&block.module->areas[i]);
        if (is_shared(&block.module->areas[i]))
            memset((void *)used.start, GARBAGE, used.end - used.start);
    }
}
