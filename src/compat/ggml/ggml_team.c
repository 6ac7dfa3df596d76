#include "compat/ggml/ggml_team.h"

#include "compat/host/host.h"
#include "system/thread.h"

#include <stdatomic.h>

enum { SPINS_BEFORE_YIELDING = 4096 };

static void wait_a_moment(size_t *spins)
{
    if (++*spins < SPINS_BEFORE_YIELDING)
        nbl_pause();
    else
        nbl_yield();
}

/* Runs a task if there is one to claim. */
static bool help(nbl_team *t)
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
    nbl_team *const t = context;
    t->task = task;
    t->argument = argument;
    t->unfinished = count - 1;
    t->unclaimed = count - 1;
    task(argument, 0);
    for (size_t spins = 0; t->unfinished;)
        if (!help(t))
            wait_a_moment(&spins);
}

void nbl_team_run(nbl_team *team, size_t step, size_t thread, size_t threads, nbl_task *work,
                  void *argument)
{
    if (thread > 0) {
        for (size_t spins = 0; team->steps_done <= step;)
            if (!help(team))
                wait_a_moment(&spins);
        return;
    }
    nbl_timed_pool timed = {.pool = {run_on_team, team}, .wake_nanoseconds = NBL_HOST_WAKE_TIME};
    const nbl_pool pool = nbl_pool_of(&timed);
    nbl_threads previous = {0};
    nbl_set_local_threads(&(nbl_threads){nbl_min(threads, NBL_MAX_THREADS), &pool}, &previous);
    work(argument, 0);
    nbl_set_local_threads(&previous, NULL);
    team->steps_done = step + 1;
}
