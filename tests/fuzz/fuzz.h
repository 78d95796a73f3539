/* What the fuzz targets share. Each is linked with libFuzzer, or with replay.c as a test. */
#ifndef BRIM_TESTS_FUZZ_FUZZ_H
#define BRIM_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, which is how libFuzzer learns of a find. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* The path of a file with these bytes, until the next call of either. The second saves text as
 * Windows would: with a byte-order mark and CRLF, and with a blank line after each line. */
const char *fuzz_file(const void *data, size_t size);
const char *fuzz_file_from_windows(const uint8_t *data, size_t size);

#endif
