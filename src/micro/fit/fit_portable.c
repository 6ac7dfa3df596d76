#include "micro/cpu/vector_portable.h"

#include "micro/fit/fit_body.h"

const nbl_fit_kernel nbl_fit_portable = {.kernel = {.name = "portable"}, .quantise = quantise};
