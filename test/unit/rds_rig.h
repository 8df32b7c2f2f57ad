/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_RDS_RIG_H
#define RPCDP_UNIT_RDS_RIG_H

/* RDS nodes in a rig. They share its worker, and so its counters. */

#include "transport/rds/link.h"
#include "transport/rds/socket.h"
#include "unit/rig.h"

/* In the order of their addresses. */
enum host { LOW, MIDDLE, HIGH, HOSTS };

#define NOISE_MAX MIB

#define DEFINE_RDS_TEST(name, drivers)                                                             \
	static void name##_in(struct rig *rig, const char *driver);                                \
	DEFINE_TEST(name, drivers)                                                                 \
	{                                                                                          \
		rds_rig_run(name##_in, driver);                                                    \
	}                                                                                          \
	static void name##_in(struct rig *rig __rte_unused, const char *driver __rte_unused)

/* Each has a `rig`, whose sockets are closed afterwards. */
#define RDS_TEST(name) DEFINE_RDS_TEST(name, ON_ALL_DRIVERS)
#define RDS_RDMA_TEST(name) DEFINE_RDS_TEST(name, ON_RDMA_DRIVERS)
#define RDS_SOFT_TEST(name) DEFINE_RDS_TEST(name, ON_SOFT_DRIVERS)
#define RDS_TCP_TEST(name) DEFINE_RDS_TEST(name, ON_NO_DRIVER)

/* With no @driver, on tcp. It skips the test on a card that has too few addresses. */
void rds_rig_run(void (*test)(struct rig *rig, const char *driver), const char *driver);

/* Its address or name, which no other run is likely to use. */
const char *rds_host(enum host host);
/* @options is "" or a query. */
const char *rds_url(enum host host, uint16_t port, const char *options);
struct rpcdp_rds_address rds_address(enum host host, uint16_t port);

/* Counts a socket's events. */
struct watcher {
	struct rpcdp_rds_events events;
	unsigned int writable, unreachable, closed;
	struct rpcdp_rds_address missing;
	struct rpcdp_error cause;
};

struct watcher *watcher_create(void);

/* @events may be NULL. */
struct rpcdp_rds *rds_bind_with(struct rig *rig, enum host host, uint16_t port, const char *options,
				const struct rpcdp_rds_events *events);
struct rpcdp_rds *rds_bind(struct rig *rig, enum host host, uint16_t port);

/* From a callback, where closing does not wait. */
void rds_close_soon(struct rig *rig, struct rpcdp_rds *socket);

/* NOISE_MAX bytes that differ with @seed. */
const uint8_t *noise(uint64_t seed);

/* Sends noise if it can at once. */
int rds_try(struct rpcdp_rds *from, const struct rpcdp_rds *to, size_t length, uint64_t seed);
/* These run the rig until they are done. */
void rds_put(struct rig *rig, struct rpcdp_rds *from, const struct rpcdp_rds *to, size_t length,
	     uint64_t seed);
struct rpcdp_rds_message rds_expect(struct rig *rig, struct rpcdp_rds *socket, size_t length,
				    uint64_t seed);
void rds_flush(struct rig *rig, struct rpcdp_rds *socket);
/* A datagram each way. Afterwards each end has what the other sent before, maps included. */
void rds_exchange(struct rig *rig, struct rpcdp_rds *one, struct rpcdp_rds *other);
uint64_t rds_expect_notice(struct rig *rig, struct rpcdp_rds *socket, enum rpcdp_rds_notice notice);

bool rds_is_empty(struct rpcdp_rds *socket);
bool rds_same_address(const struct rpcdp_rds_address *one, const struct rpcdp_rds_address *other);

/* What the node of @socket knows of @host. */
struct rds_peer *rds_peer(const struct rpcdp_rds *socket, enum host host);
/* Breaks their link from this end, without warning. */
void rds_cut(struct rig *rig, const struct rpcdp_rds *socket, enum host host);

#endif
