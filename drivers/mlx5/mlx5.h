/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_MLX5_MLX5_H
#define RPCDP_MLX5_MLX5_H

/* ConnectX cards, whose queues this writes and reads itself. The rest is the verbs driver's. */

#include "core/driver.h"

extern const struct driver mlx5_driver;

#endif
