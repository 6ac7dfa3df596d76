#include "bench.h"

const op xnor_ops[] = {{0}};
