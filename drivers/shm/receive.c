/* SPDX-License-Identifier: BSD-3-Clause */

/* Out of the ring: Sends are lent where they lie, and data is copied once, to where its key says.
 */

#include "shm/shm_qp.h"

/* Large messages make short bursts, so that both ends work at once. */
#define BYTES_PER_POLL (32 * KIB)

/* The record of a Write or a response. */
static bool place(struct shm_qp *shm, unsigned int type, const struct shm_descriptor *descriptor,
		  const uint8_t *data, uint32_t length)
{
	bool is_write = (type & RECORD_KIND_MASK) == RECORD_WRITE, refers = type & RECORD_REFERENCE;
	struct qp_key key = {descriptor->handle, descriptor->offset};
	enum soft_fault fault;
	uint8_t *to = NULL;

	if (length != (refers ? 0 : descriptor->length) || descriptor->length > REFERENCE_MAX)
		return shm_refuse(shm, "data of the wrong length");
	fault = is_write ? soft_qp_write_target(&shm->soft, key, descriptor->length, &to)
			 : soft_qp_response_target(&shm->soft, key, descriptor->length, &to);
	if (fault != SOFT_OK)
		return shm_refuse(shm, soft_fault_text(fault));
	if (refers && !shm_copy_from_peer(shm, to, descriptor->source, descriptor->length))
		return false;
	if (!refers && to != NULL)
		copy_bytes(to, data, length);
	if (!is_write)
		soft_qp_response_placed(&shm->soft, descriptor->length, type & RECORD_LAST);
	shm->soft.qp.progress += descriptor->length;
	return true;
}

/* Any record but a Send that is in order. True if @event now holds a Send. */
static __rte_noinline bool take_record(struct shm_qp *shm, uint32_t word, const uint8_t *data,
				       struct qp_event *event)
{
	unsigned int type = word >> RECORD_TYPE_SHIFT, kind = type & RECORD_KIND_MASK;
	uint32_t length = word & RECORD_LENGTH_MASK;
	struct shm_descriptor descriptor;
	enum soft_fault fault = SOFT_OK;

	if (kind == RECORD_SEND || length < sizeof(descriptor))
		return shm_refuse(shm, "a message above the inline threshold, or a malformed one");
	memcpy(&descriptor, data, sizeof(descriptor));
	/* From here on only the copy is read. */
	atomic_signal_fence(memory_order_seq_cst);
	data += sizeof(descriptor);
	length -= (uint32_t)sizeof(descriptor);

	if (kind == RECORD_WRITE || kind == RECORD_READ_RESPONSE) {
		place(shm, type, &descriptor, data, length);
	} else if (type == RECORD_READ_REQUEST) {
		fault = soft_qp_accept_read(
			&shm->soft, (struct qp_key){descriptor.handle, descriptor.offset},
			descriptor.length, (struct qp_key){(uint32_t)descriptor.source, 0});
	} else if (type == RECORD_SEND_INVALIDATE && length <= shm->receive_size) {
		shm_settle(shm);
		fault = soft_qp_invalidate(&shm->soft, descriptor.handle);
		*event = (struct qp_event){
			.data = data, .length = length, .invalidated = descriptor.handle};
		if (fault == SOFT_OK)
			return true;
	} else {
		return shm_refuse(shm, "a malformed record");
	}
	return fault != SOFT_OK && shm_refuse(shm, soft_fault_text(fault));
}

static bool begin_frame(struct shm_qp *shm)
{
	uint32_t length = ring_peek(&shm->reader);
	enum ring_status status =
		length != 0 ? ring_begin_frame(&shm->reader, length) : RING_NOT_YET;

	if (unlikely(status == RING_CORRUPT))
		shm_refuse(shm, "a malformed frame");
	return status == RING_READY;
}

/* Takes records of the current frame until it ends or there is enough. */
static unsigned int take_records(struct shm_qp *shm, struct qp_event *events, unsigned int room,
				 uint64_t enough)
{
	const uint8_t *next = shm->reader.next, *end = shm->reader.end;
	uint32_t receive_size = shm->receive_size;
	unsigned int count = 0;

	while (next != end && count < room) {
		uint32_t word = atomic_load_explicit(ring_word(next), memory_order_relaxed);
		size_t span = RTE_ALIGN_CEIL(word & RECORD_LENGTH_MASK, 4);
		const uint8_t *data = next + sizeof(word);

		if (unlikely(span > (size_t)(end - data))) {
			shm_refuse(shm, "a record that is longer than its frame");
			break;
		}
		next = data + span;
		if (likely(word <= receive_size)) {
			events[count++] = (struct qp_event){.data = data, .length = word};
			continue;
		}
		count += take_record(shm, word, data, &events[count]);
		if (shm->soft.qp.error.code != 0 || shm->soft.qp.progress >= enough)
			break;
	}
	shm->reader.next = next;
	return count;
}

unsigned int shm_receive(struct shm_qp *shm, struct qp_event *events, unsigned int room)
{
	struct ring_reader *reader = &shm->reader;
	struct qp *qp = &shm->soft.qp;
	uint64_t enough = qp->progress + BYTES_PER_POLL;
	unsigned int count = 0;

	while (count < room && qp->progress < enough && qp->error.code == 0 &&
	       (reader->next != reader->end || begin_frame(shm))) {
		const uint8_t *first = reader->next;

		count += take_records(shm, events + count, room - count, enough);
		qp->progress += (size_t)(reader->next - first);
		if (reader->next != reader->end)
			break;
		ring_end_frame(reader);
		/* Looking for another frame is a cache miss. After a wait there is seldom one. */
		if (shm->was_waiting)
			break;
	}
	return count;
}
