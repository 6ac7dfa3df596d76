/* Nearest-neighbour search. */
#include "binding.h"

/* From (top, scores, indices), and optionally (merge, first_index, allowed, radius, counts,
 * starts). A radius of None is no limit. */
static int to_search(PyObject *object, void *result)
{
    size_t top;
    span scores, indices, allowed = {0}, counts = {0}, starts = {0};
    int merge = 0;
    long long first_index = 0;
    PyObject *radius = Py_None;
    if (!PyArg_ParseTuple(object, "O&O&O&|pLO&OO&O&", to_size, &top, to_span, &scores, to_span,
                          &indices, &merge, &first_index, to_span, &allowed, &radius, to_span,
                          &counts, to_span, &starts))
        return 0;
    const bool within = radius != Py_None;
    *(nbl_search *)result =
        (nbl_search){.top = top,
                     .indices = indices.data,
                     .scores = scores.data,
                     .flags = (merge ? NBL_SEARCH_MERGE : 0) | (within ? NBL_SEARCH_WITHIN : 0),
                     .first_index = first_index,
                     .allowed = allowed.data,
                     .radius = within ? PyFloat_AsDouble(radius) : 0,
                     .counts = counts.data,
                     .starts = starts.data};
    return !PyErr_Occurred();
}

/* After the search come the codes' norms, or the four arrays of nbl_factors. */
FUNCTION(search)
{
    nbl_metric metric;
    matrix a;
    const nbl_weights *b;
    nbl_search s;
    span extra[4] = {0};
    if (!PyArg_ParseTuple(args, "iO&O&O&|O&O&O&O&", &metric, to_rows, &a, to_weights, &b, to_search,
                          &s, to_span, &extra[0], to_span, &extra[1], to_span, &extra[2], to_span,
                          &extra[3]))
        return NULL;
    const nbl_factors factors = {.query_scales = extra[0].data,
                                 .query_offsets = extra[1].data,
                                 .code_scales = extra[2].data,
                                 .code_offsets = extra[3].data};
    PyThreadState *const thread = PyEval_SaveThread();
    if (metric == NBL_HAMMING)
        return finish(thread, nbl_search_xnor(a.rows, b->n, b->k, a.data, a.ld, b, &s));
    if (metric == NBL_SCALED)
        return finish(thread, nbl_search_scaled(a.rows, b->n, b->k, a.data, a.ld, b, &factors, &s));
    return finish(thread,
                  nbl_search_s8(metric, a.rows, b->n, b->k, a.data, a.ld, b, extra[0].data, &s));
}

FUNCTION(norms)
{
    matrix codes;
    span to;
    if (!PyArg_ParseTuple(args, "O&O&", to_rows, &codes, to_span, &to))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_norms_s8(codes.rows, codes.columns, codes.data, codes.ld, to.data));
}

FUNCTION(rescore)
{
    nbl_metric metric;
    matrix a, codes, candidates;
    nbl_search s;
    if (!PyArg_ParseTuple(args, "iO&O&O&O&", &metric, to_rows, &a, to_rows, &codes, to_rows,
                          &candidates, to_search, &s))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread,
                  nbl_rescore_s8(metric, a.rows, codes.rows, codes.columns, a.data, a.ld,
                                 codes.data, codes.ld, candidates.data, candidates.columns, &s));
}

FUNCTION(merge_results)
{
    nbl_metric metric;
    size_t m;
    nbl_search from, into;
    if (!PyArg_ParseTuple(args, "iO&O&O&", &metric, to_size, &m, to_search, &from, to_search,
                          &into))
        return NULL;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_merge_results(metric, m, &from, &into));
}

PyMethodDef search_methods[] = {
    ENTRY(search), ENTRY(norms), ENTRY(rescore), ENTRY(merge_results), {0}};
