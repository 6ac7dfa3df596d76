#include "micro/cpu/vector_avx512.h"

#include "micro/int8/int8_proof_body.h"
#include "micro/int8/int8_runs_body.h"

const nbl_int8_runs nbl_int8_runs_avx512 = {
    .deepest = DEEPEST, .prepare = prepare_runs, .multiply = multiply_runs};
