/* Brim's failures as Python's exceptions. */
#ifndef BRIM_PYTHON_ERRORS_H
#define BRIM_PYTHON_ERRORS_H

#include <Python.h>
#include <brim.h>

/* True for BRIM_OK. Otherwise it raises the thread's last error, unless an exception is pending. */
bool succeeded(brim_status status);

/* None, or NULL with the exception raised. */
PyObject *none_or_raise(brim_status status);

/* Makes a str of text that Brim allocated, and frees the text. */
PyObject *take_text(char *text);

/* Every call that may wait lets other threads run. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

#endif
