/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's side of CLC: it takes a Proposal, accepts with a new or a known link group, and is
 * confirmed. */

#include "transport/smc/group.h"
#include "transport/smc/handshake.h"
#include "transport/smc/host.h"

static bool offers_our_eid(const struct rpcdp_smc *socket, const struct clc *proposal)
{
	for (unsigned int i = 0; i < proposal->eid_count; i++)
		if (memcmp(proposal->eids[i], socket->place->eid, CLC_EID_SIZE) == 0)
			return true;
	return false;
}

/* Version 1 does not cross routers. */
static bool offers_our_subnet(const struct rpcdp_smc *socket, const struct clc *proposal)
{
	struct in6_addr own = name_of((const struct sockaddr *)&socket->local_name).address;
	struct clc_prefix ours;

	for (unsigned int i = 0; i < proposal->prefix_count && host_subnet(&own, &ours); i++)
		if (memcmp(&proposal->prefixes[i], &ours, sizeof(ours)) == 0)
			return true;
	return false;
}

/* Also brings the proposal down to what is agreed. */
static enum smc_reason judge(const struct rpcdp_smc *socket, struct clc *proposal)
{
	uint8_t version = socket->place->version;

	if (socket->reason != REASON_NONE)
		return socket->reason;
	if (!proposal->offers[version])
		return proposal->offers[1] || proposal->offers[2] ? REASON_version_mismatch
								  : REASON_mode_mismatch;
	if (version == 1 && !offers_our_subnet(socket, proposal))
		return REASON_different_subnet;
	if (version == 2 && !offers_our_eid(socket, proposal))
		return REASON_eid_mismatch;
	proposal->version = version;
	proposal->release = version == 2 ? RTE_MIN(proposal->release,
						   (uint8_t)socket_settings(socket)->smc_release)
					 : 0;
	proposal->max_links = RTE_MIN(proposal->max_links, LINKS_MAX);
	if (proposal->release > 0 && !limits_are_valid(proposal))
		return REASON_bad_limits;
	return handshake_obstacle(socket);
}

void server_take_proposal(struct rpcdp_smc *socket)
{
	struct clc *proposal = &socket->handshake->offer;
	enum smc_reason reason = judge(socket, proposal);
	const uint8_t *gid = proposal->version == 2 ? proposal->gids[0] : proposal->port.gid;
	struct smc_group *group =
		reason == REASON_NONE ? group_with_room(socket, proposal, gid) : NULL;

	if (reason == REASON_NONE)
		reason = group != NULL ? buffer_create(socket, group)
				       : group_create(socket, proposal, gid);
	if (reason != REASON_NONE) {
		handshake_decline(socket, reason);
	} else if (group == NULL) {
		server_accept(socket);
	} else {
		socket->step = STEP_GROUP;
		handshake_go_on(socket);
	}
}

void server_accept(struct rpcdp_smc *socket)
{
	struct clc accept = handshake_describe(socket, CLC_ACCEPT,
					       socket->buffer->group->state == GROUP_FORMING);

	socket->step = STEP_CONFIRM;
	handshake_send(socket, &accept);
}

void server_take_confirm(struct rpcdp_smc *socket, const struct clc *confirm)
{
	struct smc_buffer *buffer = socket->buffer;
	struct smc_group *group = buffer->group;
	bool first_contact = group->state == GROUP_FORMING;
	enum smc_reason reason = REASON_unusable_buffer;

	if (first_contact && confirm->release != group->release)
		reason = REASON_version_mismatch;
	else if (!confirm->is_smcd && confirm->version == group->version &&
		 buffer_is_usable(confirm))
		reason = buffer_take_peer(buffer, confirm);
	if (!first_contact) {
		if (reason == REASON_NONE)
			handshake_conclude(socket, RPCDP_SMC_RDMA);
		else
			socket_fail(socket, -EPROTO,
				    "the buffer that the peer confirmed cannot be used");
		return;
	}
	group->peer_has_one_port = confirm->gid_count == 1;
	socket->step = STEP_LINK;
	if (reason == REASON_NONE)
		link_join(buffer->link, &confirm->port);
	else
		handshake_decline(socket, reason);
}
