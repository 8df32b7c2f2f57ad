/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory that a socket has opened to one peer, under a key of their link. */

#include "transport/rds/link.h"
#include "transport/rds/rdma.h"
#include "transport/rds/send.h"

#define GOLDEN_RATIO UINT32_C(0x9e3779b9)

struct rds_region {
	/* Its value is the cookie. */
	struct rds_notice notice;
	struct rpcdp_rds *socket;
	struct rds_link *link;
	bool use_once;
	LIST_ENTRY(rds_region) in_bucket;
};

struct offering {
	const struct rpcdp_rds_address *to;
	void *start;
	size_t length;
	unsigned int access;
	uint64_t *cookie;
};

static uint64_t cookie_of(const struct rds_region *region)
{
	return region->notice.notification.value;
}

/* A card's keys differ only in a few bits in the middle. */
static unsigned int bucket_of(uint32_t key)
{
	return (key * GOLDEN_RATIO >> 16) % REGION_BUCKETS;
}

static struct rds_region *find(const struct rpcdp_rds *socket, uint64_t cookie)
{
	struct rds_region *region;

	LIST_FOREACH(region, &socket->node->regions[bucket_of((uint32_t)cookie)], in_bucket)
		if (region->socket == socket && cookie_of(region) == cookie)
			break;
	return region;
}

static void forget(struct rds_region *region)
{
	LIST_REMOVE(region, in_bucket);
	region->socket->region_count--;
	region->link->region_count--;
}

static void release(struct rds_region *region)
{
	struct conn *conn = &region->link->conn;

	conn->qp->ops->release(conn->qp, (uint32_t)cookie_of(region));
	/* The peer was still reading it, and the driver has stopped. */
	if (conn->qp->error.code != 0)
		conn_break(conn, conn->qp->error.code, conn->qp->error.message);
	forget(region);
	pool_free(&conn->worker->pool, region, sizeof(*region));
}

bool region_is_for(struct rpcdp_rds *socket, uint64_t cookie, const struct rds_peer *peer)
{
	const struct rds_region *region = find(socket, cookie);

	return region != NULL && region->link == peer->link;
}

void region_note_use(struct rds_node *node, const struct rds_link *link, uint32_t key)
{
	struct rds_region *region;

	LIST_FOREACH(region, &node->regions[bucket_of(key)], in_bucket)
		if (region->link == link && (uint32_t)cookie_of(region) == key)
			break;
	if (region != NULL && region->use_once)
		release(region);
}

/* Those of @link are lost, and those of @socket are freed. */
static void sweep(struct rds_node *node, const struct rds_link *link,
		  const struct rpcdp_rds *socket)
{
	for (unsigned int i = 0; i < REGION_BUCKETS; i++) {
		for (struct rds_region *region = LIST_FIRST(&node->regions[i]), *next;
		     region != NULL; region = next) {
			next = LIST_NEXT(region, in_bucket);
			if (link != NULL && region->link == link) {
				forget(region);
				notices_add(region->socket, &region->notice);
			} else if (region->socket == socket) {
				release(region);
			}
		}
	}
}

void regions_lose(struct rds_node *node, const struct rds_link *link)
{
	sweep(node, link, NULL);
}

void regions_free_all(struct rpcdp_rds *socket)
{
	if (socket->region_count > 0)
		sweep(socket->node, NULL, socket);
}

static int expose(struct rpcdp_rds *socket, struct rds_link *link, const struct offering *offering)
{
	struct rds_region *region = pool_alloc(&socket->worker->pool, sizeof(*region));
	unsigned int access = ((offering->access & RPCDP_RDS_PEER_READS) ? QP_REMOTE_READ : 0) |
			      ((offering->access & RPCDP_RDS_PEER_WRITES) ? QP_REMOTE_WRITE : 0);
	struct qp *qp = link->conn.qp;
	struct qp_key key;
	int result;

	if (region == NULL)
		return -ENOMEM;
	result = qp->ops->expose(qp, offering->start, (uint32_t)offering->length,
				 access | QP_LASTING | QP_SMALL_OFFSET, &key);
	if (result < 0) {
		pool_free(&socket->worker->pool, region, sizeof(*region));
		return result;
	}
	*offering->cookie = rds_cookie(key.handle, (uint32_t)key.offset);
	*region = (struct rds_region){
		.notice = {.notification = {RPCDP_RDS_REGION_LOST, *offering->cookie},
			   .block_size = sizeof(*region)},
		.socket = socket,
		.link = link,
		.use_once = offering->access & RPCDP_RDS_USE_ONCE};
	LIST_INSERT_HEAD(&socket->node->regions[bucket_of(key.handle)], region, in_bucket);
	socket->region_count++;
	link->region_count++;
	/* The cookie may reach the peer by some other way. */
	conn_flush_later(&link->conn);
	return 0;
}

static int create(struct rpcdp_rds *socket, void *arguments)
{
	const struct offering *offering = arguments;
	const struct rpcdp_rds_address *to = offering->to;
	struct rds_peer *peer;
	int result = send_find_peer(socket, &to, &peer);

	if (result < 0)
		return result;
	if (!rdma_is_possible(peer))
		return -EOPNOTSUPP;
	if (offering->start == NULL || offering->length == 0 || offering->length > UINT32_MAX ||
	    !(offering->access & (RPCDP_RDS_PEER_READS | RPCDP_RDS_PEER_WRITES)))
		return -EINVAL;
	result = send_need_link(socket, peer);
	return result < 0 ? result : expose(socket, peer->link, offering);
}

int rpcdp_rds_region_create(struct rpcdp_rds *socket, const struct rpcdp_rds_address *to,
			    void *start, size_t length, unsigned int access, uint64_t *cookie,
			    uint64_t timeout_ns)
{
	return rds_run(socket, create, &(struct offering){to, start, length, access, cookie},
		       timeout_ns);
}

static int destroy(struct rpcdp_rds *socket, void *cookie)
{
	struct rds_region *region = find(socket, *(uint64_t *)cookie);

	if (region == NULL)
		return -ENOENT;
	release(region);
	return 0;
}

int rpcdp_rds_region_free(struct rpcdp_rds *socket, uint64_t cookie)
{
	return rds_run(socket, destroy, &cookie, 0);
}
