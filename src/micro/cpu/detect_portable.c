/* For architectures that have only the portable kernels. */
#include "micro/cpu/cpu.h"

nbl_cpu nbl_detect_cpu(void) { return (nbl_cpu){0}; }

uint32_t nbl_request_features(uint32_t features) { return features; }
