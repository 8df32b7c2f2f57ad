/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/tcp.h"
#include "runtime/telemetry_ask.h"
#include "runtime/telemetry_report.h"
#include "transport/smc/group.h"

/* Only the oldest sockets of a worker are listed. */
#define LISTED_PER_WORKER 1024

static json_t *name_text(const struct sockaddr_storage *name)
{
	char text[QP_PEER_NAME_MAX];

	if (name->ss_family == AF_UNSPEC)
		return NULL;
	tcp_name_socket((const struct sockaddr *)name, sizeof(*name), text, sizeof(text));
	return telemetry_text(text);
}

static json_t *gid_text(const uint8_t gid[16])
{
	char text[INET6_ADDRSTRLEN];
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	name_format(&address, text);
	return telemetry_text(text);
}

static const char *state_of(const struct rpcdp_smc *socket)
{
	if (socket->closed)
		return "closing";
	if (socket->error.code != 0)
		return "failed";
	if (socket->listener != NULL)
		return "listening";
	return socket->step == STEP_DONE ? "open" : "connecting";
}

static json_t *describe_socket(struct rpcdp_smc *socket)
{
	struct rpcdp_smc_info info;

	socket_describe(socket, &info);
	return json_pack(
		"{sI ss ss so* so* ss* so* so* sI sI sI sI sI}", "id", (json_int_t)socket->id,
		"state", state_of(socket), "mode", rpcdp_smc_mode_name(info.mode), "local",
		name_text(&info.local), "remote", name_text(&info.remote), "fallback_reason",
		info.fallback_reason, "peer_diagnosis",
		info.peer_diagnosis != 0 ? json_sprintf("%#010x", info.peer_diagnosis) : NULL,
		"failure", socket->error.code != 0 ? telemetry_text(socket->error.message) : NULL,
		"readable", (json_int_t)info.readable, "unsent", (json_int_t)info.unsent,
		"unacknowledged", (json_int_t)info.unacknowledged, "receive_buffer",
		(json_int_t)info.receive_buffer, "send_buffer", (json_int_t)info.send_buffer);
}

static json_t *describe_group(const struct smc_group *group)
{
	static const char *const states[] = {"forming", "ready", "ended"};
	json_t *links = json_array();

	for (unsigned int i = 0; i < LINKS_MAX; i++)
		if (link_is_active(group->links[i]))
			json_array_append_new(
				links, json_pack("{si so so}", "number", group->links[i]->number,
						 "gid", gid_text(group->links[i]->own.gid),
						 "peer_gid", gid_text(group->links[i]->peer.gid)));
	return json_pack("{ss ss si si si so}", "state", states[group->state], "role",
			 group->is_server ? "server" : "client", "version", group->version,
			 "release", group->release, "connections", group->buffer_count, "links",
			 links);
}

static void describe_worker(struct rpcdp_worker *worker, json_t *workers)
{
	struct smc_home *home = home_find(worker);
	json_t *sockets, *groups, *fallbacks;
	const struct smc_group *group;
	struct rpcdp_smc *socket;
	json_int_t count = 0;

	if (home == NULL)
		return;
	sockets = json_array();
	groups = json_array();
	fallbacks = json_object();
	TAILQ_FOREACH(socket, &home->sockets, in_home)
		if (count++ < LISTED_PER_WORKER)
			json_array_append_new(sockets, describe_socket(socket));
	LIST_FOREACH(group, &home->groups, in_home)
		json_array_append_new(groups, describe_group(group));
	for (enum smc_reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
		if (home->fallbacks[reason] > 0)
			json_object_set_new(fallbacks, reason_name(reason),
					    json_integer((json_int_t)home->fallbacks[reason]));
	json_array_append_new(workers, json_pack("{si sI so so so}", "worker", worker->index,
						 "socket_count", count, "sockets", sockets,
						 "link_groups", groups, "fallbacks", fallbacks));
}

json_t *telemetry_smc(struct rpcdp *rpcdp)
{
	json_t *report = telemetry_ask_workers(rpcdp, "workers", describe_worker);

	json_object_set_new(report, "limit_handshakes",
			    json_boolean(atomic_load(&rpcdp->limits_handshakes)));
	return report;
}
