/* Linked into libnarrowblas only. */
#include "micro/settings.h"

nbl_settings nbl_private_settings_1;
