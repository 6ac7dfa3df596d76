#include "system/thread.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

bool nbl_start_thread(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, NBL_WORKER_STACK);

    /* The thread inherits this mask. Faults stay unblocked, to reach the host's handlers. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < NBL_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    const bool started = pthread_create(&thread, &attributes, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

int nbl_defer_cancellation(void)
{
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    return previous;
}

void nbl_resume_cancellation(int deferred) { pthread_setcancelstate(deferred, &deferred); }

/* A local holds its key plus one. */
void *nbl_get_local(const nbl_local *local)
{
    const size_t held = *local;
    return held ? pthread_getspecific((pthread_key_t)(held - 1)) : NULL;
}

bool nbl_set_local(nbl_local *local, const void *value, void (*at_exit)(void *))
{
    pthread_key_t key;
    if (!*local && !value)
        return true;
    if (!*local && pthread_key_create(&key, at_exit) == 0 &&
        !atomic_compare_exchange_strong(local, &(size_t){0}, (size_t)key + 1))
        pthread_key_delete(key); /* another thread was first */
    return *local && pthread_setspecific((pthread_key_t)(*local - 1), value) == 0;
}

/* Threads sleep in one of these, by the cache line of their word. */
static struct dormitory {
    pthread_mutex_t lock;
    pthread_cond_t woken;
} dormitories[128];

static void open_dormitories(void)
{
    for (size_t i = 0; i < NBL_COUNT(dormitories); i++)
        dormitories[i] = (struct dormitory){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

/* Early, since a static program's own constructors may multiply. */
__attribute__((constructor(101))) static void start_up(void)
{
    open_dormitories();
    nbl_after_fork(open_dormitories);
}

static struct dormitory *dormitory_of(const _Atomic uint32_t *word)
{
    return &dormitories[(uintptr_t)word / NBL_LINE % NBL_COUNT(dormitories)];
}

void nbl_sleep_if(const _Atomic uint32_t *word, uint32_t value)
{
    struct dormitory *const d = dormitory_of(word);
    const int deferred = nbl_defer_cancellation(); /* which would leave the lock held */
    pthread_mutex_lock(&d->lock);
    if (*word == value)
        pthread_cond_wait(&d->woken, &d->lock); /* NOLINT: callers look again, so no loop */
    pthread_mutex_unlock(&d->lock);
    nbl_resume_cancellation(deferred);
}

/* Once the lock has been free, a thread either sleeps already or will see the word's new value. */
void nbl_wake(const _Atomic uint32_t *word)
{
    struct dormitory *const d = dormitory_of(word);
    pthread_mutex_lock(&d->lock);
    pthread_mutex_unlock(&d->lock);
    pthread_cond_broadcast(&d->woken);
}

void nbl_after_fork(void (*function)(void)) { pthread_atfork(NULL, NULL, function); }

void nbl_yield(void) { sched_yield(); }

int64_t nbl_nanoseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
