/* Devices, which Python knows by name, and what they have done. */
#ifndef BRIM_PYTHON_DEVICE_H
#define BRIM_PYTHON_DEVICE_H

#include <Python.h>
#include <brim.h>

/* A converter for PyArg_ParseTuple's "O&": from a name, or None, to a brim_device *. */
int device_from_name(PyObject *name, void *device);

/* A str, or None for NULL. */
PyObject *name_of_device(brim_device *device);

bool devices_add_to(PyObject *module);

#endif
