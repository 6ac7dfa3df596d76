/* A number that one thread changes and others wait on. */
#ifndef NBL_SIGNAL_H
#define NBL_SIGNAL_H

#include "system/thread.h"

typedef struct nbl_signal {
    _Atomic uint32_t value, sleepers;
} nbl_signal;

/* Waits while the value is `old`, but may return sooner. Waking a thread takes about 50
 * microseconds, and a model's products come closer together than that, so it watches for a while
 * before it sleeps. A thread that is `idle` meanwhile lets others have its CPU. */
NBL_INLINE void nbl_await_change(nbl_signal *signal, uint32_t old, bool idle)
{
    enum { WATCH_NANOSECONDS = 200000, PAUSES_PER_LOOK = 64 };
    for (int64_t end = 0, now = 0; now <= end;) {
        for (int i = 0; i < PAUSES_PER_LOOK; i++) {
            if (signal->value != old)
                return;
            nbl_pause();
        }
        if (idle)
            nbl_yield();
        now = nbl_nanoseconds_now();
        end = end ? end : now + WATCH_NANOSECONDS;
    }
    signal->sleepers++;
    nbl_sleep_if(&signal->value, old);
    signal->sleepers--;
}

/* Follows a change of the value. */
NBL_INLINE void nbl_announce_change(nbl_signal *signal)
{
    if (signal->sleepers)
        nbl_wake(&signal->value);
}

#endif
