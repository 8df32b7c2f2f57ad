/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The test service for RDS. An answer that cannot go yet waits with its own destination, so that
 * one congested client holds up no other. When too many wait, the service stops taking datagrams,
 * and after a moment gives up on the clients that take no answers.
 */

#include <stdlib.h>

#include <isa-l/crc.h>

#include <rpcdp/test_service.h>

#include "core/context.h"
#include "core/error.h"
#include "msg/words.h"

#define BUCKETS 256
#define WAITING_BYTES_MAX (64 * MIB)
#define PATIENCE_NS (2 * RPCDP_NS_PER_S)

struct answer {
	STAILQ_ENTRY(answer) in_backlog;
	uint32_t length;
	uint8_t bytes[];
};

struct backlog {
	struct rpcdp_rds_address to;
	STAILQ_HEAD(, answer) answers;
	uint64_t last_progress;
	/* Answers are discarded, until one can go at once. */
	bool is_given_up;
	LIST_ENTRY(backlog) in_bucket;
};

struct service {
	struct rpcdp_worker *worker;
	struct rpcdp_rds *socket;
	struct timer patience;
	size_t waiting_bytes;
	unsigned int backlog_count;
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

static void free_backlog(struct service *service, struct backlog *backlog)
{
	LIST_REMOVE(backlog, in_bucket);
	service->backlog_count--;
	free(backlog);
}

/* False if there is no room for it to wait in. */
static bool send_or_keep(struct service *service, struct rpcdp_rds *socket,
			 const struct rpcdp_rds_address *to, const void *bytes, uint32_t length)
{
	struct backlog *backlog = find_backlog(service, to);
	struct answer *answer;

	if (backlog == NULL && !must_wait(rpcdp_rds_send(socket, to, bytes, length, 0)))
		return true;
	if (backlog != NULL && backlog->is_given_up) {
		if (must_wait(rpcdp_rds_send(socket, to, bytes, length, 0)))
			gauge_add(&service->worker->counters.rds_dropped_undeliverable, 1);
		else
			free_backlog(service, backlog);
		return true;
	}
	answer = service->waiting_bytes < WAITING_BYTES_MAX ? malloc(sizeof(*answer) + length)
							    : NULL;
	if (answer != NULL && backlog == NULL && (backlog = malloc(sizeof(*backlog))) != NULL) {
		*backlog = (struct backlog){*to, .last_progress = service->worker->loop.now};
		service->backlog_count++;
		STAILQ_INIT(&backlog->answers);
		LIST_INSERT_HEAD(&service->backlogs[to->port % BUCKETS], backlog, in_bucket);
	}
	if (answer == NULL || backlog == NULL) {
		free(answer);
		if (!service->patience.running)
			timer_start(&service->worker->loop.timers, &service->patience,
				    service->worker->loop.now + PATIENCE_NS / 4);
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
	while (service->backlog_count == 0 && done < count && !is_write(&messages[done]) &&
	       messages[done].address.port != 0)
		done++;
	service->socket = socket;
	done = (unsigned int)RTE_MAX(rpcdp_rds_send_burst(socket, messages, done, 0), 0);
	while (done < count &&
	       (messages[done].address.port == 0 || serve(service, socket, &messages[done])))
		done++;
	return done;
}

/* Sends its answers for as long as they go; or, with no @socket, discards them. True if all have.
 */
static bool work_off(struct service *service, struct backlog *backlog, struct rpcdp_rds *socket)
{
	struct answer *answer;

	while ((answer = STAILQ_FIRST(&backlog->answers)) != NULL) {
		if (socket != NULL && must_wait(rpcdp_rds_send(socket, &backlog->to, answer->bytes,
							       answer->length, 0)))
			return false;
		gauge_add(&service->worker->counters.rds_dropped_undeliverable, socket == NULL);
		backlog->last_progress = service->worker->loop.now;
		STAILQ_REMOVE_HEAD(&backlog->answers, in_backlog);
		service->waiting_bytes -= sizeof(*answer) + answer->length;
		free(answer);
	}
	return true;
}

/* Those for the node of @only, or all if that is NULL. */
static void work_off_all(struct service *service, const struct rpcdp_rds_address *only,
			 struct rpcdp_rds *socket)
{
	for (unsigned int i = 0; i < BUCKETS; i++) {
		for (struct backlog *backlog = LIST_FIRST(&service->backlogs[i]), *next;
		     backlog != NULL; backlog = next) {
			next = LIST_NEXT(backlog, in_bucket);
			if ((only == NULL || is_same_node(&backlog->to, only)) &&
			    (socket == NULL || !backlog->is_given_up) &&
			    work_off(service, backlog, socket))
				free_backlog(service, backlog);
		}
	}
}

static void lose_patience(struct timer *timer)
{
	struct service *service = OWNER_OF(timer, struct service, patience);
	char url[RPCDP_RDS_URL_MAX];
	struct backlog *backlog;

	for (unsigned int i = 0; i < BUCKETS; i++) {
		LIST_FOREACH(backlog, &service->backlogs[i], in_bucket) {
			if (backlog->is_given_up ||
			    service->worker->loop.now - backlog->last_progress < PATIENCE_NS)
				continue;
			backlog->is_given_up = work_off(service, backlog, NULL);
			log_line(&service->worker->rpcdp->log, RPCDP_LOG_WARNING,
				 "%s takes no answers, so they are discarded",
				 rpcdp_rds_address_format(service->socket, &backlog->to, url));
		}
	}
	rpcdp_rds_resume(service->socket);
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

static void closed(void *context)
{
	struct service *service = context;

	timer_stop(&service->worker->loop.timers, &service->patience);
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
	service->worker = worker;
	service->patience.fire = lose_patience;
	socket = rpcdp_rds_bind(worker, url, &events, error);
	if (socket == NULL)
		free(service);
	return socket;
}
