/* A client of AOCL, built with the headers FIRST and SECOND. Beside a BLIS or the native library,
 * its argument is a count of threads. */
#ifdef FIRST
#include FIRST
#include SECOND
#else
#include <narrowblas-aocl.h>
#endif

#ifdef WITH_NATIVE
#include <narrowblas.h>
#endif

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef WEAKLY
#pragma weak aocl_gemm_s8s8s32os32
#endif

enum { M = 256, N = 256, K = 1024 };

int main(int argc, char **argv)
{
    static int8_t ones[M * K];
    static int32_t c[M * N];
    memset(ones, 1, sizeof ones);
    const int threads = argc > 1 ? atoi(argv[1]) : 0;
#ifdef WITH_NATIVE
    nbl_set_num_threads((size_t)threads);
#elif defined(BLIS_H)
    if (threads)
        bli_thread_set_num_threads(threads);
#endif
    aocl_gemm_s8s8s32os32('r', 'n', 't', M, N, K, 1, ones, K, 'n', ones, K, 'n', 0, c, N, NULL);

    glob_t tasks;
    glob("/proc/self/task/*", 0, NULL, &tasks);
    printf("sum %d on %zu threads, %d asked for", c[M * N - 1], tasks.gl_pathc, threads);
#ifdef WITH_SDOT
    const float x[] = {1, 2}, y[] = {3, 4};
    printf(", sdot %g", cblas_sdot(2, x, 1, y, 1));
#endif
    puts("");
    return c[0] != K;
}
