#ifndef NBL_ATTENTION_CHECK_H
#define NBL_ATTENTION_CHECK_H

#include <narrowblas/attention.h>

/* Checks a copy of the caller's arguments, and makes each `column` stride that leaves no gaps 0. */
nbl_status nbl_check_attention(nbl_attention_call *call);

#endif
