#include "compat/ggml/ggml_api.h"

nbl_ggml_api nbl_ggml;

ggml_device *nbl_ggml_find_device(const void *caller, int type)
{
#define FIND(name) ((__typeof__(nbl_ggml.name))nbl_host_function(caller, "ggml_" #name))
    const nbl_ggml_api api = {.backend_dev_count = FIND(backend_dev_count),
                              .backend_dev_get = FIND(backend_dev_get),
                              .backend_dev_type = FIND(backend_dev_type)};
    if (api.backend_dev_count && api.backend_dev_get && api.backend_dev_type)
        for (size_t i = 0; i < api.backend_dev_count(); i++)
            if (api.backend_dev_type(api.backend_dev_get(i)) == type)
                return api.backend_dev_get(i);
    return NULL;
}

const char *nbl_ggml_connect(const void *caller, nbl_ggml_api *api)
{
#define NAME(result, name, ...) "ggml_" #name,
    static const char *const names[] = {NBL_GGML_FUNCTIONS(NAME)};
    nbl_any_function *functions[NBL_COUNT(names)];
    for (size_t i = 0; i < NBL_COUNT(names); i++) {
        functions[i] = nbl_host_function(caller, names[i]);
        if (!functions[i])
            return "this ggml lacks a function that it needs, or is not a shared library";
    }
    memcpy(api, functions, sizeof functions); /* its members are in the same order */
    api->cpu = nbl_ggml_find_device(caller, GGML_CPU_DEVICE);
    return api->cpu ? NULL : "ggml's CPU backend must be loaded first";
}

bool nbl_ggml_uses_only(const ggml_tensor *node, size_t sources, unsigned parameters)
{
    for (size_t i = sources; i < GGML_SOURCES; i++)
        if (node->src[i])
            return false;
    for (size_t i = 0; i < GGML_PARAMETERS; i++)
        if (node->op_params[i] && !(parameters >> i & 1))
            return false;
    return true;
}
