#ifndef NARROWBLAS_SPARSE_H
#define NARROWBLAS_SPARSE_H

#include <narrowblas/epilogue.h>

#endif
