/* The plug-in's entry point.
 *
 * A device of its own would cut every graph at every product, and each cut costs a copy and a
 * restart of the threads. So the plug-in has no device. It joins ggml's CPU device as an "extra
 * buffer type", as ggml's own repacking does, by wrapping the calls below in the CPU's tables.
 */
#include "compat/ggml/ggml_graph.h"
#include "compat/ggml/ggml_ops.h"
#include "compat/ggml/ggml_weights.h"

static struct ggml_backend_device_i cpu_device;
static struct ggml_backend_reg_i cpu_registry;
static nbl_ggml_graph_function *_Atomic cpu_compute;
static ggml_backend_buffer_type_t extra_types[16];

/* Embeddings are taken so that an output layer that is tied to them needs no copy. */
static bool wants_weights(const ggml_tensor *node)
{
    const ggml_tensor *const w = node->src[0];
    return nbl_ggml_is_ours(w) && nbl_ggml_can_reorder(w) && nbl_ggml_can_compute(node) &&
           (node->op != GGML_OP_GET_ROWS || strcmp(w->name, "token_embd.weight") == 0);
}

/* To choose a place for weights, a loader puts them in an empty buffer and asks about a typical
 * node. Once they are placed, a graph can do anything with them but write to them. */
static bool supports_op(ggml_backend_dev_t device, const ggml_tensor *node)
{
    for (size_t i = 0; i < GGML_MAX_SRC; i++) {
        const ggml_tensor *const x = node->src[i];
        if (nbl_ggml_is_ours(x) && x->buffer && x->buffer->size == 0 &&
            x->buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
            return wants_weights(node);
    }
    return (!nbl_ggml_is_ours(node) || nbl_ggml_does_nothing(node)) &&
           cpu_device.supports_op(device, node);
}

static bool supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t type)
{
    return type == &nbl_ggml_buffer_type || cpu_device.supports_buft(device, type);
}

static enum ggml_status graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    return nbl_ggml_compute_graph(cpu_compute, backend, graph);
}

static ggml_backend_t init_backend(ggml_backend_dev_t device, const char *parameters)
{
    ggml_backend_t backend = cpu_device.init_backend(device, parameters);
    if (backend) {
        cpu_compute = backend->iface.graph_compute;
        backend->iface.graph_compute = graph_compute;
    }
    return backend;
}

static ggml_backend_buffer_type_t *get_extra_types(ggml_backend_dev_t device NBL_UNUSED)
{
    return extra_types;
}

static const char extra_types_name[] = "ggml_backend_dev_get_extra_bufts";

static void *cpu_proc_address(ggml_backend_reg_t registry, const char *name)
{
    return strcmp(name, extra_types_name) == 0 ? __extension__(void *) get_extra_types
                                               : cpu_registry.get_proc_address(registry, name);
}

static void join(ggml_backend_dev_t cpu)
{
    cpu_device = cpu->iface;
    cpu_registry = cpu->reg->iface;
    const ggml_backend_dev_get_extra_bufts_t get_others =
        __extension__(ggml_backend_dev_get_extra_bufts_t)
            cpu_registry.get_proc_address(cpu->reg, extra_types_name);
    const ggml_backend_buffer_type_t *const others = get_others ? get_others(cpu) : NULL;
    extra_types[0] = &nbl_ggml_buffer_type;
    for (size_t i = 0; others && others[i] && i + 2 < NBL_COUNT(extra_types); i++)
        extra_types[i + 1] = others[i];

    nbl_ggml_buffer_type.device = cpu;
    cpu->iface.supports_op = supports_op;
    cpu->iface.supports_buft = supports_buft;
    cpu->iface.init_backend = init_backend;
    cpu->reg->iface.get_proc_address = cpu_proc_address;
}

static const char *get_name(ggml_backend_reg_t registry NBL_UNUSED) { return "narrowblas"; }

static size_t count_devices(ggml_backend_reg_t registry NBL_UNUSED) { return 0; }

/* llama.cpp prints these in its "system_info" line. */
static struct ggml_backend_feature *get_features(ggml_backend_reg_t registry NBL_UNUSED)
{
    static struct ggml_backend_feature features[2];
    features[0] = (struct ggml_backend_feature){"ISA", nbl_get_isa()};
    return features;
}

static void *own_proc_address(ggml_backend_reg_t registry NBL_UNUSED, const char *name)
{
    return strcmp(name, "ggml_backend_get_features") == 0 ? __extension__(void *) get_features
                                                          : NULL;
}

NBL_API ggml_backend_reg_t ggml_backend_init(void);

ggml_backend_reg_t ggml_backend_init(void)
{
    static struct ggml_backend_reg registry = {.api_version = GGML_BACKEND_API_VERSION,
                                               .iface = {.get_name = get_name,
                                                         .get_device_count = count_devices,
                                                         .get_proc_address = own_proc_address}};
    if (nbl_ggml_buffer_type.device) /* loaded before */
        return &registry;
    if (!nbl_ggml_connect(NBL_CALLER))
        return NULL;
    nbl_host_mend_settings();
    nbl_host_has_threads();
    join(nbl_ggml.backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
    return &registry;
}
