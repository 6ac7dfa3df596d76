#include "micro/decoded/decoded_kernels.h"

const nbl_kernel *const nbl_decoded_kernels[] = {
#ifdef HAVE_AVX512VBMI
    &nbl_decoded_avx512vbmi.kernel,
#endif
#ifdef HAVE_AVX512
    &nbl_decoded_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_decoded_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_decoded_neon.kernel,
#endif
    &nbl_decoded_portable.kernel,   NULL,
};
