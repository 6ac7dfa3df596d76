/* Stands in for AOCL-BLAS's blis.h: its integer GEMMs, and the few bli_* functions that their
 * users call. There is no float BLAS here. */
#ifndef BLIS_H
#define BLIS_H

#include "narrowblas-aocl.h"

/* AOCL's header brings these in, and its users rely on that. */
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifndef _WIN32
#include <pthread.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int64_t gint_t;
typedef int64_t inc_t;

typedef enum { BLIS_SUCCESS = -1, BLIS_FAILURE = -2, BLIS_MALLOC_RETURNED_NULL = -120 } err_t;

/* Aligned to 64 bytes. */
NBL_AOCL_API void *bli_malloc_user(size_t size, err_t *status);
NBL_AOCL_API void bli_free_user(void *memory);

/* The setters affect the calling thread only; a count below 1 means 1. Ways (jc times ic) come
 * before the count. A getter gives what was set, else BLIS_JC_NT and its like, else -1. */
NBL_AOCL_API void bli_thread_set_num_threads(dim_t count);
NBL_AOCL_API void bli_thread_set_ways(dim_t jc, dim_t pc, dim_t ic, dim_t jr, dim_t ir);
NBL_AOCL_API dim_t bli_thread_get_num_threads(void);
NBL_AOCL_API dim_t bli_thread_get_jc_nt(void);
NBL_AOCL_API dim_t bli_thread_get_pc_nt(void);
NBL_AOCL_API dim_t bli_thread_get_ic_nt(void);
NBL_AOCL_API dim_t bli_thread_get_jr_nt(void);
NBL_AOCL_API dim_t bli_thread_get_ir_nt(void);

/* For AMD's benchmarks. */

#define bli_min(a, b) ((a) < (b) ? (a) : (b))
#define bli_max(a, b) ((a) > (b) ? (a) : (b))

/* Seconds, and the lesser of `best` and the time since `start`. */
NBL_AOCL_API double bli_clock(void);
NBL_AOCL_API double bli_clock_min_diff(double best, double start);

typedef struct {
    char *optarg;
    int optind, opterr, optopt;
} getopt_t;

NBL_AOCL_API void bli_getopt_init_state(int report_errors, getopt_t *state);
NBL_AOCL_API int bli_getopt(int argc, char **argv, const char *optstring, getopt_t *state);

#ifdef __cplusplus
}
#endif

#endif
