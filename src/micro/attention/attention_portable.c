/* Attention for any CPU. */
#include "micro/cpu/vector_portable.h"

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_portable = {.kernel = {.name = "portable"},
                                                     ATTENTION_MEMBERS};
