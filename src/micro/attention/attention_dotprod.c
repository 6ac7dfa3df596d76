/* Attention's rounded scores with Arm's dot product. */
#include "micro/cpu/vector_dotprod.h"

#include "micro/attention/rounded_body.h"

const nbl_rounded_kernel nbl_rounded_dotprod =
    ROUNDED_KERNEL("dotprod", NBL_CPU_NEON | NBL_CPU_DOTPROD);
