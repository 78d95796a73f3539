/* What Linux says of the host, and of this process's share of it. `root` goes before each path in
 * /proc and /sys, and is "" but in tests. A file that cannot be read sets no limit. */
#ifndef BRIM_BASE_SYSTEM_SYSTEM_H
#define BRIM_BASE_SYSTEM_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

/* The cgroups' quota of CPUs, rounded up, or INT64_MAX. */
int64_t system_cpu_quota(const char *root);

/* The size of the calling thread's affinity mask, or that quota if it is less. */
int system_cpus(const char *root);

/* The bytes of physical memory, or the cgroups' limit if that is less. */
size_t system_memory(const char *root);

/* The bytes of the first CPU's L2 cache, or 0 if they are not told. */
int64_t system_l2_bytes(const char *root);

/* The processor's name, or "CPU". */
void system_cpu_model(const char *root, char *model, size_t capacity);

#endif
