/* Instruction sets and threads, among them those of a host that uses OpenMP. */
#include "compat/host/host.h"

#include "binding.h"

#ifndef _WIN32
#include <dlfcn.h>
#endif

FUNCTION(set_isa)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "z", &name))
        return NULL;
    const nbl_status status = nbl_set_isa(name);
    return status == NBL_OK ? Py_NewRef(Py_None) : raise_status(status);
}

FUNCTION(set_num_threads)
{
    size_t count;
    if (!PyArg_ParseTuple(args, "O&", to_size, &count))
        return NULL;
    const nbl_status status = nbl_set_num_threads(count);
    return status == NBL_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *get_isa(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(nbl_get_isa());
}

static PyObject *get_num_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(nbl_get_num_threads());
}

static PyObject *get_num_cpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(nbl_get_num_cpus());
}

/* A function of the host, such as PyTorch, whose OpenMP threads a call may borrow. */
static const void *host;

/* Takes the path of a library that is already loaded, and the name of one of its functions. */
FUNCTION(set_host)
{
    PyObject *path;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", PyUnicode_FSConverter, &path, &name))
        return NULL;
#ifdef _WIN32
    host = nbl_find_symbol(name);
#else
    void *const library = dlopen(PyBytes_AsString(path), RTLD_LAZY | RTLD_NOLOAD);
    host = library ? dlsym(library, name) : NULL;
#endif
    Py_DECREF(path);
    return Py_NewRef(Py_None);
}

/* Takes (count, on_host), and returns the pair that was in force. */
FUNCTION(set_local_threads)
{
    nbl_threads threads = {0}, theirs, previous;
    int on_host;
    if (!PyArg_ParseTuple(args, "O&p", to_size, &threads.count, &on_host))
        return NULL;
    if (on_host && host && nbl_host_threads(host, &theirs))
        threads.pool = theirs.pool;
    const nbl_status status = nbl_set_local_threads(&threads, &previous);
    if (status != NBL_OK)
        return raise_status(status);
    return Py_BuildValue("nO", (Py_ssize_t)previous.count, previous.pool ? Py_True : Py_False);
}

PyMethodDef settings_methods[] = {
    ENTRY(set_isa),      ENTRY(get_isa),  ENTRY(set_num_threads),   ENTRY(get_num_threads),
    ENTRY(get_num_cpus), ENTRY(set_host), ENTRY(set_local_threads), {0}};
