/* What single GEMMs and batches share. */
#ifndef NBL_AOCL_GEMM_H
#define NBL_AOCL_GEMM_H

#include "compat/aocl/aocl.h"

/* As nbl_aocl_refuse, for the first bad parameter. A batch numbers them one higher from m on. */
bool nbl_aocl_refuse_call(const nbl_aocl_call *call, bool batch);

NBL_INLINE bool nbl_aocl_by_columns(const nbl_aocl_call *call, char trans)
{
    return nbl_aocl_is(call->order, 'c') != nbl_aocl_is(trans, 't');
}

#endif
