#include "bench.h"

const op sparse_ops[] = {{0}};
