/* While a graph runs, each node that we compute gives its place to a custom operation. So ggml
 * runs the whole graph in one go on its own threads, and nothing is copied.
 *
 * ggml calls a custom operation on all its threads at once. The first thread calls the library,
 * and the others wait to serve as its pool.
 */
#include "compat/ggml/ggml_graph.h"

#include "compat/ggml/ggml_ops.h"
#include "compat/ggml/ggml_weights.h"
#include "micro/cpu/cpu.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_JOINED = 4, SPINS_BEFORE_YIELDING = 4096 };

typedef struct team {
    _Alignas(NBL_LINE) _Atomic size_t unclaimed;
    nbl_task *task;
    void *argument;
    _Atomic size_t steps_done;
    _Alignas(NBL_LINE) _Atomic size_t unfinished;
    nbl_status status;
} team;

typedef struct step {
    ggml_tensor stand_in; /* first, because it is what ggml hands back */
    size_t number, count;
    ggml_tensor *nodes[MOST_JOINED];
    ggml_tensor **places[MOST_JOINED];
} step;

static void wait_a_moment(size_t *spins)
{
    if (++*spins < SPINS_BEFORE_YIELDING)
        nbl_pause();
    else
        sched_yield();
}

/* Runs a task if there is one to claim. */
static bool help(team *t)
{
    size_t index = t->unclaimed;
    if (index == 0 || !atomic_compare_exchange_strong(&t->unclaimed, &index, index - 1))
        return false;
    t->task(t->argument, index);
    t->unfinished--;
    return true;
}

static void run_on_team(void *context, nbl_task *task, void *argument, size_t count)
{
    team *const t = context;
    t->task = task;
    t->argument = argument;
    t->unfinished = count - 1;
    t->unclaimed = count - 1;
    task(argument, 0);
    for (size_t spins = 0; t->unfinished;)
        if (!help(t))
            wait_a_moment(&spins);
}

static void run_step(ggml_tensor *stand_in, int thread, int threads, void *context)
{
    const step *const s = (const step *)stand_in;
    team *const t = context;
    if (thread > 0) {
        for (size_t spins = 0; t->steps_done <= s->number;)
            if (!help(t))
                wait_a_moment(&spins);
        return;
    }
    const nbl_pool pool = {run_on_team, t};
    nbl_threads previous = {0};
    nbl_host_announce("ggml", (size_t)threads, "ggml's");
    nbl_set_local_threads(&(nbl_threads){(size_t)threads, &pool}, &previous);
    if (t->status == NBL_OK)
        t->status = nbl_ggml_compute(s->nodes, s->count);
    nbl_set_local_threads(&previous, NULL);
    t->steps_done = s->number + 1;
}

static ggml_tensor make_stand_in(team *t)
{
    _Alignas(NBL_LINE) char memory[4 * sizeof(ggml_tensor)];
    struct ggml_context *const context = nbl_ggml.init((struct ggml_init_params){
        .mem_size = sizeof memory, .mem_buffer = memory, .no_alloc = true});
    const ggml_tensor stand_in = *nbl_ggml.custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0,
                                                     run_step, GGML_N_TASKS_MAX, t);
    nbl_ggml.free(context);
    return stand_in;
}

/* A node that we leave to ggml needs its weights as they were. */
static bool take_or_decline(const ggml_tensor *node)
{
    const bool taken = nbl_ggml_matrices(node->src[0]) && nbl_ggml_can_compute(node);
    for (size_t i = taken; i < GGML_MAX_SRC; i++)
        if (nbl_ggml_is_ours(node->src[i]))
            nbl_ggml_restore(node->src[i]);
    return taken;
}

/* Returns how many steps it made. */
static size_t replace_nodes(ggml_tensor **nodes, size_t count, const ggml_tensor *stand_in,
                            step *steps)
{
    static ggml_tensor nothing = {.op = GGML_OP_NONE, .ne = {1, 1, 1, 1}};
    size_t made = 0;
    step *open = NULL; /* the last step, until another node comes between */
    for (ggml_tensor **place = nodes; place < nodes + count; place++) {
        ggml_tensor *const node = *place;
        if (nbl_ggml_does_nothing(node))
            continue;
        if (!take_or_decline(node)) {
            open = NULL;
            continue;
        }
        if (open && open->count < MOST_JOINED && nbl_ggml_can_join(open->nodes[0], node)) {
            *place = &nothing;
        } else {
            open = &steps[made];
            *open = (step){.stand_in = *stand_in, .number = made++};
            open->stand_in.flags = node->flags;
            *place = &open->stand_in;
        }
        open->nodes[open->count] = node;
        open->places[open->count++] = place;
    }
    return made;
}

enum ggml_status nbl_ggml_compute_graph(nbl_ggml_graph_function *compute, ggml_backend_t backend,
                                        struct ggml_cgraph *graph)
{
    ggml_tensor **const nodes = nbl_ggml.graph_nodes(graph);
    const size_t count = (size_t)nbl_ggml.graph_n_nodes(graph);
    size_t most = 1;
    for (size_t i = 0; i < count; i++)
        most += nbl_ggml_is_ours(nodes[i]->src[0]);
    step *const steps = malloc(most * sizeof *steps);
    if (!steps)
        return GGML_STATUS_ALLOC_FAILED;

    team t = {0};
    const ggml_tensor stand_in = make_stand_in(&t);
    const size_t made = replace_nodes(nodes, count, &stand_in, steps);
    const enum ggml_status status = compute(backend, graph);
    for (const step *s = steps; s < steps + made; s++)
        for (size_t i = 0; i < s->count; i++)
            *s->places[i] = s->nodes[i];
    free(steps);

    if (t.status == NBL_OK)
        return status;
    nbl_host_print("ggml", nbl_status_message(t.status));
    return GGML_STATUS_FAILED;
}
