/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_INSPECT_H
#define RPCDP_CORE_INSPECT_H

/* What telemetry can see of connections, from any thread and without their workers' help. */

#include "core/context.h"

/* Workers publish these about once a second while a connection is in use. */
#define CONN_GAUGES(X)                                                                             \
	X(inline_send)                                                                             \
	X(inline_receive)                                                                          \
	X(credits_granted)                                                                         \
	X(credits_received)                                                                        \
	X(calls_in_flight)                                                                         \
	X(calls_queued)                                                                            \
	X(requests_held)                                                                           \
	X(messages_received)                                                                       \
	X(reconnects)

/* The call or request that has been outstanding longest; `since` is 0 if there is none. */
struct oldest_call {
	uint64_t since;
	/* A request that we have yet to answer, not a call that we made. */
	bool incoming;
	uint32_t xid, program, procedure;
};

struct conn_report {
#define CONN_GAUGE_FIELD(name) uint64_t name;
	CONN_GAUGES(CONN_GAUGE_FIELD)
#undef CONN_GAUGE_FIELD
	struct oldest_call oldest;
};

struct conn_snapshot {
	uint64_t id;
	unsigned int worker;
	bool dialled;
	/* "connecting", "open" or "closing". */
	const char *state;
	uint64_t created;
	char address[ADDRESS_TEXT_MAX];
	char peer[QP_PEER_NAME_MAX];
	struct conn_report report;
};

/* Visits every connection, with no lock held during a visit. */
void inspect_conns(struct rpcdp *rpcdp,
		   void (*visit)(const struct conn_snapshot *conn, void *context), void *context);

/* Copies the connections that lately ended badly, newest first, and returns their number. */
unsigned int inspect_closes(struct rpcdp *rpcdp, struct recent_close closes[RECENT_CLOSES]);

/* Visits each listener. Control thread only. */
void inspect_listeners(struct rpcdp *rpcdp,
		       void (*visit)(const char *url, const struct settings *settings,
				     void *context),
		       void *context);

#endif
