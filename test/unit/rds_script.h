/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_RDS_SCRIPT_H
#define RPCDP_UNIT_RDS_SCRIPT_H

/*
 * A peer that a test drives header by header: a raw queue pair, or on tcp a plain socket. Like
 * Linux it has fragments of 4,096 bytes, and it does nothing by itself.
 */

#include "unit/raw.h"
#include "unit/rds_rig.h"

#define SCRIPT_PORT 5000

struct script {
	struct rig *rig;
	enum host host;
	/* A socket of the node that it talks to. */
	struct rpcdp_rds *socket;
	/* On tcp it starts as false, as for Linux. */
	bool sums;
	/* What the headers that it has taken carried. */
	unsigned int credits;

	/* NULL on tcp. Its `setup` has the greeting, until script_dial(). */
	struct raw *raw;

	int fd;
	bool ended;
	struct script_bytes {
		uint8_t *bytes;
		size_t start, end;
	} in, out;
	struct timer pump;
};

struct script_message {
	struct rds_header header;
	const uint8_t *data;
};

/* It grants @credits. */
struct script *script_create(struct rig *rig, enum host host, struct rpcdp_rds *socket,
			     uint32_t credits);
void script_dial(struct script *script);
/* Creates and dials, and waits until the node's first map has come. */
struct script *script_connect(struct rig *rig, enum host host, struct rpcdp_rds *socket);
void script_close(struct script *script);

/* On tcp alone. Returns a descriptor that listens where a node at @host would. */
int script_listen(enum host host, const struct rpcdp_rds *socket);
void script_accept(struct script *script, int listener);
/* Writes what has been sent without waiting for the rig's next turn. */
void script_push(struct script *script);

/* One Send, or the next bytes of the stream. */
void script_send_bytes(struct script *script, const void *bytes, uint32_t length);
void script_send_fragment(struct script *script, struct rds_header header, const void *bytes,
			  uint32_t length);
void script_send(struct script *script, struct rds_header header, const void *bytes);
/* From SCRIPT_PORT to the socket. */
struct rds_header script_header(const struct script *script, uint64_t sequence, uint32_t length,
				uint8_t flags);
/* Such a datagram, of noise whose seed is its sequence number. */
void script_say(struct script *script, uint64_t sequence, uint32_t length, uint8_t flags);
void script_send_map(struct script *script, const struct port_map *map);

/* The next whole datagram, map or lone header. False if it has not come yet. */
bool script_poll(struct script *script, struct script_message *message);
struct script_message script_next(struct script *script);
/* Passes over all that is not for @port, which is not 0. */
struct script_message script_next_for(struct script *script, uint16_t port);
/* Whether the node has ended the link. */
bool script_has_ended(struct script *script);

#endif
