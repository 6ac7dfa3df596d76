#include "compat/ggml/ggml_api.h"

#include <stdio.h>

nbl_ggml_api nbl_ggml;

static const char *ask(const void *caller, const char *name)
{
    nbl_any_function *const function = nbl_host_function(caller, name);
    return function ? ((const char *(*)(void))function)() : NULL;
}

/* Git shortens a hash to different lengths in different clones. ggml adds "-dirty" if a file was
 * so much as touched, as unpacking an archive does. */
static bool same_commit(const char *a, const char *b)
{
    const size_t length = nbl_min(strcspn(a, "-"), strcspn(b, "-"));
    return length && strncmp(a, b, length) == 0;
}

static bool refuse(const char *reason)
{
    nbl_host_print("not loading the ggml plug-in", reason);
    return false;
}

/* ggml has changed its structures without changing its version, so the commit must match too. */
bool nbl_ggml_connect(const void *caller)
{
    const char *const version = ask(caller, "ggml_version"), *const commit =
                                                                 ask(caller, "ggml_commit");
    if (version && commit &&
        (strcmp(version, NBL_GGML_VERSION) != 0 || !same_commit(commit, NBL_GGML_COMMIT))) {
        char reason[256];
        (void)snprintf(reason, sizeof reason,
                       "it was built for ggml %s (%s), and this is %s (%s); configure narrowblas "
                       "again --with-ggml=THIS_TREE",
                       NBL_GGML_VERSION, NBL_GGML_COMMIT, version, commit);
        return refuse(reason);
    }
#define FIND(name)                                                                                 \
    (nbl_ggml.name = (__typeof__(nbl_ggml.name))nbl_host_function(caller, "ggml_" #name))
    const bool found = version && commit && FIND(backend_buffer_init) &&
                       FIND(backend_dev_by_type) && FIND(custom_4d) && FIND(free) &&
                       FIND(graph_n_nodes) && FIND(graph_nodes) && FIND(init) &&
                       FIND(is_contiguous) && FIND(nbytes);
#undef FIND
    if (!found)
        return refuse("this ggml is too old, or was not built as shared libraries");
    return nbl_ggml.backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) ||
           refuse("ggml's CPU backend must be loaded first");
}
