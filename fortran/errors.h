/* The errors that the Fortran modules report themselves, beside TAPP's. */
#ifndef BRIM_FORTRAN_ERRORS_H
#define BRIM_FORTRAN_ERRORS_H

#include <brim.h>
#include <tapp.h>

/* TAPP_ERROR_FORTRAN, for an argument that is refused here. A program's errors add a brim_status to
 * it, since TAPP keeps the messages of its own numbers. */
enum { ERROR_FORTRAN = 200 };

#pragma GCC visibility push(hidden)

/* Keeps the details of this thread's latest error. */
void note_error(TAPP_error error, const char *format, ...) __attribute__((format(printf, 2, 3)));

TAPP_error error_of_program(brim_status status);

#pragma GCC visibility pop

/* A macro, so that analysers see the value. */
#define REFUSE(...) (note_error(ERROR_FORTRAN, __VA_ARGS__), ERROR_FORTRAN)

size_t brim_fortran_explain(TAPP_error error, size_t capacity, char *message);

#endif
