/* The bli_* functions of the stand-in libblis. */
#include "gemm/threads.h"
#include "standin/blis.h"

#include <unistd.h>

void *bli_malloc_user(size_t size, err_t *status)
{
    void *memory = NULL;
    const bool failed = posix_memalign(&memory, NBL_LINE, size) != 0;
    if (status)
        *status = failed ? BLIS_MALLOC_RETURNED_NULL : BLIS_SUCCESS;
    return memory;
}

void bli_free_user(void *memory) { free(memory); }

enum { COUNT, JC, PC, IC, JR, IR, SETTINGS, UNSET = -1 };

/* 0 where the thread has set nothing. Initial-exec, so that first use allocates nothing. */
static _Thread_local dim_t set_here[SETTINGS] __attribute__((tls_model("initial-exec")));

static dim_t setting(int which)
{
    static const char *const names[SETTINGS] = {"BLIS_NUM_THREADS", "BLIS_JC_NT", "BLIS_PC_NT",
                                                "BLIS_IC_NT",       "BLIS_JR_NT", "BLIS_IR_NT"};
    static _Atomic dim_t from_environment[SETTINGS]; /* 0 until read */
    if (set_here[which])
        return set_here[which];
    if (!from_environment[which]) {
        const char *const text = getenv(names[which]);
        size_t count;
        from_environment[which] =
            text && nbl_parse_threads(text, &count) ? (dim_t)nbl_max(count, 1) : UNSET;
    }
    return from_environment[which];
}

void bli_thread_set_num_threads(dim_t count) { set_here[COUNT] = bli_max(count, 1); }

void bli_thread_set_ways(dim_t jc, dim_t pc, dim_t ic, dim_t jr, dim_t ir)
{
    const dim_t ways[SETTINGS] = {[JC] = jc, pc, ic, jr, ir};
    for (int i = JC; i < SETTINGS; i++)
        set_here[i] = bli_max(ways[i], 1);
    if (jc <= 1 && ic <= 1)
        set_here[COUNT] = 1;
}

dim_t bli_thread_get_num_threads(void) { return setting(COUNT); }
dim_t bli_thread_get_jc_nt(void) { return setting(JC); }
dim_t bli_thread_get_pc_nt(void) { return setting(PC); }
dim_t bli_thread_get_ic_nt(void) { return setting(IC); }
dim_t bli_thread_get_jr_nt(void) { return setting(JR); }
dim_t bli_thread_get_ir_nt(void) { return setting(IR); }

double bli_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double bli_clock_min_diff(double best, double start)
{
    const double elapsed = bli_clock() - start;
    return elapsed > 0 && elapsed < best ? elapsed : best;
}

void bli_getopt_init_state(int report_errors, getopt_t *state)
{
    *state = (getopt_t){.optind = 1, .opterr = report_errors};
}

/* POSIX getopt with its globals swapped in and out. */
int bli_getopt(int argc, char **argv, const char *optstring, getopt_t *state)
{
    const getopt_t saved = {optarg, optind, opterr, optopt};
    optind = state->optind;
    opterr = state->opterr;
    const int option = getopt(argc, argv, optstring);
    *state = (getopt_t){optarg, optind, opterr, optopt};
    optarg = saved.optarg;
    optind = saved.optind;
    opterr = saved.opterr;
    optopt = saved.optopt;
    return option;
}
