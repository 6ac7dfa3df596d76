/* While a graph runs, each node that we compute gives its place to a custom operation. So ggml
 * runs the whole graph in one go on its own threads, and nothing is copied. */
#include "compat/ggml/ggml_graph.h"

#include "compat/ggml/ggml_attention.h"
#include "compat/ggml/ggml_layout.h"
#include "compat/ggml/ggml_products.h"
#include "compat/ggml/ggml_system.h"
#include "compat/ggml/ggml_team.h"
#include "compat/ggml/ggml_weights.h"
#include "system/memory.h"

ggml_compute_function *nbl_ggml_stock_compute;

typedef struct run {
    nbl_team team;
    ggml_tensor **nodes, **end;
    nbl_status status;
    size_t threads;
} run;

/* Neighbouring nodes that are computed in one call of the library. */
typedef struct step {
    ggml_tensor stand_in; /* first, because it is what ggml hands back */
    run *run;
    size_t number, count;
    ggml_tensor *nodes[NBL_GGML_MOST_NODES];
    ggml_tensor **places[NBL_GGML_MOST_NODES];
} step;

/* ---- Nodes that are left to ggml ---- */

/* Whether the node is only a view, or has no elements. */
static bool does_nothing(const ggml_tensor *node)
{
    const nbl_ggml_op_numbers *const ops = &nbl_ggml_ops;
    return node->op == ops->none || node->op == ops->reshape || node->op == ops->view ||
           node->op == ops->permute || node->op == ops->transpose ||
           node->ne[0] * node->ne[1] * node->ne[2] * node->ne[3] == 0;
}

static void release_result(const ggml_tensor *node)
{
    if (nbl_ggml_is_ours(node) && !does_nothing(node))
        nbl_ggml_restore(node, true);
}

void nbl_ggml_leave_node(const ggml_tensor *node)
{
    release_result(node);
    for (size_t i = 0; i < GGML_SOURCES; i++)
        if (nbl_ggml_is_ours(node->src[i]) && !does_nothing(node))
            nbl_ggml_restore(node->src[i], false);
}

/* ---- Steps ---- */

static void compute_step(void *argument, size_t index NBL_UNUSED)
{
    const step *const s = argument;
    if (s->run->status == NBL_OK)
        s->run->status = s->nodes[0]->op == nbl_ggml_ops.attention
                             ? nbl_ggml_attend(s->nodes[0])
                             : nbl_ggml_multiply(s->nodes, s->count);
}

static void run_step(ggml_tensor *stand_in, int thread, int threads, void *context NBL_UNUSED)
{
    step *const s = (step *)stand_in;
    if (thread == 0)
        s->run->threads = (size_t)threads;
    nbl_team_run(&s->run->team, s->number, (size_t)thread, (size_t)threads, compute_step, s);
}

static ggml_tensor make_stand_in(void)
{
    nbl_ggml_scratch scratch;
    ggml_context *const context = nbl_ggml_context(&scratch);
    const ggml_tensor stand_in = *nbl_ggml.custom_4d(context, GGML_F32, 1, 1, 1, 1, NULL, 0,
                                                     run_step, GGML_ALL_THREADS, NULL);
    nbl_ggml.free(context);
    return stand_in;
}

/* Any source but a product's weights is read where it lies, so it must not be one of ours. */
bool nbl_ggml_can_take(const ggml_tensor *node)
{
    const bool product = nbl_ggml_matrices(node->src[0]) && nbl_ggml_is_product(node);
    bool plain = product || nbl_ggml_is_attention(node);
    for (size_t i = product; plain && i < GGML_SOURCES; i++)
        plain = !nbl_ggml_is_ours(node->src[i]);
    return plain;
}

static bool can_extend(const step *s, const ggml_tensor *node)
{
    const ggml_tensor *const first = s->nodes[0], *const last = s->nodes[s->count - 1];
    /* One of the flags says whether a node is to be computed at all. */
    if (s->count == NBL_GGML_MOST_NODES || node->flags != first->flags)
        return false;
    const bool joined = last != first && last->op == first->op;
    return (!joined && nbl_ggml_can_finish(first, last, node)) ||
           (nbl_ggml_can_join(last, node) && nbl_ggml_can_take(node));
}

/* Returns how many steps it made. */
static size_t replace_nodes(run *r, step *steps, ggml_tensor *nothing)
{
    const ggml_tensor stand_in = make_stand_in();
    size_t made = 0;
    step *open = NULL; /* the last step, until another node comes between */
    for (ggml_tensor **place = r->nodes; place < r->end; place++) {
        ggml_tensor *const node = *place;
        if (does_nothing(node))
            continue;
        if (open && can_extend(open, node)) {
            *place = nothing;
        } else if (nbl_ggml_can_take(node)) {
            open = &steps[made];
            *open = (step){.stand_in = stand_in, .run = r, .number = made++};
            open->stand_in.flags = node->flags;
            *place = &open->stand_in;
        } else {
            open = NULL;
            continue;
        }
        open->nodes[open->count] = node;
        open->places[open->count++] = place;
    }
    return made;
}

/* ---- The graph ---- */

/* llama.cpp's --mlock passes over our buffers, but shows in the weights that are not ours. */
static bool has_locked_weights(const run *r)
{
    for (ggml_tensor **place = r->nodes; place < r->end; place++) {
        const ggml_tensor *const w = (*place)->src[1];
        if (w && w->buffer && nbl_ggml.backend_buffer_is_host(w->buffer) &&
            nbl_ggml.backend_buffer_get_usage(w->buffer) == GGML_HOLDS_WEIGHTS)
            return nbl_page_is_locked(w->data);
    }
    return false;
}

/* Readies our tensors for the graph. Returns how many nodes might start a step. */
static size_t survey(const run *r)
{
    size_t most = 0;
    for (ggml_tensor **place = r->nodes; place < r->end; place++) {
        const ggml_tensor *const w = (*place)->src[0];
        release_result(*place);
        most += (*place)->op == nbl_ggml_ops.attention;
        if (!nbl_ggml_matrices(w))
            continue;
        most++;
        if (nbl_ggml_is_first_use(w) && has_locked_weights(r))
            nbl_ggml_lock(w);
    }
    return most;
}

int nbl_ggml_compute_graph(ggml_backend *backend, ggml_graph *graph, size_t *threads)
{
    ggml_tensor **const nodes = nbl_ggml.graph_nodes(graph);
    run r = {.nodes = nodes, .end = nodes + nbl_ggml.graph_n_nodes(graph)};
    const size_t most = survey(&r);
    step *const steps = most ? nbl_allocate(most * sizeof *steps) : NULL;
    if (!steps)
        return nbl_ggml_stock_compute(backend, graph);

    ggml_tensor nothing = {.op = nbl_ggml_ops.none, .ne = {1, 1, 1, 1}};
    const size_t made = replace_nodes(&r, steps, &nothing);
    const int status = nbl_ggml_stock_compute(backend, graph);
    for (const step *s = steps; s < steps + made; s++)
        for (size_t i = 0; i < s->count; i++)
            *s->places[i] = s->nodes[i];
    nbl_free(steps);

    *threads = r.threads;
    if (r.status == NBL_OK)
        return status;
    nbl_host_print("ggml", nbl_status_message(r.status));
    return GGML_FAILED;
}
