/* SPDX-License-Identifier: BSD-3-Clause */
#include "iwarp/iwarp.h"
#include "shm/shm.h"

const struct driver *const drivers[] = {&shm_driver, &iwarp_driver, NULL};
