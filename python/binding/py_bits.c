/* Packing bits, and convolving and pooling images of them. A set bit is always +1. */
#include "binding.h"

FUNCTION(pack_signs)
{
    matrix values, bits;
    if (!PyArg_ParseTuple(args, "O&O&", to_rows, &values, to_rows, &bits))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_pack_bits(NBL_SET_IF_POSITIVE, values.rows, values.columns,
                                        values.data, values.type, values.ld, bits.data, bits.ld));
}

/* The planes lie side by side in each row. */
FUNCTION(pack_planes)
{
    matrix values, planes;
    unsigned bits;
    if (!PyArg_ParseTuple(args, "O&IO&", to_rows, &values, &bits, to_rows, &planes))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_pack_planes(NBL_ROW_MAJOR, NBL_NO_TRANS, values.rows, values.columns,
                                          values.data, values.ld, bits, planes.data, planes.ld,
                                          (values.columns + 7) / 8));
}

static nbl_layout layout_of(int channels_last) { return channels_last ? NBL_NHWC : NBL_NCHW; }

FUNCTION(binarise_filters)
{
    span filters, means;
    int channels_last;
    size_t channels, taps;
    matrix bits;
    if (!PyArg_ParseTuple(args, "O&pO&O&O&O&", to_span, &filters, &channels_last, to_size,
                          &channels, to_size, &taps, to_rows, &bits, to_span, &means))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_binarise_filters(NBL_SET_IF_POSITIVE, layout_of(channels_last),
                                               bits.rows, channels, taps, filters.data, bits.data,
                                               bits.ld, means.data));
}

static int to_axis(PyObject *object, void *result)
{
    nbl_axis *const a = result;
    return PyArg_ParseTuple(object, "O&O&O&O&O&O&", to_size, &a->size, to_size, &a->filter, to_size,
                            &a->stride, to_size, &a->dilation, to_size, &a->before, to_size,
                            &a->after);
}

static int to_geometry(PyObject *object, void *result)
{
    nbl_geometry *const g = result;
    return PyArg_ParseTuple(object, "O&O&O&O&", to_size, &g->batch, to_size, &g->channels, to_axis,
                            &g->y, to_axis, &g->x);
}

FUNCTION(output_size)
{
    nbl_geometry geometry;
    size_t height, width;
    if (!PyArg_ParseTuple(args, "O&", to_geometry, &geometry))
        return NULL;
    const nbl_status status = nbl_output_size(&geometry, &height, &width);
    return status == NBL_OK ? Py_BuildValue("nn", (Py_ssize_t)height, (Py_ssize_t)width)
                            : raise_status(status);
}

/* A row of an image's matrix is a pixel, or else a channel's plane. Bits come as uint8. */
FUNCTION(convolve)
{
    nbl_geometry geometry;
    int border, a_channels_last, c_channels_last;
    matrix a, c;
    const nbl_weights *b;
    PyObject *description;
    steps room;
    const nbl_epilogue *epilogue;
    if (!PyArg_ParseTuple(args, "O&iO&pO&O&pO", to_geometry, &geometry, &border, to_rows, &a,
                          &a_channels_last, to_weights, &b, to_rows, &c, &c_channels_last,
                          &description) ||
        !read_epilogue(description, c.type, &room, &epilogue))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_conv_xnor(&geometry, NBL_SET_IF_POSITIVE, border, b->n,
                                        layout_of(a_channels_last), a.data,
                                        a.type == NBL_U8 ? NBL_BITS : a.type, a.ld, b,
                                        layout_of(c_channels_last), c.data, c.ld, epilogue));
}

FUNCTION(max_pool)
{
    nbl_geometry geometry;
    matrix from, to;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_geometry, &geometry, to_rows, &from, to_rows, &to))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_max_pool_bits(&geometry, NBL_SET_IF_POSITIVE, from.data, from.ld,
                                            to.data, to.ld));
}

PyMethodDef bits_methods[] = {ENTRY(pack_signs),
                              ENTRY(pack_planes),
                              ENTRY(binarise_filters),
                              ENTRY(output_size),
                              ENTRY(convolve),
                              ENTRY(max_pool),
                              {0}};
