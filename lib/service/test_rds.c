/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The test service for RDS. An answer that cannot go yet waits with its own destination, so that
 * one congested client holds up no other. When too many wait, the service stops taking datagrams.
 */

#include <stdlib.h>

#include <isa-l/crc.h>

#include <rpcdp/test_service.h>

#include "core/error.h"
#include "msg/words.h"

#define BUCKETS 256
#define WAITING_BYTES_MAX (16 * MIB)

struct answer {
	STAILQ_ENTRY(answer) in_backlog;
	uint32_t length;
	uint8_t bytes[];
};

struct backlog {
	struct rpcdp_rds_address to;
	STAILQ_HEAD(, answer) answers;
	LIST_ENTRY(backlog) in_bucket;
};

struct service {
	size_t waiting_bytes;
	LIST_HEAD(, backlog) backlogs[BUCKETS];
};

static bool is_same_node(const struct rpcdp_rds_address *one, const struct rpcdp_rds_address *other)
{
	return memcmp(one->node, other->node, sizeof(one->node)) == 0;
}

static struct backlog *find_backlog(const struct service *service,
				    const struct rpcdp_rds_address *to)
{
	struct backlog *backlog;

	LIST_FOREACH(backlog, &service->backlogs[to->port % BUCKETS], in_bucket)
		if (backlog->to.port == to->port && is_same_node(&backlog->to, to))
			break;
	return backlog;
}

static bool must_wait(int result)
{
	return result == -EAGAIN || result == -ENOBUFS;
}

/* False if there is no room for it to wait in. */
static bool send_or_keep(struct service *service, struct rpcdp_rds *socket,
			 const struct rpcdp_rds_address *to, const void *bytes, uint32_t length)
{
	struct backlog *backlog = find_backlog(service, to);
	struct answer *answer;

	if (backlog == NULL && !must_wait(rpcdp_rds_send(socket, to, bytes, length, 0)))
		return true;
	answer = service->waiting_bytes < WAITING_BYTES_MAX ? malloc(sizeof(*answer) + length)
							    : NULL;
	if (answer != NULL && backlog == NULL && (backlog = malloc(sizeof(*backlog))) != NULL) {
		backlog->to = *to;
		STAILQ_INIT(&backlog->answers);
		LIST_INSERT_HEAD(&service->backlogs[to->port % BUCKETS], backlog, in_bucket);
	}
	if (answer == NULL || backlog == NULL) {
		free(answer);
		return false;
	}
	answer->length = length;
	memcpy(answer->bytes, bytes, length);
	STAILQ_INSERT_TAIL(&backlog->answers, answer, in_backlog);
	service->waiting_bytes += sizeof(*answer) + length;
	return true;
}

static inline bool is_write(const struct rpcdp_rds_message *message)
{
	return message->length >= RPCDP_TEST_WRITE_HEAD &&
	       memcmp(message->data, RPCDP_TEST_WRITE_MARK, RPCDP_TEST_WRITE_HEAD - 1) == 0;
}

static bool serve(struct service *service, struct rpcdp_rds *socket,
		  const struct rpcdp_rds_message *message)
{
	uint8_t receipt[2 * sizeof(uint32_t)], *data = (uint8_t *)message->data;
	uint32_t crc = 0;

	if (!is_write(message))
		return send_or_keep(service, socket, &message->address, data, message->length);
	if (data[RPCDP_TEST_WRITE_HEAD - 1] != 0)
		crc = ~crc32_iscsi(data + RPCDP_TEST_WRITE_HEAD,
				   (int)(message->length - RPCDP_TEST_WRITE_HEAD), UINT32_MAX);
	put_be32(put_be32(receipt, message->length), crc);
	return send_or_keep(service, socket, &message->address, receipt, sizeof(receipt));
}

static unsigned int receive(struct rpcdp_rds *socket, const struct rpcdp_rds_message *messages,
			    unsigned int count, void *context)
{
	struct service *service = context;
	unsigned int done = 0;

	/* Port 0 would answer the echo of its answer, for ever. */
	while (service->waiting_bytes == 0 && done < count && !is_write(&messages[done]) &&
	       messages[done].address.port != 0)
		done++;
	done = (unsigned int)RTE_MAX(rpcdp_rds_send_burst(socket, messages, done, 0), 0);
	while (done < count &&
	       (messages[done].address.port == 0 || serve(service, socket, &messages[done])))
		done++;
	return done;
}

/* Sends its answers for as long as they go; or, with no @socket, discards them. */
static void work_off(struct service *service, struct backlog *backlog, struct rpcdp_rds *socket)
{
	struct answer *answer;

	while ((answer = STAILQ_FIRST(&backlog->answers)) != NULL) {
		if (socket != NULL && must_wait(rpcdp_rds_send(socket, &backlog->to, answer->bytes,
							       answer->length, 0)))
			return;
		STAILQ_REMOVE_HEAD(&backlog->answers, in_backlog);
		service->waiting_bytes -= sizeof(*answer) + answer->length;
		free(answer);
	}
	LIST_REMOVE(backlog, in_bucket);
	free(backlog);
}

/* Those for the node of @only, or all if that is NULL. */
static void work_off_all(struct service *service, const struct rpcdp_rds_address *only,
			 struct rpcdp_rds *socket)
{
	for (unsigned int i = 0; i < BUCKETS; i++) {
		for (struct backlog *backlog = LIST_FIRST(&service->backlogs[i]), *next;
		     backlog != NULL; backlog = next) {
			next = LIST_NEXT(backlog, in_bucket);
			if (only == NULL || is_same_node(&backlog->to, only))
				work_off(service, backlog, socket);
		}
	}
}

static void writable(struct rpcdp_rds *socket, void *service)
{
	work_off_all(service, NULL, socket);
	rpcdp_rds_resume(socket);
}

static void unreachable(struct rpcdp_rds *socket, const struct rpcdp_rds_address *peer,
			const struct rpcdp_error *cause __rte_unused, void *service)
{
	work_off_all(service, peer, NULL);
	rpcdp_rds_cancel(socket, peer);
	rpcdp_rds_resume(socket);
}

static void closed(void *service)
{
	work_off_all(service, NULL, NULL);
	free(service);
}

struct rpcdp_rds *rpcdp_test_service_rds(struct rpcdp_worker *worker, const char *url,
					 struct rpcdp_error *error)
{
	struct service *service = calloc(1, sizeof(*service));
	const struct rpcdp_rds_events events = {.receive = receive,
						.writable = writable,
						.unreachable = unreachable,
						.closed = closed,
						.context = service};
	struct rpcdp_rds *socket;

	if (service == NULL) {
		error_set_system(error, -ENOMEM, "cannot start the test service");
		return NULL;
	}
	socket = rpcdp_rds_bind(worker, url, &events, error);
	if (socket == NULL)
		free(service);
	return socket;
}
