/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_ATTEMPT_H
#define RPCDP_VERBS_ATTEMPT_H

/* What dialling and accepting share: one identifier, from its device to an established link. */

#include "verbs/card_qp.h"

/* How often a packet is sent again (to Soft-RoCE, 7 means for ever); and the pause after an RNR. */
#define TRANSPORT_RETRIES 6
#define RNR_TIMER_640_US 12

struct attempt {
	const struct data_path *path;
	struct qp_setup *setup;
	struct cards *cards;
	struct cm_handler handler;
	struct rdma_cm_id *id;
	struct card_qp *card;
	struct timer deadline;
};

/* Makes the queue pair on the identifier's device; @enlisted runs when its receives are posted. */
int attempt_build(struct attempt *attempt, bool accepted,
		  void (*enlisted)(void *attempt, const struct rpcdp_error *error),
		  struct rpcdp_error *error);

/* Our side of the exchange. @peer is NULL if we speak first. */
struct rdma_conn_param attempt_offer(struct attempt *attempt, const struct rdma_conn_param *peer);
/* Notes the peer's private data, and how many Reads it takes at once. */
void attempt_take_offer(struct attempt *attempt, const struct rdma_conn_param *peer);
/* Brings the queue pair to the state where it can send. */
int attempt_activate(struct attempt *attempt, struct rpcdp_error *error);

/* Gives up the established queue pair, which takes the identifier with it. */
struct qp *attempt_conclude(struct attempt *attempt);
/* Frees the identifier and the queue pair, if the attempt still has them. */
void attempt_clear(struct attempt *attempt);

void attempt_name_peer(const struct attempt *attempt, char name[QP_PEER_NAME_MAX]);

#endif
