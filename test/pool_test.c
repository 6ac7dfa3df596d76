/* The library's own workers, on any system. */
#include "system/float_mode.h"
#include "threads/pieces.h"
#include "threads_test.h"

#include <fenv.h>
#include <time.h>

void nap(long microseconds) { nanosleep(&(struct timespec){0, 1000 * microseconds}, NULL); }

/* Runs `observe` on each of `count` threads, by having each wait until all have come. */
typedef struct meeting {
    size_t count;
    bool (*observe)(size_t worker);
    _Atomic size_t arrived, satisfied;
} meeting;

static void attend(void *argument, size_t piece NBL_UNUSED, nbl_worker *worker)
{
    meeting *const m = argument;
    m->satisfied += m->observe(worker->index);
    for (m->arrived++; m->arrived < m->count;)
        nap(100);
}

bool holds_on_all_threads(size_t count, bool (*observe)(size_t worker))
{
    meeting m = {.count = count, .observe = observe};
    nbl_run_pieces(attend, &m, count, count);
    return m.satisfied == count;
}

static _Thread_local size_t first_index;

static bool has_its_first_index(size_t worker)
{
    first_index = first_index ? first_index : worker + 1;
    return first_index == worker + 1;
}

/* So many that some are reached through other workers. */
static bool indices_are_fixed(void)
{
    bool fixed = true;
    for (size_t i = 0; i < 20; i++)
        fixed &= holds_on_all_threads(i % 2 ? (quick ? 12 : 80) : 5, has_its_first_index);
    return fixed;
}

TEST(a_worker_has_the_same_index_in_every_call) { assert_true(indices_are_fixed()); }

static void flush_to_zero(void)
{
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr\n orr %0, %0, #1 << 24\n msr fpcr, %0" : "=r"(control));
#endif
}

/* The bits of a tiny product and of an inexact quotient, which show both parts of the mode. */
static uint64_t float_mode_now(void)
{
    volatile float tiny = 1e-38F, one = 1;
    const float results[2] = {tiny * 0.25F, one / 3};
    uint64_t bits;
    memcpy(&bits, results, sizeof bits);
    return bits;
}

static uint64_t callers_mode;

static bool has_callers_mode(size_t worker NBL_UNUSED) { return float_mode_now() == callers_mode; }

TEST(workers_take_the_callers_float_mode)
{
    for (int own_pool = 0; own_pool < 2; own_pool++) {
        nbl_float_mode original;
        nbl_get_float_mode(&original);
        nbl_set_pool(own_pool ? &spawning_pool : NULL);
        const uint64_t usual = callers_mode = float_mode_now();
        bool same = holds_on_all_threads(3, has_callers_mode);
        flush_to_zero();
        fesetround(FE_DOWNWARD);
        const uint64_t changed = callers_mode = float_mode_now();
        same &= holds_on_all_threads(3, has_callers_mode);
        fesetround(FE_TONEAREST);
        nbl_set_float_mode(&original);
        callers_mode = usual;
        assert_true(same && holds_on_all_threads(3, has_callers_mode));
        assert_true(changed != usual);
    }
}

static void keep_calling(void *wrong, size_t caller)
{
    nbl_set_local_threads(&(nbl_threads){.count = 2 + caller % 3}, NULL);
    for (size_t i = 0; i < repeats(100); i++)
        *(_Atomic size_t *)wrong += !multiply_ones(20 + 30 * ((i + caller) % 4));
}

TEST(several_callers_share_the_workers)
{
    _Atomic size_t wrong = 0;
    nbl_nanoseconds_per_thread = 0;
    spawning_pool.parallel_for(spawning_pool.context, keep_calling, &wrong, 6);
    assert_int_equal(wrong, 0);
}

void run_pool_tests(void)
{
    const struct CMUnitTest pool[] = {
        CASE(a_worker_has_the_same_index_in_every_call),
        CASE(workers_take_the_callers_float_mode),
        CASE(several_callers_share_the_workers),
    };
    RUN_ONCE(pool);
}
