/* Layers, experts and attention, on PyTorch's tensors. */
#include "tensors.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

int to_tensor(PyObject *object, void *result)
{
    span *const tensor = result;
    PyObject *owner, *address;
    *tensor = (span){0};
    if (object == Py_None)
        return 1;
    if (!PyArg_ParseTuple(object, "OOi", &owner, &address, &tensor->type))
        return 0;
    tensor->data = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

static uint8_t element_size(nbl_type type) { return type == NBL_F32 ? 4 : type == NBL_U8 ? 1 : 2; }

static char *element(const span *tensor, size_t index)
{
    return (char *)tensor->data + index * element_size(tensor->type);
}

static nbl_op step(nbl_op_kind kind, const span *x, size_t row_stride)
{
    return (nbl_op){.kind = kind, .x = nbl_strided(x->data, x->type, row_stride, 1)};
}

/* As NumPy does. Taking small pages one by one costs a long batch a tenth of its time. */
static void ask_for_large_pages(const span *tensor, size_t count)
{
#ifdef MADV_HUGEPAGE
    enum { LARGE_PAGE = 2 << 20 };
    const size_t size = count * element_size(tensor->type);
    const size_t skipped = -(uintptr_t)tensor->data % LARGE_PAGE;
    if (size >= skipped + LARGE_PAGE)
        (void)madvise((char *)tensor->data + skipped, (size - skipped) / LARGE_PAGE * LARGE_PAGE,
                      MADV_HUGEPAGE);
#else
    (void)tensor, (void)count;
#endif
}

/* y = activation(x W^T + bias) * gate + residual, for m rows. An activation of 0 is none. */
FUNCTION(tensor_linear)
{
    const nbl_weights *w;
    size_t m;
    int q8, activation;
    span x, y, bias, gate, residual;
    if (!PyArg_ParseTuple(args, "O&pO&O&O&O&iO&O&", to_weights, &w, &q8, to_size, &m, to_tensor, &x,
                          to_tensor, &y, to_tensor, &bias, &activation, to_tensor, &gate, to_tensor,
                          &residual))
        return NULL;
    ask_for_large_pages(&y, m * w->n);
    nbl_op ops[4];
    nbl_epilogue epilogue = {.type = y.type, .ops = ops};
    if (bias.type)
        ops[epilogue.count++] = step(NBL_OP_ADD, &bias, 0);
    if (activation)
        ops[epilogue.count++] = (nbl_op){.kind = (nbl_op_kind)activation};
    if (gate.type)
        ops[epilogue.count++] = step(NBL_OP_MUL, &gate, w->n);
    if (residual.type)
        ops[epilogue.count++] = step(NBL_OP_ADD, &residual, w->n);
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, (q8 ? nbl_gemm_codebook_q8 : nbl_gemm_codebook)(
                              NBL_ROW_MAJOR, NBL_NO_TRANS, m, w->n, w->k, 1, x.data, x.type, w->k,
                              w, 0, y.data, w->n, &epilogue));
}

/* Row i of y is row i / repeats of x, multiplied by expert choices[i]. */
typedef struct mixture {
    size_t experts, n, rows, repeats;
    span x, y, bias, choices;
    size_t *ends; /* of each expert's run in the next two */
    int32_t *x_rows, *y_rows;
} mixture;

typedef struct expert_steps {
    nbl_epilogue epilogue;
    nbl_op bias;
} expert_steps;

static bool sort_rows(const mixture *mix)
{
    const int64_t *const choices = mix->choices.data;
    for (size_t i = 0; i < mix->rows; i++) {
        if ((uint64_t)choices[i] >= mix->experts) {
            PyErr_Format(PyExc_IndexError, "expert %lld was chosen, but there are %zu",
                         (long long)choices[i], mix->experts);
            return false;
        }
        mix->ends[choices[i]]++;
    }
    for (size_t e = 0, start = 0; e < mix->experts; e++) {
        const size_t count = mix->ends[e];
        mix->ends[e] = start;
        start += count;
    }
    for (size_t i = 0; i < mix->rows; i++) {
        const size_t at = mix->ends[choices[i]]++;
        mix->x_rows[at] = (int32_t)(i / mix->repeats);
        mix->y_rows[at] = (int32_t)i;
    }
    return true;
}

static PyObject *run_mixture(const mixture *mix, PyObject *views, nbl_product *products,
                             expert_steps *rooms)
{
    const size_t parts = (size_t)PyTuple_Size(views) / mix->experts;
    size_t count = 0;
    for (size_t part = 0; part < parts; part++) {
        const size_t column = part * (mix->n / parts);
        for (size_t e = 0, start = 0; e < mix->experts; start = mix->ends[e++]) {
            const nbl_weights *w;
            if (start == mix->ends[e])
                continue;
            if (!to_weights(PyTuple_GetItem(views, (Py_ssize_t)(e * parts + part)), &w))
                return NULL;
            expert_steps *const room = &rooms[count];
            room->epilogue = (nbl_epilogue){.type = mix->y.type, .ops = &room->bias};
            if (mix->bias.type) {
                const void *const bias = element(&mix->bias, e * mix->n + column);
                room->bias =
                    (nbl_op){.kind = NBL_OP_ADD, .x = nbl_per_column(bias, mix->bias.type)};
                room->epilogue.count = 1;
            }
            products[count++] =
                (nbl_product){.m = mix->ends[e] - start,
                              .a = mix->x.data,
                              .a_type = mix->x.type,
                              .lda = w->k,
                              .b = w,
                              .c = element(&mix->y, column),
                              .ldc = mix->n,
                              .epilogue = &room->epilogue,
                              .a_rows = {mix->x_rows + start, mix->rows / mix->repeats},
                              .c_rows = {mix->y_rows + start, mix->rows},
                              .q8 = true};
        }
    }
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_gemm_batch(products, count, NULL));
}

/* `views` has each expert's weights in turn, whole or in equal parts that lie side by side. */
FUNCTION(tensor_experts)
{
    PyObject *views;
    mixture mix;
    if (!PyArg_ParseTuple(args, "O!O&O&O&O&O&O&O&O&", &PyTuple_Type, &views, to_size, &mix.experts,
                          to_size, &mix.n, to_size, &mix.rows, to_size, &mix.repeats, to_tensor,
                          &mix.x, to_tensor, &mix.y, to_tensor, &mix.bias, to_span, &mix.choices))
        return NULL;
    if (mix.rows > NBL_MAX_DIMENSION)
        return raise_status(NBL_ERR_TOO_LARGE);
    const size_t most = (size_t)PyTuple_Size(views);
    nbl_product *const products = PyMem_Malloc(most * sizeof *products);
    expert_steps *const rooms = PyMem_Malloc(most * sizeof *rooms);
    mix.ends = PyMem_Calloc(mix.experts, sizeof *mix.ends);
    mix.x_rows = PyMem_Malloc(2 * mix.rows * sizeof *mix.x_rows);
    PyObject *result = NULL;
    if (products && rooms && mix.ends && mix.x_rows) {
        mix.y_rows = mix.x_rows + mix.rows;
        if (sort_rows(&mix))
            result = run_mixture(&mix, views, products, rooms);
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(products);
    PyMem_Free(rooms);
    PyMem_Free(mix.ends);
    PyMem_Free(mix.x_rows);
    return result;
}

/* Takes None or (tensor, address, type, strides), for four axes. */
static int to_strided(PyObject *object, void *result)
{
    nbl_tensor *const t = result;
    PyObject *owner, *address;
    Py_ssize_t batch, head, row, column;
    *t = (nbl_tensor){0};
    if (object == Py_None)
        return 1;
    if (!PyArg_ParseTuple(object, "OOi(nnnn)", &owner, &address, &t->type, &batch, &head, &row,
                          &column))
        return 0;
    const Py_ssize_t size = element_size(t->type);
    t->data = PyLong_AsVoidPtr(address);
    t->strides = (nbl_strides){batch * size, head * size, row * size, column * size};
    return !PyErr_Occurred();
}

/* Unlike the inputs, the result has its rows outside its heads. */
FUNCTION(tensor_attention)
{
    nbl_attention_call call = {0};
    span out, sinks;
    int causal;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&O&O&O&O&O&O&fpfO&", to_size, &call.batches, to_size,
                          &call.heads, to_size, &call.kv_heads, to_size, &call.rows, to_size,
                          &call.depth, to_size, &call.k_width, to_size, &call.v_width, to_strided,
                          &call.q, to_strided, &call.k, to_strided, &call.v, to_tensor, &out,
                          to_strided, &call.mask, &call.scale, &causal, &call.cap, to_tensor,
                          &sinks))
        return NULL;
    call.out = out.data;
    call.out_type = out.type;
    const ptrdiff_t head = (ptrdiff_t)call.v_width * element_size(out.type);
    const ptrdiff_t row = (ptrdiff_t)call.heads * head;
    call.out_strides = (nbl_strides){.batch = (ptrdiff_t)call.rows * row, .head = head, .row = row};
    call.causal = causal;
    call.sinks = sinks.data;
    PyThreadState *const thread = PyEval_SaveThread();
    return finish(thread, nbl_attention(&call));
}

PyMethodDef tensors_methods[] = {
    ENTRY(tensor_attention), ENTRY(tensor_experts), ENTRY(tensor_linear), {0}};
