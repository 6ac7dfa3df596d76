#include "micro/xnor/xnor_kernels.h"

const nbl_kernel *const nbl_xnor_kernels[] = {
#ifdef HAVE_AVX512VBMI
    &nbl_xnor_avx512vbmi.kernel,
#endif
#ifdef HAVE_AVX512
    &nbl_xnor_avx512_table.kernel, &nbl_xnor_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_xnor_avx2_table.kernel,   &nbl_xnor_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_xnor_neon_table.kernel,   &nbl_xnor_neon.kernel,
#endif
    &nbl_xnor_portable.kernel,     NULL,
};
