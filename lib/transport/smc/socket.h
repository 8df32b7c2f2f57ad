/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_SOCKET_H
#define RPCDP_SMC_SOCKET_H

/* The insides of a stream socket. All of it is its worker's. */

#include <rpcdp/smc.h>

#include "cong/flow.h"
#include "core/beacon.h"
#include "core/crossing.h"
#include "core/errand.h"
#include "transport/smc/home.h"
#include "transport/smc/place.h"

/* Corked or not, this much does not wait. */
#define CORK_BYTES_MAX (64 * KIB)

/* How a connection's reports travel: on a link, or through shared memory. */
struct smc_path {
	/* Tells the peer what it should hear. */
	void (*push)(struct rpcdp_smc *socket);
	/* Whether a closed socket has nothing more to tell or to wait for. */
	bool (*is_settled)(const struct rpcdp_smc *socket);
	void (*release)(struct rpcdp_smc *socket);
};

/* The step of connecting that a socket waits in. */
enum smc_step {
	STEP_TCP,
	/* For the answer of a listener on this host. */
	STEP_VERDICT,
	STEP_PROPOSAL,
	/* A server's: for a link group that another connection is setting up. */
	STEP_GROUP,
	/* For the peer to confirm our buffer's key. */
	STEP_KEY,
	STEP_ACCEPT,
	/* A client's: for its end of the first link. */
	STEP_JOIN,
	STEP_CONFIRM,
	STEP_LINK,
	/* It has connected or failed, or is a listener. */
	STEP_DONE,
};

struct rpcdp_smc {
	struct rpcdp_worker *worker;
	enum rpcdp_smc_mode mode;
	/* The rings. On RDMA `out` is a mirror of the peer's, from which it is written. */
	uint8_t *in, *out;
	struct flow flow;
	const struct smc_path *path;
	union {
		struct smc_local *local;
		struct smc_buffer *buffer;
		struct smc_staging *staging;
	};
	bool corked, no_delay, reading_shut;
	/* The program has let go of it; has been told so; and nothing more is waited for. */
	bool closed, farewell_said, abandoned;
	/* On TCP: reading still ends in order, but poll says so. */
	bool was_reset_after_end;
	uint8_t urgent_byte;
	struct crossing crossing;
	struct rpcdp_smc_events events;
	struct errands errands;
	struct beacon beacon;
	int beacon_events;
	struct job push_job;
	struct timer stir, cork_timer;
	uint64_t last_stir;
	/* For the handshake, for a deferred accept, or for the end of a close. */
	struct timer deadline;
	struct rpcdp_error error;

	struct smc_home *home;
	struct smc_place *place;
	struct watch tcp;
	struct sockaddr_storage local_name, remote_name;
	uint64_t id, receive_buffer, send_buffer;
	enum smc_reason reason;
	uint32_t peer_diagnosis;

	enum smc_step step;
	bool dialled;
	struct smc_handshake *handshake;
	struct smc_listener *listener;
	/* The listener whose backlog it is in. */
	struct rpcdp_smc *parent;
	bool is_acceptable;
	TAILQ_ENTRY(rpcdp_smc) in_home, in_backlog;
};

ERRANDS_FOR(smc, rpcdp_smc)

static inline const struct settings *socket_settings(const struct rpcdp_smc *socket)
{
	return &socket->place->endpoint.settings;
}

static inline void socket_start_timer(struct rpcdp_smc *socket, struct timer *timer, uint64_t delay)
{
	struct loop *loop = &socket->worker->loop;

	timer_start(&loop->timers, timer, time_after(loop_time(loop), delay));
}

static inline void socket_stop_timer(struct rpcdp_smc *socket, struct timer *timer)
{
	timer_stop(&socket->worker->loop.timers, timer);
}

/* socket.c */

/* It holds @place, and has no TCP socket yet. NULL on failure. */
struct rpcdp_smc *socket_create(struct rpcdp_worker *worker, struct smc_place *place,
				bool is_listener, struct rpcdp_error *error);
/* Watches @fd, which it then owns even on failure. */
int socket_take_tcp(struct rpcdp_smc *socket, int fd,
		    void (*ready)(struct watch *watch, uint32_t events));
void socket_drop_tcp(struct rpcdp_smc *socket);
/* Something has changed. The first tells the program now, so it is not for a function of the API.
 */
void socket_wake(struct rpcdp_smc *socket);
void smc_socket_stir(struct rpcdp_smc *socket);
/* The first cause stands. Off TCP, the peer hears a reset. */
void socket_fail(struct rpcdp_smc *socket, int code, const char *cause);
void smc_socket_close(struct rpcdp_smc *socket, bool resets);
/* What rpcdp_smc_poll() would say if asked for everything. */
int socket_events(struct rpcdp_smc *socket);

static inline void socket_update_beacon(struct rpcdp_smc *socket)
{
	if (unlikely(socket->beacon.is_open))
		beacon_set(&socket->beacon, socket_events(socket) & socket->beacon_events);
}

/* rings.c: a connection that is not on TCP. */

void rings_init(struct rpcdp_smc *socket);
/* False, having failed the socket, if it makes no sense. */
bool rings_take_report(struct rpcdp_smc *socket, const struct flow_report *report);
/* Has the path tell the peer: at the end of the turn, or now if there is none. */
void rings_push_soon(struct rpcdp_smc *socket);
void rings_uncork(struct rpcdp_smc *socket);
void rings_close(struct rpcdp_smc *socket, bool resets);
int rings_events(const struct rpcdp_smc *socket);

/* Bytes of the caller's, and how many of them have been dealt with. */
struct transfer {
	const struct iovec *pieces;
	unsigned int count;
	size_t length, done;
	int flags;
};

/*
 * These, and the same for TCP, do what can be done now. They return how many bytes they added to
 * `done`, 0 at the end of the data, or a negative errno.
 */
int rings_send(struct rpcdp_smc *socket, struct transfer *transfer);
int rings_receive(struct rpcdp_smc *socket, struct transfer *transfer);
int rings_receive_urgent(struct rpcdp_smc *socket, struct transfer *transfer);
int rings_borrow(struct rpcdp_smc *socket, const void **data, size_t most);
int rings_release(struct rpcdp_smc *socket, size_t length, bool rewinds);

/* plain.c: a connection on TCP. */

void plain_start(struct rpcdp_smc *socket);
int plain_send(struct rpcdp_smc *socket, struct transfer *transfer);
int plain_receive(struct rpcdp_smc *socket, struct transfer *transfer);
int plain_borrow(struct rpcdp_smc *socket, const void **data, size_t most);
int plain_release(struct rpcdp_smc *socket, size_t length, bool rewinds);
int plain_events(const struct rpcdp_smc *socket);
void plain_apply_options(struct rpcdp_smc *socket);
void plain_describe(const struct rpcdp_smc *socket, struct rpcdp_smc_info *info);
void plain_close(struct rpcdp_smc *socket, bool resets);

/* listen.c */

struct rpcdp_smc *listen_at_place(struct rpcdp_worker *worker, struct smc_place *place,
				  unsigned int backlog, const struct rpcdp_smc_events *events,
				  struct rpcdp_error *error);
/* Takes no more connections, and resets those that were not accepted. */
void listener_stop(struct rpcdp_smc *socket);
void listener_free(struct rpcdp_smc *socket);
bool listener_has_connection(const struct rpcdp_smc *listener);
void listener_defer_accept(struct rpcdp_smc *listener, uint64_t patience);
const char *listener_url(const struct rpcdp_smc *listener);
/* Something has happened to @socket, which is in a backlog; or it is closing. */
void backlog_note_change(struct rpcdp_smc *socket);
void backlog_leave(struct rpcdp_smc *socket);

/* connect.c. On the worker; @from may be NULL. */
struct rpcdp_smc *connect_to_place(struct rpcdp_worker *worker, struct smc_place *place,
				   const struct addrinfo *from,
				   const struct rpcdp_smc_events *events,
				   struct rpcdp_error *error);

/* status.c */
void socket_describe(struct rpcdp_smc *socket, struct rpcdp_smc_info *info);

#endif
