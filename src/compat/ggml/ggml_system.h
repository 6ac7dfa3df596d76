/* Every call that the plug-in makes to the operating system. */
#ifndef NBL_GGML_SYSTEM_H
#define NBL_GGML_SYSTEM_H

#include "base/base.h"

size_t nbl_page_size(void);

/* Pages of zeros, or NULL. They take no memory until they are written. */
void *nbl_map_pages(size_t size);
void nbl_unmap_pages(void *pages, size_t size);

/* Puts new pages of zeros in place of the old. If not `accessible`, touching one is a fault. */
bool nbl_replace_pages(void *pages, size_t size, bool accessible);

void nbl_prefer_huge_pages(void *pages, size_t size);

bool nbl_page_is_locked(const void *address);
bool nbl_lock_pages(const void *pages, size_t size);

/* If `data` lies in a mapped file, unlocks its whole pages and takes them out of the process's
 * memory, and returns true. They are read again if they are touched. */
bool nbl_drop_file_pages(const void *data, size_t size);

/* How much more this process could fill, within the limits of its container, if the system gave up
 * its cache of files. SIZE_MAX if that is not known. */
size_t nbl_free_memory(void);

/* How many more bytes this process may map. */
size_t nbl_free_addresses(void);

/* The total size of the files that this process has open, and that begin with these four bytes. */
size_t nbl_size_of_open_files(const char magic[4]);

/* An address in the loaded library whose file's name starts so, or NULL. */
const void *nbl_find_library(const char *start);

#endif
