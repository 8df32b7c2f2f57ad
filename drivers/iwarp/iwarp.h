/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_IWARP_IWARP_H
#define RPCDP_IWARP_IWARP_H

/* iWARP on kernel TCP: RDMAP over DDP over MPA, without markers. */

#include "core/driver.h"

extern const struct driver iwarp_driver;

#endif
