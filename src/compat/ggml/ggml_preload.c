/* Most of llama.cpp's programs never load a plug-in. But all ask ggml for the CPU before they load
 * a model, and under LD_PRELOAD that question comes here. */
#include "compat/ggml/ggml_plugin.h"
#include "compat/ggml/ggml_system.h"

NBL_API ggml_device *ggml_backend_dev_by_type(int type);

ggml_device *ggml_backend_dev_by_type(int type)
{
    /* After a tail call, the caller is some other library's, which may see no ggml. */
    const void *caller = NBL_CALLER;
    if (!nbl_host_function(caller, "ggml_backend_dev_get"))
        caller = nbl_find_library("libggml.");
    ggml_device *const device = nbl_ggml_find_device(caller, type);

    static ggml_device *_Atomic latest;
    if (device && type == GGML_CPU_DEVICE && device != latest) {
        ggml_registry *const registry = nbl_ggml_join(caller);
        if (atomic_exchange(&latest, device) != device && registry)
            nbl_ggml.backend_register(registry);
    }
    return device;
}
