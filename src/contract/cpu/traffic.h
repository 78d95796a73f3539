/* Memory traffic in the background. While one block is worked on, the next one's cache lines are
 * fetched and the last one's results are written out, a few lines at a time, so that memory and
 * arithmetic are busy together whatever the strides. */
#ifndef BRIM_CONTRACT_CPU_TRAFFIC_H
#define BRIM_CONTRACT_CPU_TRAFFIC_H

#include "base/integer.h"
#include "contract/cpu/box.h"

#include <string.h>

#if defined(__AVX__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

/* Lines are fetched from several places in turn, which keeps more of them in flight. */
enum { FETCH_STREAMS = 8, RATE_FRACTION_BITS = 16, BUSY_CYCLES_A_LINE = 32 };

/* Whole cache lines of results. */
typedef struct line_run {
    const char *from;
    char *to, *end;
} line_run;

typedef struct traffic {
    int64_t cycles; /* reported so far in this block */
    const int64_t *lines;
    int64_t fetch_count, fetched, fetch_rate; /* the count is a multiple of FETCH_STREAMS */
    line_run run;
    const line_run *next_run;
    int64_t write_count, written, write_rate;
} traffic;

/* Writes a line without reading it first, and without keeping it in the cache. */
static inline void stream_line(char *to, const char *from) {
#if defined(__AVX512F__)
    _mm512_stream_si512((void *)to, _mm512_loadu_si512(from));
#elif defined(__AVX__)
    for (int i = 0; i < CACHE_LINE; i += 32)
        _mm256_stream_si256((void *)(to + i), _mm256_loadu_si256((const void *)(from + i)));
#elif defined(__SSE2__)
    for (int i = 0; i < CACHE_LINE; i += 16)
        _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
#else
    memcpy(to, from, CACHE_LINE);
#endif
}

/* Streamed lines are not ordered with other stores until this. */
static inline void stream_fence(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

static inline __attribute__((always_inline)) void traffic_write_until(traffic *self, int64_t stop) {
    int64_t written = self->written;
    if (written >= stop)
        return;
    line_run run = self->run;
    for (; written < stop; written++, run.from += CACHE_LINE, run.to += CACHE_LINE) {
        if (run.to == run.end)
            run = *self->next_run++;
        stream_line(run.to, run.from);
    }
    self->run = run;
    self->written = written;
}

/* Called before each small piece of work, with a rough figure for its length. */
static inline __attribute__((always_inline)) void traffic_during(traffic *self, int64_t cycles) {
    int64_t now = self->cycles += cycles;
    uint64_t next = (uint64_t)self->fetched, length = (uint64_t)self->fetch_count / FETCH_STREAMS;
    uint64_t stop =
        (uint64_t)min_i64(now * self->fetch_rate >> RATE_FRACTION_BITS, self->fetch_count);
    /* The first-level cache takes lines the faster, but a busy kernel needs its room. */
    bool is_busy = self->fetch_rate < (1 << RATE_FRACTION_BITS) / BUSY_CYCLES_A_LINE;
    for (; next < stop; next++) {
        const void *line =
            (const void *)self->lines[next % FETCH_STREAMS * length + next / FETCH_STREAMS];
        if (is_busy)
            __builtin_prefetch(line, 0, 2);
        else
            __builtin_prefetch(line, 0, 3);
    }
    self->fetched = (int64_t)next;
    traffic_write_until(self,
                        min_i64(now * self->write_rate >> RATE_FRACTION_BITS, self->write_count));
}

#endif
