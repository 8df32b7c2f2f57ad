/* SPDX-License-Identifier: BSD-3-Clause */
#include "unit/smc_rig.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>

#include "unit/card.h"

#define TEXT_MAX 256
#define CARD_ADDRESSES 3
/* A prime, so that no ring's size is a multiple of it. */
#define PATTERN_PERIOD 1048573
#define QUIET_TURNS 100

const struct dialect dialects[DIALECTS] = {
	{"assume_smc=off", 1, 0}, {"ueid=UNIT&smc_release=0", 2, 0}, {"ueid=UNIT", 2, 1}};

static char heard[64];
static const char *driver_name;
static enum rpcdp_smc_mode mode;
static struct address card;
static struct bystander {
	struct poller poller;
	struct rig *rig;
} bystander;

void smc_register(const char *file, const char *name, test_fn *run, unsigned int modes)
{
	bool has_card = test_card_url() != NULL;

	if (has_card && (modes & IN_RDMA))
		test_register(file, name, run, ON_CARDS);
	if (!has_card && (modes & IN_SHM))
		test_add(file, name, run, "shm");
	if (!has_card && (modes & IN_TCP))
		test_add(file, name, run, "tcp");
}

static void close_all(struct rig *rig)
{
	struct smc_home *home = home_find(rig->worker);
	struct rpcdp_smc *socket;

	if (home != NULL)
		TAILQ_FOREACH(socket, &home->sockets, in_home)
			rpcdp_smc_abort(socket);
}

void smc_rig_run(void (*test)(struct rig *rig), const char *driver)
{
	struct rig *rig;

	driver_name = driver;
	mode = strcmp(driver, "tcp") == 0 ? RPCDP_SMC_TCP : RPCDP_SMC_SHM;
	if (test_card_url() != NULL) {
		if (test_card_address_count() < CARD_ADDRESSES) {
			test_skip("SMC needs three addresses in a row: set "
				  "RPCDP_TEST_CARD_ADDRESSES=3");
			return;
		}
		CHECK_EQUAL(address_parse(test_card_url(), &card, NULL), 0);
		mode = RPCDP_SMC_RDMA;
	}
	rig = rig_create(driver, NULL);
	bystander = (struct bystander){0};
	test(rig);
	loop_forget(&rig->worker->loop, &bystander.poller);
	close_all(rig);
	rig_destroy(rig);
}

enum rpcdp_smc_mode smc_mode(void)
{
	return mode;
}

const char *smc_driver(void)
{
	return driver_name;
}

const char *smc_text(const char *format, ...)
{
	char *text = test_alloc(TEXT_MAX);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, TEXT_MAX, format, arguments);
	va_end(arguments);
	return text;
}

const char *smc_local(unsigned int count)
{
	struct in_addr next = {htonl(ntohl(inet_addr(card.host)) + 1)};
	char second[INET_ADDRSTRLEN];

	inet_ntop(AF_INET, &next, second, sizeof(second));
	return count == 1 ? smc_text("local=%s", card.host)
			  : smc_text("local=%s,%s", card.host, second);
}

const char *smc_url(const char *host, uint16_t port, const char *options)
{
	if (mode == RPCDP_SMC_RDMA && strstr(options, "local=") == NULL)
		options = smc_text("%s%s%s", smc_local(1), *options != '\0' ? "&" : "", options);
	return smc_text("%s%s://%s:%u%s%s", mode == RPCDP_SMC_TCP ? "" : "smc+", driver_name, host,
			port, *options != '\0' ? "?" : "", options);
}

struct rpcdp_smc_info smc_info(struct rpcdp_smc *socket)
{
	struct rpcdp_smc_info info;

	CHECK_EQUAL(rpcdp_smc_info(socket, &info), 0);
	return info;
}

uint16_t smc_port(struct rpcdp_smc *socket)
{
	struct rpcdp_smc_info info = smc_info(socket);

	return name_of((struct sockaddr *)&info.local).port;
}

struct rpcdp_smc *smc_listen_at(struct rig *rig, const char *url, unsigned int backlog)
{
	struct rpcdp_error error;
	struct rpcdp_smc *listener = rpcdp_smc_listen(rig->worker, url, backlog, NULL, &error);

	if (listener == NULL)
		test_fail(__FILE__, __LINE__, "%s", error.message);
	return listener;
}

struct rpcdp_smc *smc_listen(struct rig *rig, const char *options)
{
	return smc_listen_at(rig, smc_url("127.0.0.1", 0, options), 128);
}

struct rpcdp_smc *smc_dial_at(struct rig *rig, const char *url)
{
	struct rpcdp_error error;
	struct rpcdp_smc *socket = rpcdp_smc_connect(rig->worker, url, NULL, NULL, &error);

	if (socket == NULL)
		test_fail(__FILE__, __LINE__, "%s", error.message);
	return socket;
}

struct rpcdp_smc *smc_dial(struct rig *rig, struct rpcdp_smc *listener, const char *options)
{
	return smc_dial_at(rig, smc_url("127.0.0.1", smc_port(listener), options));
}

int smc_await(struct rig *rig, struct rpcdp_smc *socket)
{
	int result;

	RIG_RUN_UNTIL(rig, (result = rpcdp_smc_connected(socket, NULL, 0)) != -EAGAIN);
	return result;
}

struct rpcdp_smc *smc_accept(struct rig *rig, struct rpcdp_smc *listener)
{
	struct rpcdp_smc *socket;

	RIG_RUN_UNTIL(rig, rpcdp_smc_accept(listener, NULL, &socket, 0) == 0);
	return socket;
}

static void check_mode(struct rpcdp_smc *socket)
{
	struct rpcdp_smc_info info = smc_info(socket);

	if (info.mode != mode)
		test_fail(__FILE__, __LINE__, "the mode is %s: %s, diagnosis %#010x",
			  rpcdp_smc_mode_name(info.mode),
			  info.fallback_reason != NULL ? info.fallback_reason : "no reason",
			  info.peer_diagnosis);
}

struct pair smc_meet(struct rig *rig, struct rpcdp_smc *listener, struct rpcdp_smc *client)
{
	struct pair pair = {listener, client, NULL};

	CHECK_EQUAL(smc_await(rig, client), 0);
	check_mode(client);
	pair.server = smc_accept(rig, listener);
	check_mode(pair.server);
	return pair;
}

struct pair smc_join(struct rig *rig, struct rpcdp_smc *listener, const char *options)
{
	return smc_meet(rig, listener, smc_dial(rig, listener, options));
}

struct pair smc_pair(struct rig *rig, const char *options)
{
	return smc_join(rig, smc_listen(rig, options), options);
}

const char *smc_options(const struct dialect *dialect, unsigned int addresses)
{
	return smc_text("%s&%s", dialect->options, smc_local(addresses));
}

/* False while the client does not know its own port. */
static bool pair_off(struct pair *pairs, unsigned int count, struct rpcdp_smc *server)
{
	uint16_t port = name_of((struct sockaddr *)&server->remote_name).port;

	for (struct pair *pair = pairs; pair < pairs + count; pair++) {
		if (pair->server == NULL && smc_port(pair->client) == port) {
			pair->server = server;
			return true;
		}
	}
	return false;
}

struct pair *smc_join_many(struct rig *rig, struct rpcdp_smc *listener, const char *options,
			   unsigned int count)
{
	struct pair *pairs = test_alloc(count * sizeof(*pairs));

	for (unsigned int i = 0; i < count; i++)
		pairs[i] = (struct pair){listener, smc_dial(rig, listener, options), NULL};
	for (unsigned int accepted = 0; accepted < count; accepted++) {
		struct rpcdp_smc *server = smc_accept(rig, listener);

		CHECK_EQUAL(smc_info(server).mode, smc_mode());
		RIG_RUN_UNTIL(rig, pair_off(pairs, count, server));
	}
	for (unsigned int i = 0; i < count; i++) {
		CHECK_EQUAL(smc_await(rig, pairs[i].client), 0);
		/* So many ports in TIME-WAIT would be missed by other tests. */
		setsockopt(pairs[i].client->tcp.fd, SOL_SOCKET, SO_LINGER,
			   &(struct linger){.l_onoff = 1}, sizeof(struct linger));
	}
	return pairs;
}

unsigned int smc_group_count(struct rig *rig)
{
	const struct smc_group *group;
	unsigned int count = 0;

	LIST_FOREACH(group, &home_find(rig->worker)->groups, in_home)
		count++;
	return count;
}

bool smc_has_rings(void)
{
	return smc_mode() != RPCDP_SMC_TCP;
}

/* The kernel's TCP would crawl with a buffer that is smaller than a loopback segment. */
struct pair smc_small_pair(struct rig *rig)
{
	return smc_pair(rig, smc_has_rings() ? SMALL : "");
}

void smc_say(struct rpcdp_smc *socket, const char *text, int flags)
{
	CHECK_EQUAL(rpcdp_smc_send(socket, text, strlen(text), flags, 0), strlen(text));
}

int smc_try_to_hear(struct rpcdp_smc *socket, int flags)
{
	return rpcdp_smc_receive(socket, heard, sizeof(heard), flags, 0);
}

int smc_next_result(struct rig *rig, struct rpcdp_smc *socket, int flags)
{
	int result;

	RIG_RUN_UNTIL(rig, (result = smc_try_to_hear(socket, flags)) != -EAGAIN);
	return result;
}

void smc_hear(struct rig *rig, struct rpcdp_smc *socket, const char *text, int flags)
{
	CHECK_EQUAL(smc_next_result(rig, socket, flags), strlen(text));
	CHECK(memcmp(heard, text, strlen(text)) == 0);
}

void smc_await_bytes(struct rig *rig, struct rpcdp_smc *socket, size_t count)
{
	RIG_RUN_UNTIL(rig, smc_info(socket).readable == count);
}

int smc_events_of(struct rpcdp_smc *socket)
{
	int events = rpcdp_smc_poll(socket, POLLIN | POLLOUT | POLLPRI | POLLRDHUP, 0);

	return RTE_MAX(events, 0);
}

void smc_await_event(struct rig *rig, struct rpcdp_smc *socket, int event)
{
	RIG_RUN_UNTIL(rig, smc_events_of(socket) & event);
}

void smc_set(struct rpcdp_smc *socket, enum rpcdp_smc_option option, uint64_t value)
{
	CHECK_EQUAL(rpcdp_smc_set(socket, option, value), 0);
}

const uint8_t *pattern(uint64_t position)
{
	static uint8_t bytes[PATTERN_PERIOD + PATTERN_MAX];
	static bool is_made;

	for (uint64_t i = 0; !is_made && i < sizeof(bytes); i++) {
		uint64_t place = i % PATTERN_PERIOD + 1;

		bytes[i] = (uint8_t)(place * place * UINT64_C(0x9e3779b97f4a7c15) >> 56);
	}
	is_made = true;
	return bytes + position % PATTERN_PERIOD;
}

void load_send(struct load *load, size_t most)
{
	int result =
		rpcdp_smc_send(load->from, pattern(load->sent), RTE_MIN(most, PATTERN_MAX), 0, 0);

	if (result < 0)
		CHECK_EQUAL(result, -EAGAIN);
	else
		load->sent += (uint64_t)result;
}

void load_receive(struct load *load, size_t most)
{
	static uint8_t bytes[PATTERN_MAX];
	int result = rpcdp_smc_receive(load->to, bytes, RTE_MIN(most, sizeof(bytes)), 0, 0);

	if (result <= 0) {
		CHECK_EQUAL(result, -EAGAIN);
		return;
	}
	CHECK((uint64_t)result <= load->sent - load->received);
	CHECK(memcmp(bytes, pattern(load->received), (size_t)result) == 0);
	load->received += (uint64_t)result;
}

static bool load_reaches(struct load *load, uint64_t end)
{
	if (load->sent < end)
		load_send(load, end - load->sent);
	if (load->received < load->sent)
		load_receive(load, PATTERN_MAX);
	return load->received == end;
}

void load_run(struct rig *rig, struct load *load, uint64_t length)
{
	uint64_t end = load->sent + length;

	RIG_RUN_UNTIL(rig, load_reaches(load, end));
}

void load_fill(struct rig *rig, struct load *load)
{
	for (unsigned int quiet = 0; quiet < QUIET_TURNS; rig_turn(rig)) {
		uint64_t before = load->sent;

		load_send(load, PATTERN_MAX);
		quiet = load->sent == before ? quiet + 1 : 0;
	}
}

void smc_exchange(struct rig *rig, struct pair pair)
{
	load_run(rig, &(struct load){.from = pair.client, .to = pair.server}, 11);
	load_run(rig, &(struct load){.from = pair.server, .to = pair.client}, 12);
}

static unsigned int turn_the_rest(struct poller *poller __rte_unused)
{
	return test_card_turn() + loop_poll(&bystander.rig->rpcdp->control.loop);
}

static bool stay_awake(struct poller *poller __rte_unused)
{
	return false;
}

void smc_allow_waiting(struct rig *rig)
{
	bystander = (struct bystander){{.poll = turn_the_rest, .arm = stay_awake}, rig};
	if (mode == RPCDP_SMC_RDMA)
		loop_heat(&rig->worker->loop, &bystander.poller);
}
