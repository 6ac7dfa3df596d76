#include "micro/codebook/codebook_kernels.h"

#include "micro/codebook/codebook_fit.h"

const nbl_kernel *const nbl_fit_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_fit_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_fit_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_fit_neon.kernel,
#endif
    &nbl_fit_portable.kernel, NULL,
};

const nbl_kernel *const nbl_codebook_kernels[] = {
#ifdef HAVE_AVX512VBMI
    &nbl_codebook_avx512vbmi.kernel,
#endif
#ifdef HAVE_AVX512
    &nbl_codebook_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_codebook_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_codebook_neon.kernel,
#endif
    &nbl_codebook_portable.kernel,   NULL,
};
