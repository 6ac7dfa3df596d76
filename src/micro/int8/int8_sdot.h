/* sdot adds four s8 x s8 products to each lane, wrapping. It takes A from a lane, so A's load needs
 * no vector pipe to spread it. */
#ifndef NBL_INT8_SDOT_H
#define NBL_INT8_SDOT_H

#include "micro/cpu/vector_dotprod.h"

NBL_INLINE float load_quad(const char *a, size_t array_size NBL_UNUSED) { return load_lane(a); }
NBL_INLINE vu32 dot(vu32 sum, float a, vu8 b) { return dot_lane(sum, a, b); }

#endif
