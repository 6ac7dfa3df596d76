#include "micro/dynamic/dynamic_kernels.h"

const nbl_kernel *const nbl_dynamic_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_dynamic_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_dynamic_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_dynamic_neon.kernel,
#endif
    &nbl_dynamic_portable.kernel, NULL,
};
