/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/raw.h"

#include <stdio.h>

#include "transport/rpc/rpc_conn.h"

static unsigned int poll_raw(struct poller *poller)
{
	struct raw *raw = OWNER_OF(poller, struct raw, poller);
	struct qp_event events[QP_BURST_MAX];
	uint64_t progress = raw->qp->progress;
	int count = raw->left_alone ? 0 : raw->qp->ops->poll(raw->qp, events);

	/* As a connection does, which is when a card posts receives again. */
	if (count > 0)
		raw->qp->ops->flush(raw->qp);
	if (count < 0) {
		raw->error = raw->qp->error;
		loop_forget(&raw->rig->worker->loop, poller);
		return 1;
	}
	for (int i = 0; i < count; i++) {
		raw->completions += events[i].data == NULL;
		if (events[i].data == NULL)
			continue;
		CHECK(raw->received < RAW_MESSAGES_MAX);
		raw->messages[raw->received++] = (struct raw_message){
			memcpy(test_alloc(events[i].length), events[i].data, events[i].length),
			events[i].length, events[i].invalidated};
	}
	return count > 0 || raw->qp->progress != progress;
}

static bool arm_raw(struct poller *poller)
{
	struct qp *qp = OWNER_OF(poller, struct raw, poller)->qp;

	return qp->ops->arm(qp);
}

static void descriptor_ready(struct watch *watch, uint32_t events)
{
	struct raw *raw = OWNER_OF(watch, struct raw, watch);

	raw->qp->fd_events |= events;
	loop_heat(&raw->rig->worker->loop, &raw->poller);
}

static void connected(struct qp_setup *setup, struct qp *qp)
{
	struct raw *raw = OWNER_OF(setup, struct raw, setup);
	struct rpcdp_worker *worker = raw->rig->worker;

	raw_break_link(raw);
	raw->qp = qp;
	raw->error.code = 0;
	qp->home = (struct qp_home){&worker->loop, &raw->poller, &worker->pool,
				    &worker->receive_queue, &raw->heap};
	raw->watch = (struct watch){descriptor_ready, qp->fd};
	CHECK(qp->fd < 0 || loop_watch(&worker->loop, &raw->watch, qp->fd_interest | EPOLLET) == 0);
	loop_heat(&worker->loop, &raw->poller);
}

static void failed(struct qp_setup *setup, const struct rpcdp_error *error)
{
	OWNER_OF(setup, struct raw, setup)->error = *error;
}

static struct loop *place(struct qp_setup *setup)
{
	return &OWNER_OF(setup, struct raw, setup)->rig->worker->loop;
}

struct raw *raw_create(struct rig *rig, const char *options)
{
	struct raw *raw = test_alloc(sizeof(*raw));
	char url[2 * ADDRESS_TEXT_MAX];

	snprintf(url, sizeof(url), "%s%s", rig->url, options);
	raw->rig = rig;
	raw->endpoint.rpcdp = rig->rpcdp;
	raw->endpoint.settings = rig->rpcdp->settings;
	CHECK_EQUAL(endpoint_parse(&raw->endpoint, &rpc_transport, url, NULL), 0);
	raw->setup = endpoint_setup(&raw->endpoint);
	/* A test may send at any time, and may have private data of its own. */
	raw->setup.first_receive_depth = raw->setup.receive_depth;
	raw->setup.adapt = NULL;
	raw->setup.place = place;
	raw->setup.connected = connected;
	raw->setup.failed = failed;
	raw->poller = (struct poller){.poll = poll_raw, .arm = arm_raw};
	rig_turn(rig);
	return raw;
}

struct raw *raw_listen(struct rig *rig, const char *options)
{
	struct raw *raw = raw_create(rig, options);

	CHECK_EQUAL(raw->endpoint.driver->listen(&raw->setup, NULL), 0);
	raw->listens = true;
	address_format(&raw->endpoint.address, rig->url);
	return raw;
}

struct raw *raw_dial(struct rig *rig, const char *options)
{
	struct raw *raw = raw_create(rig, options);

	raw->endpoint.driver->dial(&raw->setup, &raw->error);
	return raw;
}

void raw_await_link(struct raw *raw)
{
	RIG_RUN_UNTIL(raw->rig, raw->qp != NULL);
}

void raw_break_link(struct raw *raw)
{
	if (raw->qp == NULL)
		return;
	loop_unwatch(&raw->rig->worker->loop, &raw->watch);
	loop_forget(&raw->rig->worker->loop, &raw->poller);
	raw->qp->ops->close(raw->qp);
	raw->qp = NULL;
}

void raw_close(struct raw *raw)
{
	raw_break_link(raw);
	if (raw->listens)
		raw->setup.cancel(&raw->setup);
	shared_heap_fini(&raw->heap);
}

static void ring_doorbell(struct raw *raw)
{
	raw->qp->ops->flush(raw->qp);
	loop_heat(&raw->rig->worker->loop, &raw->poller);
}

void raw_post(struct raw *raw, struct qp_work work)
{
	raw->qp->ops->post(raw->qp, memcpy(test_alloc(sizeof(work)), &work, sizeof(work)));
	ring_doorbell(raw);
}

void raw_do(struct raw *raw, struct qp_work work)
{
	unsigned int before = raw->completions;

	work.flags |= QP_SIGNALLED;
	raw_post(raw, work);
	RIG_RUN_UNTIL(raw->rig, raw->completions > before);
}

void raw_send(struct raw *raw, const void *bytes, uint32_t length)
{
	if (qp_lane_make_room(raw->qp, length)) {
		memcpy(qp_lane_take(raw->qp, length), bytes, length);
		ring_doorbell(raw);
		return;
	}
	raw_post(raw, (struct qp_work){.opcode = QP_SEND,
				       .length = length,
				       .local = memcpy(test_alloc(length), bytes, length)});
}

struct qp_key raw_expose(struct raw *raw, void *start, uint32_t length, unsigned int access)
{
	struct qp_key key;

	CHECK_EQUAL(raw->qp->ops->expose(raw->qp, start, length, access, &key), 0);
	/* A test hands keys over without a Send, which would have waited for the device. */
	if (raw->qp->capabilities & QP_REVOKES_LATER) {
		raw_do(raw, (struct qp_work){.opcode = QP_WRITE});
		raw->completions--;
	}
	return key;
}

void raw_revoke(struct raw *raw, struct qp_key key)
{
	struct qp_work revoke = {.opcode = QP_REVOKE, .flags = QP_SIGNALLED, .remote = key};
	unsigned int before = raw->completions;

	if (raw->qp->ops->revoke(raw->qp, &revoke))
		return;
	ring_doorbell(raw);
	RIG_RUN_UNTIL(raw->rig, raw->completions > before);
}

struct raw_message raw_next(struct raw *raw)
{
	RIG_RUN_UNTIL(raw->rig, raw->received > raw->taken);
	return raw->messages[raw->taken++];
}

void raw_send_words(struct raw *raw, const uint32_t *words, size_t count)
{
	uint8_t *bytes = test_alloc(4 * count);

	for (size_t i = 0; i < count; i++)
		put_be32(bytes + 4 * i, words[i]);
	raw_send(raw, bytes, (uint32_t)(4 * count));
}

void raw_expect_words(struct raw *raw, const uint32_t *words, size_t count)
{
	struct raw_message message = raw_next(raw);

	for (size_t i = 0; i < count && 4 * i < message.length; i++)
		if (words[i] != ANY && get_be32(message.data + 4 * i) != words[i])
			test_fail(__FILE__, __LINE__, "word %zu of message %u is %u, not %u", i,
				  raw->taken, get_be32(message.data + 4 * i), words[i]);
	CHECK_EQUAL(message.length, 4 * count);
}

struct rpcrdma_header raw_next_header(struct raw *raw, struct rpcdp_xdr *rest)
{
	struct raw_message message = raw_next(raw);
	struct rpcrdma_header header = {
		.segments = test_alloc(SETTINGS_SEGMENTS_MAX * sizeof(*header.segments))};
	struct rpcdp_xdr xdr = rpcdp_xdr_reader(message.data, message.length);

	CHECK_EQUAL(rpcrdma_parse(&xdr, &header, SETTINGS_SEGMENTS_MAX), RPCRDMA_WELL_FORMED);
	if (rest != NULL)
		*rest = xdr;
	return header;
}
