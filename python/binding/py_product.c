/* Products of every family, one at a time or in a batch. */
#include "binding.h"

/* A product, and the structures that it points to. */
typedef struct call {
    nbl_product product;
    nbl_quantisation quantisation;
    nbl_fixed_point fixed;
    steps steps;
} call;

/* Reads the arguments that only one family has. */
static bool read_options(PyObject *options, const matrix *a, call *c)
{
    nbl_product *const p = &c->product;
    int flag = 0;
    switch (p->b->family) {
    case NBL_FAMILY_INT8: {
        nbl_quantisation *const q = &c->quantisation;
        p->quantisation = q;
        return PyArg_ParseTuple(options, "O&O&O&O&O&", to_size, &q->group, to_operand, &q->a_zero,
                                to_operand, &q->b_zero, to_operand, &q->a_scale, to_operand,
                                &q->b_scale);
    }
    case NBL_FAMILY_SPARSE: {
        span bias;
        if (!PyArg_ParseTuple(options, "O&Ip", to_span, &bias, &c->fixed.shift, &flag))
            return false;
        c->fixed.bias = bias.data;
        c->fixed.relu = flag;
        p->fixed = &c->fixed;
        return true;
    }
    case NBL_FAMILY_LUT:
        if (!PyArg_ParseTuple(options, "pI", &flag, &p->bits))
            return false;
        p->mode = flag ? NBL_LUT_MINUS_PLUS : NBL_LUT_ZERO_ONE;
        p->plane_stride = p->bits ? a->columns / p->bits : 0;
        return true;
    default:
        p->q8 = true;
        return true;
    }
}

/* `args` is (weights, a, c, epilogue, options), and in a batch also (a_rows, c_rows). */
static bool read_call(PyObject *args, call *c)
{
    const nbl_weights *b;
    matrix in, out;
    PyObject *epilogue, *options;
    span a_rows = {0}, c_rows = {0};
    if (!PyArg_ParseTuple(args, "O&O&O&OO|O&O&", to_weights, &b, to_matrix, &in, to_matrix, &out,
                          &epilogue, &options, to_span, &a_rows, to_span, &c_rows))
        return false;
    const bool takes_bits = b->family == NBL_FAMILY_XNOR || b->family == NBL_FAMILY_LUT;
    c->product = (nbl_product){.m = a_rows.data ? a_rows.count : in.rows,
                               .a = in.data,
                               .a_type = takes_bits ? NBL_BITS : in.type,
                               .lda = in.ld,
                               .b = b,
                               .c = out.data,
                               .ldc = out.ld,
                               .a_rows = {a_rows.data, a_rows.data ? in.rows : 0},
                               .c_rows = {c_rows.data, c_rows.data ? out.rows : 0},
                               .order = out.order,
                               .transa = in.order == out.order ? NBL_NO_TRANS : NBL_TRANS};
    return read_epilogue(epilogue, out.type, &c->steps, &c->product.epilogue) &&
           (options == Py_None || read_options(options, &in, c));
}

FUNCTION(multiply)
{
    call c;
    if (!read_call(args, &c))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_gemm(&c.product));
}

static PyObject *run_batch(PyObject *args, size_t count, call *calls, nbl_product *products)
{
    for (size_t i = 0; i < count; i++) {
        if (!read_call(PyTuple_GetItem(args, (Py_ssize_t)i), &calls[i]))
            return NULL;
        products[i] = calls[i].product;
    }
    size_t refused = SIZE_MAX;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = nbl_gemm_batch(products, count, &refused);
    PyObject *const result = finish(thread, status);
    if (result || refused >= count)
        return result;
    return PyErr_Format(PyErr_Occurred(), "product %zu: %s", refused, nbl_status_message(status));
}

FUNCTION(multiply_batch)
{
    const size_t count = (size_t)PyTuple_Size(args);
    call *const calls = PyMem_Malloc(count * sizeof *calls);
    nbl_product *const products = PyMem_Malloc(count * sizeof *products);
    PyObject *const result =
        calls && products ? run_batch(args, count, calls, products) : PyErr_NoMemory();
    PyMem_Free(calls);
    PyMem_Free(products);
    return result;
}

PyMethodDef product_methods[] = {ENTRY(multiply), ENTRY(multiply_batch), {0}};
