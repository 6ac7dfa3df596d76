#include "micro/cpu/vector_portable.h"

#include "micro/dynamic/dynamic_body.h"

const nbl_dynamic_kernel nbl_dynamic_portable = {{.name = "portable"}, measure, quantise};
