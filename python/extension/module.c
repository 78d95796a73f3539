/* brim._core: the part of the package that must be quick, or must touch the C API. Its functions
 * are described in _core.pyi. */
#include "cache.h"
#include "plan.h"

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "brim._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !(PyModule_AddStringConstant(module, "version", brim_version()) == 0 &&
                    arrays_add_to(module) && plans_add_to(module) && caches_add_to(module)))
        Py_CLEAR(module);
    return module;
}
