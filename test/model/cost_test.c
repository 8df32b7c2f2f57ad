/* SPDX-License-Identifier: BSD-3-Clause */

/* The work whose instructions devtools/count-instructions counts: all of it is in counted_*(). */

#include "model/model.h"
#include "unit/raw.h"
#include "verbs/card_qp.h"

#define SENDS 6400
/* An echo of 32 bytes, with its RPC and transport headers. */
#define MESSAGE_SIZE 104

static __rte_noinline void counted_send(struct qp *qp, unsigned int burst, uint32_t first)
{
	for (uint32_t number = first; number < first + burst; number++)
		if (qp_lane_make_room(qp, MESSAGE_SIZE))
			put_be32(qp_lane_take(qp, MESSAGE_SIZE), number);
	qp->ops->flush(qp);
}

/* One turn of the hub and of the queue pair, as the worker's loop gives them. */
static __rte_noinline int counted_poll(struct qp *qp)
{
	struct poller *hub = &card_of(qp)->hub->poller;
	struct qp_event events[QP_BURST_MAX];

	hub->poll(hub);
	return qp->ops->poll(qp, events);
}

static void send_in_bursts(const char *driver, unsigned int burst)
{
	struct rig *rig = rig_create(driver, NULL);
	struct raw *server = raw_listen(rig, ""), *client = raw_dial(rig, "");
	const struct card_qp *sender;

	raw_await_link(client);
	raw_await_link(server);
	sender = card_of(client->qp);
	for (uint32_t sent = 0; sent < SENDS; sent += burst) {
		counted_send(client->qp, burst, sent);
		while (model_turn() > 0)
			continue;
		/* Only when a completion is due: waiting is no part of a send's cost. */
		if (sender->completed != sender->last_signalled)
			CHECK_EQUAL(counted_poll(client->qp), 0);
		CHECK_EQUAL(sender->completed, sender->last_signalled);
		for (uint32_t number = sent; number < sent + burst; number++)
			CHECK_EQUAL(get_be32(raw_next(server).data), number);
	}
	CHECK(sender->posted == SENDS && sender->completed == SENDS);
	raw_close(client);
	raw_close(server);
	rig_destroy(rig);
}

CARD_TEST(sends_in_bursts_of_16)
{
	send_in_bursts(driver, 16);
}

CARD_TEST(sends_one_at_a_time)
{
	send_in_bursts(driver, 1);
}
