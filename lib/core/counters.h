/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_COUNTERS_H
#define RPCDP_CORE_COUNTERS_H

/* Each loop's owner counts in a set of its own, and telemetry adds the sets up. */

#include "core/util.h"

#define COUNTERS(X)                                                                                \
	X(connections_accepted)                                                                    \
	X(connections_dialled)                                                                     \
	X(connections_closed)                                                                      \
	X(connections_failed)                                                                      \
	X(connections_refused)                                                                     \
	X(connections_denied)                                                                      \
	X(handshakes_failed)                                                                       \
	X(reconnects)                                                                              \
	X(messages_received)                                                                       \
	X(doorbells)                                                                               \
	X(calls_sent)                                                                              \
	X(calls_queued)                                                                            \
	X(calls_repeated)                                                                          \
	X(calls_completed)                                                                         \
	X(calls_failed)                                                                            \
	X(calls_timed_out)                                                                         \
	X(requests_received)                                                                       \
	X(requests_deferred)                                                                       \
	X(requests_waited)                                                                         \
	X(requests_rejected)                                                                       \
	X(replies_sent)                                                                            \
	X(transport_errors_sent)                                                                   \
	X(long_calls)                                                                              \
	X(long_replies)                                                                            \
	X(rdma_read_bytes)                                                                         \
	X(rdma_write_bytes)                                                                        \
	X(remote_invalidations)                                                                    \
	X(service_ring_full)                                                                       \
	X(buffer_growths)                                                                          \
	X(buffer_growth_bytes)                                                                     \
	X(buffer_growth_failures)                                                                  \
	X(marshal_failures)                                                                        \
	X(dropped_short)                                                                           \
	X(dropped_malformed)                                                                       \
	X(dropped_unknown_xid)                                                                     \
	X(dropped_late_reply)                                                                      \
	X(dropped_draining)                                                                        \
	X(dropped_reply_after_close)                                                               \
	X(gateway_calls)                                                                           \
	X(gateway_callbacks)                                                                       \
	X(gateway_backend_ns)                                                                      \
	X(gateway_own_ns)                                                                          \
	X(gateway_unparsed_replies)                                                                \
	X(rds_sent)                                                                                \
	X(rds_received)                                                                            \
	X(rds_retransmitted)                                                                       \
	X(rds_cancelled)                                                                           \
	X(rds_refused)                                                                             \
	X(rds_acks_sent)                                                                           \
	X(rds_pings_answered)                                                                      \
	X(rds_maps_sent)                                                                           \
	X(rds_maps_received)                                                                       \
	X(rds_sends_congested)                                                                     \
	X(rds_sends_queue_full)                                                                    \
	X(rds_links_made)                                                                          \
	X(rds_links_paused)                                                                        \
	X(rds_peer_restarts)                                                                       \
	X(rds_rdma_failed)                                                                         \
	X(rds_dropped_old_sequence)                                                                \
	X(rds_dropped_no_socket)                                                                   \
	X(rds_dropped_closed_socket)                                                               \
	X(rds_dropped_undeliverable)                                                               \
	X(rds_dropped_ping)                                                                        \
	X(rds_dropped_no_memory)                                                                   \
	X(rds_dropped_bad_checksum)                                                                \
	X(rds_dropped_bad_header)                                                                  \
	X(rds_dropped_bad_fragment)                                                                \
	X(rds_dropped_bad_map)                                                                     \
	X(rds_dropped_bad_extension)                                                               \
	X(smc_on_tcp)                                                                              \
	X(smc_on_shm)                                                                              \
	X(smc_on_rdma)                                                                             \
	X(smc_closed)                                                                              \
	X(smc_failed)                                                                              \
	X(smc_bytes_sent)                                                                          \
	X(smc_bytes_received)                                                                      \
	X(smc_links_made)                                                                          \
	X(smc_links_lost)                                                                          \
	X(smc_failovers)                                                                           \
	X(smc_bad_cursors)                                                                         \
	X(smc_bad_messages)

struct counters {
#define COUNTER_FIELD(name) gauge_t name;
	COUNTERS(COUNTER_FIELD)
#undef COUNTER_FIELD
};

#endif
