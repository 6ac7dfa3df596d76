/* Workers are started when a call first wants them, and then kept for good. A caller always works
 * on its own call and waits only for workers that have joined it, so it gets its result even if
 * they are all busy with other callers, or none could be started. */
#include "gemm/pool.h"

#include "gemm/cpu_count.h"
#include "micro/cpu/cpu.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    /* Waking a sleeping thread takes about 50 microseconds, and a model's products come closer
     * together than that. So a thread that has nothing to do watches for a while first. */
    WATCH_NANOSECONDS = 200000,
    PAUSES_PER_LOOK = 64, /* between looks at the clock */
    STACK_BYTES = 1 << 20 /* the host's thread-local data may be taken out of this */
};

typedef struct call {
    nbl_task *task;
    void *argument;
    size_t count;
    int cpu;                /* the caller's */
    size_t next_index;      /* under the lock */
    struct call *next_open; /* under the lock */
    _Atomic size_t running; /* workers that are inside the task */
} call;

typedef struct pool_state {
    pthread_mutex_t lock;
    pthread_cond_t call_opened, call_finished;
    call *_Atomic open; /* the calls that have room for a worker; changed under the lock */
    size_t workers, sleeping_workers, wanted_workers, cpus;
    _Atomic size_t sleeping_callers;
} pool_state;

#define EMPTY_POOL                                                                                 \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .call_opened = PTHREAD_COND_INITIALIZER,                \
        .call_finished = PTHREAD_COND_INITIALIZER                                                  \
    }

static pool_state pool = EMPTY_POOL;

void nbl_pool_forget(void)
{
    static const pool_state empty = EMPTY_POOL;
    memcpy(&pool, &empty, sizeof pool);
}

/* The lock is held only briefly, so a few tries usually save a sleep. */
static void lock(void)
{
    for (int i = 0; i < PAUSES_PER_LOOK; i++) {
        if (pthread_mutex_trylock(&pool.lock) == 0)
            return;
        nbl_pause();
    }
    pthread_mutex_lock(&pool.lock);
}

static void unlock(void) { pthread_mutex_unlock(&pool.lock); }

static int64_t nanoseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Takes a place in an open call, if there is one. Needs the lock. */
static call *join_call(size_t *index)
{
    call *const c = pool.open;
    if (c) {
        c->running++;
        *index = c->next_index++;
        if (c->next_index == c->count)
            pool.open = c->next_open;
    }
    return c;
}

static call *watch_for_call(size_t *index)
{
    call *c = NULL;
    for (const int64_t start = nanoseconds_now(); !c;) {
        for (int i = 0; i < PAUSES_PER_LOOK && !pool.open; i++)
            nbl_pause();
        if (pool.open) {
            lock();
            c = join_call(index);
            unlock();
        } else if (nanoseconds_now() - start < WATCH_NANOSECONDS) {
            sched_yield(); /* there may be more threads than CPUs */
        } else {
            break;
        }
    }
    return c;
}

static void sleep_until_called(void)
{
    lock();
    pool.sleeping_workers++;
    if (!pool.open)
        pthread_cond_wait(&pool.call_opened, &pool.lock);
    pool.sleeping_workers--;
    unlock();
}

static void *serve(void *unused)
{
    for (bool is_new = true;;) {
        size_t index;
        call *const c = watch_for_call(&index);
        if (!c) {
            sleep_until_called();
            continue;
        }
        if (is_new && c->cpu >= 0 && c->cpu == nbl_current_cpu())
            nbl_leave_cpu(c->cpu);
        is_new = false;
        c->task(c->argument, index);
        /* The caller may return as soon as the count is zero, so `c` is not touched again. */
        if (--c->running == 0 && pool.sleeping_callers) {
            lock();
            pthread_cond_broadcast(&pool.call_finished);
            unlock();
        }
    }
    return unused;
}

/* Workers inherit a mask that leaves the process's signals to the host's own threads. Faults stay
 * unblocked, so that they still reach the host's handlers. Needs the lock. */
static void start_workers(size_t total)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < NBL_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    while (pool.workers < total && pthread_create(&thread, &attributes, serve, NULL) == 0)
        pool.workers++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

static void open_call(call *c)
{
    const size_t helpers = c->count - 1;
    lock();
    pool.wanted_workers += helpers;
    if (!pool.cpus)
        pool.cpus = nbl_usable_cpus();
    /* One call gets all that it asks for. Several get more only while there are CPUs for them. */
    const size_t total = nbl_max(helpers, nbl_min(pool.wanted_workers, pool.cpus - 1));
    if (pool.workers < total)
        start_workers(total);
    c->cpu = nbl_current_cpu();
    c->next_open = pool.open;
    pool.open = c;
    const size_t sleeping = pool.sleeping_workers, awake = pool.workers - sleeping;
    const size_t missing = pool.wanted_workers - nbl_min(pool.wanted_workers, awake);
    unlock();

    if (sleeping && missing >= sleeping)
        pthread_cond_broadcast(&pool.call_opened);
    for (size_t i = 0; missing < sleeping && i < missing; i++)
        pthread_cond_signal(&pool.call_opened);
}

static void close_call(const call *c)
{
    lock();
    pool.wanted_workers -= c->count - 1;
    if (pool.open == c)
        pool.open = c->next_open;
    else
        for (call *other = pool.open; other; other = other->next_open)
            if (other->next_open == c)
                other->next_open = c->next_open;
    unlock();
}

/* A worker that is slow to finish has probably lost its CPU. Sleeping lets it have this one. */
static void wait_for_workers(const call *c)
{
    for (const int64_t start = nanoseconds_now(); nanoseconds_now() - start < WATCH_NANOSECONDS;)
        for (int i = 0; i < PAUSES_PER_LOOK; i++) {
            if (!c->running)
                return;
            nbl_pause();
        }
    int cancellation; /* workers are using this thread's stack, so it must not be cancelled */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    lock();
    pool.sleeping_callers++;
    while (c->running)
        pthread_cond_wait(&pool.call_finished, &pool.lock);
    pool.sleeping_callers--;
    unlock();
    pthread_setcancelstate(cancellation, &cancellation);
}

void nbl_pool_run(nbl_task *task, void *argument, size_t count)
{
    call c = {.task = task, .argument = argument, .count = count, .next_index = 1};
    open_call(&c);
    task(argument, 0);
    close_call(&c);
    wait_for_workers(&c);
}
