/* Attention. */
#include "binding.h"

/* From (address, type, four strides), or None. */
static int to_tensor(PyObject *object, void *result)
{
    nbl_tensor *const x = result;
    nbl_strides *const s = &x->strides;
    PyObject *address;
    if (object == Py_None)
        return 1;
    if (!PyArg_ParseTuple(object, "Oi(nnnn)", &address, &x->type, &s->batch, &s->head, &s->row,
                          &s->column))
        return 0;
    x->data = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

/* Takes the fields of nbl_attention_call in order, with a tuple for its sizes. */
FUNCTION(attention)
{
    nbl_attention_call c = {0};
    union {
        nbl_tensor tensor;
        void *data;
    } out = {0};
    span slopes, sinks, cache_rows;
    int causal, round_q;
    if (!PyArg_ParseTuple(args, "(nnnnnnn)O&O&O&O&ffpnO&O&O&O&np", &c.batches, &c.heads,
                          &c.kv_heads, &c.rows, &c.depth, &c.k_width, &c.v_width, to_tensor, &c.q,
                          to_tensor, &c.k, to_tensor, &c.v, to_tensor, &out.tensor, &c.scale,
                          &c.cap, &causal, &c.window, to_tensor, &c.mask, to_span, &slopes, to_span,
                          &sinks, to_span, &cache_rows, &c.cache_height, &round_q))
        return NULL;
    c.out = out.data;
    c.out_type = out.tensor.type;
    c.out_strides = out.tensor.strides;
    c.causal = causal;
    c.round_q = round_q;
    c.slopes = slopes.data;
    c.sinks = sinks.data;
    c.cache_rows = cache_rows.data;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_attention(&c));
}

PyMethodDef attention_methods[] = {ENTRY(attention), {0}};
