/* Making, opening and reading back weights.
 *
 * Each reorder function takes its buffer last. Given None, it returns the size that it needs.
 */
#include "binding.h"

static void free_view(PyObject *capsule)
{
    Py_XDECREF(PyCapsule_GetContext(capsule));
    PyMem_Free(PyCapsule_GetPointer(capsule, "nbl_weights"));
}

/* A capsule that holds a copy of `weights`, and keeps `owner` alive. */
static PyObject *new_view(const nbl_weights *weights, PyObject *owner)
{
    nbl_weights *const copy = PyMem_Malloc(sizeof *copy);
    if (!copy)
        return PyErr_NoMemory();
    *copy = *weights;
    PyObject *const capsule = PyCapsule_New(copy, "nbl_weights", free_view);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(owner));
    else
        PyMem_Free(copy);
    return capsule;
}

/* Takes (buffer, first, count), where a count of -1 means all the columns.
 * Returns (view, family, type, k, n, bits, group). */
FUNCTION(open_weights)
{
    span buffer;
    size_t first;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O&O&n", to_span, &buffer, to_size, &first, &count))
        return NULL;
    nbl_weights whole, part;
    nbl_description d;
    PyThreadState *const thread = PyEval_SaveThread();
    nbl_status status = nbl_open(buffer.data, buffer.size, &whole);
    if (status == NBL_OK)
        status = nbl_view_columns(&whole, first, count < 0 ? whole.n : (size_t)count, &part);
    if (status == NBL_OK)
        status = nbl_describe(&part, &d);
    PyEval_RestoreThread(thread);
    if (status != NBL_OK)
        return raise_status(status);
    return Py_BuildValue("NiinnIn", new_view(&part, PyTuple_GetItem(args, 0)), d.family, part.type,
                         (Py_ssize_t)d.k, (Py_ssize_t)d.n, d.bits, (Py_ssize_t)d.group);
}

FUNCTION(reorder_int8)
{
    matrix b;
    span to;
    if (!PyArg_ParseTuple(args, "O&O&", to_matrix, &b, to_span, &to))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = to.data ? nbl_reorder_s8(b.order, NBL_NO_TRANS, b.rows, b.columns,
                                                       b.data, b.ld, to.data, to.size, NULL)
                                      : nbl_reorder_size_s8(b.rows, b.columns, &to.size);
    return finish_sized(thread, status, &to.size);
}

/* Each row of `bits` is a row of B, or a column if `transposed`. */
FUNCTION(reorder_xnor)
{
    matrix bits;
    size_t length;
    int transposed;
    span to;
    if (!PyArg_ParseTuple(args, "O&O&pO&", to_rows, &bits, to_size, &length, &transposed, to_span,
                          &to))
        return NULL;
    const size_t k = transposed ? length : bits.rows, n = transposed ? bits.rows : length;
    const nbl_trans trans = transposed ? NBL_TRANS : NBL_NO_TRANS;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = to.data ? nbl_reorder_xnor(NBL_ROW_MAJOR, trans, k, n, bits.data,
                                                         bits.ld, to.data, to.size, NULL)
                                      : nbl_reorder_size_xnor(k, n, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(reorder_lut)
{
    matrix b;
    span to;
    if (!PyArg_ParseTuple(args, "O&O&", to_matrix, &b, to_span, &to))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = to.data
                                  ? nbl_reorder_lut(b.order, NBL_NO_TRANS, b.rows, b.columns,
                                                    b.data, b.type, b.ld, to.data, to.size, NULL)
                                  : nbl_reorder_size_lut(b.rows, b.columns, b.type, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(reorder_sparse)
{
    matrix b;
    nbl_operand values;
    span to;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_matrix, &b, to_operand, &values, to_span, &to))
        return NULL;
    const nbl_operand *const mask = values.data ? &values : NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status =
        to.data ? nbl_reorder_sparse(b.order, NBL_NO_TRANS, b.rows, b.columns, b.data, b.type, b.ld,
                                     mask, to.data, to.size, NULL)
                : nbl_reorder_size_sparse(b.order, NBL_NO_TRANS, b.rows, b.columns, b.data, b.type,
                                          b.ld, mask, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(reorder_bsr)
{
    size_t k, n;
    int transposed;
    nbl_bsr b = {0};
    span data, indices, indptr, to;
    if (!PyArg_ParseTuple(args, "(O&O&)p(O&O&)O&O&O&O&", to_size, &k, to_size, &n, &transposed,
                          to_size, &b.block_rows, to_size, &b.block_columns, to_span, &data,
                          to_span, &indices, to_span, &indptr, to_span, &to))
        return NULL;
    b.count = indices.count;
    b.data = data.data;
    b.type = data.type;
    b.indices = indices.data;
    b.indptr = indptr.data;
    b.index_size = indptr.type == NBL_S32 ? sizeof(int32_t) : sizeof(int64_t);
    const nbl_trans trans = transposed ? NBL_TRANS : NBL_NO_TRANS;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = to.data
                                  ? nbl_reorder_sparse_bsr(trans, k, n, &b, to.data, to.size, NULL)
                                  : nbl_reorder_size_sparse_bsr(trans, k, n, &b, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(prune)
{
    matrix b;
    double density;
    if (!PyArg_ParseTuple(args, "O&d", to_matrix, &b, &density))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_prune_sparse(b.order, NBL_NO_TRANS, b.rows, b.columns, b.data, b.type,
                                           b.ld, density));
}

/* From (levels, bits, group, scale, zero). */
static int to_codebook(PyObject *object, void *result)
{
    nbl_codebook *const c = result;
    span levels;
    if (!PyArg_ParseTuple(object, "O&IO&O&O&", to_span, &levels, &c->bits, to_size, &c->group,
                          to_operand, &c->scale, to_operand, &c->zero))
        return 0;
    c->levels = levels.data;
    c->count = levels.count;
    return 1;
}

static PyObject *nf4_levels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    const nbl_codebook c = nbl_codebook_nf4();
    return PyBytes_FromStringAndSize((const char *)c.levels, (Py_ssize_t)(c.count * sizeof(float)));
}

FUNCTION(reorder_codebook)
{
    matrix b;
    nbl_codebook codebook;
    span to;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_matrix, &b, to_codebook, &codebook, to_span, &to))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status =
        to.data ? nbl_reorder_codebook(b.order, NBL_NO_TRANS, b.rows, b.columns, b.data, b.ld,
                                       &codebook, to.data, to.size, NULL)
                : nbl_reorder_size_codebook(b.rows, b.columns, &codebook, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(reorder_floats)
{
    matrix w;
    nbl_precision p = {0};
    int minima, row_scales;
    span to;
    if (!PyArg_ParseTuple(args, "O&IO&ppO&", to_rows, &w, &p.bits, to_size, &p.group, &minima,
                          &row_scales, to_span, &to))
        return NULL;
    p.minima = minima;
    p.row_scales = row_scales;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = to.data ? nbl_reorder_floats(w.columns, w.rows, w.data, w.type, w.ld,
                                                           &p, to.data, to.size, NULL)
                                      : nbl_reorder_size_floats(w.columns, w.rows, &p, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(reorder_gguf)
{
    int type;
    size_t k, n;
    span blocks, to;
    if (!PyArg_ParseTuple(args, "iO&O&O&O&", &type, to_size, &k, to_size, &n, to_span, &blocks,
                          to_span, &to))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status =
        to.data ? nbl_reorder_gguf(type, k, n, blocks.data, blocks.size, to.data, to.size, NULL)
                : nbl_reorder_size_gguf(type, k, n, &to.size);
    return finish_sized(thread, status, &to.size);
}

FUNCTION(reorder_packed)
{
    size_t k, n;
    nbl_packed p = {0};
    span codes, scales, zeros, g_idx, to;
    if (!PyArg_ParseTuple(args, "iO&O&IO&O&O&O&O&O&", &p.packing, to_size, &k, to_size, &n, &p.bits,
                          to_size, &p.group, to_span, &codes, to_span, &scales, to_span, &zeros,
                          to_span, &g_idx, to_span, &to))
        return NULL;
    p.codes = (nbl_array){codes.data, codes.size};
    p.scales = (nbl_array){scales.data, scales.size};
    p.zeros = (nbl_array){zeros.data, zeros.size};
    p.g_idx = (nbl_array){g_idx.data, g_idx.size};
    p.scale_type = scales.type;
    p.float_zeros = zeros.type == scales.type;
    PyThreadState *const thread = PyEval_SaveThread();
    const nbl_status status = to.data ? nbl_reorder_packed(k, n, &p, to.data, to.size, NULL)
                                      : nbl_reorder_size_packed(k, n, &p, &to.size);
    return finish_sized(thread, status, &to.size);
}

/* The quantisers write q in the order of the values, with no gaps. */
static size_t line_length(const matrix *x)
{
    return x->order == NBL_ROW_MAJOR ? x->columns : x->rows;
}

FUNCTION(quantise_codebook)
{
    matrix b;
    nbl_codebook codebook;
    span q, scales, zeros;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", to_matrix, &b, to_codebook, &codebook, to_span, &q,
                          to_span, &scales, to_span, &zeros))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_quantise_codebook(b.order, NBL_NO_TRANS, b.rows, b.columns, b.data,
                                                b.type, b.ld, &codebook, q.data, line_length(&b),
                                                scales.data, zeros.data));
}

FUNCTION(quantise_int8)
{
    matrix x;
    int are_weights;
    size_t group;
    span q, scales, zeros;
    if (!PyArg_ParseTuple(args, "O&pO&O&O&O&", to_matrix, &x, &are_weights, to_size, &group,
                          to_span, &q, to_span, &scales, to_span, &zeros))
        return NULL;
    const size_t ldq = line_length(&x);
    PyThreadState *const thread = PyEval_SaveThread();
    if (are_weights)
        return finish(thread,
                      nbl_quantise_weights(x.order, NBL_NO_TRANS, x.rows, x.columns, x.data, x.type,
                                           x.ld, group, q.data, ldq, scales.data, zeros.data));
    return finish(thread,
                  nbl_quantise_activations(x.order, NBL_NO_TRANS, x.rows, x.columns, x.data, x.type,
                                           x.ld, group, q.data, ldq, scales.data, zeros.data));
}

/* Writes the chosen columns of B, or all of them, as the rows of y. */
FUNCTION(dequantise)
{
    const nbl_weights *w;
    span indices;
    matrix y;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_weights, &w, to_span, &indices, to_rows, &y))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_dequantise_rows(y.rows, indices.data, w, y.data, y.type, y.ld));
}

PyMethodDef weights_methods[] = {ENTRY(open_weights),
                                 ENTRY(reorder_int8),
                                 ENTRY(reorder_xnor),
                                 ENTRY(reorder_lut),
                                 ENTRY(reorder_sparse),
                                 ENTRY(reorder_bsr),
                                 ENTRY(reorder_codebook),
                                 ENTRY(reorder_floats),
                                 ENTRY(reorder_gguf),
                                 ENTRY(reorder_packed),
                                 ENTRY(prune),
                                 ENTRY(nf4_levels),
                                 ENTRY(quantise_codebook),
                                 ENTRY(quantise_int8),
                                 ENTRY(dequantise),
                                 {0}};
