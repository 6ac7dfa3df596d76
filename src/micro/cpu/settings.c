/* Linked into libnarrowblas only. */
#include "micro/cpu/settings.h"

nbl_settings nbl_private_settings_2 = {.keys_once = PTHREAD_ONCE_INIT};
