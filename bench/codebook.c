#include "bench.h"

const op codebook_ops[] = {{0}};
