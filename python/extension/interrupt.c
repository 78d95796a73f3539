#include "interrupt.h"

#include <time.h>
#include <unistd.h>

/* Taking the GIL from a busy thread stalls the run for 5 ms. */
static const double SECONDS_BETWEEN_LOOKS = 0.1;

int look_for_signals(void *data, double Py_UNUSED(done)) {
    signal_watch *self = data;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    if (self->last_look == 0)
        self->last_look = now;
    if (now - self->last_look < SECONDS_BETWEEN_LOOKS)
        return 0;
    self->last_look = now;
    /* Only the main thread runs handlers. Any other could be ended here, in the middle of the run,
     * if it asked for the GIL while the interpreter exits. */
    if (gettid() != getpid())
        return 0;
    PyEval_RestoreThread(self->thread);
    int raised = PyErr_CheckSignals();
    self->thread = PyEval_SaveThread();
    return raised;
}
