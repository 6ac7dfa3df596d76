#include "micro/epilogue/epilogue_kernels.h"

const nbl_kernel *const nbl_epilogue_kernels[] = {
#ifdef HAVE_AVX512
    &nbl_epilogue_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_epilogue_avx2.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_epilogue_neon.kernel,
#endif
    &nbl_epilogue_portable.kernel, NULL,
};
