/* The part of ONNX Runtime's C interface that the plug-in uses, so that the build needs none of its
 * headers. That interface only ever grows at the end of its structures. The tests check every name,
 * place and type here against the real header. */
#ifndef NBL_ORT_API_H
#define NBL_ORT_API_H

#include "base/base.h"

typedef struct OrtApi OrtApi;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtEp OrtEp;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtGraph OrtGraph;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtNode OrtNode;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtNodeFusionOptions OrtNodeFusionOptions;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus; /* NULL is success */
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtValueInfo OrtValueInfo;

/* The names of files are wide strings on Windows. */
#ifdef _WIN32
typedef wchar_t nbl_ort_char;
#define NBL_ORT_FILE L"" __FILE__
#else
typedef char nbl_ort_char;
#define NBL_ORT_FILE __FILE__
#endif

enum { NBL_ORT_API_VERSION = 24 };
enum { ORT_FAIL = 1, ORT_INVALID_ARGUMENT = 2 };
enum { ORT_OP_ATTR_INT = 1, ORT_LOGGING_LEVEL_WARNING = 2, OrtHardwareDeviceType_CPU = 0 };
enum { OrtDeviceAllocator = 0, OrtMemTypeDefault = 0 };
enum {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 = 2,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8 = 3,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 = 6,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 = 10,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16 = 16
};

/* ---- What ONNX Runtime offers ---- */

struct OrtApiBase {
    const OrtApi *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
};

/* Its tables have hundreds of functions. This member of a union is the one at `place`. */
#define AT(place, function)                                                                        \
    struct {                                                                                       \
        void *before_##place[place];                                                               \
        function;                                                                                  \
    }

/* clang-format off */
struct OrtApi { union {
    OrtStatus *(*CreateStatus)(unsigned, const char *);
    AT(12, OrtStatus *(*CloneSessionOptions)(const OrtSessionOptions *, OrtSessionOptions **));
    AT(49, OrtStatus *(*CreateTensorWithDataAsOrtValue)(const OrtMemoryInfo *, void *, size_t,
                                                        const int64_t *, size_t, unsigned,
                                                        OrtValue **));
    AT(51, OrtStatus *(*GetTensorMutableData)(OrtValue *, void **));
    AT(55, OrtStatus *(*CastTypeInfoToTensorInfo)(const OrtTypeInfo *,
                                                  const OrtTensorTypeAndShapeInfo **));
    AT(60, OrtStatus *(*GetTensorElementType)(const OrtTensorTypeAndShapeInfo *, unsigned *));
    AT(61, OrtStatus *(*GetDimensionsCount)(const OrtTensorTypeAndShapeInfo *, size_t *));
    AT(62, OrtStatus *(*GetDimensions)(const OrtTensorTypeAndShapeInfo *, int64_t *, size_t));
    AT(69, OrtStatus *(*CreateCpuMemoryInfo)(int, int, OrtMemoryInfo **));
    AT(90, OrtStatus *(*KernelContext_GetInput)(const OrtKernelContext *, size_t,
                                                const OrtValue **));
    AT(91, OrtStatus *(*KernelContext_GetOutput)(OrtKernelContext *, size_t, const int64_t *,
                                                 size_t, OrtValue **));
    AT(93, void (*ReleaseStatus)(OrtStatus *));
    AT(94, void (*ReleaseMemoryInfo)(OrtMemoryInfo *));
    AT(96, void (*ReleaseValue)(OrtValue *));
    AT(100, void (*ReleaseSessionOptions)(OrtSessionOptions *));
    AT(150, OrtStatus *(*AddInitializer)(OrtSessionOptions *, const char *, const OrtValue *));
    AT(237, OrtStatus *(*HasSessionConfigEntry)(const OrtSessionOptions *, const char *, int *));
    AT(238, OrtStatus *(*GetSessionConfigEntry)(const OrtSessionOptions *, const char *, char *,
                                                size_t *));
    AT(247, OrtStatus *(*Logger_LogMessage)(const OrtLogger *, unsigned, const char *,
                                            const nbl_ort_char *, int, const char *));
    AT(272, OrtStatus *(*ReadOpAttr)(const OrtOpAttr *, unsigned, void *, size_t, size_t *));
    AT(274, OrtStatus *(*KernelContext_ParallelFor)(const OrtKernelContext *, nbl_task *, size_t,
                                                    size_t, void *));
    AT(289, OrtStatus *(*GetValueInfoName)(const OrtValueInfo *, const char **));
    AT(290, OrtStatus *(*GetValueInfoTypeInfo)(const OrtValueInfo *, const OrtTypeInfo **));
    AT(307, unsigned (*HardwareDevice_Type)(const OrtHardwareDevice *));
    AT(317, const OrtEpApi *(*GetEpApi)(void));
    AT(323, OrtStatus *(*ValueInfo_GetValueProducer)(const OrtValueInfo *, const OrtNode **,
                                                     size_t *));
    AT(324, OrtStatus *(*ValueInfo_GetValueNumConsumers)(const OrtValueInfo *, size_t *));
    AT(325, OrtStatus *(*ValueInfo_GetValueConsumers)(const OrtValueInfo *, const OrtNode **,
                                                      int64_t *, size_t));
    AT(326, OrtStatus *(*ValueInfo_GetInitializerValue)(const OrtValueInfo *, const OrtValue **));
    AT(330, OrtStatus *(*ValueInfo_IsGraphOutput)(const OrtValueInfo *, bool *));
    AT(331, OrtStatus *(*ValueInfo_IsConstantInitializer)(const OrtValueInfo *, bool *));
    AT(344, OrtStatus *(*Graph_GetNumNodes)(const OrtGraph *, size_t *));
    AT(345, OrtStatus *(*Graph_GetNodes)(const OrtGraph *, const OrtNode **, size_t));
    AT(350, OrtStatus *(*Node_GetOperatorType)(const OrtNode *, const char **));
    AT(351, OrtStatus *(*Node_GetDomain)(const OrtNode *, const char **));
    AT(352, OrtStatus *(*Node_GetSinceVersion)(const OrtNode *, int *));
    AT(354, OrtStatus *(*Node_GetInputs)(const OrtNode *, const OrtValueInfo **, size_t));
    AT(356, OrtStatus *(*Node_GetOutputs)(const OrtNode *, const OrtValueInfo **, size_t));
    AT(360, OrtStatus *(*Node_GetAttributes)(const OrtNode *, const OrtOpAttr **, size_t));
    AT(364, OrtStatus *(*OpAttr_GetName)(const OrtOpAttr *, const char **));
    AT(368, OrtStatus *(*Node_GetEpName)(const OrtNode *, const char **));
    AT(378, OrtStatus *(*GetTensorData)(const OrtValue *, const void **));
    AT(390, bool (*TensorTypeAndShape_HasShape)(const OrtTensorTypeAndShapeInfo *));
    AT(414, OrtStatus *(*GetTensorElementTypeAndShapeDataReference)(const OrtValue *, unsigned *,
                                                                    const int64_t **, size_t *));
}; };

struct OrtEpApi { union {
    OrtStatus *(*CreateEpDevice)(OrtEpFactory *, const OrtHardwareDevice *,
                                 const OrtKeyValuePairs *, const OrtKeyValuePairs *, OrtEpDevice **);
    AT(2, OrtStatus *(*EpGraphSupportInfo_AddNodesToFuse)(OrtEpGraphSupportInfo *,
                                                          const OrtNode *const *, size_t,
                                                          const OrtNodeFusionOptions *));
}; };
/* clang-format on */
#undef AT

/* ---- What the plug-in fills in. The functions that are `unused` may be NULL. ---- */

struct OrtEpFactory {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEpFactory *);
    const char *(*GetVendor)(const OrtEpFactory *);
    OrtStatus *(*GetSupportedDevices)(OrtEpFactory *, const OrtHardwareDevice *const *, size_t,
                                      OrtEpDevice **, size_t, size_t *);
    OrtStatus *(*CreateEp)(OrtEpFactory *, const OrtHardwareDevice *const *,
                           const OrtKeyValuePairs *const *, size_t, const OrtSessionOptions *,
                           const OrtLogger *, OrtEp **);
    void (*ReleaseEp)(OrtEpFactory *, OrtEp *);
    uint32_t (*GetVendorId)(const OrtEpFactory *);
    const char *(*GetVersion)(const OrtEpFactory *);
    void *unused[3];
    OrtStatus *(*CreateDataTransfer)(OrtEpFactory *, OrtDataTransferImpl **);
    bool (*IsStreamAware)(const OrtEpFactory *);
    void *also_unused[5];
};

struct OrtEp {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEp *);
    OrtStatus *(*GetCapability)(OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *);
    OrtStatus *(*Compile)(OrtEp *, const OrtGraph **, const OrtNode **, size_t,
                          OrtNodeComputeInfo **, OrtNode **);
    void (*ReleaseNodeComputeInfos)(OrtEp *, OrtNodeComputeInfo **, size_t);
    void *unused[10];
};

struct OrtNodeFusionOptions {
    uint32_t ort_version_supported;
    bool drop_constant_initializers;
};

struct OrtNodeComputeInfo {
    uint32_t ort_version_supported;
    OrtStatus *(*CreateState)(OrtNodeComputeInfo *, OrtNodeComputeContext *, void **);
    OrtStatus *(*Compute)(OrtNodeComputeInfo *, void *, OrtKernelContext *);
    void (*ReleaseState)(OrtNodeComputeInfo *, void *);
};

NBL_API OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                     const OrtLogger *logger, OrtEpFactory **factories, size_t room,
                                     size_t *count);
NBL_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

#endif
