/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/soft_qp.h"

#include "core/error.h"

enum turn { TURN_UNORDERED, TURN_ORDERED, TURN_RESPONSES, TURNS };

static struct soft_qp *soft_of(struct qp *qp)
{
	return OWNER_OF(qp, struct soft_qp, qp);
}

static void break_link(struct soft_qp *soft, int code, const char *cause)
{
	if (soft->qp.error.code == 0)
		error_set(&soft->qp.error, code, "%s", cause);
}

void soft_qp_init(struct soft_qp *soft, unsigned int reads_in_max)
{
	STAILQ_INIT(&soft->ordered);
	STAILQ_INIT(&soft->unordered);
	STAILQ_INIT(&soft->responses);
	STAILQ_INIT(&soft->sent);
	STAILQ_INIT(&soft->reading);
	STAILQ_INIT(&soft->completed);
	soft->waiting = soft->turn = 0;
	soft->reads_out = soft->reads_in = 0;
	soft->reads_in_max = reads_in_max;
	soft->keys = (struct soft_keys){0};
	soft->settled = 0;
	soft->reads_until_settled = false;
}

void soft_qp_fini(struct soft_qp *soft)
{
	struct qp_work *response;

	while ((response = STAILQ_FIRST(&soft->responses)) != NULL) {
		STAILQ_REMOVE_HEAD(&soft->responses, in_queue);
		pool_free(soft->qp.home.pool, response, sizeof(*response));
	}
	soft_keys_fini(&soft->keys);
}

void soft_qp_trim(struct soft_qp *soft)
{
	soft_keys_trim(&soft->keys);
}

static struct work_queue *queue_of(struct soft_qp *soft, const struct qp_work *work)
{
	if (work->opcode == SOFT_READ_RESPONSE)
		return &soft->responses;
	return (work->flags & QP_UNORDERED) ? &soft->unordered : &soft->ordered;
}

void soft_qp_post(struct qp *qp, struct qp_work *work)
{
	struct soft_qp *soft = soft_of(qp);

	work->moved = 0;
	if (work->opcode == QP_READ) {
		work->tag = soft_keys_random_handle();
		if (unlikely(qp->read_depth == 0))
			break_link(soft, -EOPNOTSUPP, "the peer accepts no RDMA Reads");
	}
	STAILQ_INSERT_TAIL(queue_of(soft, work), work, in_queue);
	soft->waiting++;
}

int soft_qp_expose(struct qp *qp, void *start, uint32_t length, unsigned int access,
		   struct qp_key *key)
{
	const struct soft_key *added = soft_keys_add(&soft_of(qp)->keys, start, length, access);

	if (added == NULL)
		return -ENOMEM;
	*key = (struct qp_key){added->handle, added->offset};
	return 0;
}

static bool is_being_read(const struct soft_qp *soft, const struct soft_key *key)
{
	return key->readers > 0 || (soft->reads_until_settled && key->read_mark > soft->settled);
}

static struct soft_key *withdraw(struct soft_qp *soft, uint32_t handle)
{
	struct soft_key *key = soft_keys_find(&soft->keys, handle);

	if (key != NULL && key->state == SOFT_KEY_VALID) {
		key->state = SOFT_KEY_REVOKED;
		if (unlikely(is_being_read(soft, key)))
			break_link(soft, -ECONNABORTED,
				   "memory was withdrawn while the peer was still reading it");
	}
	return key;
}

bool soft_qp_revoke(struct qp *qp, struct qp_work *work)
{
	withdraw(soft_of(qp), work->remote.handle);
	return true;
}

void soft_qp_release(struct qp *qp, uint32_t handle)
{
	struct soft_qp *soft = soft_of(qp);
	struct soft_key *key = withdraw(soft, handle);

	if (key != NULL)
		soft_keys_remove(&soft->keys, key);
}

static bool is_half_sent(const struct qp_work *work)
{
	return work != NULL && work->opcode == QP_SEND && work->moved > 0;
}

/* The head of @queue, if it may go now. @rival is the other queue that carries Sends. */
static struct qp_work *head_if_ready(const struct soft_qp *soft, const struct work_queue *queue,
				     const struct work_queue *rival)
{
	struct qp_work *work = STAILQ_FIRST(queue);

	if (work == NULL || work->moved > 0)
		return work;
	if ((work->flags & QP_FENCED) && soft->reads_out > 0)
		return NULL;
	if (work->opcode == QP_READ && soft->reads_out >= soft->qp.read_depth)
		return NULL;
	if (work->opcode == QP_SEND && is_half_sent(STAILQ_FIRST(rival)))
		return NULL;
	return work;
}

struct qp_work *soft_qp_next(struct soft_qp *soft)
{
	if (soft->waiting == 0 || soft->qp.error.code != 0)
		return NULL;
	for (unsigned int tried = 0; tried < TURNS; tried++) {
		struct qp_work *work;

		if (soft->turn == TURN_UNORDERED)
			work = head_if_ready(soft, &soft->unordered, &soft->ordered);
		else if (soft->turn == TURN_ORDERED)
			work = head_if_ready(soft, &soft->ordered, &soft->unordered);
		else
			work = STAILQ_FIRST(&soft->responses);
		if (work != NULL)
			return work;
		soft->turn = (soft->turn + 1) % TURNS;
	}
	return NULL;
}

static void finish_response(struct soft_qp *soft, struct qp_work *response, uint64_t mark)
{
	struct soft_key *key = soft_keys_find(&soft->keys, response->tag);

	if (key != NULL) {
		key->readers--;
		key->read_mark = mark;
	}
	soft->reads_in--;
	pool_free(soft->qp.home.pool, response, sizeof(*response));
}

void soft_qp_advance(struct soft_qp *soft, struct qp_work *work, uint32_t length, uint64_t mark)
{
	struct work_queue *queue = queue_of(soft, work);

	soft->turn = (soft->turn + 1) % TURNS;
	/* While a Read is out, nothing but its answer is a sign of life. */
	soft->qp.transferred += soft->reads_out == 0 && work->opcode != SOFT_READ_RESPONSE;
	if (work->opcode == QP_READ) {
		soft->reads_out++;
	} else {
		work->moved += length;
		if (work->moved < work->length)
			return;
	}
	STAILQ_REMOVE_HEAD(queue, in_queue);
	soft->waiting--;
	if (work->opcode == SOFT_READ_RESPONSE) {
		finish_response(soft, work, mark);
		return;
	}
	work->mark = mark;
	STAILQ_INSERT_TAIL(&soft->sent, work, in_queue);
}

/* A Read gives up its tag once it is answered. */
static bool is_unanswered_read(const struct qp_work *work)
{
	return work->opcode == QP_READ && work->tag != 0;
}

static void complete(struct soft_qp *soft, struct qp_work *work)
{
	if (work->flags & QP_SIGNALLED)
		STAILQ_INSERT_TAIL(&soft->completed, work, in_queue);
}

void soft_qp_settle(struct soft_qp *soft, uint64_t mark)
{
	struct qp_work *work;

	soft->settled = mark;
	while ((work = STAILQ_FIRST(&soft->sent)) != NULL && work->mark <= mark) {
		STAILQ_REMOVE_HEAD(&soft->sent, in_queue);
		if (!(work->flags & QP_UNORDERED) &&
		    (is_unanswered_read(work) || !STAILQ_EMPTY(&soft->reading)))
			STAILQ_INSERT_TAIL(&soft->reading, work, in_queue);
		else
			complete(soft, work);
	}
}

struct qp_work *soft_qp_oldest_read(const struct soft_qp *soft)
{
	struct qp_work *work = STAILQ_FIRST(&soft->reading);

	if (work != NULL || soft->reads_out == 0)
		return work;
	/* The response can come before the driver has settled the request. */
	STAILQ_FOREACH(work, &soft->sent, in_queue)
		if (is_unanswered_read(work))
			break;
	return work;
}

unsigned int soft_qp_reap(struct soft_qp *soft, struct qp_event *events, unsigned int room)
{
	unsigned int count = 0;
	struct qp_work *work;

	while (count < room && (work = STAILQ_FIRST(&soft->completed)) != NULL) {
		STAILQ_REMOVE_HEAD(&soft->completed, in_queue);
		events[count++] = (struct qp_event){.work = work};
	}
	return count;
}

enum soft_fault soft_qp_write_target(struct soft_qp *soft, struct qp_key target, uint32_t length,
				     uint8_t **memory)
{
	const struct soft_key *key = soft_keys_find(&soft->keys, target.handle);
	enum soft_fault fault;

	*memory = NULL;
	if (length == 0)
		return SOFT_OK;
	if (key == NULL || key->state == SOFT_KEY_INVALIDATED)
		return SOFT_BAD_KEY;
	fault = soft_key_locate(key, target.offset, length, QP_REMOTE_WRITE, memory);
	if (key->state == SOFT_KEY_REVOKED)
		*memory = NULL;
	return fault;
}

enum soft_fault soft_qp_response_target(struct soft_qp *soft, struct qp_key target, uint32_t length,
					uint8_t **memory)
{
	const struct qp_work *read = soft_qp_oldest_read(soft);

	if (read == NULL || target.handle != read->tag)
		return SOFT_BAD_KEY;
	if (target.offset != read->moved || length > read->length - read->moved)
		return SOFT_OUT_OF_BOUNDS;
	*memory = read->length > 0 ? (uint8_t *)read->local + read->moved : read->local;
	return SOFT_OK;
}

void soft_qp_response_placed(struct soft_qp *soft, uint32_t length, bool last)
{
	struct qp_work *work = soft_qp_oldest_read(soft);

	work->moved += length;
	soft->qp.transferred += length + last;
	if (!last)
		return;
	if (work->moved != work->length) {
		break_link(soft, -EPROTO, "the peer answered an RDMA Read with too few bytes");
		return;
	}
	work->tag = 0;
	soft->reads_out--;
	while ((work = STAILQ_FIRST(&soft->reading)) != NULL && !is_unanswered_read(work)) {
		STAILQ_REMOVE_HEAD(&soft->reading, in_queue);
		complete(soft, work);
	}
}

enum soft_fault soft_qp_accept_read(struct soft_qp *soft, struct qp_key source, uint32_t length,
				    struct qp_key sink)
{
	struct soft_key *key = NULL;
	struct qp_work *response;
	uint8_t *memory = NULL;

	if (soft->reads_in >= soft->reads_in_max)
		return SOFT_TOO_MANY_READS;
	if (length > 0) {
		enum soft_fault fault;

		key = soft_keys_find(&soft->keys, source.handle);
		if (key == NULL || key->state != SOFT_KEY_VALID)
			return SOFT_BAD_KEY;
		fault = soft_key_locate(key, source.offset, length, QP_REMOTE_READ, &memory);
		if (fault != SOFT_OK)
			return fault;
	}
	response = pool_alloc(soft->qp.home.pool, sizeof(*response));
	if (response == NULL)
		return SOFT_NO_MEMORY;
	*response = (struct qp_work){
		.opcode = SOFT_READ_RESPONSE, .length = length, .local = memory, .remote = sink};
	if (key != NULL) {
		response->tag = key->handle;
		key->readers++;
	}
	STAILQ_INSERT_TAIL(&soft->responses, response, in_queue);
	soft->waiting++;
	soft->reads_in++;
	return SOFT_OK;
}

enum soft_fault soft_qp_invalidate(struct soft_qp *soft, uint32_t handle)
{
	struct soft_key *key = soft_keys_find(&soft->keys, handle);

	if (key == NULL)
		return SOFT_BAD_KEY;
	/* The owner takes the memory back as soon as it hears of this. */
	if (is_being_read(soft, key))
		return SOFT_NO_ACCESS;
	key->state = SOFT_KEY_INVALIDATED;
	return SOFT_OK;
}

const char *soft_fault_text(enum soft_fault fault)
{
	static const char *const texts[] = {
		[SOFT_OK] = "no fault",
		[SOFT_BAD_KEY] = "an unknown key",
		[SOFT_OUT_OF_BOUNDS] = "a range outside the memory offered",
		[SOFT_NO_ACCESS] = "access that its key does not allow",
		[SOFT_TOO_MANY_READS] = "more Reads at once than agreed",
		[SOFT_NO_MEMORY] = "more memory than is left",
	};

	return texts[fault];
}
