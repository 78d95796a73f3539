/* CuPy and Numba allocate from Python. PyTorch calls the hooks here directly, on any thread, with
 * or without the GIL, and they fail by throwing through torch_shim.cpp. */
#include "allocator.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { CUDA_ERROR_DEINITIALIZED = 4, MOST_LASTING_STREAMS = 256 };

/* The process is ending, and its memory goes with it. */
static atomic_bool exiting;

static void note_exit(void) {
    exiting = true;
}

/* Not if a free failed because the device has gone, and the memory with it. */
static bool is_worth_telling(brim_status status) {
    return status != BRIM_OK && status != BRIM_ERROR_FORKED && status != BRIM_ERROR_DEVICE_LOST &&
           brim_last_driver_error() != CUDA_ERROR_DEINITIALIZED;
}

static brim_status find_pool(const char *name, brim_pool **pool) {
    brim_device *device = NULL;
    brim_status status = brim_device_get(NULL, name, &device);
    *pool = brim_device_pool(device);
    return status;
}

static PyObject *alloc_raw(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *device;
    Py_ssize_t bytes, stream;
    if (!PyArg_ParseTuple(arguments, "snn", &device, &bytes, &stream))
        return NULL;
    brim_pool *pool;
    void *pointer = NULL;
    brim_status status;
    WITHOUT_GIL({
        status = find_pool(device, &pool);
        if (status == BRIM_OK)
            status = brim_alloc_raw(pool, (size_t)bytes, (void *)stream, &pointer);
    });
    if (!succeeded(status == BRIM_ERROR_TOO_LARGE ? BRIM_ERROR_OUT_OF_MEMORY : status))
        return NULL;
    PyObject *address = PyLong_FromVoidPtr(pointer);
    if (!address)
        brim_free_raw(pool, pointer, (void *)stream);
    return address;
}

static PyObject *free_raw(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *device;
    Py_ssize_t pointer, stream;
    if (!PyArg_ParseTuple(arguments, "snn", &device, &pointer, &stream))
        return NULL;
    brim_pool *pool;
    brim_status status;
    WITHOUT_GIL({
        status = find_pool(device, &pool);
        if (status == BRIM_OK)
            status = brim_free_raw(pool, (void *)pointer, (void *)stream);
    });
    return none_or_raise(is_worth_telling(status) ? status : BRIM_OK);
}

static struct {
    char kind[8];
    void (*throw_error)(bool out_of_memory, const char *message);
    void (*warn)(const char *message);
    int64_t (*current_stream_id)(int device);

    pthread_mutex_t lock; /* for writing what follows */
    int ordinal;
    _Atomic(brim_pool *) pool;
    void *lasting_streams[MOST_LASTING_STREAMS];
    atomic_int lasting_count, captures;
} torch = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void throw_if_failed(brim_status status) {
    if (status != BRIM_OK)
        torch.throw_error(status == BRIM_ERROR_OUT_OF_MEMORY || status == BRIM_ERROR_TOO_LARGE,
                          brim_last_error());
}

/* A pool's pages are mapped for its own GPU alone, and PyTorch would fault on reading a peer's. */
static brim_pool *torch_pool(int ordinal) {
    char text[256];
    if (!torch.pool) {
        brim_pool *pool;
        snprintf(text, sizeof text, "%s:%d", torch.kind, ordinal);
        throw_if_failed(find_pool(text, &pool));
        pthread_mutex_lock(&torch.lock);
        if (!torch.pool) {
            torch.ordinal = ordinal;
            torch.pool = pool;
        }
        pthread_mutex_unlock(&torch.lock);
    }
    if (ordinal != torch.ordinal) {
        snprintf(text, sizeof text,
                 "Brim's allocator gives PyTorch one GPU a process, and %s:%d came before %s:%d; "
                 "run a process for each GPU, as DistributedDataParallel does",
                 torch.kind, torch.ordinal, torch.kind, ordinal);
        torch.throw_error(false, text);
    }
    return torch.pool;
}

/* PyTorch frees on the stream that allocated. Its own streams last for ever, but an ExternalStream
 * may be gone by then, unless it is still current. The id of such a one is its handle. */
static bool is_lasting(void *stream) {
    for (int i = 0, count = torch.lasting_count; i < count; i++)
        if (torch.lasting_streams[i] == stream)
            return true;
    return stream == NULL;
}

static void note_stream(int ordinal, void *stream) {
    if (is_lasting(stream))
        return;
    int64_t id = torch.current_stream_id(ordinal);
    if (id == 0 || id == (intptr_t)stream)
        return;
    pthread_mutex_lock(&torch.lock);
    if (!is_lasting(stream) && torch.lasting_count < MOST_LASTING_STREAMS) {
        torch.lasting_streams[torch.lasting_count] = stream;
        torch.lasting_count++;
    }
    pthread_mutex_unlock(&torch.lock);
}

static void *torch_alloc(size_t bytes, int ordinal, void *stream) {
    void *pointer = NULL;
    throw_if_failed(brim_alloc_raw(torch_pool(ordinal), bytes, stream, &pointer));
    note_stream(ordinal, stream);
    return pointer;
}

/* It runs in destructors, so it must not throw. */
static void torch_free(void *pointer, size_t Py_UNUSED(bytes), int ordinal, void *stream) {
    if (exiting)
        return;
    bool alive = is_lasting(stream) || torch.current_stream_id(ordinal) == (intptr_t)stream;
    if (is_worth_telling(brim_free_raw(torch.pool, pointer, alive ? stream : BRIM_ANY_STREAM)))
        torch.warn(brim_last_error());
}

static void torch_record_stream(void *pointer, void *stream) {
    if (!torch.pool || !pointer)
        return;
    brim_status status = brim_pool_use_on_raw(torch.pool, pointer, stream);
    /* A tensor over memory from elsewhere is no error, but another GPU's stream is. */
    if (status != BRIM_ERROR_ARGUMENT ||
        brim_pool_use_on_raw(torch.pool, pointer, NULL) != BRIM_ERROR_ARGUMENT)
        throw_if_failed(status);
}

/* A trim may wait for the whole device, which would spoil a capture. */
static void torch_empty_cache(void) {
    if (torch.pool && !torch.captures)
        throw_if_failed(brim_pool_trim(torch.pool, 0));
}

static void torch_set_fraction(double fraction, int ordinal) {
    brim_pool *pool = torch_pool(ordinal);
    brim_device_info info = {.size = sizeof info};
    brim_device *device;
    char name[32];
    snprintf(name, sizeof name, "%s:%d", torch.kind, ordinal);
    throw_if_failed(brim_device_get(NULL, name, &device));
    throw_if_failed(brim_device_query(device, &info));
    size_t limit = (size_t)(fraction * (double)info.memory);
    throw_if_failed(brim_pool_set_limit(pool, fraction < 1 ? limit + !limit : 0));
}

/* These two ignore their arguments, which the caller cleans up. */
static void torch_begin_capture(void) {
    torch.captures++;
}

static void torch_end_capture(void) {
    torch.captures--;
}

static PyObject *torch_hooks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *kind;
    Py_ssize_t throw_error, warn, current_stream_id;
    if (!PyArg_ParseTuple(arguments, "snnn", &kind, &throw_error, &warn, &current_stream_id))
        return NULL;
    snprintf(torch.kind, sizeof torch.kind, "%s", kind);
    torch.throw_error = (void (*)(bool, const char *))throw_error;
    torch.warn = (void (*)(const char *))warn;
    torch.current_stream_id = (int64_t(*)(int))current_stream_id;
    return Py_BuildValue("{sn sn sn sn sn sn sn}", "alloc", (Py_ssize_t)torch_alloc, "free",
                         (Py_ssize_t)torch_free, "record_stream", (Py_ssize_t)torch_record_stream,
                         "empty_cache", (Py_ssize_t)torch_empty_cache, "set_fraction",
                         (Py_ssize_t)torch_set_fraction, "begin_capture",
                         (Py_ssize_t)torch_begin_capture, "end_capture",
                         (Py_ssize_t)torch_end_capture);
}

bool allocator_add_to(PyObject *module) {
    static PyMethodDef functions[] = {{"alloc_raw", alloc_raw, METH_VARARGS, NULL},
                                      {"free_raw", free_raw, METH_VARARGS, NULL},
                                      {"torch_hooks", torch_hooks, METH_VARARGS, NULL},
                                      {0}};
    /* With no room for this, late frees reach the driver, whose refusal is ignored. */
    Py_AtExit(note_exit);
    return PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddIntConstant(module, "ANY_STREAM", (intptr_t)BRIM_ANY_STREAM) == 0;
}
