/* The way into the plug-in. */
#ifndef NBL_GGML_PLUGIN_H
#define NBL_GGML_PLUGIN_H

#include "compat/ggml/ggml_api.h"

/* Joins the ggml that code at `caller` sees, the first time that it is asked to. Gives our entry
 * for ggml's list of backends, or NULL, after one line on stderr, if we decline. */
ggml_registry *nbl_ggml_join(const void *caller);

/* What ggml calls when it loads the plug-in. */
NBL_API ggml_registry *ggml_backend_init(void);

#endif
