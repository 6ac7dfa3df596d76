#include "micro/s4/s4_kernels.h"

const nbl_kernel *const nbl_s4_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_s4_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_s4_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_s4_neon.kernel,
#endif
    &nbl_s4_portable.kernel, NULL,
};
