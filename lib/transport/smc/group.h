/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_GROUP_H
#define RPCDP_SMC_GROUP_H

/*
 * SMC-R: a link group is one or two queue pairs to one peer, which its connections share. Each
 * connection has a buffer that the peer writes, under a key for each link. All of it is the
 * worker's.
 */

#include "core/conn.h"
#include "msg/llc.h"
#include "transport/smc/socket.h"

#define CONNECTIONS_MAX 255
/* Linux gives up on a link after five seconds, and must have heard why by then. */
#define LLC_PATIENCE_NS (3 * RPCDP_NS_PER_S)

/* A message on its way, after the Writes that it tells of. */
struct smc_flight {
	struct qp_work writes[2], send;
	struct smc_link *link;
	/* NULL for an LLC message, unless a buffer waits for it to land. */
	struct smc_buffer *buffer;
	size_t size;
	LIST_ENTRY(smc_flight) in_link;
	uint8_t message[];
};

struct smc_link {
	/* NULL while it joins, and once it has closed. */
	struct qp *qp;
	/* From joining until closing. */
	struct conn *conn;
	struct smc_group *group;
	/* Its place in the group; and what both ends call it. */
	uint8_t index, number;
	/* The peer has been told of it; has confirmed it; and has asked for its end. */
	bool is_announced, is_confirmed, is_unwanted;
	bool is_dropped, is_receiving;
	struct smc_port own, peer;
	LIST_HEAD(, smc_flight) flights;
	struct timer last_moment;

	/* The control loop's, until it sends the mail. */
	struct rpcdp_worker *worker;
	struct smc_place *place;
	struct address address;
	struct qp_setup setup;
	struct qp *joined;
	bool is_mailed;
	struct mail mail;
};

enum key_state {
	/* The peer has not been told. */
	KEY_NEW,
	KEY_CONFIRMING,
	KEY_CONFIRMED,
	KEY_REFUSED,
	KEY_DELETING,
	KEY_DELETED,
};

/* One buffer, by each link's index. A handle of 0 is none. */
struct key_set {
	struct smc_key on[LINKS_MAX];
};

struct smc_buffer {
	struct smc_group *group;
	/* NULL if it has lost its link, or has none yet. */
	struct smc_link *link;
	/* NULL once that has let go, and only the peer's consent is waited for. */
	struct rpcdp_smc *socket;
	uint32_t token, peer_token;
	uint16_t sequence, peer_sequence;
	/* How far the peer's ring has been written. */
	uint64_t posted;
	unsigned int flights;

	struct key_set keys, peer_keys;
	uint64_t peer_offset;
	enum key_state key_state;
	bool is_queued, peer_has_withdrawn;
	TAILQ_ENTRY(smc_buffer) in_queue;
	struct buffer *in, *out;
};

struct smc_group {
	enum { GROUP_FORMING, GROUP_READY, GROUP_ENDED } state;
	struct smc_home *home;
	struct smc_place *place;
	bool is_server, is_direct, peer_has_one_port;
	uint8_t version, release, max_connections, max_links;
	uint8_t peer_id[8], peer_gid[16];
	/* The peer's, on TCP; and ours for each link. */
	struct in6_addr peer_address, addresses[LINKS_MAX];
	struct smc_link *links[LINKS_MAX];
	/* By the low byte of their tokens. */
	struct smc_buffer *buffers[CONNECTIONS_MAX];
	unsigned int buffer_count;
	struct timer stir, idle;
	LIST_ENTRY(smc_group) in_home;

	/* The link that is being added, and for version 1 how far its keys have been listed. */
	struct smc_link *adding;
	unsigned int next_listed;
	uint8_t last_number;
	bool wants_link_back;
	struct timer link_deadline;

	/* Our keys are confirmed or deleted one at a time. */
	TAILQ_HEAD(, smc_buffer) key_queue;
	struct smc_buffer *asking;
	struct timer key_deadline;
	struct key_set peer_keys[CONNECTIONS_MAX];
	/* Unless its type is 0, the answer to a DELETE RKEY, which waits for our Writes to land. */
	struct llc owed_answer;
	uint8_t owed_on;
};

#define FOR_EACH_BUFFER(buffer, group)                                                             \
	for (struct smc_buffer **slot = (group)->buffers, *(buffer);                               \
	     slot < (group)->buffers + CONNECTIONS_MAX; slot++)                                    \
		if (((buffer) = *slot) != NULL)

static inline bool link_is_active(const struct smc_link *link)
{
	return link != NULL && link->is_confirmed && !link->is_dropped && link->qp != NULL;
}

static inline void group_start_timer(struct smc_group *group, struct timer *timer, uint64_t delay)
{
	struct loop *loop = &group->home->worker->loop;

	timer_start(&loop->timers, timer, time_after(loop_time(loop), delay));
}

static inline void group_stop_timer(struct smc_group *group, struct timer *timer)
{
	timer_stop(&group->home->worker->loop.timers, timer);
}

/* group.c */

bool limits_are_valid(const struct clc *message);
/* For a first contact, with the peer's Proposal or Accept. Gives @socket its buffer. */
enum smc_reason group_create(struct rpcdp_smc *socket, const struct clc *offer,
			     const uint8_t peer_gid[16]);
/* For a later one: what a server can offer, and what a client has been offered. NULL if none. */
struct smc_group *group_with_room(const struct rpcdp_smc *socket, const struct clc *proposal,
				  const uint8_t peer_gid[16]);
struct smc_link *link_named_by(const struct rpcdp_smc *socket, const struct clc *accept);
bool groups_know_server(const struct smc_home *home, const struct clc *accept);
unsigned int group_link_count(const struct smc_group *group);
/* The one at @index, or else another; NULL if none is active. */
struct smc_link *group_active_link(const struct smc_group *group, unsigned int index);
struct smc_link *group_numbered_link(const struct smc_group *group, uint8_t number);
/* Takes what has arrived on the other links, before a message that must not overtake it. */
void group_catch_up(struct smc_group *group);
/* Has it look, soon, for what there is to do or to free. */
void group_stir(struct smc_group *group);
/* Lets the sockets that are shaking hands see what has changed. */
void group_tell_handshakes(struct smc_group *group);
/* @link has closed, and is about to be freed. */
void group_lose_link(struct smc_group *group, struct smc_link *link);
/* Fails its connections. It is freed later. */
void group_end(struct smc_group *group, int code, const char *cause);

/* link.c */

/* These two wait for the control loop. The first gives NULL on failure, which it logs. */
struct smc_link *link_create(struct smc_group *group, uint8_t index);
int port_look_up(struct rpcdp_smc *socket, struct in6_addr address, struct smc_port *port);
void ports_forget(struct smc_home *home);
/* Ends in links_take_joined() or group_lose_link(). */
void link_join(struct smc_link *link, const struct smc_port *peer);
/* Ends in group_lose_link(), from mail. A patient one first lets its last messages go. */
void link_drop(struct smc_link *link, bool is_patient);

/* link_traffic.c */

/* NULL without memory, which costs the link. */
struct smc_flight *flight_create(struct smc_link *link, struct smc_buffer *buffer, size_t room);
void flight_send(struct smc_flight *flight, uint32_t length);
void link_send(struct smc_link *link, struct llc *message);
void link_receive(struct smc_link *link, const struct qp_event *events, unsigned int count);
void link_abandon_flights(struct smc_link *link);

/* llc_links.c: confirming, adding, testing and deleting links. */

void links_take_joined(struct smc_link *link);
void links_take_message(struct smc_link *link, struct llc *message);
/* @lost has left the group, which still has @other. */
void links_take_loss(struct smc_link *other, const struct smc_link *lost);
void links_test(struct smc_group *group);
void links_say_farewell(struct smc_link *link);

/* llc_keys.c: telling the peer of our keys, and remembering its own. */

void buffer_confirm(struct smc_buffer *buffer);
/* For one that has neither socket nor flights. */
void buffer_retire(struct smc_buffer *buffer);
void keys_go_on(struct smc_group *group);
void keys_take_message(struct smc_link *link, struct llc *message);
/* The set with @key on @link, which is made if need be. NULL if there is no room. */
struct key_set *keys_remember(struct smc_link *link, struct smc_key key);
/* Takes the peer's keys for the link that is being added, from a @message on @link. */
void keys_take_pairs(struct smc_link *link, const struct llc *message);
void keys_lose_link(struct smc_group *group, unsigned int index);

/* buffer.c */

bool buffer_is_usable(const struct clc *message);
enum smc_reason buffer_create(struct rpcdp_smc *socket, struct smc_group *group);
bool buffer_expose(struct smc_buffer *buffer, struct smc_link *link);
/* From the peer's Accept or Confirm. */
enum smc_reason buffer_take_peer(struct smc_buffer *buffer, const struct clc *message);
/* No link may be joining or closing. */
void buffer_free(struct smc_buffer *buffer);

/* remote.c: a connection's reports, as CDC messages. */

extern const struct smc_path remote_path;

void remote_start(struct rpcdp_smc *socket);
void remote_take_message(struct smc_group *group, const struct cdc *message);
void remote_take_landing(struct smc_buffer *buffer);
void remote_fail_over(struct smc_buffer *buffer, struct smc_link *link);

#endif
