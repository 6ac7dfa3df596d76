#ifndef NARROWBLAS_CODEBOOK_H
#define NARROWBLAS_CODEBOOK_H

#include <narrowblas/epilogue.h>

#endif
