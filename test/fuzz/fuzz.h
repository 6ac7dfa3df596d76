/* What the libFuzzer targets share. A target spends its input on choices, and gives every array
 * exactly the size that it should need, so that a sanitizer sees any stray access. */
#ifndef FUZZ_H
#define FUZZ_H

#include "base/base.h"

#include <narrowblas.h>

/* Each target supplies this. */
void fuzz_once(void);

/* From 0 to `most`. Once the input is spent, 0. */
size_t choose(size_t most);
bool rarely(void);
bool input_left(void);

/* Usually from 0 to `most`, but now and then negative or huge. */
int64_t choose_wildly(size_t most);

nbl_order choose_order(void);
nbl_trans choose_trans(void);

/* Pseudo-random bytes, or floats in [-1, 1], that last until the target returns. */
void *some_bytes(size_t size);
float *some_floats(size_t count);

/* Bytes of which, but rarely, none can be part of an infinity or NaN. */
void *finite_bytes(size_t size);

/* Multiplies by weights of any family, in some way that suits them. Aborts if that is refused. */
void multiply(const nbl_weights *weights);

#endif
