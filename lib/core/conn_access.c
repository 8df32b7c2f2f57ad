/* SPDX-License-Identifier: BSD-3-Clause */

/* What a program can ask of a connection on its worker. */

#include <unistd.h>

#include "core/conn.h"

int rpcdp_conn_info(rpcdp_conn_t handle, struct rpcdp_conn_info *info)
{
	const struct conn *conn = conn_of(handle);

	if (conn == NULL || conn->qp == NULL)
		return conn == NULL && conn_handle_is_live(handle) ? -EPERM : -ENOTCONN;
	memcpy(info->peer, conn->qp->peer_name, sizeof(info->peer));
	info->inline_send = conn->inline_send;
	info->inline_receive = conn->inline_receive;
	info->shares_memory = conn->qp->capabilities & QP_SHARES_HEAP;
	return 0;
}

struct rpcdp_worker *rpcdp_conn_worker(rpcdp_conn_t handle)
{
	return handle.slot != NULL ? handle.slot->worker : NULL;
}

void *rpcdp_conn_context(rpcdp_conn_t handle)
{
	const struct conn *conn = conn_of(handle);

	return conn != NULL ? conn->context : NULL;
}

void rpcdp_conn_set_context(rpcdp_conn_t handle, void *context)
{
	struct conn *conn = conn_of(handle);

	if (conn != NULL)
		conn->context = context;
}

void *rpcdp_conn_alloc(rpcdp_conn_t handle, size_t size)
{
	struct conn *conn = conn_of(handle);
	size_t cost = RTE_ALIGN_CEIL(size, (size_t)getpagesize());
	struct budget *budget;
	void *memory;

	if (conn == NULL)
		return NULL;
	budget = &conn->worker->rpcdp->conn_budget;
	if (size > budget->limit || !budget_take(budget, cost))
		return NULL;
	memory = shared_heap_alloc(&conn->heap, size);
	if (memory == NULL)
		budget_give(budget, cost);
	else
		regions_note(&conn->worker->rpcdp->regions, memory, cost);
	return memory;
}

void rpcdp_conn_free(rpcdp_conn_t handle, void *memory)
{
	struct conn *conn = conn_of(handle);
	size_t used;

	if (conn == NULL)
		return;
	used = conn->heap.used;
	shared_heap_free(&conn->heap, memory);
	budget_give(&conn->worker->rpcdp->conn_budget, used - conn->heap.used);
	if (conn->heap.used < used)
		regions_forget(&conn->worker->rpcdp->regions, memory, used - conn->heap.used);
}
