#include "gemm/threads.h"

#include "micro/cpu/settings.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#endif

double nbl_nanoseconds_per_thread = NBL_NANOSECONDS_PER_THREAD;

static const size_t malformed = SIZE_MAX;
static atomic_bool forked;

/* Only the forking thread lives on in a child, and a pool would wait for the others for ever. */
static void forget_pools(void)
{
    forked = true;
    nbl_current_settings()->pool = NULL;
}

/* At load rather than first use: the program itself may have used OpenMP before it forks. */
__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_pools);
}

static size_t allowed_cpus(void)
{
#ifdef _OPENMP
    /* When told to bind, OpenMP has already narrowed this thread's mask to one place. */
    if (omp_get_proc_bind() != omp_proc_bind_false)
        return nbl_min((size_t)omp_get_num_procs(), NBL_MAX_THREADS);
#endif
#ifdef CPU_COUNT
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return (size_t)CPU_COUNT(&set);
#endif
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? nbl_min((size_t)online, NBL_MAX_THREADS) : 1;
}

bool nbl_parse_threads(const char *text, size_t *count)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] || value < 0 || value > NBL_MAX_THREADS)
        return false;
    *count = (size_t)value;
    return true;
}

static size_t current_count(void)
{
    _Atomic size_t *const setting = &nbl_current_settings()->threads;
    if (!*setting) {
        const char *const text = getenv("NBL_NUM_THREADS");
        size_t count = 1;
        if (text && *text && !nbl_parse_threads(text, &count))
            count = malformed;
        atomic_compare_exchange_strong(setting, &(size_t){0}, count ? count : allowed_cpus());
    }
    return *setting;
}

nbl_status nbl_check_threads(void)
{
    return current_count() == malformed ? NBL_ERR_THREADS : NBL_OK;
}

size_t nbl_get_num_threads(void)
{
    const size_t count = current_count();
    return count == malformed ? 1 : count;
}

nbl_status nbl_set_num_threads(size_t count)
{
    if (count > NBL_MAX_THREADS)
        return NBL_ERR_THREADS;
    nbl_current_settings()->threads = count ? count : allowed_cpus();
    return NBL_OK;
}

nbl_status nbl_set_pool(const nbl_pool *pool)
{
    if (pool && !pool->parallel_for)
        return NBL_ERR_NULL;
    nbl_current_settings()->pool = pool;
    return NBL_OK;
}

size_t nbl_threads_for(double nanoseconds, size_t limit)
{
    if (nanoseconds >= (double)limit * nbl_nanoseconds_per_thread)
        return limit;
    return nbl_max(1, (size_t)(nanoseconds / nbl_nanoseconds_per_thread));
}

void nbl_parallel(nbl_task *task, void *argument, size_t count)
{
    const nbl_pool *const pool = nbl_current_settings()->pool;
    if (count > 1 && pool) {
        pool->parallel_for(pool->context, task, argument, count);
        return;
    }
#ifdef _OPENMP
    if (count > 1 && !forked) {
#pragma omp parallel for num_threads((int)count) schedule(static)
        for (size_t i = 0; i < count; i++)
            task(argument, i);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++)
        task(argument, i);
}

typedef struct ranges {
    nbl_range_task *task;
    void *argument;
    size_t total, step, shares;
} ranges;

static void run_range(void *argument, size_t index)
{
    const ranges *const r = argument;
    r->task(r->argument, nbl_share(r->total, r->step, index, r->shares),
            nbl_share(r->total, r->step, index + 1, r->shares));
}

void nbl_parallel_ranges(nbl_range_task *task, void *argument, size_t total, size_t step,
                         size_t shares)
{
    shares = nbl_min(shares, nbl_ceil_div(total, step));
    nbl_parallel(run_range, &(ranges){task, argument, total, step, shares}, shares);
}
