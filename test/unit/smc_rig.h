/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_SMC_RIG_H
#define RPCDP_UNIT_SMC_RIG_H

/* Stream sockets in a rig. Both ends share its worker, and so its counters. */

#include "transport/smc/group.h"
#include "unit/rig.h"

#define MOMENT_NS (2 * RPCDP_NS_PER_MS)
#define SMALL "stream_buffer=16KiB"
#define SMALL_SIZE (16 * KIB)

/* The modes that a test runs in. The last needs a card, and then the others do not run. */
enum smc_modes {
	IN_TCP = 1 << RPCDP_SMC_TCP,
	IN_SHM = 1 << RPCDP_SMC_SHM,
	IN_RDMA = 1 << RPCDP_SMC_RDMA,
};

#define DEFINE_SMC_TEST(name, modes)                                                               \
	static void name##_in(struct rig *rig);                                                    \
	static void name(const char *driver)                                                       \
	{                                                                                          \
		smc_rig_run(name##_in, driver);                                                    \
	}                                                                                          \
	RTE_INIT(register_##name)                                                                  \
	{                                                                                          \
		smc_register(__FILE__, #name, name, modes);                                        \
	}                                                                                          \
	static void name##_in(struct rig *rig __rte_unused)

/* Each has a `rig`, whose sockets are closed afterwards. */
#define SMC_TEST(name) DEFINE_SMC_TEST(name, IN_TCP | IN_SHM | IN_RDMA)
#define SMC_RING_TEST(name) DEFINE_SMC_TEST(name, IN_SHM | IN_RDMA)
#define SMC_RDMA_TEST(name) DEFINE_SMC_TEST(name, IN_RDMA)

void smc_register(const char *file, const char *name, test_fn *run, unsigned int modes);
/* It skips the test on a card that has too few addresses. */
void smc_rig_run(void (*test)(struct rig *rig), const char *driver);

/* What the running test's connections should come to, and the driver in its addresses. */
enum rpcdp_smc_mode smc_mode(void);
const char *smc_driver(void);
bool smc_has_rings(void);

/* Lasts until the test has ended. */
const char *smc_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The option that names the card's first @count addresses. */
const char *smc_local(unsigned int count);
/* @options is "", or "a=1&b=2". On a card, one address is named unless they name any. */
const char *smc_url(const char *host, uint16_t port, const char *options);

enum { V1, V2_0, V2_1, DIALECTS };

extern const struct dialect {
	const char *options;
	unsigned int version, release;
} dialects[DIALECTS];

const char *smc_options(const struct dialect *dialect, unsigned int addresses);

static inline struct smc_group *smc_group_of(const struct rpcdp_smc *socket)
{
	return socket->buffer->group;
}

/* Each end has its own. */
unsigned int smc_group_count(struct rig *rig);

struct rpcdp_smc_info smc_info(struct rpcdp_smc *socket);
uint16_t smc_port(struct rpcdp_smc *socket);

struct rpcdp_smc *smc_listen_at(struct rig *rig, const char *url, unsigned int backlog);
struct rpcdp_smc *smc_listen(struct rig *rig, const char *options);
/* These two do not wait. */
struct rpcdp_smc *smc_dial_at(struct rig *rig, const char *url);
struct rpcdp_smc *smc_dial(struct rig *rig, struct rpcdp_smc *listener, const char *options);
/* Returns how connecting has ended. */
int smc_await(struct rig *rig, struct rpcdp_smc *socket);
struct rpcdp_smc *smc_accept(struct rig *rig, struct rpcdp_smc *listener);

struct pair {
	struct rpcdp_smc *listener, *client, *server;
};

/* Each of these checks the mode of both ends. */
struct pair smc_meet(struct rig *rig, struct rpcdp_smc *listener, struct rpcdp_smc *client);
struct pair smc_join(struct rig *rig, struct rpcdp_smc *listener, const char *options);
struct pair smc_pair(struct rig *rig, const char *options);
/* With SMALL rings, if it has any. */
struct pair smc_small_pair(struct rig *rig);
/* Dials all at once. */
struct pair *smc_join_many(struct rig *rig, struct rpcdp_smc *listener, const char *options,
			   unsigned int count);

void smc_set(struct rpcdp_smc *socket, enum rpcdp_smc_option option, uint64_t value);
/* All that hold now, or 0. */
int smc_events_of(struct rpcdp_smc *socket);
/* It must fit at once. */
void smc_say(struct rpcdp_smc *socket, const char *text, int flags);
/* Receives a few bytes, without waiting, and returns the result. */
int smc_try_to_hear(struct rpcdp_smc *socket, int flags);

/* These run the rig until they are done. The first returns a result other than -EAGAIN. */
int smc_next_result(struct rig *rig, struct rpcdp_smc *socket, int flags);
void smc_hear(struct rig *rig, struct rpcdp_smc *socket, const char *text, int flags);
void smc_await_bytes(struct rig *rig, struct rpcdp_smc *socket, size_t count);
void smc_await_event(struct rig *rig, struct rpcdp_smc *socket, int event);

/* The byte at each position of a test's stream is fixed. This gives PATTERN_MAX from there on. */
#define PATTERN_MAX MIB
const uint8_t *pattern(uint64_t position);

/* One direction of a verified load. */
struct load {
	struct rpcdp_smc *from, *to;
	uint64_t sent, received;
};

/* Each moves up to @most bytes, if it can without waiting. */
void load_send(struct load *load, size_t most);
void load_receive(struct load *load, size_t most);
/* Sends @length further bytes, and receives all. */
void load_run(struct rig *rig, struct load *load, uint64_t length);
/* Sends until there is no room, though the rig turns. */
void load_fill(struct rig *rig, struct load *load);

/* A few bytes each way. */
void smc_exchange(struct rig *rig, struct pair pair);

/* Makes the card and the control loop work while a call waits, which polls only the worker. */
void smc_allow_waiting(struct rig *rig);

#endif
