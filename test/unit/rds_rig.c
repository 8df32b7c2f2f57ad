/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/rds_rig.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "unit/card.h"

#define URL_MAX 256
#define NOISE_SEEDS 65521

static const char *carrier;
static char hosts[HOSTS][INET_ADDRSTRLEN];

static void choose_hosts(struct rig *rig)
{
	/* Below the addresses that the library makes up. */
	uint32_t first = 0x7f010001 + 4 * arc4random_uniform(0x1f0000);
	struct address card;

	if (test_card_url() != NULL) {
		CHECK_EQUAL(address_parse(test_card_url(), &card, NULL), 0);
		first = ntohl(inet_addr(card.host));
		rig->rpcdp->settings.carrier = 21000 + arc4random_uniform(10000);
	}
	for (uint32_t i = 0; i < HOSTS; i++)
		if (strcmp(carrier, "shm") == 0)
			snprintf(hosts[i], sizeof(hosts[i]), "unit-%08x", first + i);
		else
			inet_ntop(AF_INET, &(uint32_t){htonl(first + i)}, hosts[i],
				  sizeof(hosts[i]));
}

/* Without waiting for what a test has left undelivered. */
static bool end_nodes(struct rig *rig)
{
	struct resident *resident;

	LIST_FOREACH(resident, &rig->worker->residents, in_worker) {
		resident->end(resident);
		node_of(resident)->linger_deadline = 0;
	}
	return LIST_EMPTY(&rig->worker->residents);
}

void rds_rig_run(void (*test)(struct rig *rig, const char *driver), const char *driver)
{
	struct rig *rig;

	if (test_card_url() != NULL && test_card_address_count() < HOSTS) {
		test_skip("RDS needs three addresses in a row: set RPCDP_TEST_CARD_ADDRESSES=3");
		return;
	}
	carrier = driver != NULL ? driver : "tcp";
	rig = rig_create(carrier, NULL);
	choose_hosts(rig);
	test(rig, carrier);
	RIG_RUN_UNTIL(rig, end_nodes(rig));
	rig_destroy(rig);
}

const char *rds_host(enum host host)
{
	return hosts[host];
}

const char *rds_url(enum host host, uint16_t port, const char *options)
{
	char *url = test_alloc(URL_MAX);

	snprintf(url, URL_MAX, "rds+%s://%s:%u%s", carrier, hosts[host], port, options);
	return url;
}

struct rpcdp_rds_address rds_address(enum host host, uint16_t port)
{
	struct rpcdp_rds_address address;

	CHECK_EQUAL(rpcdp_rds_address_parse(rds_url(host, 0, ""), &address, NULL), 0);
	address.port = port;
	return address;
}

static void on_writable(struct rpcdp_rds *socket __rte_unused, void *watcher)
{
	((struct watcher *)watcher)->writable++;
}

static void on_unreachable(struct rpcdp_rds *socket __rte_unused,
			   const struct rpcdp_rds_address *peer, const struct rpcdp_error *cause,
			   void *context)
{
	struct watcher *watcher = context;

	watcher->unreachable++;
	watcher->missing = *peer;
	watcher->cause = *cause;
}

static void on_closed(void *watcher)
{
	((struct watcher *)watcher)->closed++;
}

struct watcher *watcher_create(void)
{
	struct watcher *watcher = test_alloc(sizeof(*watcher));

	watcher->events = (struct rpcdp_rds_events){.writable = on_writable,
						    .unreachable = on_unreachable,
						    .closed = on_closed,
						    .context = watcher};
	return watcher;
}

struct rpcdp_rds *rds_bind_with(struct rig *rig, enum host host, uint16_t port, const char *options,
				const struct rpcdp_rds_events *events)
{
	struct rpcdp_error error;
	struct rpcdp_rds *socket =
		rpcdp_rds_bind(rig->worker, rds_url(host, port, options), events, &error);

	if (socket == NULL)
		test_fail(__FILE__, __LINE__, "%s", error.message);
	return socket;
}

struct rpcdp_rds *rds_bind(struct rig *rig, enum host host, uint16_t port)
{
	return rds_bind_with(rig, host, port, "", NULL);
}

static void close_socket(void *socket)
{
	rpcdp_rds_close(socket);
}

void rds_close_soon(struct rig *rig, struct rpcdp_rds *socket)
{
	CHECK_EQUAL(rpcdp_worker_post(rig->worker, close_socket, socket), 0);
}

const uint8_t *noise(uint64_t seed)
{
	static uint64_t words[(NOISE_MAX + NOISE_SEEDS) / sizeof(uint64_t) + 1];

	for (size_t i = 0; words[RTE_DIM(words) - 1] == 0; i++)
		words[i] = (i + 1) * (i + 1) * UINT64_C(0x9e3779b97f4a7c15) + i;
	return (const uint8_t *)words + seed % NOISE_SEEDS;
}

int rds_try(struct rpcdp_rds *from, const struct rpcdp_rds *to, size_t length, uint64_t seed)
{
	return rpcdp_rds_send(from, rpcdp_rds_local(to), noise(seed), length, 0);
}

void rds_put(struct rig *rig, struct rpcdp_rds *from, const struct rpcdp_rds *to, size_t length,
	     uint64_t seed)
{
	int result;

	RIG_RUN_UNTIL(rig, !errand_would_wait(result = rds_try(from, to, length, seed)));
	CHECK_EQUAL(result, 0);
}

struct rpcdp_rds_message rds_expect(struct rig *rig, struct rpcdp_rds *socket, size_t length,
				    uint64_t seed)
{
	static uint8_t bytes[NOISE_MAX];
	struct rpcdp_rds_message about;
	int result;

	RIG_RUN_UNTIL(rig, (result = rpcdp_rds_receive(socket, bytes, sizeof(bytes), &about, 0)) !=
				   -EAGAIN);
	CHECK_EQUAL(result, length);
	CHECK_EQUAL(about.length, length);
	CHECK(memcmp(bytes, noise(seed), length) == 0);
	return about;
}

void rds_flush(struct rig *rig, struct rpcdp_rds *socket)
{
	RIG_RUN_UNTIL(rig, rpcdp_rds_flush(socket, 0) == 0);
}

void rds_exchange(struct rig *rig, struct rpcdp_rds *one, struct rpcdp_rds *other)
{
	rds_put(rig, one, other, 11, 1111);
	rds_expect(rig, other, 11, 1111);
	rds_put(rig, other, one, 12, 1212);
	rds_expect(rig, one, 12, 1212);
}

uint64_t rds_expect_notice(struct rig *rig, struct rpcdp_rds *socket, enum rpcdp_rds_notice notice)
{
	struct rpcdp_rds_notification taken;

	RIG_RUN_UNTIL(rig, rpcdp_rds_notifications(socket, &taken, 1, NULL) == 1);
	CHECK_EQUAL(taken.notice, notice);
	return taken.value;
}

bool rds_is_empty(struct rpcdp_rds *socket)
{
	return rpcdp_rds_peek(socket, NULL, 0, NULL, 0) == -EAGAIN;
}

bool rds_same_address(const struct rpcdp_rds_address *one, const struct rpcdp_rds_address *other)
{
	return one->port == other->port && memcmp(one->node, other->node, sizeof(one->node)) == 0;
}

struct rds_peer *rds_peer(const struct rpcdp_rds *socket, enum host host)
{
	struct rpcdp_rds_address address = rds_address(host, 0);
	struct rds_peer *peer = peer_find(socket->node, address.node);

	CHECK(peer != NULL);
	return peer;
}

void rds_cut(struct rig *rig, const struct rpcdp_rds *socket, enum host host)
{
	struct rds_peer *peer = rds_peer(socket, host);

	RIG_RUN_UNTIL(rig, peer->link != NULL);
	conn_break(&peer->link->conn, -ECONNRESET, "the test has cut it");
	rig_turn(rig);
}
