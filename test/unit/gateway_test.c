/* SPDX-License-Identifier: BSD-3-Clause */

/* The gateway between a scripted client and a scripted NFS server, word for word. */

#include <stdio.h>

#include "core/allow.h"
#include "msg/nfs.h"
#include "unit/raw.h"

#define NFS_CALL(xid, version, procedure)                                                          \
	xid, 0, 2, RPCDP_NFS_PROGRAM, version, procedure, 0, 0, 0, 0
#define GSS_CALL(xid, service)                                                                     \
	xid, 0, 2, RPCDP_NFS_PROGRAM, 3, 6, 6, 20, 1, 0, 9, service, 0, 6, 4, 77
#define GSS_SUCCESS(xid) xid, 1, 0, 6, 4, 78, 0
#define WRITE_CHUNK(key, length) 1, 1, SEGMENT(key, length)
#define ERR_CHUNK(xid) xid, 1, ANY, RDMA_ERROR, RDMA_ERR_CHUNK
#define ABCD 0x61626364
#define E___ 0x65000000

enum { GETATTR = 9, PUTFH = 22, READ = 25, READLINK = 27, WRITE = 38, UNKNOWN = 200 };

struct scene {
	struct rig *rig;
	struct raw *client, *server;
};

static struct scene set_scene_with(const char *driver, const char *const *settings)
{
	struct scene scene = {.rig = rig_create(driver, settings)};
	char front[ADDRESS_TEXT_MAX], back[ADDRESS_TEXT_MAX];
	const struct rpcdp_gateway gateway = {back, (const char *[]){"0.0.0.0/0", "::/0", NULL}};
	struct rpcdp_listener *listener;

	memcpy(front, scene.rig->url, sizeof(front));
	snprintf(scene.rig->url, sizeof(scene.rig->url), "rpc+tcp://127.0.0.1:0");
	scene.server = raw_listen(scene.rig, "");
	memcpy(back, scene.rig->url, sizeof(back));
	listener = rpcdp_gateway_listen(scene.rig->rpcdp, front, &gateway, NULL);
	CHECK(listener != NULL);
	snprintf(scene.rig->url, sizeof(scene.rig->url), "%s", rpcdp_listener_url(listener));
	scene.client = raw_dial(scene.rig, "");
	raw_await_link(scene.client);
	raw_await_link(scene.server);
	return scene;
}

static struct scene set_scene(const char *driver)
{
	return set_scene_with(driver, NULL);
}

static void end_scene(struct scene scene)
{
	raw_close(scene.client);
	RIG_RUN_UNTIL(scene.rig, scene.server->error.code != 0 || scene.server->qp == NULL);
	raw_close(scene.server);
	rig_destroy(scene.rig);
}

static struct qp_key offer(struct scene scene, uint8_t **memory, uint32_t length)
{
	*memory = test_alloc(length);
	return raw_expose(scene.client, *memory, length, QP_REMOTE_READ | QP_REMOTE_WRITE);
}

RDMA_TEST(calls_keep_their_xids_and_may_be_answered_in_any_order)
{
	struct scene scene = set_scene(driver);

	/* They differ only in their top byte, as Linux's do. */
	for (uint32_t round = 0; round < 4; round++) {
		for (uint32_t i = 0; i < 16; i++)
			raw_send_words(scene.client, WORDS(PLAIN_HEADER(i << 24 | 7, 1),
							   NFS_CALL(i << 24 | 7, 3, 1), i));
		for (uint32_t i = 0; i < 16; i++)
			raw_expect_words(scene.server, WORDS(NFS_CALL(i << 24 | 7, 3, 1), i));
		for (uint32_t i = round; i < round + 16 * 5; i += 5) {
			uint32_t xid = i % 16 << 24 | 7;

			raw_send_words(scene.server, WORDS(SUCCESS_HEADER(xid), 0, i));
			raw_expect_words(scene.client,
					 WORDS(PLAIN_HEADER(xid, ANY), SUCCESS_HEADER(xid), 0, i));
		}
	}
	CHECK_EQUAL(RIG_COUNTER(scene.rig, gateway_calls), 64);
	end_scene(scene);
}

RDMA_TEST(each_read_of_a_compound_takes_the_next_chunk)
{
	struct scene scene = set_scene(driver);
	uint8_t *first, *third, *fourth;
	struct qp_key a = offer(scene, &first, 8), c = offer(scene, &third, 8),
		      d = offer(scene, &fourth, 8);

	/* The second chunk is empty, which asks for the link inline; and the last READ fails. */
	raw_send_words(scene.client,
		       WORDS(1, 1, 1, RDMA_MSG, 0, WRITE_CHUNK(a, 8), 1, 0, WRITE_CHUNK(c, 8),
			     WRITE_CHUNK(d, 8), 0, 0, NFS_CALL(1, 4, 1)));
	raw_next(scene.server);
	raw_send_words(scene.server, WORDS(SUCCESS_HEADER(1), 5, 0, 6, PUTFH, 0, READ, 0, 1, 5,
					   ABCD, E___, GETATTR, 0, 1, 2, 4, 99, READLINK, 0, 4,
					   ABCD, READ, 0, 0, 1, E___, READ, 5));
	raw_expect_words(scene.client,
			 WORDS(1, 1, ANY, RDMA_MSG, 0, WRITE_CHUNK(a, 5), 1, 0, WRITE_CHUNK(c, 1),
			       WRITE_CHUNK(d, 0), 0, 0, SUCCESS_HEADER(1), 5, 0, 6, PUTFH, 0, READ,
			       0, 1, 5, GETATTR, 0, 1, 2, 4, 99, READLINK, 0, 4, ABCD, READ, 0, 0,
			       1, READ, 5));
	CHECK(memcmp(first, "abcde\0", 6) == 0 && memcmp(third, "e", 2) == 0 && fourth[0] == 0);
	end_scene(scene);
}

RDMA_TEST(a_reply_that_cannot_be_parsed_is_never_guessed_at)
{
	struct scene scene = set_scene(driver);
	uint32_t size = scene.client->setup.receive_size;
	uint8_t *data, *whole, *reply = test_alloc(size);
	struct qp_key chunk = offer(scene, &data, size), route = offer(scene, &whole, size);
	const uint32_t head[] = {SUCCESS_HEADER(2), 0, 0, 2, UNKNOWN, 0, READ, 0, 1, 4, ABCD};

	raw_send_words(scene.client, WORDS(1, 1, 1, RDMA_MSG, 0, WRITE_CHUNK(chunk, size), 0, 0,
					   NFS_CALL(1, 4, 1)));
	raw_next(scene.server);
	raw_send_words(scene.server,
		       WORDS(SUCCESS_HEADER(1), 0, 0, 2, UNKNOWN, 0, READ, 0, 1, 4, ABCD));
	raw_expect_words(scene.client,
			 WORDS(1, 1, ANY, RDMA_MSG, 0, WRITE_CHUNK(chunk, 0), 0, 0,
			       SUCCESS_HEADER(1), 0, 0, 2, UNKNOWN, 0, READ, 0, 1, 4, ABCD));
	CHECK_EQUAL(data[0], 0);

	for (size_t i = 0; i < RTE_DIM(head); i++)
		put_be32(reply + 4 * i, head[i]);
	chunk = offer(scene, &data, size);
	raw_send_words(scene.client, WORDS(2, 1, 1, RDMA_MSG, 0, WRITE_CHUNK(chunk, size), 0, 0,
					   NFS_CALL(2, 4, 1)));
	raw_next(scene.server);
	raw_send(scene.server, reply, size);
	raw_expect_words(scene.client, WORDS(ERR_CHUNK(2)));

	raw_send_words(scene.client, WORDS(2, 1, 1, RDMA_MSG, 0, WRITE_CHUNK(chunk, size), 0,
					   WRITE_CHUNK(route, size), NFS_CALL(2, 4, 1)));
	raw_next(scene.server);
	raw_send(scene.server, reply, size);
	raw_expect_words(scene.client, WORDS(2, 1, ANY, RDMA_NOMSG, 0, WRITE_CHUNK(chunk, 0), 0,
					     WRITE_CHUNK(route, size)));
	CHECK(memcmp(whole, reply, size) == 0 && data[0] == 0);
	CHECK_EQUAL(RIG_COUNTER(scene.rig, gateway_unparsed_replies), 3);
	end_scene(scene);
}

RDMA_TEST(read_chunks_go_back_in_place_where_the_binding_allows_them)
{
	struct scene scene = set_scene(driver);
	uint8_t *data;
	struct qp_key key = offer(scene, &data, 8);

	memcpy(data, "abcde", 6);
	raw_send_words(scene.client,
		       WORDS(1, 1, 1, RDMA_MSG, 1, 88, SEGMENT(key, 5), 0, 0, 0, NFS_CALL(1, 4, 1),
			     0, 1, 2, WRITE, 1, 2, 3, 4, 0, 0, 2, 5, GETATTR, 0));
	raw_expect_words(scene.server, WORDS(NFS_CALL(1, 4, 1), 0, 1, 2, WRITE, 1, 2, 3, 4, 0, 0, 2,
					     5, ABCD, E___, GETATTR, 0));
	/* A file handle is not eligible. */
	key = offer(scene, &data, 8);
	raw_send_words(scene.client, WORDS(2, 1, 1, RDMA_MSG, 1, 60, SEGMENT(key, 8), 0, 0, 0,
					   NFS_CALL(2, 4, 1), 0, 1, 1, PUTFH, 8));
	raw_expect_words(scene.client,
			 WORDS(PLAIN_HEADER(2, ANY), 2, 1, 0, 0, 0, RPCDP_GARBAGE_ARGS));
	end_scene(scene);
}

RDMA_TEST(gss_messages_pass_intact_and_only_unwrapped_ones_are_reduced)
{
	enum { NONE = 1, INTEGRITY };
	struct scene scene = set_scene(driver);
	uint8_t *data;

	for (uint32_t service = NONE; service <= INTEGRITY; service++) {
		struct qp_key key = offer(scene, &data, 8);

		raw_send_words(scene.client, WORDS(1, 1, 1, RDMA_MSG, 0, WRITE_CHUNK(key, 8), 0, 0,
						   GSS_CALL(1, service), 42));
		raw_expect_words(scene.server, WORDS(GSS_CALL(1, service), 42));
		raw_send_words(scene.server, WORDS(GSS_SUCCESS(1), 0, 0, 4, 1, 4, ABCD));
		if (service == NONE)
			raw_expect_words(scene.client,
					 WORDS(1, 1, ANY, RDMA_MSG, 0, WRITE_CHUNK(key, 4), 0, 0,
					       GSS_SUCCESS(1), 0, 0, 4, 1, 4));
		else
			raw_expect_words(scene.client,
					 WORDS(1, 1, ANY, RDMA_MSG, 0, WRITE_CHUNK(key, 0), 0, 0,
					       GSS_SUCCESS(1), 0, 0, 4, 1, 4, ABCD));
		CHECK_EQUAL(data[0], service == NONE ? 'a' : 0);
	}
	end_scene(scene);
}

RDMA_TEST(other_programs_and_their_rejections_pass_intact)
{
	struct scene scene = set_scene(driver);

	raw_send_words(scene.client,
		       WORDS(PLAIN_HEADER(1, 1), 1, 0, 2, 100227, 3, 6, 0, 0, 0, 0, 42));
	raw_expect_words(scene.server, WORDS(1, 0, 2, 100227, 3, 6, 0, 0, 0, 0, 42));
	raw_send_words(scene.server, WORDS(1, 1, 1, 1, 13));
	raw_expect_words(scene.client, WORDS(PLAIN_HEADER(1, ANY), 1, 1, 1, 1, 13));
	end_scene(scene);
}

RDMA_TEST(a_callback_travels_back_even_with_the_xid_of_a_call)
{
	struct scene scene = set_scene(driver);
	uint32_t size = scene.client->setup.receive_size;
	uint8_t *too_large = test_alloc(size);

	raw_send_words(scene.client, WORDS(PLAIN_HEADER(1, 1), NFS_CALL(1, 4, 1)));
	raw_next(scene.server);
	raw_send_words(scene.server, WORDS(1, 0, 2, 0x40000000, 1, 1, 0, 0, 0, 0, 42));
	raw_expect_words(scene.client,
			 WORDS(PLAIN_HEADER(1, 16), 1, 0, 2, 0x40000000, 1, 1, 0, 0, 0, 0, 42));
	raw_send_words(scene.client, WORDS(PLAIN_HEADER(1, 2), SUCCESS_HEADER(1), 43));
	raw_expect_words(scene.server, WORDS(SUCCESS_HEADER(1), 43));
	put_be32(too_large + 8, 2);
	raw_send(scene.server, too_large, size);
	raw_expect_words(scene.server, WORDS(0, 1, 0, 0, 0, RPCDP_SYSTEM_ERR));
	raw_send_words(scene.server, WORDS(SUCCESS_HEADER(1), 44));
	raw_expect_words(scene.client, WORDS(PLAIN_HEADER(1, ANY), SUCCESS_HEADER(1), 44));
	end_scene(scene);
}

RDMA_TEST(a_lost_or_silent_back_end_ends_the_client_with_no_answer_and_no_repeat)
{
	for (unsigned int silent = 0; silent < 2; silent++) {
		struct scene scene = set_scene_with(
			driver, (const char *[]){"call_timeout", silent ? "300ms" : "60s", NULL});

		raw_send_words(scene.client, WORDS(PLAIN_HEADER(1, 1), NFS_CALL(1, 3, 12)));
		raw_next(scene.server);
		if (!silent)
			raw_break_link(scene.server);
		RIG_RUN_UNTIL(scene.rig, scene.client->error.code != 0);
		rig_run_for(scene.rig, 30);
		CHECK(scene.client->received == 0 && scene.server->received == 1);
		CHECK_SAYS(scene.rig->rpcdp->closes[0].cause.message, silent ? "call_timeout" : "");
		end_scene(scene);
	}
}

RDMA_TEST(a_client_that_ignores_a_callback_is_made_to_reconnect)
{
	struct scene scene =
		set_scene_with(driver, (const char *[]){"call_timeout", "300ms", NULL});

	raw_send_words(scene.client, WORDS(PLAIN_HEADER(1, 1), NFS_CALL(1, 4, 1)));
	raw_next(scene.server);
	raw_send_words(scene.server, WORDS(SUCCESS_HEADER(1)));
	raw_send_words(scene.server, WORDS(2, 0, 2, 0x40000000, 1, 1, 0, 0, 0, 0));
	RIG_RUN_UNTIL(scene.rig, scene.client->error.code != 0);
	CHECK_EQUAL(scene.client->received, 2);
	end_scene(scene);
}

RDMA_TEST(a_drain_forwards_a_call_that_was_still_being_pulled)
{
	struct scene scene = set_scene(driver);
	uint8_t *data;
	struct qp_key key = offer(scene, &data, 4 * MIB);

	raw_send_words(scene.client, WORDS(1, 1, 1, RDMA_MSG, 1, 64, SEGMENT(key, 4 * MIB), 0, 0, 0,
					   NFS_CALL(1, 3, 7), 0, 0, 0, 4 * MIB, 0, 4 * MIB));
	RIG_RUN_UNTIL(scene.rig, RIG_COUNTER(scene.rig, requests_received) == 1);
	rpcdp_drain(scene.rig->rpcdp);
	CHECK_EQUAL(raw_next(scene.server).length, 64 + 4 * MIB);
	raw_send_words(scene.server, WORDS(SUCCESS_HEADER(1), 0));
	raw_expect_words(scene.client, WORDS(PLAIN_HEADER(1, ANY), SUCCESS_HEADER(1), 0));
	end_scene(scene);
}

TEST(random_compounds_are_cut_at_their_reads_and_nowhere_else)
{
	for (unsigned int round = 0; round < 2000; round++) {
		uint8_t memory[4096], noise[64];
		struct rpcdp_xdr_writer out = rpcdp_xdr_writer_on(memory, sizeof(memory));
		uint32_t operations = (uint32_t)random_below(20),
			 chunks = (uint32_t)random_below(5), reads = 0;
		struct rpcdp_part parts[NFS_PARTS_MAX], expected[20];
		bool understood;

		random_fill(noise, sizeof(noise));
		rpcdp_xdr_put_u32(&out, 0);
		rpcdp_xdr_put_opaque(&out, noise, (uint32_t)random_below(9));
		rpcdp_xdr_put_u32(&out, operations);
		for (uint32_t i = 0; i < operations; i++) {
			uint32_t opcode = (uint32_t[]){GETATTR, READ, READLINK}[random_below(3)];
			uint32_t length = (uint32_t)random_below(sizeof(noise));

			rpcdp_xdr_put_u64(&out, (uint64_t)opcode << 32);
			if (opcode != READLINK)
				rpcdp_xdr_put_u32(&out, 0);
			if (opcode != GETATTR)
				expected[reads++] = (struct rpcdp_part){memory + out.length + 4,
									length, RPCDP_PART_DIRECT};
			rpcdp_xdr_put_opaque(&out, noise, length);
		}
		reads = RTE_MIN(reads, chunks);
		CHECK_EQUAL(nfs_split_results((struct nfs_procedure){4, 1}, memory,
					      rpcdp_xdr_reader(memory, out.length), chunks, parts,
					      &understood),
			    2 * reads + 1);
		for (uint32_t i = 0; i < reads; i++)
			CHECK(parts[2 * i + 1].data == expected[i].data &&
			      parts[2 * i + 1].length == expected[i].length);
		CHECK(understood);
	}
}

TEST(a_network_admits_its_own_addresses_and_no_others)
{
	static const char *const refused[] = {"",	  "10.0.0.0/33", "10.0.0.1/24",
					      "10.0.0/8", "10.0.0.0/",	 "10.0.0.0/-1",
					      "::/129",	  "host",	 "10.0.0.0/8,::1"};
	struct allow_list list;
	struct network network;

	CHECK_EQUAL(allow_list_parse(
			    &list,
			    (const char *[]){" 10.1.128.0/17 ", "192.0.2.7", "fe80::/10", NULL},
			    NULL),
		    0);
	CHECK(allow_list_admits(&list, "10.1.255.255:1") &&
	      !allow_list_admits(&list, "10.1.127.255:1"));
	CHECK(allow_list_admits(&list, "[::ffff:192.0.2.7]:1") &&
	      !allow_list_admits(&list, "192.0.2.70:1"));
	CHECK(allow_list_admits(&list, "[fe80::1%eth0]:1") &&
	      !allow_list_admits(&list, "[fec0::1]:1"));
	CHECK(!allow_list_admits(&list, "?:?"));
	free(list.networks);
	for (size_t i = 0; i < RTE_DIM(refused); i++)
		CHECK_EQUAL(network_parse(refused[i], &network, NULL), -EINVAL);
}
