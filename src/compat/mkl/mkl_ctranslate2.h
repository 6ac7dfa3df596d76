/* CTranslate2's attention.
 *
 * To reach our int8 products, CTranslate2 must be told to use MKL. That also moves its attention to
 * MKL's cblas_sgemm_batch_strided, which is slow on CPUs that are not Intel's. Exporting that name
 * would take it from every library in the process, so only CTranslate2's own link to it is changed.
 */
#ifndef NBL_MKL_CTRANSLATE2_H
#define NBL_MKL_CTRANSLATE2_H

#include <stddef.h>

/* Does nothing unless this is the first call, and `caller` lies in CTranslate2. */
void nbl_serve_ctranslate2(const void *caller);

/* For a result whose every byte is about to be written. CTranslate2 puts a large one in fresh
 * memory, whose small pages take up to three times as long to fault in as the product does. */
void nbl_ask_for_huge_pages(void *memory, size_t size);

#endif
