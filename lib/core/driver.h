/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_DRIVER_H
#define RPCDP_CORE_DRIVER_H

/* The control path of the driver interface: how queue pairs come to be. */

#include <sys/socket.h>

#include "core/address.h"
#include "core/diagnosis.h"
#include "core/log.h"
#include "core/qp.h"

/* What the control thread lends to drivers. */
struct control {
	struct loop loop;
	struct counters counters;
	struct log *log;
	struct regions *regions;
	/* The RDMA devices that are open, for the drivers that share them. */
	struct cards *cards;
	/* Accepted connections that are still shaking hands, over all listeners. */
	unsigned int handshakes;
};

/* One end of a link that is made from parameters exchanged elsewhere, as SMC's are. */
struct qp_identity {
	uint8_t gid[16];
	uint8_t mac[6];
	/* On InfiniBand; 0 on Ethernet. */
	uint16_t lid;
	/* The largest packet payload, in bytes. */
	uint16_t mtu;
	uint32_t number;
	uint32_t first_sequence;
};

/* A request for queue pairs. It is the driver's until it is cancelled or, for a dial, done. */
struct qp_setup {
	struct control *control;
	/* listen() fills in the port that it bound. */
	struct address *address;
	const struct settings *settings;
	/* For a dial on a network: the address to come from, or NULL for any. */
	const struct sockaddr *source;
	/* For a plain socket. */
	const struct framing *framing;

	/* The largest Send that the peer may make; how many at once at first, and at most. */
	uint32_t receive_size, first_receive_depth, receive_depth;
	/* Reads that each side may have outstanding, before negotiation. */
	unsigned int read_depth;
	/* For drivers without QP_PUSHES_BACK; 7 means for ever. */
	unsigned int not_ready_retries;
	/* The peer may send without credits, so running out of receives must be what stops it. */
	bool peer_ignores_credits;
	/* Sends ask for a solicited event, without which the peer may sleep through them. */
	bool solicits;
	uint16_t private_length;
	uint8_t private_data[56];
	/* Rewrites that for a device whose @capabilities are not all the driver's. May be NULL. */
	void (*adapt)(struct qp_setup *setup, unsigned int capabilities);
	/*
	 * For a driver whose queue pair belongs to one worker before it connects: that worker's
	 * loop, which the driver then notes in `home.loop`. The worker must be polling.
	 */
	struct loop *(*place)(struct qp_setup *setup);

	/*
	 * A listener's say, before the peer is answered: why it is refused, or NULL. It may rewrite
	 * the private data above for this answer. May be NULL.
	 */
	const char *(*refuse)(struct qp_setup *setup, const char *peer, const uint8_t *private_data,
			      size_t length);
	/* A queue pair is ready for a worker: for each peer of a listener, or once for a dial. */
	void (*connected)(struct qp_setup *setup, struct qp *qp);
	/* A dial failed. A listener's failed handshakes are only logged and counted. */
	void (*failed)(struct qp_setup *setup, const struct rpcdp_error *error);

	/* Set by the driver. After cancel() no callback runs, and a listener's address is free. */
	void (*cancel)(struct qp_setup *setup);
	void *driver_state;
};

/* Those with a setup run on the control thread. No callback runs before the function returns. */
struct driver {
	const char *name;
	unsigned int capabilities;
	uint32_t inline_threshold;
	/* Whether an address is a host and port, so that a protocol's default port applies. */
	bool uses_ports;

	/* Whether the driver can make sense of @address; may be NULL. */
	int (*check)(const struct address *address, struct rpcdp_error *error);
	/* Runs before the runtime starts EAL, which loads every plugin that it finds. May be NULL.
	 */
	void (*before_eal)(void);
	/* Whether it can run on this host. May be NULL if it needs nothing. */
	void (*diagnose)(const struct diagnosis *diagnosis);
	int (*listen)(struct qp_setup *setup, struct rpcdp_error *error);
	/* Ends in connected() or failed() within "handshake_timeout", unless it fails at once. */
	int (*dial)(struct qp_setup *setup, struct rpcdp_error *error);

	/*
	 * Connecting without a listener; NULL where the wire has no such thing. Each end calls
	 * prepare() with an address of its own, learns the other's identity elsewhere, and calls
	 * join(), which ends as a dial. Between the two, @qp may only expose() QP_LASTING keys.
	 * They are good once this end has flushed.
	 */
	int (*prepare)(struct qp_setup *setup, struct qp_identity *local, struct qp **qp,
		       struct rpcdp_error *error);
	int (*join)(struct qp_setup *setup, const struct qp_identity *peer,
		    struct rpcdp_error *error);
};

/* The drivers in this build, ending with NULL. */
extern const struct driver *const drivers[];

/* Those that were left out, ending likewise. */
extern const struct missing_driver {
	const char *name, *remedy;
} missing_drivers[];

static inline uint64_t handshake_deadline(const struct qp_setup *setup)
{
	return setup->control->loop.now + setup->settings->handshake_timeout;
}

static inline const char *setup_refusal(struct qp_setup *setup, const char *peer,
					const uint8_t *private_data, size_t length)
{
	return setup->refuse != NULL ? setup->refuse(setup, peer, private_data, length) : NULL;
}

/* Says why @peer could not be reached, and returns the code. */
int dial_explain(const char *peer, int code, struct rpcdp_error *error);

/* Counts and logs it for a listener. */
void handshake_note_failure(const struct qp_setup *setup, const char *peer, const char *cause);

#endif
