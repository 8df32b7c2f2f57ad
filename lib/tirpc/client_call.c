/* SPDX-License-Identifier: BSD-3-Clause */

/* clnt_call(): encoding a call, waiting for it or not, and decoding its reply. */

#include "tirpc/client.h"

/* As in libtirpc. */
#define REFRESHES_MAX 2
/* Detached calls that may wait for a credit, as they would in a socket's buffer. */
#define QUEUED_MAX UINT64_C(64)
/* Covers a transport header with a Reply chunk. */
#define TRANSPORT_HEADER_ROOM 64

struct outgoing {
	rpcproc_t procedure;
	xdrproc_t encode;
	void *arguments;
	/* Once it is encoded. A long one moves only while we poll. */
	uint32_t length;
	bool is_long;
};

static enum clnt_stat conclude(struct client *client, enum clnt_stat status, int code)
{
	client->error = (struct rpc_err){.re_status = status, .re_errno = code};
	return status;
}

static struct reply_room *room_create(struct client *client)
{
	struct reply_room *room = calloc(1, sizeof(*room));

	if (room == NULL || mapping_open(&room->mapping, &client->endpoint->settings) < 0) {
		free(room);
		return NULL;
	}
	room->client = client;
	room->sink = (struct rpcdp_sink){.data = room->mapping.bytes, .size = room->mapping.size};
	/* A card may keep it registered. To declare it would fault it all in on any driver. */
	regions_note(&client->engine.rpcdp->regions, room->mapping.bytes, room->mapping.size);
	return room;
}

static void room_destroy(struct reply_room *room)
{
	regions_forget(&room->client->engine.rpcdp->regions, room->mapping.bytes,
		       room->mapping.size);
	mapping_close(&room->mapping);
	free(room);
}

static void decode_reply(struct client *client, struct rpcdp_xdr message)
{
	struct awaited *awaited = &client->awaited;
	AUTH *auth = client->handle.cl_auth;
	struct rpc_msg reply = {.acpted_rply.ar_results.proc = XDR_NOTHING};
	struct opaque_auth *verifier = &reply.acpted_rply.ar_verf;
	XDR xdr;

	xdrmem_create(&xdr, (char *)message.next, (u_int)message.left, XDR_DECODE);
	if (!xdr_replymsg(&xdr, &reply)) {
		conclude(client, RPC_CANTDECODERES, 0);
	} else {
		_seterr_reply(&reply, &client->error);
		if (client->error.re_status != RPC_SUCCESS)
			awaited->refreshed = awaited->may_refresh && AUTH_REFRESH(auth, &reply);
		else if (!AUTH_VALIDATE(auth, verifier))
			client->error = (struct rpc_err){.re_status = RPC_AUTHERROR,
							 .re_why = AUTH_INVALIDRESP};
		else if (!AUTH_UNWRAP(auth, &xdr, awaited->decode, awaited->results))
			conclude(client, RPC_CANTDECODERES, 0);
	}
	/* In a denial, other fields lie where the verifier would. */
	if (reply.rm_reply.rp_stat == MSG_ACCEPTED)
		free(verifier->oa_base);
}

static void explain_failure(struct client *client, enum rpcdp_status status)
{
	switch (status) {
	case RPCDP_NOT_CONNECTED:
		conclude(client, RPC_CANTSEND, EPIPE);
		break;
	case RPCDP_NO_MEMORY:
		conclude(client, RPC_CANTSEND, ENOMEM);
		break;
	case RPCDP_TOO_LARGE:
		conclude(client, RPC_CANTSEND, EMSGSIZE);
		break;
	case RPCDP_OUTCOME_UNKNOWN:
		conclude(client, RPC_CANTRECV, ECONNRESET);
		break;
	case RPCDP_ERR_CHUNK:
		conclude(client, RPC_CANTRECV, EMSGSIZE);
		break;
	default:
		conclude(client, RPC_CANTRECV, EPROTO);
	}
}

static void call_ended(struct rpcdp_result *result, void *context)
{
	struct reply_room *room = context;
	struct client *client = room->client;

	if (unlikely(room != client->room)) {
		client->detached--;
		room_destroy(room);
		return;
	}
	client->awaited.ended = true;
	if (result->status == RPCDP_OK && whole_reply_is_dropped(result->xdr))
		return;
	client->awaited.has_outcome = true;
	client->awaited.reply_length = result->xdr.left;
	client->has_unconfirmed = false;
	if (likely(result->status == RPCDP_OK))
		decode_reply(client, result->xdr);
	else
		explain_failure(client, result->status);
}

static void one_way_call_ended(struct rpcdp_result *result __rte_unused, void *client)
{
	((struct client *)client)->detached--;
}

/* These conditions are asked only while there is a link. */

static bool has_outcome(struct client *client)
{
	return client->awaited.has_outcome;
}

static bool has_sent_all(struct client *client)
{
	whole_forget_sent(client->rpc);
	return client->rpc->requester.queued == 0 && client->rpc->transfer_count == 0 &&
	       !client->rpc->conn.flush_due;
}

static bool has_settled(struct client *client)
{
	return has_sent_all(client) && client->detached == 0;
}

static bool may_submit(struct client *client)
{
	if (unlikely(client->must_settle))
		return has_settled(client);
	if (likely(client->detached == 0))
		return true;
	whole_forget_sent(client->rpc);
	return client->rpc->requester.queued <
	       RTE_MIN(QUEUED_MAX, client->endpoint->settings.max_queued_calls);
}

static bool never(struct client *client __rte_unused)
{
	return false;
}

/* Polls at least once, unless @condition holds. False if time runs out or the link goes. */
static __rte_always_inline bool
wait_for(struct client *client, bool (*condition)(struct client *client), uint64_t deadline)
{
	struct loop *loop = client->engine.loop;

	for (bool polled = false; client->rpc != NULL; polled = true) {
		uint64_t now;

		if (condition(client))
			return true;
		now = clock_now();
		if (polled && now >= deadline)
			break;
		loop_wait(loop, deadline > now ? deadline - now : 0);
	}
	return false;
}

static bool encode_call(struct client *client, struct outgoing *call)
{
	const uint32_t header[] = {htonl(++client->last_xid), htonl(CALL),
				   htonl(RPC_MSG_VERSION),    htonl(client->program),
				   htonl(client->version),    htonl(call->procedure)};
	AUTH *auth = client->handle.cl_auth;
	bool encoded;
	XDR xdr;

	/* RPCSEC_GSS signs the header, so it has to be in the same stream. */
	xdrmem_create(&xdr, client->arguments.bytes, client->arguments.size, XDR_ENCODE);
	encoded = XDR_PUTBYTES(&xdr, (const char *)header, sizeof(header)) &&
		  AUTH_MARSHALL(auth, &xdr) && AUTH_WRAP(auth, &xdr, call->encode, call->arguments);
	call->length = XDR_GETPOS(&xdr);
	call->is_long = call->length + TRANSPORT_HEADER_ROOM >
			RTE_MIN(client->rpc->conn.inline_send, (uint32_t)SETTINGS_INLINE_MAX);
	return encoded;
}

/* Without @room the call is one-way. */
static enum clnt_stat submit(struct client *client, struct outgoing *call, struct reply_room *room)
{
	struct whole_call whole = {.message = client->arguments.bytes,
				   .reply = room != NULL ? &room->sink : NULL,
				   .timeout_ns = RPCDP_FOREVER,
				   .done = room != NULL ? call_ended : one_way_call_ended,
				   .context = room != NULL ? (void *)room : client};
	int result;

	client->must_settle = false;
	if (!encode_call(client, call))
		return conclude(client, RPC_CANTENCODEARGS, 0);
	whole.length = call->length;
	result = whole_call(client->rpc, &whole);
	if (result < 0)
		return conclude(client, RPC_CANTSEND, result == -ENOTCONN ? EPIPE : -result);
	return conclude(client, RPC_SUCCESS, 0);
}

static uint64_t sending_deadline(const struct client *client)
{
	return time_after(clock_now(), client->endpoint->settings.call_timeout);
}

/* Calls are stuck in the queue. Were the link kept, they could run after their failure. */
static enum clnt_stat give_up_sending(struct client *client)
{
	if (client->rpc == NULL)
		return conclude(client, RPC_CANTSEND, EPIPE);
	conn_break(&client->rpc->conn, -ETIMEDOUT, "the server took no call within call_timeout");
	wait_for(client, never, RPCDP_FOREVER);
	return conclude(client, RPC_CANTSEND, ETIMEDOUT);
}

/* A batched call may stay here until a later one is made. */
static enum clnt_stat call_one_way(struct client *client, struct outgoing *call, bool batched)
{
	uint64_t deadline = sending_deadline(client);

	if (!wait_for(client, may_submit, deadline))
		return give_up_sending(client);
	if (submit(client, call, NULL) != RPC_SUCCESS)
		return client->error.re_status;
	client->detached++;
	client->has_unconfirmed = true;
	if (call->is_long ? !wait_for(client, has_settled, deadline)
			  : !batched && !wait_for(client, has_sent_all, deadline))
		return give_up_sending(client);
	return conclude(client, batched ? RPC_SUCCESS : RPC_TIMEDOUT, 0);
}

static enum clnt_stat call_and_wait(struct client *client, struct outgoing *call)
{
	uint64_t deadline = clock_now() + (uint64_t)client->timeout.tv_sec * RPCDP_NS_PER_S +
			    (uint64_t)client->timeout.tv_usec * RPCDP_NS_PER_US;

	if (!wait_for(client, may_submit, deadline))
		return client->rpc != NULL ? conclude(client, RPC_TIMEDOUT, 0)
					   : conclude(client, RPC_CANTSEND, EPIPE);
	if (client->room == NULL && (client->room = room_create(client)) == NULL)
		return conclude(client, RPC_CANTSEND, ENOMEM);
	if (submit(client, call, client->room) != RPC_SUCCESS)
		return client->error.re_status;
	wait_for(client, has_outcome, deadline);
	if (likely(client->awaited.has_outcome)) {
		mapping_release(&client->room->mapping, client->awaited.reply_length,
				client->engine.worker);
		return client->error.re_status;
	}
	if (!client->awaited.ended) {
		client->room = NULL;
		client->detached++;
		client->must_settle = call->is_long;
	}
	return client->rpc != NULL ? conclude(client, RPC_TIMEDOUT, 0)
				   : conclude(client, RPC_CANTRECV, ECONNRESET);
}

enum clnt_stat client_call(CLIENT *handle, rpcproc_t procedure, xdrproc_t encode, void *arguments,
			   xdrproc_t decode, void *results, struct timeval timeout)
{
	struct outgoing call = {.procedure = procedure,
				.encode = encode != NULL ? encode : XDR_NOTHING,
				.arguments = arguments};
	struct client *client = client_of(handle);
	unsigned int refreshes = 0;
	enum clnt_stat status;

	pthread_mutex_lock(&client->lock);
	if (!client->timeout_is_set && timeout_is_valid(timeout))
		client->timeout = timeout;
	if (!timerisset(&timeout) || !timerisset(&client->timeout)) {
		status = call_one_way(client, &call, decode == NULL && !timerisset(&timeout));
	} else {
		do {
			client->awaited =
				(struct awaited){.decode = decode != NULL ? decode : XDR_NOTHING,
						 .results = results,
						 .may_refresh = refreshes++ < REFRESHES_MAX};
			status = call_and_wait(client, &call);
		} while (client->awaited.refreshed);
	}
	mapping_release(&client->arguments, call.length, client->engine.worker);
	pthread_mutex_unlock(&client->lock);
	return status;
}

void client_finish_calls(struct client *client)
{
	/* An orderly end waits a moment for the server's, which comes when it has read all. */
	if (client->has_unconfirmed && wait_for(client, has_sent_all, sending_deadline(client))) {
		conn_end(&client->rpc->conn, CONN_FLUSHING);
		wait_for(client, never, sending_deadline(client));
	}
	if (client->room != NULL)
		room_destroy(client->room);
	client->room = NULL;
}
