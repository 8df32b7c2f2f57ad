/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A whole RDS node, fed what a peer could send on a link. Port 4000 has the test service, and
 * nobody reads port 4001. If the first byte is even, the rest is a TCP stream. If not, its other
 * bits are the peer's credits, and the rest is Sends on shm, each after two bytes of length.
 */

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rpcdp/test_service.h>

#include "core/record_qp.h"
#include "fuzz/fuzz.h"
#include "shm/shm_qp.h"
#include "transport/rds/socket.h"

#define INPUT_MAX (16 * KIB)
#define TURNS_MAX 100

/* A node listens, so runs that are side by side need their own. */
static const char *name_of(bool on_tcp, unsigned int host)
{
	static char name[32];
	unsigned int pid = (unsigned int)getpid();

	snprintf(name, sizeof(name), on_tcp ? "127.%u.%u.%u" : "fuzz-%u-%u-%u", 1 + pid / 256 % 127,
		 pid % 256, host);
	return name;
}

static void put_frame(uint8_t *frame, const uint8_t *data, size_t size)
{
	uint32_t used = sizeof(used);

	while (size >= 2) {
		uint32_t length = RTE_MIN((size_t)get_be16(data), size - 2);

		memcpy(frame + used, &length, sizeof(length));
		memcpy(frame + used + sizeof(length), data + 2, length);
		used += sizeof(length) + RTE_ALIGN_CEIL(length, 4);
		data += 2 + length;
		size -= 2 + length;
	}
	memcpy(frame, &used, sizeof(used));
}

static struct qp *qp_with_input(struct rds_node *node, const int fds[2], const uint8_t *data,
				size_t size)
{
	const struct rds_greeting greeting = {{"fuzz-peer"}, node->id, data[0] / 2, 0};
	const struct qp_setup setup = endpoint_setup(&node->base.endpoint);
	char peer[QP_PEER_NAME_MAX];
	uint8_t *memory;
	struct qp *qp;

	if (setup.framing != NULL) {
		REQUIRE(write(fds[1], data + 1, size - 1) == (ssize_t)size - 1);
		snprintf(peer, sizeof(peer), "%s:9", name_of(true, 1));
		return record_qp_create(fds[0], peer, setup.framing, setup.receive_size);
	}
	memory = mmap(NULL, SHM_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(memory != MAP_FAILED);
	put_frame(memory + SHM_CONTROL_SIZE, data + 1, size - 1);
	qp = &shm_qp_create(memory, fds[0], false, setup.receive_size)->soft.qp;
	qp->private_length = rds_greeting_put(qp->private_data, &greeting);
	return qp;
}

static struct rds_node *open_node(struct rpcdp_worker *worker, bool on_tcp)
{
	const char *driver = on_tcp ? "tcp" : "shm";
	struct rpcdp_rds *socket;
	char url[128];

	snprintf(url, sizeof(url), "rds+%s://%s:4000?max_datagram=64k&send_buffer=16k", driver,
		 name_of(on_tcp, 2));
	REQUIRE(rpcdp_test_service_rds(worker, url, NULL) != NULL);
	snprintf(url, sizeof(url), "rds+%s://%s:4001?receive_buffer=64", driver,
		 name_of(on_tcp, 2));
	socket = rpcdp_rds_bind(worker, url, NULL, NULL);
	REQUIRE(socket != NULL);
	return socket->node;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rpcdp_worker *worker;
	struct rds_node *node;
	rpcdp_conn_t conn;
	int fds[2];

	if (size == 0 || size > INPUT_MAX)
		return 0;
	worker = rpcdp_worker_create(context_create(NULL, NULL), RPCDP_WORKER_IO, NULL);
	node = open_node(worker, data[0] % 2 == 0);
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
	REQUIRE(conn_create(worker, &node->base.endpoint, qp_with_input(node, fds, data, size),
			    NULL, &conn, NULL) == 0);
	for (unsigned int turn = 0; turn < TURNS_MAX && rpcdp_worker_poll(worker) > 0; turn++)
		continue;
	REQUIRE(gauge_get(&worker->counters.rds_links_made) == 1);
	rpcdp_destroy(worker->rpcdp);
	close(fds[1]);
	return 0;
}
