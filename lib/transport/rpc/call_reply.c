/* SPDX-License-Identifier: BSD-3-Clause */

/* Replies, other than the plain successes that receive.c ends itself; and reading their results. */

#include "transport/rpc/rpc_conn.h"

static void read_outcome(const struct rpc_conn *rpc, const struct call_entry *entry,
			 const struct rpcrdma_header *header, struct rpcdp_xdr message,
			 struct rpcdp_result *result)
{
	bool offered = entry->call != NULL && entry->call->offer != NULL;

	if (header->procedure == RDMA_ERROR) {
		result->status = header->error == RDMA_ERR_VERS ? RPCDP_ERR_VERS : RPCDP_ERR_CHUNK;
		result->low = header->low;
		result->high = header->high;
	} else if (offered ? offer_settle(entry->call, header, &message)
			   : header->procedure == RDMA_MSG && rpcrdma_segment_count(header) == 0) {
		if (!rpc_carries_whole(rpc))
			oncrpc_parse_reply(message, entry->xid, result);
		else if (message.left >= ONCRPC_PREFIX_SIZE &&
			 get_be64(message.next) == word_pair(entry->xid, ONCRPC_REPLY))
			*result = (struct rpcdp_result){.xdr = message};
	}
}

void call_end_with_reply(struct rpc_conn *rpc, const struct call_entry *entry,
			 const struct rpcrdma_header *header, struct rpcdp_xdr message)
{
	struct rpcdp_result result = {.status = RPCDP_BAD_REPLY, .xdr.failed = true};

	if (entry->state == CALL_ABANDONED) {
		RPC_COUNT(rpc, dropped_late_reply, 1);
	} else {
		if (entry->state == CALL_CANCELLED)
			result.status = RPCDP_CANCELLED;
		else
			read_outcome(rpc, entry, header, message, &result);
		result.sinks = entry->sinks;
		result.sink_count = entry->sink_count;
		RPC_COUNT(rpc, calls_completed, result.status == RPCDP_OK);
		RPC_COUNT(rpc, calls_failed, result.status != RPCDP_OK);
		entry->done(&result, entry->context);
	}
	if (entry->call != NULL)
		call_free(entry->call);
}

void requester_take_reply(struct rpc_conn *rpc, const struct rpcrdma_header *header,
			  struct rpcdp_xdr message)
{
	struct requester *requester = &rpc->requester;
	struct call_entry *place = call_table_search(&requester->table, header->xid), entry;

	if (place == NULL) {
		RPC_COUNT(rpc, dropped_unknown_xid, 1);
		return;
	}
	if (place->call != NULL && !offer_close(rpc, place->call, header, message))
		return;
	entry = *place;
	call_table_remove(&requester->table, place);
	requester->abandoned -= entry.state == CALL_ABANDONED;
	credit_window_update(&requester->window, header->credits);
	requester_resume(rpc);
	call_end_with_reply(rpc, &entry, header, message);
}

void requester_take_malformed(struct rpc_conn *rpc, uint32_t xid)
{
	const struct rpcrdma_header nothing = {.xid = xid, .credits = rpc->requester.window.size};

	if (call_table_search(&rpc->requester.table, xid) != NULL)
		requester_take_reply(rpc, &nothing, rpcdp_xdr_reader(NULL, 0));
}

/* Steps over the sinks of one item, and returns how many it has. */
static unsigned int take_sinks(struct rpcdp_result *result)
{
	unsigned int count = result->sink_count > 0;

	while (count < result->sink_count && result->sinks[count].more)
		count++;
	if (count > 0)
		result->sinks += count;
	result->sink_count -= count;
	return count;
}

static void scatter(const struct rpcdp_sink *sink, const uint8_t *bytes, uint32_t length)
{
	for (uint32_t step; length > 0; sink++, bytes += step, length -= step) {
		step = RTE_MIN(length, sink->size);
		copy_bytes(sink->data, bytes, step);
	}
}

static __rte_noinline const void *get_any_direct(struct rpcdp_result *result, uint32_t *length)
{
	const struct rpcdp_sink *sinks = result->sinks;
	uint64_t size = 0, placed = 0;
	const uint8_t *bytes = NULL;
	uint32_t declared;

	if (result->sink_count == 0)
		return rpcdp_xdr_get_opaque(&result->xdr, length);
	for (unsigned int i = 0, count = take_sinks(result); i < count; i++) {
		size += sinks[i].size;
		placed += sinks[i].placed;
	}
	declared = rpcdp_xdr_get_u32(&result->xdr);
	if (placed == 0)
		bytes = rpcdp_xdr_get_fixed(&result->xdr, declared);
	/* Older responders count the padding in the chunk. */
	else if (placed != declared && placed != rpcdp_xdr_padded(declared))
		result->xdr.failed = true;
	result->xdr.failed |= declared > size;
	*length = result->xdr.failed ? 0 : declared;
	if (result->xdr.failed)
		return NULL;
	if (bytes != NULL)
		scatter(sinks, bytes, declared);
	return sinks->data != NULL ? sinks->data : (const void *)sinks;
}

const void *rpcdp_result_get_direct(struct rpcdp_result *result, uint32_t *length)
{
	const struct rpcdp_sink *sink = result->sinks;
	struct rpcdp_xdr xdr = result->xdr;
	const uint8_t *bytes;
	uint32_t declared;

	/* The commonest case is a few bytes, inline, for the last sink. */
	if (unlikely(result->sink_count != 1 || sink->placed != 0))
		return get_any_direct(result, length);
	bytes = rpcdp_xdr_get_opaque(&xdr, &declared);
	if (unlikely(declared == 0 || declared > COPY_SHORT_MAX || declared > sink->size))
		return get_any_direct(result, length);
	result->xdr.next = xdr.next;
	result->xdr.left = xdr.left;
	result->sink_count = 0;
	*length = declared;
	copy_short(sink->data, bytes, declared);
	return sink->data;
}

void rpcdp_result_skip_sink(struct rpcdp_result *result)
{
	take_sinks(result);
}
