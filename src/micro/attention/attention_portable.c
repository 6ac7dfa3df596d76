/* Attention for any CPU. */
#include "micro/cpu/vector_portable.h"

NBL_INLINE vf32 add_pairs(vf32 a, vf32 b)
{
    return (vf32){a[0], a[2], b[0], b[2]} + (vf32){a[1], a[3], b[1], b[3]};
}

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_portable = {.kernel = {.name = "portable"},
                                                     ATTENTION_MEMBERS};
