#include "compat/ggml/ggml_team.h"

#include "compat/host/host.h"
#include "system/thread.h"

#include <stdatomic.h>

enum { IDLE, OFFERED, RUNNING };
enum { SPINS_BEFORE_YIELDING = 4096 };

static void wait_a_moment(size_t *spins)
{
    if (++*spins < SPINS_BEFORE_YIELDING)
        nbl_pause();
    else
        nbl_yield();
}

/* Runs the task of this index, if it is on offer. */
static bool take(nbl_team *t, size_t index)
{
    _Atomic int *const state = &t->seats[index].state;
    int offered = OFFERED;
    if (*state != OFFERED || !atomic_compare_exchange_strong(state, &offered, RUNNING))
        return false;
    t->task(t->argument, index);
    atomic_store_explicit(state, IDLE, memory_order_release);
    return true;
}

/* Task i is offered to thread i, so that the same columns stay with the same core. */
static void run_on_team(void *context, nbl_task *task, void *argument, size_t count)
{
    nbl_team *const t = context;
    t->task = task;
    t->argument = argument;
    for (size_t i = 1; i < count; i++)
        atomic_store_explicit(&t->seats[i].state, OFFERED, memory_order_release);
    task(argument, 0);
    for (size_t i = 1, spins = 0; i < count; i++)
        while (!take(t, i) && t->seats[i].state != IDLE)
            wait_a_moment(&spins);
}

void nbl_team_run(nbl_team *team, size_t step, size_t thread, size_t threads, nbl_task *work,
                  void *argument)
{
    if (thread > 0) {
        for (size_t spins = 0; team->steps_done <= step;)
            if (thread >= NBL_LARGEST_TEAM || !take(team, thread))
                wait_a_moment(&spins);
        return;
    }
    nbl_timed_pool timed = {.pool = {run_on_team, team}, .wake_nanoseconds = NBL_HOST_WAKE_TIME};
    const nbl_pool pool = nbl_pool_of(&timed);
    nbl_threads previous = {0};
    nbl_set_local_threads(&(nbl_threads){nbl_min(threads, NBL_LARGEST_TEAM), &pool}, &previous);
    work(argument, 0);
    nbl_set_local_threads(&previous, NULL);
    team->steps_done = step + 1;
}
