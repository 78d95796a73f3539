/* A brim_program in a capsule, which keeps its constants alive. */
#ifndef BRIM_PYTHON_PROGRAM_H
#define BRIM_PYTHON_PROGRAM_H

#include <Python.h>
#include <brim.h>

typedef struct held_program {
    brim_program *program;
    PyObject *constants;
    int input_count; /* of those that a call gives: they are needed, and are not constants */
    int output_count;
    const char **names; /* of those inputs, and then of the outputs */
} held_program;

/* A converter for "O&", whose target is a held_program *. */
int program_from_capsule(PyObject *capsule, void *held);

bool programs_add_to(PyObject *module);

#endif
