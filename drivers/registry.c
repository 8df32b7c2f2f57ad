/* SPDX-License-Identifier: BSD-3-Clause */
#include "iwarp/iwarp.h"
#include "shm/shm.h"
#ifdef RPCDP_HAS_VERBS
#include "verbs/verbs.h"
#endif
#ifdef RPCDP_HAS_MLX5
#include "mlx5/mlx5.h"
#endif

const struct driver *const drivers[] = {
	&shm_driver,   &iwarp_driver,
#ifdef RPCDP_HAS_VERBS
	&verbs_driver,
#endif
#ifdef RPCDP_HAS_MLX5
	&mlx5_driver,
#endif
	NULL,
};

#define BUILD_WITH_RDMA_CORE                                                                       \
	"install libibverbs-dev and librdmacm-dev, and build with -Dverbs=enabled -Dmlx5=enabled"

const struct missing_driver missing_drivers[] = {
#ifndef RPCDP_HAS_VERBS
	{"verbs", BUILD_WITH_RDMA_CORE},
#endif
#ifndef RPCDP_HAS_MLX5
	{"mlx5", BUILD_WITH_RDMA_CORE},
#endif
	{NULL, NULL},
};
