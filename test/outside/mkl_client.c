/* A client of MKL. With ILP64 it declares the GEMM as mkl.h does when MKL_INT has 64 bits. Built
 * with OpenMP, it asks that for three threads. */
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef ILP64
void cblas_gemm_s8u8s32(int, int, int, int, int64_t, int64_t, int64_t, float, const void *, int64_t,
                        char, const void *, int64_t, char, float, int32_t *, int64_t,
                        const int32_t *);
#else
#include <narrowblas-mkl.h>
#endif

#ifdef _OPENMP
#include <omp.h>
#endif

enum { M = 256, N = 256, K = 1024 };

int main(void)
{
    static int8_t ones[M * K];
    static int32_t c[M * N];
    const int32_t co = 7;
    memset(ones, 1, sizeof ones);
#ifdef _OPENMP
    omp_set_num_threads(3);
#pragma omp parallel
    c[omp_get_thread_num()] = 1;
#endif
    cblas_gemm_s8u8s32(101, 111, 112, 173, M, N, K, 1, ones, K, 0, ones, K, 1, 0, c, N, &co);

    glob_t tasks;
    glob("/proc/self/task/*", 0, NULL, &tasks);
    printf("sum %d on %zu threads\n", c[M * N - 1], tasks.gl_pathc);
    return c[0] != c[M * N - 1];
}
