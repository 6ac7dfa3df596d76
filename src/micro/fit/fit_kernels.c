#include "micro/cpu/target.h"

#include "micro/fit/fit_body.h"

const nbl_fit_kernel TARGETED(nbl_fit) = {TARGET_KERNEL, .quantise = quantise};

LIST_TARGETS(nbl_fit);
