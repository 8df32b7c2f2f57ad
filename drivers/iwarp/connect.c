/* SPDX-License-Identifier: BSD-3-Clause */

/* The MPA handshake, as initiator and as responder. */

#include "core/error.h"
#include "core/handshake.h"
#include "iwarp/iwarp.h"
#include "iwarp/iwarp_qp.h"

#define INLINE_THRESHOLD (32 * KIB)
#define REVISION_MAX 2

struct mpa_handshake {
	struct handshake handshake;
	bool requested;
	size_t received;
	uint8_t bytes[MPA_FRAME_MAX];
};

/* A new socket has room for any frame. */
static int send_frame(const struct handshake *handshake, const struct mpa_frame *frame,
		      struct rpcdp_error *error)
{
	uint8_t bytes[MPA_FRAME_MAX];
	size_t length = (size_t)(mpa_frame_put(bytes, frame) - bytes);

	if (send(handshake->fd, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
		return error_set_system(error, -errno, "cannot send the MPA frame");
	return 0;
}

/* Reads no further than the frame, since FPDUs may follow at once. */
static int receive_frame(struct mpa_handshake *mpa, struct mpa_frame *frame,
			 struct rpcdp_error *error)
{
	bool is_reply = mpa->handshake.dialled;

	for (;;) {
		size_t size = mpa->received < MPA_FRAME_HEADER
				      ? MPA_FRAME_HEADER
				      : mpa_frame_size(mpa->bytes, is_reply);
		ssize_t got;

		if (size == mpa->received && mpa_frame_parse(mpa->bytes, is_reply, frame))
			return 0;
		if (size <= mpa->received)
			return error_set(error, -EPROTO, "the peer does not speak iWARP (MPA)");
		got = recv(mpa->handshake.fd, mpa->bytes + mpa->received, size - mpa->received, 0);
		if (got < 0 && errno == EAGAIN)
			return -EINPROGRESS;
		if (got <= 0)
			return error_set(
				error, -ECONNRESET,
				"the peer closed the connection during the MPA handshake%s",
				is_reply ? ": is it an iWARP listener?" : "");
		mpa->received += (size_t)got;
	}
}

static struct mpa_frame own_frame(const struct qp_setup *setup, unsigned int revision)
{
	return (struct mpa_frame){.crc = setup->settings->crc,
				  .revision = (uint8_t)revision,
				  .enhanced = revision >= 2,
				  .ird = IWARP_READS_IN_MAX,
				  .ord = (uint16_t)setup->read_depth,
				  .private_data = setup->private_data,
				  .private_length = setup->private_length};
}

static int make_qp(const struct handshake *handshake, const struct mpa_frame *peer, struct qp **qp,
		   struct rpcdp_error *error)
{
	const struct qp_setup *setup = handshake->setup;
	struct iwarp_qp *iwarp =
		iwarp_qp_create(handshake->fd, handshake->peer_name, setup->receive_size);

	if (iwarp == NULL)
		return error_set_system(error, -ENOMEM, "cannot make a connection");
	iwarp->uses_crc = setup->settings->crc || peer->crc;
	*qp = &iwarp->soft.qp;
	/* RFC 5044 section 7.1.2: a responder sends nothing until it has received an FPDU. */
	(*qp)->must_stay_silent = !handshake->dialled;
	(*qp)->read_depth = RTE_MIN(setup->read_depth, (unsigned int)peer->ird);
	(*qp)->private_length = peer->private_length;
	memcpy((*qp)->private_data, peer->private_data, peer->private_length);
	return 0;
}

static int take_reply(const struct handshake *handshake, const struct mpa_frame *reply,
		      struct qp **qp, struct rpcdp_error *error)
{
	uint64_t revision = handshake->setup->settings->mpa_revision;

	if (reply->rejected)
		return error_set(error, -ECONNREFUSED, "the peer refused the connection%s",
				 revision < REVISION_MAX
					 ? "; Linux's NFS server needs mpa_revision=2"
					 : ": it may be full, or not allow this address");
	if (reply->markers)
		return error_set(error, -EPROTO, "the peer needs MPA markers, which rpcdp lacks");
	if (reply->revision == 0 || reply->revision > revision || reply->peer_to_peer ||
	    (reply->ord != MPA_DEPTH_UNSPECIFIED && reply->ord > IWARP_READS_IN_MAX))
		return error_set(error, -EPROTO, "the peer's MPA reply does not fit the request");
	return make_qp(handshake, reply, qp, error);
}

/* RFC 6581 sections 9.1 and 9.2. */
static struct mpa_frame reply_to(const struct qp_setup *setup, const struct mpa_frame *request)
{
	struct mpa_frame reply = own_frame(
		setup,
		RTE_MAX(RTE_MIN((uint64_t)request->revision, setup->settings->mpa_revision), 1U));

	reply.is_reply = true;
	reply.crc |= request->crc;
	reply.enhanced &= request->enhanced;
	reply.ird = request->ord == MPA_DEPTH_UNSPECIFIED ? request->ord : reply.ird;
	reply.ord = request->ird == MPA_DEPTH_UNSPECIFIED ? request->ird
							  : RTE_MIN(reply.ord, request->ird);
	reply.peer_to_peer = request->peer_to_peer;
	reply.ready_by_read = request->ready_by_read && !request->ready_by_write;
	reply.ready_by_write = request->peer_to_peer && !reply.ready_by_read;
	return reply;
}

static int take_request(const struct handshake *handshake, const struct mpa_frame *request,
			struct qp **qp, struct rpcdp_error *error)
{
	struct qp_setup *setup = handshake->setup;
	const char *refusal = NULL;
	struct mpa_frame reply;
	int result;

	if (request->markers)
		refusal = "it needs MPA markers, which rpcdp lacks";
	else if (request->revision == 0)
		refusal = "it speaks MPA revision 0";
	else
		refusal = setup_refusal(setup, handshake->peer_name, request->private_data,
					request->private_length);
	reply = reply_to(setup, request);
	reply.rejected = refusal != NULL;
	result = send_frame(handshake, &reply, error);
	if (refusal != NULL)
		return error_set(error, -ECONNREFUSED, "refused: %s", refusal);
	return result < 0 ? result : make_qp(handshake, request, qp, error);
}

static int step(struct handshake *handshake, struct qp **qp, struct rpcdp_error *error)
{
	struct mpa_handshake *mpa = (struct mpa_handshake *)handshake;
	struct mpa_frame frame = {.private_data = mpa->bytes};
	int result = 0;

	if (handshake->dialled && !mpa->requested) {
		frame = own_frame(handshake->setup,
				  (unsigned int)handshake->setup->settings->mpa_revision);
		result = send_frame(handshake, &frame, error);
		mpa->requested = true;
	}
	if (result == 0)
		result = receive_frame(mpa, &frame, error);
	if (result != 0)
		return result;
	return handshake->dialled ? take_reply(handshake, &frame, qp, error)
				  : take_request(handshake, &frame, qp, error);
}

static const struct handshake_ops exchange = {.size = sizeof(struct mpa_handshake), .step = step};

static int listen_on(struct qp_setup *setup, struct rpcdp_error *error)
{
	return handshake_listen_tcp(setup, &exchange, error);
}

static int dial(struct qp_setup *setup, struct rpcdp_error *error)
{
	return handshake_dial_tcp(setup, &exchange, error);
}

const struct driver iwarp_driver = {
	.name = "iwarp",
	.capabilities = QP_CAN_RDMA | QP_CAN_INVALIDATE | QP_PUSHES_BACK | QP_COSTLY_POLL,
	.inline_threshold = INLINE_THRESHOLD,
	.uses_ports = true,
	.listen = listen_on,
	.dial = dial,
};
