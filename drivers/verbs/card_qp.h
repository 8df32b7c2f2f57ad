/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_VERBS_CARD_QP_H
#define RPCDP_VERBS_CARD_QP_H

/*
 * A queue pair on a card. The control thread makes it and destroys it, since on real devices those
 * are slow. In between it is *enlisted* with its worker, which alone touches its queues.
 */

#include "verbs/hub.h"
#include "verbs/keys.h"

STAILQ_HEAD(card_work_queue, qp_work);

/* What is to be done when a signalled request and every earlier one have completed. */
struct receipt {
	uint32_t number, bulk_bytes;
	bool is_read, is_due;
	struct qp_work *work;
	struct message_buffer *buffer;
	struct ibv_mr *mr;
	struct key *key;
};

struct card_qp {
	struct qp qp;
	const struct data_path *path;
	struct hub *hub;
	struct buffers *buffers;

	/*
	 * Requests are numbered from 0. These are counts: of those posted, of those known to be
	 * complete, and up to the furthest completion and the latest signalled request.
	 */
	uint32_t posted, completed, furthest, last_signalled;
	uint32_t send_depth, max_inline;
	bool solicits;
	/* Full lanes that wait for the send queue; and the one that the transport is filling. */
	struct buffer_queue lanes;
	struct message_buffer *open_lane;
	uint32_t lane_count;
	struct card_work_queue ordered, unordered, done;
	uint32_t bulk_in_flight, reads_in_flight;
	uint32_t first_receipt, next_receipt;

	/* Its own, or its hub's. */
	struct receive_queue *receives;
	struct buffer_queue inbox, lent;
	uint32_t inbox_count, expected;

	uint32_t number;
	LIST_ENTRY(card_qp) in_hub;
	bool enlisted, heard_from_peer, probe_wanted, shutdown_wanted, shutdown_passed_on;
	unsigned int nudges;
	/* To probe a silent peer; to try for locked memory again; to await the cause of a flush;
	 * and to await completions after a close. */
	struct timer probe_timer, retry_timer, flush_timer, news_timer;

	struct device *device;
	struct ibv_pd *pd;
	/* NULL once it is destroyed. */
	struct ibv_qp *queues;
	struct hub_needs needs;
	uint32_t first_receives;
	uint64_t keepalive_ns, receive_bytes_max;
	struct buffers own_buffers;
	struct receive_queue own_receives;

	/* The control thread's. `id` is NULL if the link was made without the connection manager.
	 */
	struct rdma_cm_id *id;
	struct cm_handler cm_handler;
	void (*on_enlisted)(void *owner, const struct rpcdp_error *error);
	void *owner;
	struct rpcdp_error enlist_error;
	struct mail enlist_mail, shutdown_mail, close_mail;

	/* Any thread's. The first cause of the link's end goes to the worker, holding this. */
	atomic_uint holders;
	atomic_bool told, stopped_receiving;
	struct rpcdp_error news;
	struct mail news_mail;
	LIST_ENTRY(card_qp) in_device;

	struct receipt receipts[SEND_DEPTH];
	struct keys keys;
};

static inline struct card_qp *card_of(struct qp *qp)
{
	return OWNER_OF(qp, struct card_qp, qp);
}

static inline struct loop *control_loop(const struct card_qp *card)
{
	return &card->device->cards->control->loop;
}

/* NULL for a completion that a closed queue pair left behind. */
static inline struct card_qp *hub_member(const struct hub *hub, uint32_t number)
{
	struct card_qp *card;

	LIST_FOREACH(card, &hub->members[number % HUB_BUCKETS], in_hub)
		if (likely(card->number == number))
			break;
	return card;
}

/* Has its connection polled, if it has one yet. */
static inline void card_qp_wake(struct card_qp *card)
{
	if (likely(card->qp.home.poller != NULL))
		loop_heat(card->hub->loop, card->qp.home.poller);
}

/* Changes how many receives it keeps posted. */
static inline void card_qp_set_expected(struct card_qp *card, uint32_t count)
{
	int64_t change = (int64_t)count - card->expected;

	atomic_fetch_add(&card->device->cards->receive_bytes, change * card->buffers->size);
	card->receives->wanted += change;
	card->expected = count;
}

/* qp_create.c, on the control thread. The queue pair is in its first state. NULL on failure. */
struct card_qp *card_qp_create(const struct data_path *path, struct cards *cards,
			       struct ibv_device *which, struct qp_setup *setup, bool accepted,
			       struct rpcdp_error *error);
/* Has the worker post the first receives. @done runs on the control thread, unless cleared. */
void card_qp_enlist(struct card_qp *card,
		    void (*done)(void *owner, const struct rpcdp_error *error), void *owner);
/* Once the worker has let go of it. */
void card_qp_destroy(struct card_qp *card);
void card_qp_drop(struct card_qp *card);

/* qp_ops.c */
extern const struct qp_ops card_qp_ops;
void card_qp_init_timers(struct card_qp *card);
void card_qp_start_probing(struct card_qp *card);

/* qp_end.c. The first two run on any thread, and the rest on the worker. */
void card_qp_tell(struct card_qp *card, int code, const char *cause);
void card_qp_has_stopped_receiving(struct card_qp *card);
/* The first cause stands. */
void card_qp_fail(struct card_qp *card, int code, const char *cause);
/* The same, and the device starts nothing more. False if it could not be told. */
bool card_qp_stop(struct card_qp *card, int code, const char *cause);
void card_qp_take_fault(struct card_qp *card, enum ibv_wc_status status);
void card_qp_step_shutdown(struct card_qp *card);
void card_qp_close(struct qp *qp);

/* lane.c */
bool lane_extend(struct qp *qp, uint32_t length);
/* The open lane becomes the last of the full ones, or is freed if it is empty. */
void lane_close(struct card_qp *card);

/* transmit.c */
void transmit_post(struct qp *qp, struct qp_work *work);
void transmit_flush(struct qp *qp);
bool transmit_has_backlog(const struct card_qp *card);
/* Posts an empty signalled Write, for which there is always room once. */
int transmit_marker(struct card_qp *card);

/* completion.c. @card may be NULL; @buffer is NULL unless the hub has the receive queue. */
void hub_sent(struct card_qp *card, uint32_t number, enum ibv_wc_status status);
void hub_received(struct hub *hub, struct card_qp *card, struct message_buffer *buffer,
		  uint32_t length, uint32_t invalidated, enum ibv_wc_status status);
/* Frees what the receipts hold, once the device has stopped. */
void receipts_abandon(struct card_qp *card);

#endif
