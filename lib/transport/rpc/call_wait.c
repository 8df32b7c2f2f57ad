/* SPDX-License-Identifier: BSD-3-Clause */

/* The blocking call. */

#include <time.h>

#include "transport/rpc/rpc_conn.h"

#define RETRY_NS RPCDP_NS_PER_MS
#define QUEUE_WAIT_DEFAULT_NS (60 * RPCDP_NS_PER_S)

struct blocked_call {
	struct waiter waiter;
	struct rpcdp_result *result;
};

static void keep_result(struct rpcdp_result *result, void *context)
{
	struct blocked_call *blocked = context;

	void *copy = result->status == RPCDP_OK ? malloc(result->xdr.left + 1) : NULL;

	if (result->status == RPCDP_OK && copy == NULL) {
		blocked->result->status = RPCDP_TOO_LARGE;
	} else {
		*blocked->result = *result;
		blocked->result->copy = copy;
		if (copy != NULL)
			blocked->result->xdr.next =
				memcpy(copy, result->xdr.next, result->xdr.left);
	}
	waiter_wake(&blocked->waiter);
}

/* Waits for room in the queue, as a caller who blocks would expect. */
static int submit(rpcdp_conn_t conn, const struct rpcdp_call *call, struct waiter *waiter)
{
	static const struct timespec pause = {.tv_nsec = RETRY_NS};
	int result = rpcdp_call(conn, call);
	uint64_t deadline;

	if (result != -EAGAIN)
		return result;
	deadline = time_after(clock_now(),
			      call->timeout_ns != 0 ? call->timeout_ns : QUEUE_WAIT_DEFAULT_NS);
	while (result == -EAGAIN && clock_now() < deadline) {
		if (waiter->polls)
			loop_wait(waiter->loop, RETRY_NS);
		else
			nanosleep(&pause, NULL);
		result = rpcdp_call(conn, call);
	}
	return result;
}

enum rpcdp_status rpcdp_call_wait(rpcdp_conn_t conn, const struct rpcdp_call *call,
				  struct rpcdp_result *result)
{
	struct blocked_call blocked = {.result = result};
	struct rpcdp_call own = *call;
	int submitted;

	*result = (struct rpcdp_result){.xdr.failed = true};
	own.done = keep_result;
	own.context = &blocked;

	if (conn.slot == NULL)
		submitted = -ENOTCONN;
	else if (!waiter_init(&blocked.waiter, &conn.slot->worker->loop))
		submitted = -EDEADLK;
	else
		submitted = submit(conn, &own, &blocked.waiter);
	if (submitted == 0)
		waiter_wait(&blocked.waiter);
	else
		result->status = rpcdp_status_from_errno(submitted);
	return result->status;
}

void rpcdp_result_release(struct rpcdp_result *result)
{
	free(result->copy);
	result->copy = NULL;
	result->xdr = (struct rpcdp_xdr){.failed = true};
}
