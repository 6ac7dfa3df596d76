/* The bli_* functions of the stand-in libblis. */
#include "standin/blis.h"
#include "system/memory.h"
#include "system/thread.h"
#include "threads/threads.h"

#include <unistd.h>

void *bli_malloc_user(size_t size, err_t *status)
{
    void *const memory = size <= NBL_MAX_BYTES ? nbl_allocate(size) : NULL;
    if (status)
        *status = memory ? BLIS_SUCCESS : BLIS_MALLOC_RETURNED_NULL;
    return memory;
}

void bli_free_user(void *memory) { nbl_free(memory); }

enum { COUNT, JC, PC, IC, JR, IR, SETTINGS, UNSET = -1 };

/* Each thread's settings, 0 where it has set nothing. A _Thread_local array would either allocate
 * on first reading or keep musl from loading the library with dlopen. */
static nbl_local settings;

static dim_t *own_settings(void) { return nbl_get_local(&settings); }

/* Without memory the setting is lost, which changes no result. */
static void set(int which, dim_t value)
{
    dim_t *own = own_settings();
    if (!own) {
        own = calloc(SETTINGS, sizeof *own);
        if (!nbl_set_local(&settings, own, free)) {
            free(own);
            return;
        }
    }
    if (own)
        own[which] = bli_max(value, 1);
}

static dim_t setting(int which)
{
    static const char *const names[SETTINGS] = {"BLIS_NUM_THREADS", "BLIS_JC_NT", "BLIS_PC_NT",
                                                "BLIS_IC_NT",       "BLIS_JR_NT", "BLIS_IR_NT"};
    static _Atomic dim_t from_environment[SETTINGS]; /* 0 until read */
    const dim_t *const own = own_settings();
    if (own && own[which])
        return own[which];
    if (!from_environment[which]) {
        const char *const text = getenv(names[which]);
        size_t count;
        from_environment[which] =
            text && nbl_parse_threads(text, &count) ? (dim_t)nbl_max(count, 1) : UNSET;
    }
    return from_environment[which];
}

void bli_thread_set_num_threads(dim_t count) { set(COUNT, count); }

void bli_thread_set_ways(dim_t jc, dim_t pc, dim_t ic, dim_t jr, dim_t ir)
{
    const dim_t ways[SETTINGS] = {[JC] = jc, pc, ic, jr, ir};
    for (int i = JC; i < SETTINGS; i++)
        set(i, ways[i]);
    if (jc <= 1 && ic <= 1)
        set(COUNT, 1);
}

dim_t bli_thread_get_num_threads(void) { return setting(COUNT); }
dim_t bli_thread_get_jc_nt(void) { return setting(JC); }
dim_t bli_thread_get_pc_nt(void) { return setting(PC); }
dim_t bli_thread_get_ic_nt(void) { return setting(IC); }
dim_t bli_thread_get_jr_nt(void) { return setting(JR); }
dim_t bli_thread_get_ir_nt(void) { return setting(IR); }

double bli_clock(void) { return 1e-9 * (double)nbl_nanoseconds_now(); }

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
