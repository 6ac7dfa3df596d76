/* A thread's rounding, and whether it flushes tiny values to zero. */
#ifndef NBL_FLOAT_MODE_H
#define NBL_FLOAT_MODE_H

#include "base/base.h"

#ifdef __x86_64__
/* The vector unit's register is all that matters, and MinGW's fesetenv does not restore it. */
typedef uint32_t nbl_float_mode;

NBL_INLINE void nbl_get_float_mode(nbl_float_mode *mode) { *mode = __builtin_ia32_stmxcsr(); }
NBL_INLINE void nbl_set_float_mode(const nbl_float_mode *mode) { __builtin_ia32_ldmxcsr(*mode); }
#else
#include <fenv.h>

typedef fenv_t nbl_float_mode;

NBL_INLINE void nbl_get_float_mode(nbl_float_mode *mode) { fegetenv(mode); }
NBL_INLINE void nbl_set_float_mode(const nbl_float_mode *mode) { fesetenv(mode); }
#endif

#endif
