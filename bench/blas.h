/* OpenBLAS and BLIS side by side, for the benchmark and the tests. They export the same names, so
 * neither is linked: each is opened privately and called through its own handle. */
#ifndef BLAS_H
#define BLAS_H

#include <stddef.h>

enum { BLAS_PEERS = 2 };

typedef struct blas {
    const char *name; /* "openblas" or "blis" */
    void *handle;     /* NULL if it is not installed */
} blas;

const blas *blas_peer(size_t index);
void blas_set_threads(const blas *peer, size_t count);

/* C = A B', all row-major and tight: A is m x k, B is n x k. One row goes through gemv. */
void blas_sgemm(const blas *peer, size_t m, size_t n, size_t k, const float *a, const float *b,
                float *c);
void blas_dgemm(const blas *peer, size_t m, size_t n, size_t k, const double *a, const double *b,
                double *c);

#endif
