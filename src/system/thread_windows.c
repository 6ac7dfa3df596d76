#include "system/thread.h"

#include <stdatomic.h>
#include <windows.h>

/* Unloading the library from under its threads and their callbacks would crash them. */
static void stay_loaded(void)
{
    static const char here = 0;
    HMODULE module;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       &here, &module);
}

/* The CPUs that the process is confined to, or 0 if it may use all of every group. */
static size_t confined_cpus(void)
{
    DWORD_PTR allowed = 0, present = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    return allowed == present ? 0 : (size_t)__builtin_popcountll(allowed);
}

/* Before Windows 11, a thread stays in its creator's group of at most 64 CPUs. So once there are
 * workers for that group's CPUs, the next go to the next group. */
static void place_in_group(HANDLE thread)
{
    static _Atomic size_t started;
    const WORD groups = GetActiveProcessorGroupCount();
    PROCESSOR_NUMBER here;
    GetCurrentProcessorNumberEx(&here);
    static _Atomic int first_group = -1;
    atomic_compare_exchange_strong(&first_group, &(int){-1}, here.Group);
    if (groups < 2 || confined_cpus())
        return;
    WORD group = (WORD)first_group;
    size_t place = ++started % GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    for (; place >= GetActiveProcessorCount(group); group = (WORD)((group + 1) % groups))
        place -= GetActiveProcessorCount(group);
    const KAFFINITY all = ~(KAFFINITY)0 >> (64 - GetActiveProcessorCount(group));
    SetThreadGroupAffinity(thread, &(GROUP_AFFINITY){.Mask = all, .Group = group}, NULL);
}

/* On 64-bit Windows the two kinds of thread function are called alike. */
bool nbl_start_thread(void *(*function)(void *), void *argument)
{
    stay_loaded();
    HANDLE thread =
        CreateThread(NULL, NBL_WORKER_STACK, (LPTHREAD_START_ROUTINE)(void (*)(void))function,
                     argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!thread)
        return false;
    place_in_group(thread);
    CloseHandle(thread);
    return true;
}

/* Windows has neither cancellation nor fork. */
int nbl_defer_cancellation(void) { return 0; }
void nbl_resume_cancellation(int deferred NBL_UNUSED) {}
void nbl_after_fork(void (*function)(void) NBL_UNUSED) {}

/* NOLINTBEGIN(performance-no-int-to-ptr): these calls take no const pointers */

/* A local holds its index plus one. */
void *nbl_get_local(const nbl_local *local)
{
    const size_t held = *local;
    return held ? FlsGetValue((DWORD)(held - 1)) : NULL;
}

bool nbl_set_local(nbl_local *local, const void *value, void (*at_exit)(void *))
{
    if (!*local && !value)
        return true;
    if (!*local) {
        stay_loaded();
        const DWORD index = FlsAlloc(at_exit);
        if (index != FLS_OUT_OF_INDEXES &&
            !atomic_compare_exchange_strong(local, &(size_t){0}, (size_t)index + 1))
            FlsFree(index); /* another thread was first */
    }
    return *local && FlsSetValue((DWORD)(*local - 1), (void *)(uintptr_t)value);
}

void nbl_sleep_if(const _Atomic uint32_t *word, uint32_t value)
{
    WaitOnAddress((void *)(uintptr_t)word, &value, sizeof value, INFINITE);
}

void nbl_wake(const _Atomic uint32_t *word) { WakeByAddressAll((void *)(uintptr_t)word); }

/* NOLINTEND(performance-no-int-to-ptr) */

void nbl_yield(void) { SwitchToThread(); }

int64_t nbl_nanoseconds_now(void)
{
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * 1000000000 +
           ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

/* A job may cap the process at a share of all the CPUs, in hundredths of a percent. */
static size_t quota_of_job(size_t cpus)
{
    enum { ENABLED = 1, HARD_CAP = 4, RANGE = 16, WHOLE = 10000 };
    struct {
        DWORD flags, rate; /* a range has its maximum in the high half */
    } control = {0};
    QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &control, sizeof control,
                              NULL);
    if (!(control.flags & ENABLED) || !(control.flags & (HARD_CAP | RANGE)))
        return cpus;
    return nbl_ceil_div(cpus * (control.flags & RANGE ? control.rate >> 16 : control.rate), WHOLE);
}

size_t nbl_usable_cpus(void)
{
    const size_t all = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), confined = confined_cpus();
    return nbl_max(nbl_min(nbl_min(confined ? confined : all, quota_of_job(all)), NBL_MAX_THREADS),
                   1);
}

/* Windows starts a thread on an idle CPU by itself. */
int nbl_current_cpu(void) { return -1; }
void nbl_leave_cpu(int cpu NBL_UNUSED) {}
