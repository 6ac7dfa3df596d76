#include "micro/cpu/target.h"

#include "micro/s4/s4_body.h"

const nbl_s4_kernel TARGETED(nbl_s4) = {TARGET_KERNEL, .multiply = multiply, .decode = decode};

LIST_TARGETS(nbl_s4);
