/* SPDX-License-Identifier: BSD-3-Clause */

/* RDS sockets through the public interface: addresses, and sending. */

#include <stdio.h>

#include "unit/rds_rig.h"

static struct rpcdp_error refusal(struct rpcdp_worker *worker, const char *url)
{
	struct rpcdp_error error;

	CHECK(rpcdp_rds_bind(worker, url, NULL, &error) == NULL);
	return error;
}

RDS_TEST(a_port_has_one_socket_and_a_node_one_worker)
{
	struct rpcdp_worker *other = rpcdp_worker_create(rig->rpcdp, RPCDP_WORKER_IO, NULL);
	struct rpcdp_rds *first = rds_bind(rig, LOW, 4000);

	CHECK_EQUAL(refusal(rig->worker, rds_url(LOW, 4000, "")).code, -EADDRINUSE);
	CHECK_EQUAL(refusal(other, rds_url(LOW, 4001, "")).code, -EADDRINUSE);
	CHECK_SAYS(refusal(other, rds_url(LOW, 4001, "")).message, "another process or worker");
	CHECK_SAYS(refusal(rig->worker, rds_url(LOW, 0, "?ping=off")).message, "other options");
	rds_bind(rig, HIGH, 4000);
	rpcdp_rds_close(first);
	first = rpcdp_rds_bind(other, rds_url(LOW, 4000, ""), NULL, NULL);
	CHECK(first != NULL);
	rpcdp_rds_close(first);
}

RDS_TCP_TEST(free_ports_are_handed_out_until_none_is_left)
{
	const char *url = rds_url(LOW, 0, "");
	struct port_map taken = {0};
	struct rpcdp_rds *socket;
	uint16_t port = 0;

	for (unsigned int i = 0; i < 32768; i++) {
		socket = rpcdp_rds_bind(rig->worker, url, NULL, NULL);
		CHECK(socket != NULL);
		port = rpcdp_rds_local(socket)->port;
		CHECK(port >= 32768 && !port_map_test(&taken, port));
		port_map_set(&taken, port, true);
	}
	CHECK_SAYS(refusal(rig->worker, url).message, "no port is free");
	rpcdp_rds_close(socket);
	CHECK_EQUAL(rpcdp_rds_local(rds_bind(rig, LOW, 0))->port, port);
}

TEST(addresses_that_cannot_be_nodes_are_refused)
{
	static const char *const cases[][2] = {
		{"rds+tcp://0.0.0.0:4000", "one address"},
		{"rds+iwarp://[::]:4000", "one address"},
		{"rds+tcp://224.0.0.1:4000", "one address"},
		{"rds+tcp://[fe80::1]:4000", "link-local"},
		{"rds+shm://name:1", "port 1"},
		{"rpc+shm://name:4000", "must be rds"},
		{"rds+shm://name:4000?credits=4", "option of rpc"},
	};
	struct rpcdp_rds_address address;
	struct rpcdp_error error;

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		CHECK_EQUAL(rpcdp_rds_address_parse(cases[i][0], &address, &error), -EINVAL);
		CHECK_SAYS(error.message, cases[i][1]);
	}
}

RDS_TEST(a_connected_socket_has_a_default_destination)
{
	struct rpcdp_rds *server = rds_bind(rig, HIGH, 4000), *client;
	struct rpcdp_rds_address parsed;
	struct rpcdp_rds_message about;
	char text[RPCDP_RDS_URL_MAX];

	snprintf(text, sizeof(text), "?local=%s", rds_host(LOW));
	client = rpcdp_rds_connect(rig->worker, rds_url(HIGH, 4000, text), NULL, NULL);
	CHECK(client != NULL && rpcdp_rds_remote(server) == NULL);
	CHECK(rds_same_address(rpcdp_rds_remote(client), rpcdp_rds_local(server)));
	CHECK_EQUAL(rpcdp_rds_send(server, NULL, "", 0, 0), -EDESTADDRREQ);
	CHECK_EQUAL(rpcdp_rds_send(server, &(struct rpcdp_rds_address){.port = 9}, "", 0, 0),
		    -EAFNOSUPPORT);
	CHECK_EQUAL(rpcdp_rds_send(client, NULL, noise(1), 5, 0), 0);
	about = rds_expect(rig, server, 5, 1);
	CHECK(rds_same_address(&about.address, rpcdp_rds_local(client)));
	rpcdp_rds_address_format(server, &about.address, text);
	CHECK_SAYS(text, rds_url(LOW, about.address.port, ""));
	CHECK_EQUAL(rpcdp_rds_address_parse(text, &parsed, NULL), 0);
	CHECK(rds_same_address(&parsed, &about.address));
}

RDS_TEST(sockets_of_one_node_need_no_connection)
{
	struct rpcdp_rds *one = rds_bind(rig, LOW, 0), *other = rds_bind(rig, LOW, 0);
	struct rpcdp_rds_message about;

	rds_put(rig, one, other, MIB, 1);
	rds_put(rig, one, one, 0, 0);
	about = rds_expect(rig, other, MIB, 1);
	CHECK(rds_same_address(&about.address, rpcdp_rds_local(one)) && about.sequence == 0);
	rds_expect(rig, one, 0, 0);
	CHECK_EQUAL(rpcdp_conn_count(rig->rpcdp), 0);
}

/* Loopback has one IPv6 address, so the process tests join two nodes in a namespace. */
RDS_TCP_TEST(a_node_can_have_an_ipv6_address)
{
	struct rpcdp_rds *socket, *old = rds_bind(rig, LOW, 4000);
	char url[RPCDP_RDS_URL_MAX], again[RPCDP_RDS_URL_MAX];

	snprintf(url, sizeof(url), "rds+tcp://[::1]:4000?carrier=%u",
		 21000 + arc4random_uniform(10000));
	socket = rpcdp_rds_bind(rig->worker, url, NULL, NULL);
	CHECK(socket != NULL);
	CHECK_SAYS(rpcdp_rds_address_format(socket, rpcdp_rds_local(socket), again), url);
	rds_exchange(rig, socket, socket);
	CHECK_EQUAL(rds_try(socket, old, 1, 0), -EAFNOSUPPORT);
	CHECK_EQUAL(rds_try(old, socket, 1, 0), -EAFNOSUPPORT);
}

RDS_TCP_TEST(long_names_on_shm_are_nodes_of_their_own)
{
	struct rpcdp_rds *sockets[2];
	char url[RPCDP_RDS_URL_MAX];

	for (enum host host = LOW; host <= MIDDLE; host++) {
		snprintf(url, sizeof(url), "rds+shm://more-than-sixteen-bytes-%s", rds_host(host));
		sockets[host] = rpcdp_rds_bind(rig->worker, url, NULL, NULL);
		CHECK(sockets[host] != NULL);
	}
	rds_exchange(rig, sockets[0], sockets[1]);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_links_made), 2);
}

RDS_TEST(sizes_around_every_boundary_arrive_whole)
{
	/* Fragments on cards and elsewhere, short datagrams in a queue, and pieces of a stream. */
	static const size_t edges[] = {2,     4096,  8112,  8192,  16384,
				       32720, 32768, 65440, 65536, MIB - 2};
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);

	for (size_t i = 0; i < RTE_DIM(edges); i++) {
		for (size_t size = edges[i] - 2; size <= edges[i] + 2; size++)
			rds_put(rig, from, to, size, size);
		for (size_t size = edges[i] - 2; size <= edges[i] + 2; size++)
			rds_expect(rig, to, size, size);
	}
	CHECK_EQUAL(rpcdp_rds_send(from, rpcdp_rds_local(to), test_alloc(MIB + 1), MIB + 1, 0),
		    -EMSGSIZE);
	rds_exchange(rig, from, to);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_links_made), 2);
}

RDS_TEST(pieces_make_one_datagram)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);
	struct iovec pieces[8];
	struct rpcdp_rds_outgoing message = {.to = rpcdp_rds_local(to), .pieces = pieces};

	for (unsigned int round = 0; round < 40; round++) {
		size_t length = 0;

		message.piece_count = round % (RTE_DIM(pieces) + 1);
		for (unsigned int i = 0; i < message.piece_count; length += pieces[i++].iov_len)
			pieces[i] = (struct iovec){(void *)(noise(round) + length),
						   random_below(1 << random_below(16))};
		CHECK_EQUAL(rpcdp_rds_send_message(from, &message, 0), 0);
		rds_expect(rig, to, length, round);
	}
	message.piece_count = 2;
	pieces[0].iov_len = 2;
	pieces[1].iov_len = SIZE_MAX;
	CHECK_EQUAL(rpcdp_rds_send_message(from, &message, 0), -EMSGSIZE);
}

RDS_TEST(a_burst_goes_to_several_places_and_stops_at_an_error)
{
	struct rpcdp_rds *from = rds_bind(rig, MIDDLE, 0);
	struct rpcdp_rds *to[] = {rds_bind(rig, LOW, 0), rds_bind(rig, MIDDLE, 0),
				  rds_bind(rig, HIGH, 0)};
	struct rpcdp_rds_message messages[12];

	for (uint32_t i = 0; i < RTE_DIM(messages); i++)
		messages[i] = (struct rpcdp_rds_message){
			.data = noise(i), .length = i, .address = *rpcdp_rds_local(to[i % 3])};
	messages[9].length = MIB + 1;
	CHECK_EQUAL(rpcdp_rds_send_burst(from, messages, 12, 0), 9);
	CHECK_EQUAL(rpcdp_rds_send_burst(from, messages + 9, 3, 0), -EMSGSIZE);
	for (unsigned int i = 0; i < 9; i++)
		rds_expect(rig, to[i % 3], i, i);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_sent), 9);
}

RDS_TEST(datagrams_for_a_missing_or_closed_socket_are_counted)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);
	struct rpcdp_rds *closing = rds_bind(rig, HIGH, 4000);
	const struct rpcdp_rds_address far = rds_address(HIGH, 4000), near = rds_address(LOW, 4000);

	rds_put(rig, from, closing, 10, 0);
	rds_put(rig, from, closing, 100000, 0);
	rds_exchange(rig, from, to);
	rpcdp_rds_close(closing);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_dropped_closed_socket), 2);
	CHECK_EQUAL(rpcdp_rds_send(from, &far, noise(0), 10, 0), 0);
	CHECK_EQUAL(rpcdp_rds_send(from, &far, noise(0), 100000, 0), 0);
	CHECK_EQUAL(rpcdp_rds_send(from, &near, noise(0), 10, 0), 0);
	rds_exchange(rig, from, to);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_dropped_no_socket), 3);
	CHECK(rds_is_empty(rds_bind(rig, HIGH, 4000)));
}

RDS_TEST(cancelling_takes_only_this_sockets_datagrams_for_that_place)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *neighbour = rds_bind(rig, LOW, 0);
	struct rpcdp_rds *to = rds_bind(rig, HIGH, 0), *beside = rds_bind(rig, HIGH, 0);
	struct rpcdp_rds *elsewhere = rds_bind(rig, MIDDLE, 0);
	const struct rpcdp_rds_address any_port = rds_address(MIDDLE, 0);

	for (unsigned int i = 0; i < 30; i++) {
		rds_put(rig, from, to, 1000 * i, 0);
		rds_put(rig, from, beside, 100 * i, i);
		rds_put(rig, neighbour, to, i, i);
		rds_put(rig, from, elsewhere, i, 0);
	}
	CHECK_EQUAL(rpcdp_rds_cancel(from, rpcdp_rds_local(to)), 30);
	CHECK_EQUAL(rpcdp_rds_cancel(from, rpcdp_rds_local(to)), 0);
	CHECK_EQUAL(rpcdp_rds_cancel(from, &any_port), 30);
	for (unsigned int i = 0; i < 30; i++) {
		rds_expect(rig, beside, 100 * i, i);
		rds_expect(rig, to, i, i);
	}
	rds_exchange(rig, from, to);
	rds_exchange(rig, from, elsewhere);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_cancelled), 60);
}

RDS_TEST(cancelling_with_no_address_takes_what_waits_for_anyone)
{
	struct rpcdp_rds *from = rds_bind(rig, MIDDLE, 0);
	struct rpcdp_rds *low = rds_bind(rig, LOW, 0), *high = rds_bind(rig, HIGH, 0);

	rds_put(rig, from, low, 1, 0);
	rds_put(rig, from, high, 1, 0);
	CHECK_EQUAL(rpcdp_rds_cancel(from, NULL), 2);
	rds_exchange(rig, from, low);
	rds_exchange(rig, from, high);
}

RDS_TEST(cancelling_finishes_a_datagram_that_has_begun)
{
	struct rpcdp_rds *from = rds_bind_with(rig, LOW, 0, "?send_buffer=64M", NULL);
	struct rpcdp_rds *to = rds_bind_with(rig, HIGH, 0, "?receive_buffer=64M", NULL);
	const struct rds_peer *peer;
	uint64_t first, begun;

	rds_exchange(rig, from, to);
	peer = rds_peer(from, HIGH);
	first = peer->outbox.next_sequence;
	for (unsigned int i = 0; peer->link->offset == 0; i++) {
		if (peer->outbox.unsent != NULL)
			rig_turn(rig);
		rds_put(rig, from, to, MIB, i);
	}
	begun = peer->outbox.unsent->sequence;
	rds_put(rig, from, to, 5, 0);
	CHECK(rpcdp_rds_cancel(from, rpcdp_rds_local(to)) >= 1);
	for (uint64_t i = 0; first <= begun; i++)
		first = rds_expect(rig, to, MIB, i).sequence + 1;
	rds_exchange(rig, from, to);
	rds_flush(rig, from);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_links_made), 2);
}

RDS_TEST(a_flush_ends_when_all_has_arrived)
{
	struct rpcdp_rds *from = rds_bind(rig, HIGH, 0), *to = rds_bind(rig, LOW, 0);

	CHECK_EQUAL(rpcdp_rds_flush(from, 0), 0);
	for (unsigned int i = 0; i < 100; i++)
		rds_put(rig, from, to, 100 * i, i);
	CHECK_EQUAL(rpcdp_rds_flush(from, 0), -EAGAIN);
	rds_flush(rig, from);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_received), 100);
}

RDS_TEST(a_one_way_trickle_gets_acknowledged_by_itself)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0), *to = rds_bind(rig, HIGH, 0);

	for (unsigned int round = 0; round < 4; round++) {
		for (unsigned int i = 0; i <= round; i++)
			rds_put(rig, from, to, 10, i);
		RIG_RUN_UNTIL(rig, outbox_is_empty(&rds_peer(from, HIGH)->outbox));
	}
	CHECK_EQUAL(RIG_COUNTER(rig, rds_received), 10);
}

RDS_TEST(port_zero_answers_unless_that_is_turned_off)
{
	struct rpcdp_rds *from = rds_bind(rig, LOW, 0);
	struct rpcdp_rds *silent = rds_bind_with(rig, HIGH, 0, "?ping=off", NULL);
	struct rpcdp_rds_address target;
	struct rpcdp_rds_message about;

	rds_bind(rig, MIDDLE, 0);
	for (enum host host = LOW; host <= MIDDLE; host++) {
		target = rds_address(host, 0);
		CHECK_EQUAL(rpcdp_rds_send(from, &target, noise(0), 40000, 0), 0);
		about = rds_expect(rig, from, 0, 0);
		CHECK(rds_same_address(&about.address, &target));
	}
	target = rds_address(HIGH, 0);
	CHECK_EQUAL(rpcdp_rds_send(from, &target, NULL, 0, 0), 0);
	CHECK_EQUAL(rpcdp_rds_send(silent, &target, NULL, 0, 0), 0);
	rds_exchange(rig, from, silent);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_pings_answered), 2);
	CHECK_EQUAL(RIG_COUNTER(rig, rds_dropped_ping), 2);
}
