/* What the tests' memory needs of the operating system. */
#ifndef PAGES_H
#define PAGES_H

#include <stdbool.h>
#include <stddef.h>

typedef enum page_access { NO_ACCESS, READ_ONLY, READ_WRITE } page_access;

size_t page_size(void);

/* Zeros that take memory only where they are touched, or NULL. */
char *map_pages(size_t size, page_access access);
bool protect_pages(char *start, size_t size, page_access access);
void unmap_pages(char *start, size_t size);

/* For the allocator that takes the place of the C library's: whether this request may succeed. */
bool admit_allocation(void);

#endif
