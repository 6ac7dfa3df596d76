/* Linked into libnarrowblas only. */
#include "system/settings.h"

nbl_settings nbl_private_settings_3 = {0};
