/* TAPP's error numbers, and objects that stand for a refusal. */
#ifndef BRIM_TAPP_ERROR_H
#define BRIM_TAPP_ERROR_H

#include <brim.h>
#include <tapp.h>

/* Those under 100 are the reference implementation's, which clients compare against. */
enum {
    SUCCESS = 0,
    ERROR_EXTENTS_A_B = 1,
    ERROR_EXTENTS_A_D = 2,
    ERROR_EXTENTS_B_D = 3,
    ERROR_LABEL_ONLY_IN_D = 4,
    ERROR_RANK_C_D = 5,
    ERROR_LABELS_C_D = 6,
    ERROR_EXTENTS_C_D = 7,
    ERROR_D_OVERLAPS_ITSELF = 8,
    ERROR_EXTENTS_A_A = 9,
    ERROR_EXTENTS_B_B = 10,
    ERROR_NULL_C = 12,
    ERROR_NEGATIVE_RANK = 14,
    ERROR_NEGATIVE_EXTENT = 15,
    ERROR_FROM_BRIM = 100, /* plus a brim_status */
    ERROR_ARGUMENT = ERROR_FROM_BRIM + BRIM_ERROR_ARGUMENT,
    ERROR_TOO_LARGE = ERROR_FROM_BRIM + BRIM_ERROR_TOO_LARGE,
    ERROR_OUT_OF_MEMORY = ERROR_FROM_BRIM + BRIM_ERROR_OUT_OF_MEMORY
};

/* Keeps the details of this thread's latest error, for TAPP_explain_error(). */
void note_error(TAPP_error error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Notes an error and is its number. A macro, so that analysers see the value. */
#define refuse(error, ...) (note_error((error), __VA_ARGS__), (error))

TAPP_error error_from_status(brim_status status);

/* Clients go on using an object whose creation failed, and may never destroy it. So it is an odd
 * number, which no allocation is, and holds nothing but the error just noted. */
intptr_t refused_object(void);

static inline bool is_live(intptr_t object) {
    return object != 0 && object % 2 == 0;
}

/* Success for a live object, and otherwise the error that it stands for. */
TAPP_error check_object(intptr_t object, const char *name);

#endif
