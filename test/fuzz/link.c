/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A whole server with the test service, fed what a peer could send after the handshake. The first
 * byte picks the wire: iWARP without CRC, record marking, or a frame in a shm ring.
 */

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rpcdp/test_service.h>

#include "core/handshake.h"
#include "core/record_qp.h"
#include "fuzz/fuzz.h"
#include "iwarp/iwarp_qp.h"
#include "shm/shm_qp.h"
#include "transport/rpc/rpc_conn.h"

#define RECEIVE_SIZE (32 * KIB)
#define INPUT_MAX (64 * KIB)
#define TURNS_MAX 100

enum wire { IWARP, RECORDS, SHM, WIRES };

static struct qp *shm_with_frame(int fd, const uint8_t *data, size_t size)
{
	uint8_t *memory =
		mmap(NULL, SHM_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	memcpy(memory + SHM_CONTROL_SIZE, data, size);
	return &shm_qp_create(memory, fd, false, RECEIVE_SIZE)->soft.qp;
}

static struct qp *qp_with_input(enum wire wire, const int fds[2], const uint8_t *data, size_t size)
{
	if (wire == SHM)
		return shm_with_frame(fds[0], data, size);
	REQUIRE(write(fds[1], data, size) == (ssize_t)size);
	return wire == IWARP ? &iwarp_qp_create(fds[0], "", RECEIVE_SIZE)->soft.qp
			     : record_qp_create(fds[0], "", &record_marking, 2 * INPUT_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const urls[] = {"rpc+iwarp://x?max_message=128k",
					   "rpc+tcp://x?max_message=128k",
					   "rpc+shm://x?max_message=128k"};
	static struct rpcdp_worker *worker;
	const struct rpcdp_service service = rpcdp_test_service();
	struct endpoint *endpoint;
	rpcdp_conn_t conn;
	struct qp *qp;
	int fds[2];

	if (size == 0 || size > INPUT_MAX)
		return 0;
	if (worker == NULL)
		worker = rpcdp_worker_create(context_create(NULL, NULL), RPCDP_WORKER_IO, NULL);
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
	qp = qp_with_input(data[0] % WIRES, fds, data + 1, size - 1);
	qp->read_depth = 4;
	endpoint = rpc_endpoint_create(worker->rpcdp, urls[data[0] % WIRES], &service, NULL);
	REQUIRE(conn_create(worker, endpoint, qp, NULL, &conn, NULL) == 0);
	endpoint_drop(endpoint);
	/* A few bytes can claim a frame of a million empty messages. */
	for (unsigned int turn = 0; turn < TURNS_MAX && rpcdp_worker_poll(worker) > 0; turn++)
		continue;
	conns_abort(worker);
	close(fds[1]);
	REQUIRE(context_bulk_memory_used(worker->rpcdp) == 0);
	return 0;
}
