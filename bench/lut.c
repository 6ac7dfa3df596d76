#include "bench.h"

const op lut_ops[] = {{0}};
