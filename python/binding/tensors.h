/* How PyTorch's tensors reach the extension.
 *
 * A model makes hundreds of calls for each token, and making arrays of its tensors would take
 * longer than a small product. So they come by address. The caller has checked each one's type and
 * shape, and that it has no gaps unless it comes with strides.
 */
#ifndef NBL_PYTHON_TENSORS_H
#define NBL_PYTHON_TENSORS_H

#include "binding.h"

/* Fills a span's data and type from None or (tensor, address, type). The tensor is there only to
 * keep its memory alive. */
int to_tensor(PyObject *object, void *result);

#endif
