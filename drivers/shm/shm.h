/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SHM_SHM_H
#define RPCDP_SHM_SHM_H

/* Queue pairs in memory that two processes on one host share. doc/drivers.md has the layout. */

#include "core/driver.h"

extern const struct driver shm_driver;

#endif
