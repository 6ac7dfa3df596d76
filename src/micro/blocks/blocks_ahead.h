/* How a tile asks for the part of B that comes later. */
#ifndef NBL_BLOCKS_AHEAD_H
#define NBL_BLOCKS_AHEAD_H

#include "micro/blocks/blocks_panel.h"

/* The part of B that is asked for while a chunk is multiplied. It is asked for a little at a time,
 * since a burst of prefetches stalls until most have arrived. */
typedef struct look_ahead {
    uintptr_t at, end;
    size_t pace;   /* bytes for each block of each tile */
    size_t stride; /* to the panel's next strip, or to the next stream */
    /* Tiles that read the codes ask for each of `streams` in turn, a power of two. */
    size_t streams, turn;
} look_ahead;

/* A tile that reads the codes asks for a block's lines, and one for the scales, quad by quad. */
NBL_INLINE void ask_with_quad(const look_ahead *ahead, size_t q, unsigned bits)
{
    const size_t lines = bits ? bits + 1 : 0, first = q * lines / QUADS,
                 end = (q + 1) * lines / QUADS;
    if (first < end)
        prefetch(ahead->at + first * NBL_LINE);
    if (first + 1 < end)
        prefetch(ahead->at + (first + 1) * NBL_LINE);
    if (bits == 8) /* the compiler would gather the nine into a burst */
        __asm__ volatile("" : : : "memory");
}

NBL_INLINE void next_turn(look_ahead *ahead)
{
    const size_t last = ahead->streams - 1;
    ahead->at += ++ahead->turn & last ? ahead->stride : ahead->pace - last * ahead->stride;
}

/* A tile that reads the panel asks for its share with each block. */
NBL_INLINE void ask_with_block(look_ahead *ahead)
{
    for (const uintptr_t end = nbl_min(ahead->at + ahead->pace, ahead->end); ahead->at < end;
         ahead->at += NBL_LINE) {
        NBL_UNROLL
        for (size_t strip = 0; strip < PANEL_STRIPS; strip++)
            prefetch(ahead->at + strip * ahead->stride);
    }
}

#endif
