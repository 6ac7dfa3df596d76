/* A ggml backend that passes for a GPU, and counts the products that it is given. Like real ones,
 * it asks for those of 32 rows or more. With -DHOST_BUFFERS it has pinned memory, as CUDA does. */
#include <ggml-backend-impl.h>
#include <ggml-cpu.h>

int mock_products;

static struct ggml_backend_device device;
static struct ggml_backend_buffer_type own_memory, pinned_memory;

static const char *memory_name(ggml_backend_buffer_type_t type)
{
    return type == &own_memory ? "Mock" : "Mock_Host";
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size)
{
    ggml_backend_buffer_t buffer =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    buffer->buft = type;
    return buffer;
}

static size_t alignment(ggml_backend_buffer_type_t type) { return 64; }
static bool is_host(ggml_backend_buffer_type_t type) { return type == &pinned_memory; }

static const char *backend_name(ggml_backend_t backend) { return "Mock"; }
static void free_backend(ggml_backend_t backend) {}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++)
        mock_products += ggml_graph_node(graph, i)->op == GGML_OP_MUL_MAT;
    return ggml_backend_graph_compute(backend->context, graph);
}

static ggml_backend_t init(ggml_backend_dev_t d, const char *parameters)
{
    static ggml_guid guid = "mock";
    static struct ggml_backend backend = {
        &guid, {.get_name = backend_name, .free = free_backend, .graph_compute = compute}, &device};
    backend.context = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(backend.context, 1);
    return &backend;
}

static const char *device_name(ggml_backend_dev_t d) { return "Mock"; }
static void memory(ggml_backend_dev_t d, size_t *free, size_t *total) { *free = *total = 1 << 30; }
static enum ggml_backend_dev_type kind(ggml_backend_dev_t d)
{
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void describe(ggml_backend_dev_t d, struct ggml_backend_dev_props *about)
{
    *about =
        (struct ggml_backend_dev_props){.name = "Mock", .description = "Mock", .type = kind(d)};
}

static ggml_backend_buffer_type_t own_type(ggml_backend_dev_t d) { return &own_memory; }

static ggml_backend_buffer_type_t host_type(ggml_backend_dev_t d)
{
#ifdef HOST_BUFFERS
    return &pinned_memory;
#else
    return NULL;
#endif
}

static bool supports_op(ggml_backend_dev_t d, const struct ggml_tensor *node) { return true; }

static bool supports_type(ggml_backend_dev_t d, ggml_backend_buffer_type_t type)
{
    return type == &own_memory;
}

static bool offloads(ggml_backend_dev_t d, const struct ggml_tensor *node)
{
    return node->op == GGML_OP_MUL_MAT && node->ne[1] >= 32;
}

static const char *registry_name(ggml_backend_reg_t registry) { return "Mock"; }
static size_t count_devices(ggml_backend_reg_t registry) { return 1; }
static ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t i) { return &device; }

ggml_backend_reg_t ggml_backend_init(void)
{
    static struct ggml_backend_reg registry = {GGML_BACKEND_API_VERSION,
                                               {registry_name, count_devices, get_device}};
    own_memory = pinned_memory = (struct ggml_backend_buffer_type){{.get_name = memory_name,
                                                                    .alloc_buffer = allocate,
                                                                    .get_alignment = alignment,
                                                                    .is_host = is_host},
                                                                   &device};
    device = (struct ggml_backend_device){{.get_name = device_name,
                                           .get_description = device_name,
                                           .get_memory = memory,
                                           .get_type = kind,
                                           .get_props = describe,
                                           .init_backend = init,
                                           .get_buffer_type = own_type,
                                           .get_host_buffer_type = host_type,
                                           .supports_op = supports_op,
                                           .supports_buft = supports_type,
                                           .offload_op = offloads},
                                          &registry};
    return &registry;
}
