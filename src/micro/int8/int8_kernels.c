#include "micro/int8/int8_kernels.h"

const nbl_kernel *const nbl_int8_kernels[] = {
#ifdef HAVE_AMX
    &nbl_int8_amx.kernel,
#endif
#ifdef HAVE_AVX512VNNI
    &nbl_int8_avx512vnni.kernel,
#endif
#ifdef HAVE_AVXVNNI
    &nbl_int8_avxvnni.kernel,
#endif
#ifdef HAVE_AVX512
    &nbl_int8_avx512.kernel,
#endif
#ifdef HAVE_AVX2
    &nbl_int8_avx2.kernel,
#endif
#ifdef HAVE_I8MM
    &nbl_int8_i8mm.kernel,
#endif
#ifdef HAVE_DOTPROD
    &nbl_int8_dotprod.kernel,
#endif
#ifdef HAVE_NEON
    &nbl_int8_neon.kernel,
#endif
    &nbl_int8_portable.kernel,   NULL,
};
