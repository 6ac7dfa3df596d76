/* All that the library asks of the system's threads. */
#ifndef NBL_THREAD_H
#define NBL_THREAD_H

#include "base/base.h"

#include <stdatomic.h>

enum { NBL_WORKER_STACK = 1 << 20 }; /* the host's thread-local data may be taken out of this */

/* Starts a thread that nobody joins, and that leaves the process's signals to the others. */
bool nbl_start_thread(void *(*function)(void *), void *argument);

/* While the result is held, the calling thread cannot be cancelled. */
int nbl_defer_cancellation(void);
void nbl_resume_cancellation(int deferred);

/* A pointer that each thread has for itself, NULL at first. Start the variable from zero. Unlike
 * _Thread_local, it can be shared between libraries, and works in one that is loaded late. */
typedef _Atomic size_t nbl_local;
void *nbl_get_local(const nbl_local *local);

/* When a thread ends with a value that is not NULL, `at_exit`, if given, is called with it. */
bool nbl_set_local(nbl_local *local, const void *value, void (*at_exit)(void *));

/* Sleeps if `word` holds `value`, until nbl_wake is called for it. It may also return sooner. */
void nbl_sleep_if(const _Atomic uint32_t *word, uint32_t value);
void nbl_wake(const _Atomic uint32_t *word);

/* A lock for work that is rare and slow. Start it from zero. */
typedef _Atomic uint32_t nbl_mutex;

NBL_INLINE void nbl_lock(nbl_mutex *mutex)
{
    while (atomic_exchange(mutex, 1))
        nbl_sleep_if(mutex, 1);
}

NBL_INLINE void nbl_unlock(nbl_mutex *mutex)
{
    *mutex = 0;
    nbl_wake(mutex);
}

/* Has the child of every fork call this. */
void nbl_after_fork(void (*function)(void));

void nbl_yield(void);
int64_t nbl_nanoseconds_now(void);

/* Tells the core that this thread is only waiting, so that its sibling can run faster. */
NBL_INLINE void nbl_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* From 1 to NBL_MAX_THREADS: the smaller of the calling thread's affinity mask and its quota. */
size_t nbl_usable_cpus(void);

/* The CPU that the calling thread is running on, or -1 if the system does not say. */
int nbl_current_cpu(void);

/* Moves it to another of its CPUs, without pinning it there. In a virtual machine, Linux may
 * otherwise leave a new thread on its creator's CPU for a tenth of a second. */
void nbl_leave_cpu(int cpu);

#endif
