#ifndef NARROWBLAS_XNOR_H
#define NARROWBLAS_XNOR_H

#include <narrowblas/epilogue.h>

#endif
