/* Layers that are more than one product: chains of tiny networks, and the gates of a GRU. */
#include "binding.h"

static void free_chain(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, "nbl_lut_chain"));
}

/* A capsule whose one allocation holds the chain, and then its tables on a cache line. */
static PyObject *new_chain(const nbl_lut_layer *layers, size_t count, unsigned bits)
{
    enum { LINE = 64 };
    size_t size;
    nbl_status status = nbl_chain_size_lut_planes(layers, count, bits, &size);
    if (status != NBL_OK)
        return raise_status(status);
    nbl_lut_chain *const chain = PyMem_Malloc(sizeof *chain + LINE + size);
    if (!chain)
        return PyErr_NoMemory();
    char *const end = (char *)(chain + 1);
    status = nbl_chain_lut_planes(layers, count, bits, end + -(uintptr_t)end % LINE, size, chain);
    PyObject *const capsule =
        status == NBL_OK ? PyCapsule_New(chain, "nbl_lut_chain", free_chain) : raise_status(status);
    if (!capsule)
        PyMem_Free(chain);
    return capsule;
}

/* Takes the bits in an input, and a tuple of layers: (weights, bipolar, threshold). */
FUNCTION(make_chain)
{
    nbl_lut_layer layers[NBL_LUT_MAX_LAYERS] = {0};
    unsigned bits;
    PyObject *all;
    if (!PyArg_ParseTuple(args, "IO!", &bits, &PyTuple_Type, &all))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(all);
    if (count > NBL_LUT_MAX_LAYERS)
        return raise_status(NBL_ERR_TOO_LARGE);
    for (size_t i = 0; i < count; i++) {
        int bipolar;
        if (!PyArg_ParseTuple(PyTuple_GetItem(all, (Py_ssize_t)i), "O&pO&", to_weights,
                              &layers[i].weights, &bipolar, to_operand, &layers[i].threshold))
            return NULL;
        layers[i].mode = bipolar ? NBL_LUT_MINUS_PLUS : NBL_LUT_ZERO_ONE;
    }
    return new_chain(layers, count, bits);
}

FUNCTION(run_chain)
{
    PyObject *capsule;
    matrix a, c;
    if (!PyArg_ParseTuple(args, "OO&O&", &capsule, to_rows, &a, to_rows, &c))
        return NULL;
    const nbl_lut_chain *const chain = PyCapsule_GetPointer(capsule, "nbl_lut_chain");
    if (!chain)
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_run_chain_lut_planes(chain, a.rows, a.data, a.ld, (chain->k + 7) / 8,
                                                   c.data, c.ld));
}

/* The arrays of gates are contiguous, and so are those of states. */
FUNCTION(gru)
{
    span recurrent, input, next;
    matrix h;
    unsigned gate_bits, state_bits;
    if (!PyArg_ParseTuple(args, "O&O&O&O&II", to_span, &recurrent, to_span, &input, to_rows, &h,
                          to_span, &next, &gate_bits, &state_bits))
        return NULL;
    const size_t width = h.columns;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread,
                  h.type == NBL_F32
                      ? nbl_gru_f32(h.rows, width, recurrent.data, NULL, input.data, 3 * width,
                                    h.data, next.data, width)
                      : nbl_gru_s16(h.rows, width, recurrent.data, NULL, input.data, 3 * width,
                                    gate_bits, h.data, next.data, width, state_bits));
}

PyMethodDef layers_methods[] = {ENTRY(make_chain), ENTRY(run_chain), ENTRY(gru), {0}};
