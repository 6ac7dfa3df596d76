/* Runs our tasks on the OpenMP threads that a host already has. */
#include "compat/host/host.h"

#include "system/thread.h"

#include <stdatomic.h>

/* gcc's entry point for a parallel region. LLVM's and Intel's libraries have it too. */
typedef void gomp_parallel(void (*region)(void *), void *data, unsigned threads, unsigned flags);
typedef int omp_query(void);

enum { MOST_SPINS = 4096 }; /* about 60 microseconds on Zen 5 */

typedef struct openmp {
    const void *caller;
    gomp_parallel *parallel;
    omp_query *max_threads, *team_size, *thread_number, *in_parallel;
    nbl_timed_pool timed;
    nbl_pool pool;
} openmp;

typedef struct tasks {
    nbl_task *task;
    void *argument;
    size_t count;
    const openmp *host;
    _Atomic int arrived;
} tasks;

/* A thread has the same task in every call, and so the same columns in its cache. */
static void run_own_tasks(void *data)
{
    tasks *const t = data;
    const int team = t->host->team_size();
    for (size_t i = (size_t)t->host->thread_number(); i < t->count; i += (size_t)team)
        t->task(t->argument, i);
    /* Once a process has had more OpenMP threads than CPUs, libgomp's barrier sleeps almost at
     * once, and waking takes as long as a small product. So the team gathers here first. */
    t->arrived++;
    for (size_t spins = 0; t->arrived < team && spins < MOST_SPINS; spins++)
        nbl_pause();
}

/* The team has its usual size however few the tasks are, or libgomp would end the other threads. */
static void run_on_team(void *context, nbl_task *task, void *argument, size_t count)
{
    const openmp *const host = context;
    tasks t = {.task = task, .argument = argument, .count = count, .host = host};
    host->parallel(run_own_tasks, &t, 0, 0);
}

/* A search takes far longer than a small product, so each thread remembers its latest callers. */
static const openmp *find_openmp(const void *caller)
{
    static _Thread_local openmp known[32];
    static _Thread_local size_t searches;
    for (size_t i = 0; i < nbl_min(searches, NBL_COUNT(known)); i++)
        if (known[i].caller == caller)
            return &known[i];
    openmp *const host = &known[searches++ % NBL_COUNT(known)];
    *host =
        (openmp){.caller = caller,
                 .parallel = (gomp_parallel *)nbl_host_function(caller, "GOMP_parallel"),
                 .timed = {.pool = {run_on_team, host}, .wake_nanoseconds = NBL_HOST_WAKE_TIME}};
    host->pool = nbl_pool_of(&host->timed);
    if (host->parallel) {
        host->max_threads = (omp_query *)nbl_host_function(caller, "omp_get_max_threads");
        host->team_size = (omp_query *)nbl_host_function(caller, "omp_get_num_threads");
        host->thread_number = (omp_query *)nbl_host_function(caller, "omp_get_thread_num");
        host->in_parallel = (omp_query *)nbl_host_function(caller, "omp_in_parallel");
    }
    return host;
}

bool nbl_host_threads(const void *caller, nbl_threads *threads)
{
    const openmp *const host = find_openmp(caller);
    if (!host->max_threads || !host->team_size || !host->thread_number || !host->in_parallel)
        return false;
    const size_t count = host->in_parallel() ? 1 : (size_t)host->max_threads();
    *threads = (nbl_threads){.count = nbl_min(count, NBL_MAX_THREADS), .pool = &host->pool};
    return true;
}
