#include "threads/threads.h"

#include "system/settings.h"
#include "threads/pool.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

nbl_settings nbl_own_settings;
_Atomic double nbl_nanoseconds_per_thread = NBL_NANOSECONDS_PER_THREAD;

static const size_t malformed = SIZE_MAX;

/* Only the forking thread lives on in a child, and a pool would wait for the others for ever. */
static void forget_pools(void)
{
    nbl_settings *const settings = nbl_current_settings();
    settings->pool = NULL;
    nbl_set_local(&settings->local_pool, NULL, NULL);
}

__attribute__((constructor)) static void watch_for_fork(void) { nbl_after_fork(forget_pools); }

bool nbl_parse_threads(const char *text, size_t *count)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] || value < 0 || value > NBL_MAX_THREADS)
        return false;
    *count = (size_t)value;
    return true;
}

static size_t local_count(void)
{
    return (uintptr_t)nbl_get_local(&nbl_current_settings()->local_count);
}

static size_t current_count(void)
{
    const size_t local = local_count();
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

static void run_on_timed_pool(void *context, nbl_task *task, void *argument, size_t count)
{
    const nbl_pool *const pool = &((const nbl_timed_pool *)context)->pool;
    pool->parallel_for(pool->context, task, argument, count);
}

nbl_pool nbl_pool_of(nbl_timed_pool *timed)
{
    return (nbl_pool){timed && timed->pool.parallel_for ? run_on_timed_pool : NULL, timed};
}

static const nbl_timed_pool *timed_form_of(const nbl_pool *pool)
{
    return pool && pool->parallel_for == run_on_timed_pool ? pool->context : NULL;
}

static nbl_status check_pool(const nbl_pool *pool)
{
    const nbl_timed_pool *const timed = timed_form_of(pool);
    if (timed && !nbl_is_zero(timed->reserved, NBL_COUNT(timed->reserved)))
        return NBL_ERR_FIELD;
    return pool && !pool->parallel_for ? NBL_ERR_NULL : NBL_OK;
}

nbl_status nbl_set_pool(const nbl_pool *pool)
{
    NBL_TRY(check_pool(pool));
    nbl_current_settings()->pool = pool;
    return NBL_OK;
}

size_t nbl_get_num_cpus(void) { return nbl_usable_cpus(); }

nbl_status nbl_set_local_threads(const nbl_threads *threads, nbl_threads *previous)
{
    nbl_settings *const settings = nbl_current_settings();
    const nbl_threads wanted = threads ? *threads : (nbl_threads){0};
    const nbl_threads before = {local_count(), nbl_get_local(&settings->local_pool)};
    if (wanted.count > NBL_MAX_THREADS)
        return NBL_ERR_THREADS;
    NBL_TRY(check_pool(wanted.pool));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a local can only hold a pointer */
    if (!nbl_set_local(&settings->local_count, (const void *)(uintptr_t)wanted.count, NULL) ||
        !nbl_set_local(&settings->local_pool, wanted.pool, NULL))
        return NBL_ERR_MEMORY;
    if (previous)
        *previous = before;
    return NBL_OK;
}

const nbl_pool *nbl_current_pool(void)
{
    const nbl_pool *const local = nbl_get_local(&nbl_current_settings()->local_pool);
    return local ? local : nbl_current_settings()->pool;
}

double nbl_wake_time(void)
{
    const nbl_timed_pool *const timed = timed_form_of(nbl_current_pool());
    return timed ? (double)timed->wake_nanoseconds : nbl_nanoseconds_per_thread;
}

/* Threads wake side by side, so once the work repays a second thread, far less repays each of the
 * others. That is not so of workers that sleep, since each takes a system call to wake. */
size_t nbl_threads_for(double nanoseconds, size_t limit)
{
    const double shortest_share = 1000, shares_per_wake = 8;
    if (limit == 1)
        return 1;
    const double wake = nbl_wake_time();
    if (nanoseconds < 2 * wake)
        return 1;
    const bool asleep = !nbl_current_pool() && !nbl_pool_is_awake();
    const double share = asleep ? wake : fmax(wake / shares_per_wake, fmin(wake, shortest_share));
    return nanoseconds >= (double)limit * share ? limit : (size_t)(nanoseconds / share);
}
