#ifndef NARROWBLAS_LUT_H
#define NARROWBLAS_LUT_H

#include <narrowblas/epilogue.h>

#endif
