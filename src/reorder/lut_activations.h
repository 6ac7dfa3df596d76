/* The forms in which the LUT-dot kernels take bits. */
#ifndef NBL_REORDER_LUT_ACTIVATIONS_H
#define NBL_REORDER_LUT_ACTIVATIONS_H

#include "reorder/lut_layout.h"

/* Copies part of a matrix of bits, which starts at a whole word and (if transposed) a whole byte.
 * Word w of row i goes to words[i * row_step + w * word_step], its bits past the part cleared. */
void nbl_lut_gather_words(nbl_matrix a, nbl_rect part, uint64_t *words, size_t row_step,
                          size_t word_step);

enum { NBL_LUT_LIST_SLACK = 8 };

/* Appends the positions of the set bits in `count` words, `step` apart, to a list that has `length`
 * entries, and returns its new length. starts[w] is where word w begins, up to w = count. A few
 * entries of slack may be written past the end. */
size_t nbl_lut_list_bits(const uint64_t *words, size_t step, size_t count, uint16_t *list,
                         size_t length, uint16_t *starts);

#endif
