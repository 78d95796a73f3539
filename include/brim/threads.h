/* How many threads compute on the CPU. A count includes the caller, and is at most 1024.
 *
 * A call keeps the count that it started with. Plans stay valid when the count changes: each plans
 * its work again for a count that it has not met, and keeps both. */
#ifndef BRIM_THREADS_H
#define BRIM_THREADS_H

#include <brim/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most threads that a call from this thread would use. */
int brim_get_num_threads(void);

/* Sets the count for the whole process, and for children that it forks. 0 returns to the default,
 * which is read again: BRIM_NUM_THREADS, else OMP_NUM_THREADS, else the size of the affinity mask
 * or the cgroup's quota of CPUs, whichever is less. */
brim_status brim_set_num_threads(int count);

/* Has this thread's calls follow another runtime's count, such as omp_get_max_threads(), in place
 * of OMP_NUM_THREADS. They use no more than brim_set_num_threads() or BRIM_NUM_THREADS gives or,
 * without those, than the process has CPUs. The caller's affinity mask does not bound borrowed
 * threads. 0 or less ends that. Returns the count that was followed before, or 0. */
int brim_follow_num_threads(int count);

typedef void (*brim_region_body)(void *data);

/* Calls `body` on each thread of a team that includes the caller, and returns when all have
 * returned. OpenMP's GOMP_parallel() is one. Brim gives 0 for `threads` and `flags`. */
typedef void (*brim_parallel_region)(brim_region_body body, void *data, unsigned threads,
                                     unsigned flags);

/* Has this thread's calls compute on another runtime's threads, which would otherwise spin beside
 * Brim's own. The count still bounds how many take part. NULL ends it. Returns the region that was
 * used before, or NULL. */
brim_parallel_region brim_borrow_threads(brim_parallel_region region);

#ifdef __cplusplus
}
#endif

#endif
