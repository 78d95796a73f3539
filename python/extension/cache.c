/* Plans are kept by request and layouts, in two generations. When the young one is full it becomes
 * the old one, whose plans last only if they are used again. So a hit writes nothing.
 *
 * The GIL is the only lock, which a fork cannot leave held. A run owns a reference to its plan. */
#include "cache.h"

#include "plan.h"

typedef struct cache {
    PyObject base;
    PyObject *young, *old; /* dicts */
    Py_ssize_t generation_size;
} cache;

/* The arguments of run() and explain(). */
enum { REQUEST, OPERANDS, OUT, ALPHA, BETA, PLANNER, ARGUMENT_COUNT };

static bool store(cache *self, PyObject *key, PyObject *plan) {
    PyObject *dropped = NULL;
    if (PyDict_Size(self->young) >= self->generation_size) {
        PyObject *fresh = PyDict_New();
        if (!fresh)
            return false;
        dropped = self->old;
        self->old = self->young;
        self->young = fresh;
    }
    PyObject *young = Py_NewRef(self->young);
    bool stored = PyDict_SetItem(young, key, plan) == 0;
    Py_DECREF(young);
    Py_XDECREF(dropped);
    return stored;
}

/* Comparing keys can run Python code, during which another thread may drop the generation. */
static PyObject *look_in(PyObject *generation, PyObject *key) {
    Py_INCREF(generation);
    PyObject *plan = Py_XNewRef(PyDict_GetItemWithError(generation, key));
    Py_DECREF(generation);
    return plan;
}

/* NULL with no exception means that there is neither a plan nor a planner. */
static PyObject *find_or_make(cache *self, PyObject *key, PyObject *planner, call *arguments) {
    PyObject *plan = look_in(self->young, key);
    if (plan)
        return plan;
    if (PyErr_Occurred()) {
        /* A request that holds a list has no hash, until the Python code has tidied it. */
        if (planner == Py_None && PyErr_ExceptionMatches(PyExc_TypeError))
            PyErr_Clear();
        return NULL;
    }
    plan = look_in(self->old, key);
    if (!plan && !PyErr_Occurred() && planner != Py_None) {
        PyObject *recipe = PyObject_CallNoArgs(planner);
        plan = recipe ? plan_create(recipe, arguments) : NULL;
        Py_XDECREF(recipe);
    }
    if (plan && !store(self, key, plan))
        Py_CLEAR(plan);
    return plan;
}

static PyObject *plan_for(cache *self, PyObject *const *args, call *arguments) {
    PyObject *fingerprint = call_fingerprint(arguments);
    PyObject *key = fingerprint ? PyTuple_Pack(2, fingerprint, args[REQUEST]) : NULL;
    PyObject *plan = key ? find_or_make(self, key, args[PLANNER], arguments) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(fingerprint);
    return plan;
}

static PyObject *with_plan(cache *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *(*action)(PyObject *plan, call *arguments)) {
    if (count != ARGUMENT_COUNT)
        return PyErr_Format(PyExc_TypeError, "%d arguments are needed", ARGUMENT_COUNT);
    call arguments;
    PyObject *plan = NULL;
    if (call_begin(&arguments, args[OPERANDS], args[OUT], args[ALPHA], args[BETA]) == DONE)
        plan = plan_for(self, args, &arguments);
    PyObject *result = plan ? action(plan, &arguments) : NULL;
    Py_XDECREF(plan);
    call_end(&arguments);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

static PyObject *run(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return with_plan((cache *)self, args, count, plan_run);
}

static PyObject *explain(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return with_plan((cache *)self, args, count, plan_explain);
}

static Py_ssize_t length(PyObject *object) {
    cache *self = (cache *)object;
    return PyDict_Size(self->young) + PyDict_Size(self->old);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(args, "n", &capacity))
        return NULL;
    cache *self = (cache *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->generation_size = capacity / 2;
    self->young = PyDict_New();
    self->old = self->young ? PyDict_New() : NULL;
    if (!self->old)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void destroy(PyObject *object) {
    cache *self = (cache *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->young);
    Py_XDECREF(self->old);
    PyObject_Free(self);
    Py_DECREF(type);
}

bool caches_add_to(PyObject *module) {
    static PyMethodDef methods[] = {
        {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
        {"explain", (PyCFunction)(void (*)(void))explain, METH_FASTCALL, NULL},
        {0}};
    static PyType_Slot slots[] = {{Py_tp_new, create},
                                  {Py_tp_dealloc, destroy},
                                  {Py_tp_methods, methods},
                                  {Py_sq_length, length},
                                  {0}};
    static PyType_Spec spec = {"brim._core.PlanCache", sizeof(cache), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    PyObject *type = PyType_FromSpec(&spec);
    bool added = PyModule_AddObjectRef(module, "PlanCache", type) == 0;
    Py_XDECREF(type);
    return added;
}
