#include "blas.h"
#include "system.h"

#include <stdint.h>

typedef void gemm(const char *, const char *, const int *, const int *, const int *, const void *,
                  const void *, const int *, const void *, const int *, const void *, void *,
                  const int *);
typedef void gemv(const char *, const int *, const int *, const void *, const void *, const int *,
                  const void *, const int *, const void *, void *, const int *);

/* `mark` is a symbol that only this library has. */
static void *open_first(const char *const *files, const char *mark)
{
    for (; *files; files++) {
        void *const handle = open_library(*files);
        if (handle && find_function(handle, mark) && find_function(handle, "sgemm_"))
            return handle;
    }
    return NULL;
}

const blas *blas_peer(size_t index)
{
    static blas peers[BLAS_PEERS];
    if (!peers[0].name) {
        /* Otherwise it starts a spinning thread for every CPU as it loads. */
        set_variable("OPENBLAS_NUM_THREADS", "1");
        peers[0] =
            (blas){"openblas", open_first((const char *[]){"libopenblas.so.0", "libopenblas.dylib",
                                                           "libopenblas.dll", "openblas.dll", NULL},
                                          "openblas_set_num_threads")};
        peers[1] = (blas){"blis", open_first((const char *[]){"libblis.so.4", "libblis.so.3",
                                                              "libblis.dylib", NULL},
                                             "bli_thread_set_num_threads")};
    }
    return &peers[index];
}

void blas_set_threads(const blas *peer, size_t count)
{
    if (peer == blas_peer(0))
        ((void (*)(int))find_function(peer->handle, "openblas_set_num_threads"))((int)count);
    else
        ((void (*)(int64_t))find_function(peer->handle, "bli_thread_set_num_threads"))(
            (int64_t)count);
}

void blas_sgemm(const blas *peer, size_t m, size_t n, size_t k, const float *a, const float *b,
                float *c)
{
    /* Looked up once, since this is timed. */
    static any_function *found[BLAS_PEERS][2];
    any_function **const f = &found[peer - blas_peer(0)][m == 1];
    if (!*f)
        *f = find_function(peer->handle, m == 1 ? "sgemv_" : "sgemm_");
    const int rows = (int)m, columns = (int)n, depth = (int)k, unit = 1;
    const float one = 1, zero = 0;
    if (m == 1)
        ((gemv *)*f)("T", &depth, &columns, &one, b, &depth, a, &unit, &zero, c, &unit);
    else
        ((gemm *)*f)("T", "N", &columns, &rows, &depth, &one, b, &depth, a, &depth, &zero, c,
                     &columns);
}

void blas_dgemm(const blas *peer, size_t m, size_t n, size_t k, const double *a, const double *b,
                double *c)
{
    const int rows = (int)m, columns = (int)n, depth = (int)k;
    const double one = 1, zero = 0;
    ((gemm *)find_function(peer->handle, "dgemm_"))("T", "N", &columns, &rows, &depth, &one, b,
                                                    &depth, a, &depth, &zero, c, &columns);
}
