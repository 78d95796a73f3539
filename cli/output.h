/* A mapped output file that appears whole or not at all. One may be open at a time. */
#ifndef BRIM_CLI_OUTPUT_H
#define BRIM_CLI_OUTPUT_H

#include "cli.h"

typedef struct output_file {
    char *path; /* where any symbolic link leads */
    char *bytes;
    size_t size;
} output_file;

/* Close it after a failure too. */
bool output_open(const char *path, size_t size, output_file *out);

/* With `keep`, puts the file in its place and says whether that worked. Without, removes it. */
bool output_close(output_file *self, bool keep);

#endif
