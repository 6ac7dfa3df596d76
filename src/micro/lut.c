#include "micro/lut.h"

const nbl_kernel *const nbl_lut_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_lut_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_lut_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_lut_neon.kernel,
#endif
    &nbl_lut_portable.kernel, NULL,
};
