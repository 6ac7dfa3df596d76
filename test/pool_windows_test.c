/* The library's workers beside Windows' limits. */
#include "threads_test.h"

#include <windows.h>

#include <tlhelp32.h>

size_t live_threads(void)
{
    size_t count = 0;
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL more = Thread32First(snapshot, &entry); more; more = Thread32Next(snapshot, &entry))
        count += entry.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(snapshot);
    return count;
}

static bool is_there(size_t worker NBL_UNUSED) { return true; }

TEST(workers_are_kept_and_wake_from_sleep)
{
    assert_true(holds_on_all_threads(4, is_there));
    const size_t before = live_threads();
    for (size_t i = 0; i < 10; i++) {
        Sleep(5);
        assert_true(holds_on_all_threads(4, is_there));
    }
    assert_in_range(live_threads(), 4, before);
}

TEST(an_automatic_count_follows_the_affinity_mask)
{
    DWORD_PTR allowed, present;
    assert_true(GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present));
    assert_in_range(nbl_get_num_cpus(), __builtin_popcountll(allowed), NBL_MAX_THREADS);
    assert_true(SetProcessAffinityMask(GetCurrentProcess(), allowed & -allowed));
    assert_ok(nbl_set_num_threads(0));
    SetProcessAffinityMask(GetCurrentProcess(), allowed);
    assert_int_equal(nbl_get_num_threads(), 1);
}

void run_system_tests(void)
{
    const struct CMUnitTest windows[] = {CASE(workers_are_kept_and_wake_from_sleep),
                                         CASE(an_automatic_count_follows_the_affinity_mask)};
    RUN_ONCE(windows);
}
