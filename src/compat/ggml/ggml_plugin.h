/* The two ways into the plug-in. */
#ifndef NBL_GGML_PLUGIN_H
#define NBL_GGML_PLUGIN_H

#include "compat/ggml/ggml_api.h"

/* What ggml calls when it loads the plug-in. NULL, after one line on stderr, if we decline. */
NBL_API ggml_registry *ggml_backend_init(void);

/* Under LD_PRELOAD this takes the place of ggml's function, which programs call to find the CPU
 * before they load a model. So it joins those that never load a plug-in. */
NBL_API ggml_device *ggml_backend_dev_by_type(int type);

#endif
