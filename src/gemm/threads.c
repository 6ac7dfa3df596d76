#include "gemm/threads.h"

#include "gemm/cpu_count.h"
#include "gemm/pool.h"
#include "micro/cpu/settings.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>

_Atomic double nbl_nanoseconds_per_thread = NBL_NANOSECONDS_PER_THREAD;

static const size_t malformed = SIZE_MAX;

/* Only the forking thread lives on in a child, and a pool would wait for the others for ever. */
static void forget_pools(void)
{
    nbl_settings *const settings = nbl_current_settings();
    nbl_pool_forget();
    settings->pool = NULL;
    if (settings->has_keys)
        pthread_setspecific(settings->local_pool, NULL);
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_pools);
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

static nbl_threads local_threads(void)
{
    const nbl_settings *const settings = nbl_current_settings();
    if (!settings->has_keys)
        return (nbl_threads){0};
    return (nbl_threads){.count = (uintptr_t)pthread_getspecific(settings->local_count),
                         .pool = pthread_getspecific(settings->local_pool)};
}

static size_t current_count(void)
{
    const size_t local = local_threads().count;
    if (local)
        return local;
    _Atomic size_t *const setting = &nbl_current_settings()->threads;
    if (!*setting) {
        const char *const text = getenv("NBL_NUM_THREADS");
        size_t count = 1;
        if (text && *text && !nbl_parse_threads(text, &count))
            count = malformed;
        atomic_compare_exchange_strong(setting, &(size_t){0}, count ? count : nbl_usable_cpus());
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
    nbl_current_settings()->threads = count ? count : nbl_usable_cpus();
    return NBL_OK;
}

nbl_status nbl_set_pool(const nbl_pool *pool)
{
    if (pool && !pool->parallel_for)
        return NBL_ERR_NULL;
    nbl_current_settings()->pool = pool;
    return NBL_OK;
}

size_t nbl_get_num_cpus(void) { return nbl_usable_cpus(); }

static void create_keys(void)
{
    nbl_settings *const settings = nbl_current_settings();
    settings->has_keys = pthread_key_create(&settings->local_count, NULL) == 0 &&
                         pthread_key_create(&settings->local_pool, NULL) == 0;
}

nbl_status nbl_set_local_threads(const nbl_threads *threads, nbl_threads *previous)
{
    nbl_settings *const settings = nbl_current_settings();
    const nbl_threads wanted = threads ? *threads : (nbl_threads){0}, before = local_threads();
    if (wanted.count > NBL_MAX_THREADS)
        return NBL_ERR_THREADS;
    if (wanted.pool && !wanted.pool->parallel_for)
        return NBL_ERR_NULL;
    pthread_once(&settings->keys_once, create_keys);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a key can only hold a pointer */
    const void *const count = (const void *)(uintptr_t)wanted.count;
    if (!settings->has_keys || pthread_setspecific(settings->local_count, count) != 0 ||
        pthread_setspecific(settings->local_pool, wanted.pool) != 0)
        return NBL_ERR_MEMORY;
    if (previous)
        *previous = before;
    return NBL_OK;
}

size_t nbl_threads_for(double nanoseconds, size_t limit)
{
    if (nanoseconds >= (double)limit * nbl_nanoseconds_per_thread)
        return limit;
    return nbl_max(1, (size_t)(nanoseconds / nbl_nanoseconds_per_thread));
}

typedef struct team {
    nbl_task *task;
    void *argument;
    pthread_t caller;
    fenv_t mode; /* the caller's rounding, and whether it flushes tiny values to zero */
} team;

static void run_in_callers_mode(void *argument, size_t worker)
{
    const team *const t = argument;
    if (pthread_equal(pthread_self(), t->caller)) {
        t->task(t->argument, worker);
        return;
    }
    fenv_t own;
    fegetenv(&own);
    fesetenv(&t->mode);
    t->task(t->argument, worker);
    fesetenv(&own);
}

void nbl_parallel(nbl_task *task, void *argument, size_t threads)
{
    if (threads <= 1) {
        task(argument, 0);
        return;
    }
    team t = {.task = task, .argument = argument, .caller = pthread_self()};
    fegetenv(&t.mode);
    const nbl_pool *pool = local_threads().pool;
    if (!pool)
        pool = nbl_current_settings()->pool;
    if (pool)
        pool->parallel_for(pool->context, run_in_callers_mode, &t, threads);
    else
        nbl_pool_run(run_in_callers_mode, &t, threads);
}

typedef struct ranges {
    nbl_range_task *task;
    void *argument;
    size_t total, step, count;
    _Atomic size_t next;
} ranges;

static void claim_ranges(void *argument, size_t worker NBL_UNUSED)
{
    ranges *const r = argument;
    for (size_t i = r->next++; i < r->count; i = r->next++)
        r->task(r->argument, nbl_share(r->total, r->step, i, r->count),
                nbl_share(r->total, r->step, i + 1, r->count));
}

void nbl_parallel_ranges(nbl_range_task *task, void *argument, size_t total, size_t step,
                         size_t threads)
{
    const size_t count =
        nbl_min(threads > 1 ? NBL_PIECES_PER_THREAD * threads : 1, nbl_ceil_div(total, step));
    ranges r = {.task = task, .argument = argument, .total = total, .step = step, .count = count};
    if (count)
        nbl_parallel(claim_ranges, &r, nbl_min(threads, count));
}
