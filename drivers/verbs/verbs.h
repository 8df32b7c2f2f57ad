/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_VERBS_H
#define RPCDP_VERBS_VERBS_H

/* RDMA cards through libibverbs and librdmacm. */

#include "core/driver.h"

#define CARD_CAPABILITIES (QP_CAN_RDMA | QP_CAN_INVALIDATE | QP_REVOKES_LATER | QP_RETRIES_SENDS)
#define CARD_INLINE_THRESHOLD (4 * KIB)

struct data_path;
struct ibv_device;

extern const struct driver verbs_driver;

/* The operations of `struct driver`, for any data path. */
int card_listen(const struct data_path *path, struct qp_setup *setup, struct rpcdp_error *error);
int card_dial(const struct data_path *path, struct qp_setup *setup, struct rpcdp_error *error);
int card_prepare(const struct data_path *path, struct qp_setup *setup, struct qp_identity *local,
		 struct qp **qp, struct rpcdp_error *error);
int card_join(struct qp_setup *setup, const struct qp_identity *peer, struct rpcdp_error *error);

void card_before_eal(void);
/* Whether this host has a device for @path, and this process may use it. */
int card_check_host(const struct data_path *path, struct rpcdp_error *error);
/* Slower: fails, with the first port's trouble, if none is usable. */
int card_check_ports(const struct data_path *path, struct rpcdp_error *error);
int card_check_device(const struct data_path *path, struct ibv_device *device,
		      struct rpcdp_error *error);
void card_diagnose(const struct data_path *path, const struct diagnosis *diagnosis);
/* Each port, and the limit on locked memory. */
void card_diagnose_ports(const struct diagnosis *diagnosis);

#endif
