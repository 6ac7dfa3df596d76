#include "micro/blocks/blocks_kernels.h"

const nbl_kernel *const nbl_blocks_kernels[] = {
#ifdef HAVE_AVX512VNNI
    &nbl_blocks_avx512vnni.kernel,
#endif
#ifdef HAVE_AVX512
    &nbl_blocks_avx512.kernel,
#endif
#ifdef HAVE_AVXVNNI
    &nbl_blocks_avxvnni.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_blocks_avx2.kernel,
#endif
#ifdef HAVE_I8MM
    &nbl_blocks_i8mm.kernel,
#endif
#ifdef HAVE_DOTPROD
    &nbl_blocks_dotprod.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_blocks_neon.kernel,
#endif
    &nbl_blocks_portable.kernel,   NULL,
};
