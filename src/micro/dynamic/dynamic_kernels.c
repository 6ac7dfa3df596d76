#include "micro/cpu/target.h"

#include "micro/dynamic/dynamic_body.h"

const nbl_dynamic_kernel TARGETED(nbl_dynamic) = {TARGET_KERNEL, .measure = measure,
                                                  .quantise = quantise};

LIST_TARGETS(nbl_dynamic);
