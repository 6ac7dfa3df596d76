/* Linked into libnarrowblas only. */
#include "micro/cpu/settings.h"

nbl_settings nbl_private_settings_1;
