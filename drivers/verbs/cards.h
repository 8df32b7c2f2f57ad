/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_CARDS_H
#define RPCDP_VERBS_CARDS_H

/* What a context's card connections share: the connection manager's channel, and open devices. */

#include <rdma/rdma_cma.h>

#include "core/driver.h"

/* The control thread's. It exists while anything holds it. */
struct cards {
	struct control *control;
	unsigned int holders;
	struct rdma_event_channel *channel;
	struct watch watch;
	LIST_HEAD(, device) devices;
	/* The memory of all the receives that queue pairs keep posted. Any thread's. */
	_Atomic uint64_t receive_bytes;
};

/* A copy, so that a handler may destroy the event's identifier. */
struct cm_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	/* From this end's point of view. */
	struct rdma_conn_param offer;
	uint8_t private_data[UINT8_MAX];
};

/* The `context` of every identifier points to one of these. */
struct cm_handler {
	void (*handle)(struct cm_handler *handler, const struct cm_event *event);
};

/* NULL on failure. */
struct cards *cards_hold(struct control *control, struct rpcdp_error *error);
void cards_drop(struct cards *cards);

int cards_create_id(struct cards *cards, struct cm_handler *handler, struct rdma_cm_id **id,
		    struct rpcdp_error *error);
/* Says why there is no channel to be had, given errno. */
int cards_explain_channel(int code, struct rpcdp_error *error);

#endif
