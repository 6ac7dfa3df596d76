/* ggml's threads as a pool for the library. ggml calls a custom operation on all of them at once.
 * The first calls the library, and the others wait to serve it. */
#ifndef NBL_GGML_TEAM_H
#define NBL_GGML_TEAM_H

#include "base/base.h"

enum { NBL_LARGEST_TEAM = 512 }; /* further threads only wait */

/* It starts as zeros, and lasts for one graph. */
typedef struct nbl_team {
    nbl_task *task;
    void *argument;
    _Alignas(NBL_LINE) _Atomic size_t steps_done;
    struct {
        _Alignas(NBL_LINE) _Atomic int state;
    } seats[NBL_LARGEST_TEAM];
} nbl_team;

/* Every thread calls this, with its own index, for each of a rising series of steps. The first
 * runs work(argument, 0). */
void nbl_team_run(nbl_team *team, size_t step, size_t thread, size_t threads, nbl_task *work,
                  void *argument);

#endif
