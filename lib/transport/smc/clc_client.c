/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's side of CLC: it proposes, takes the Accept, and confirms. */

#include "transport/smc/group.h"
#include "transport/smc/handshake.h"
#include "transport/smc/host.h"

void client_propose(struct rpcdp_smc *socket)
{
	const struct smc_place *place = socket->place;
	struct clc proposal = {CLC_PROPOSAL,
			       place->version,
			       (uint8_t)socket_settings(socket)->smc_release,
			       .max_connections = CONNECTIONS_MAX,
			       .max_links = LINKS_MAX,
			       .eid_count = 1};
	enum smc_reason reason = handshake_obstacle(socket);
	struct in6_addr own = name_of((struct sockaddr *)&socket->local_name).address;

	if (reason == REASON_NONE &&
	    port_look_up(socket, handshake_link_address(socket, 0), &proposal.port) < 0)
		reason = REASON_no_device;
	if (reason != REASON_NONE) {
		handshake_decline(socket, reason);
		return;
	}
	memcpy(proposal.eids[0], place->eid, CLC_EID_SIZE);
	if (place->version == 1)
		proposal.prefix_count = host_subnet(&own, &proposal.prefixes[0]);
	socket->step = STEP_ACCEPT;
	if (handshake_send(socket, &proposal))
		handshake_read(socket);
}

static enum smc_reason judge(const struct rpcdp_smc *socket, const struct clc *accept)
{
	if (accept->is_smcd)
		return REASON_mode_mismatch;
	if (accept->version != socket->place->version ||
	    accept->release > socket_settings(socket)->smc_release)
		return REASON_version_mismatch;
	if (accept->version == 2 && memcmp(accept->eids[0], socket->place->eid, CLC_EID_SIZE) != 0)
		return REASON_eid_mismatch;
	if (accept->release > 0 && !limits_are_valid(accept))
		return REASON_bad_limits;
	return buffer_is_usable(accept) ? REASON_NONE : REASON_unusable_buffer;
}

static enum smc_reason make_first_contact(struct rpcdp_smc *socket, const struct clc *accept)
{
	enum smc_reason reason = group_create(socket, accept, accept->port.gid);
	struct smc_buffer *buffer = socket->buffer;

	if (reason != REASON_NONE)
		return reason;
	reason = buffer_take_peer(buffer, accept);
	if (reason != REASON_NONE)
		return reason;
	socket->step = STEP_JOIN;
	link_join(buffer->link, &accept->port);
	return REASON_NONE;
}

static enum smc_reason make_later_contact(struct rpcdp_smc *socket, const struct clc *accept)
{
	struct smc_link *link = link_named_by(socket, accept);
	enum smc_reason reason;

	/* On hearing that we are out of step, the server ends the group with all its connections.
	 */
	if (link == NULL)
		return groups_know_server(socket->home, accept) ? REASON_link_failed
								: REASON_out_of_step;
	reason = buffer_create(socket, link->group);

	if (reason != REASON_NONE)
		return reason;
	socket->buffer->link = link;
	reason = buffer_take_peer(socket->buffer, accept);
	if (reason != REASON_NONE)
		return reason;
	socket->step = STEP_KEY;
	buffer_confirm(socket->buffer);
	return REASON_NONE;
}

void client_take_accept(struct rpcdp_smc *socket)
{
	const struct clc *accept = &socket->handshake->offer;
	enum smc_reason reason = judge(socket, accept);

	if (reason == REASON_NONE)
		reason = accept->first_contact ? make_first_contact(socket, accept)
					       : make_later_contact(socket, accept);
	if (reason != REASON_NONE)
		handshake_decline(socket, reason);
}

void client_confirm(struct rpcdp_smc *socket)
{
	bool first_contact = socket->handshake->offer.first_contact;
	struct clc confirm = handshake_describe(socket, CLC_CONFIRM, first_contact);
	struct smc_port other;

	confirm.port.mtu = RTE_MIN(confirm.port.mtu, socket->buffer->link->peer.mtu);
	memcpy(confirm.gids[confirm.gid_count++], confirm.port.gid, sizeof(confirm.port.gid));
	if (first_contact && socket->place->link_address_count > 1 &&
	    port_look_up(socket, handshake_link_address(socket, 1), &other) == 0)
		memcpy(confirm.gids[confirm.gid_count++], other.gid, sizeof(other.gid));
	if (!handshake_send(socket, &confirm))
		return;
	if (first_contact)
		socket->step = STEP_LINK;
	else
		handshake_conclude(socket, RPCDP_SMC_RDMA);
}
