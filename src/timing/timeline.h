/* The process's timeline, in the JSON format that Perfetto reads. The file is whole after every
 * event, so a crash loses only what had not been timed yet. Times are on timeline_now()'s clock. */
#ifndef BRIM_TIMING_TIMELINE_H
#define BRIM_TIMING_TIMELINE_H

#include <brim/status.h>
#include <stdint.h>

/* Only the first call that succeeds opens a file. Until then the others here write nothing. */
brim_status timeline_open(const char *path);

double timeline_now(void);

/* Adds a group of tracks. */
brim_status timeline_group(const char *name, int *group);

brim_status timeline_span(int group, uint64_t track, const char *name, double start,
                          double seconds);
brim_status timeline_memory(int group, uint64_t live, uint64_t reserved);

#endif
