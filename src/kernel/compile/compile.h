/* From source to an image, by way of the disk cache. It needs no device. */
#ifndef BRIM_KERNEL_COMPILE_COMPILE_H
#define BRIM_KERNEL_COMPILE_COMPILE_H

#include "device/api/tables.h"

#include <stdbool.h>

/* All that a kernel is compiled from, apart from the prelude and the device. */
typedef struct kernel_recipe {
    const char *title; /* for messages */
    const char *text;  /* follows the prelude, and ends as signature.h says */
    const char *entry;
    const char *const *options; /* ends with NULL; may itself be NULL */
    /* The text reads other files, whose changes no cache would see. */
    bool includes_files;
} kernel_recipe;

/* A string that differs whenever the recipe's image could, on one compiler and device. */
brim_status kernel_recipe_key(const kernel_recipe *recipe, char **key);

/* After a success the caller ends with compile_result_free(). */
brim_status kernel_compile(const cuda_compiler *compiler, int architecture,
                           const kernel_recipe *recipe, compile_result *code, bool *from_disk);

void compile_result_free(compile_result *code);

#endif
