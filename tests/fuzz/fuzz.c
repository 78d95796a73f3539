#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *condition) {
    printf("%s:%d: failed: %s\n", file, line, condition);
    fflush(stdout);
    abort();
}

const char *fuzz_file(const void *data, size_t size) {
    static char path[32];
    static int file;
    if (!*path) {
        file = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == (ssize_t)size);
    return path;
}

const char *fuzz_file_from_windows(const uint8_t *data, size_t size) {
    static const char mark[] = "\xef\xbb\xbf", line_end[] = "\r\n\r\n";
    char *saved = malloc(sizeof mark + strlen(line_end) * size);
    REQUIRE(saved);
    bool has_mark = size >= strlen(mark) && memcmp(data, mark, strlen(mark)) == 0;
    char *end = stpcpy(saved, has_mark ? "" : mark);
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            end = stpcpy(end, line_end);
        else
            *end++ = (char)data[i];
    }
    const char *path = fuzz_file(saved, (size_t)(end - saved));
    free(saved);
    return path;
}
