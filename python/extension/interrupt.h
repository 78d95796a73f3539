/* Lets Python's signal handlers stop long work that runs without the GIL. */
#ifndef BRIM_PYTHON_INTERRUPT_H
#define BRIM_PYTHON_INTERRUPT_H

#include <Python.h>
#include <brim.h>

typedef struct signal_watch {
    PyThreadState *thread;
    double last_look; /* 0 before the first report */
} signal_watch;

/* A brim_progress, whose data is a signal_watch. */
int look_for_signals(void *data, double done);

/* As WITHOUT_GIL, for a statement that passes `options`, of a plan or of a run, to Brim. The
 * exception that a handler raised is then pending, whatever the status. */
#define INTERRUPTIBLY(options, statement)                                                          \
    do {                                                                                           \
        signal_watch watch = {.thread = PyEval_SaveThread()};                                      \
        (options).progress = look_for_signals;                                                     \
        (options).progress_data = &watch;                                                          \
        statement;                                                                                 \
        PyEval_RestoreThread(watch.thread);                                                        \
    } while (0)

#endif
