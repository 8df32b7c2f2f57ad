/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory keys: regions, type 2 windows, and the UMR entries that bind and invalidate those. */

#include <sys/mman.h>
#include <unistd.h>

#include "parts.h"

/* Index 1 is MLX5_INVALID_LKEY's. */
#define FIRST_INDEX 2
#define NO_QP 0xffffffU
#define REMOTE_CHANGES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* A UMR entry: the control segment, the UMR's own, the key's context, and the list of pieces. */
enum {
	UMR_FLAGS = 16,
	UMR_LIST_SEGMENTS = 20,
	UMR_MASK = 24,
	UMR_RESERVED = 32,
	CONTEXT_FREE = 64,
	CONTEXT_ACCESS = 66,
	CONTEXT_QP = 68,
	CONTEXT_KEY_BYTE = 71,
	CONTEXT_START = 80,
	CONTEXT_LENGTH = 88,
	PIECE_LENGTH = 128,
	PIECE_LKEY = 132,
	PIECE_ADDRESS = 136,
	LIST_PADDING = 144,
	INVALIDATE_SIZE = 128,
	BIND_SIZE = 192,
};

#define FLAG(name) MLX5_WQE_UMR_CTRL_FLAG_##name
#define MASK(name) MLX5_WQE_UMR_CTRL_MKEY_MASK_##name
#define ALLOWS(name) MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_##name
#define INVALIDATE_MASK (MASK(FREE) | MASK(MKEY) | MASK(QPN))
#define BIND_MASK                                                                                  \
	(INVALIDATE_MASK | MASK(LEN) | MASK(START_ADDR) | MASK(ACCESS_LOCAL_WRITE) |               \
	 MASK(ACCESS_REMOTE_READ) | MASK(ACCESS_REMOTE_WRITE) | MASK(ACCESS_ATOMIC))

struct memory_key {
	union {
		struct ibv_mr mr;
		struct ibv_mw mw;
	};
	const struct domain *protection;
	bool is_window;
	/* An index, and below it a byte that must match. */
	uint32_t value;
	unsigned int access;
	uint64_t start, length;
	/* A region's. */
	unsigned int bound_windows;
	/* A window's. It is free while `region` is NULL. */
	struct memory_key *region;
	uint64_t address_in_region;
	uint32_t qp_number;
};

static struct memory_key *make_key(struct ibv_pd *pd, enum kind kind)
{
	struct memory_key *key;
	uint32_t index = FIRST_INDEX;

	while (index < KEYS_MAX && model_state.keys[index] != NULL)
		index++;
	if (index == KEYS_MAX)
		return refuse(ENOMEM);
	key = model_state.keys[index] = model_create(kind, sizeof(*key));
	if (key == NULL)
		return NULL;
	key->protection = ((struct domain *)pd)->protection;
	key->is_window = kind == KIND_MW;
	key->value = index << 8 | model_state.key_byte++;
	key->qp_number = NO_QP;
	model_use(key, pd);
	return key;
}

static struct memory_key *key_at(uint32_t value)
{
	return value >> 8 < KEYS_MAX ? model_state.keys[value >> 8] : NULL;
}

static int destroy_key(struct memory_key *key)
{
	model_state.keys[key->value >> 8] = NULL;
	return model_destroy(key);
}

/* Linux pins for writing whatever a window could later open to that. */
static bool can_pin(void *start, size_t length, unsigned int access)
{
	size_t offset = (uintptr_t)start % (size_t)getpagesize();
	bool writable = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	return madvise((char *)start - offset, offset + length,
		       writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return (ibv_reg_mr_iova)(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				 int access)
{
	struct memory_key *key;

	if (length == 0 || ((uintptr_t)addr - iova) % (size_t)getpagesize() != 0 ||
	    ((access & REMOTE_CHANGES) && !(access & IBV_ACCESS_LOCAL_WRITE)))
		return refuse(EINVAL);
	if (!can_pin(addr, length, (unsigned int)access))
		return refuse(EFAULT);
	key = make_key(pd, KIND_MR);
	if (key == NULL)
		return NULL;
	key->access = (unsigned int)access;
	key->start = iova;
	key->length = length;
	key->mr = (struct ibv_mr){.context = pd->context,
				  .pd = pd,
				  .addr = addr,
				  .length = length,
				  .lkey = key->value,
				  .rkey = key->value};
	return &key->mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct memory_key *key = (struct memory_key *)mr;

	if (key->bound_windows == 0)
		return destroy_key(key);
	model_fault("region %#x was deregistered with a window bound to it", key->value);
	return EBUSY;
}

struct ibv_mw *model_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct memory_key *key = type == IBV_MW_TYPE_2 ? make_key(pd, KIND_MW) : refuse(EINVAL);

	if (key == NULL)
		return NULL;
	key->mw =
		(struct ibv_mw){.context = pd->context, .pd = pd, .rkey = key->value, .type = type};
	return &key->mw;
}

static void unbind(struct memory_key *window)
{
	if (window->region != NULL)
		window->region->bound_windows--;
	window->region = NULL;
	window->qp_number = NO_QP;
}

int model_dealloc_mw(struct ibv_mw *mw)
{
	unbind((struct memory_key *)mw);
	return destroy_key((struct memory_key *)mw);
}

bool model_has_windows(const struct queue_pair *qp)
{
	for (uint32_t i = 0, left = model_state.alive[KIND_MW]; left > 0; i++) {
		const struct memory_key *key = model_state.keys[i];

		if (key == NULL || !key->is_window)
			continue;
		if (key->qp_number == qp->qp.qp_num)
			return true;
		left--;
	}
	return false;
}

static struct memory_key *find_key(const struct domain *domain, uint32_t value)
{
	struct memory_key *key = key_at(value);

	return key != NULL && key->value == value && key->protection == domain->protection ? key
											   : NULL;
}

static bool covers(const struct memory_key *key, uint64_t address, uint64_t length,
		   unsigned int access)
{
	return key != NULL && (key->access & access) == access && address >= key->start &&
	       length <= key->length && address - key->start <= key->length - length;
}

static uint8_t *memory_at(const struct memory_key *region, uint64_t address)
{
	return (uint8_t *)region->mr.addr + (address - region->start);
}

uint8_t *model_local_memory(const struct domain *domain, uint32_t lkey, uint64_t address,
			    uint64_t length, unsigned int access)
{
	const struct memory_key *key = find_key(domain, lkey);

	return covers(key, address, length, access) && !key->is_window ? memory_at(key, address)
								       : NULL;
}

uint8_t *model_remote_memory(const struct queue_pair *qp, uint32_t rkey, uint64_t address,
			     uint64_t length, unsigned int access)
{
	const struct memory_key *key = find_key(qp->domain, rkey);

	if (!covers(key, address, length, access))
		return NULL;
	if (!key->is_window)
		return memory_at(key, address);
	if (key->region == NULL || key->qp_number != qp->qp.qp_num)
		return NULL;
	return memory_at(key->region, key->address_in_region + (address - key->start));
}

bool model_invalidate_for_peer(const struct queue_pair *qp, uint32_t rkey)
{
	struct memory_key *key = find_key(qp->domain, rkey);

	if (key == NULL || key->qp_number != qp->qp.qp_num)
		return false;
	unbind(key);
	return true;
}

/*
 * libmlx5 writes two forms, and the masks say which fields of the key's context count. It leaves
 * the others as they were in the ring, so those may hold anything.
 */
static const char *check_umr(const struct queue_pair *qp, const uint8_t *entry, bool binds)
{
	unsigned int flags = FLAG(INLINE) | FLAG(TRNSLATION_OFFSET) |
			     (binds ? FLAG(CHECK_FREE) : FLAG(CHECK_QPN));

	if (entry[UMR_FLAGS] != flags)
		return "has the wrong flags";
	if (load(entry + UMR_MASK, 8) != (binds ? BIND_MASK : INVALIDATE_MASK))
		return "has the wrong mask";
	if (load(entry + UMR_LIST_SEGMENTS, 2) != (binds ? BLOCK / SEGMENT : 0))
		return "gives the wrong size for its list";
	if (!is_all(entry + UMR_FLAGS + 1, 3, 0) || !is_all(entry + UMR_LIST_SEGMENTS + 2, 2, 0) ||
	    !is_all(entry + UMR_RESERVED, CONTEXT_FREE - UMR_RESERVED, 0) ||
	    (binds && !is_all(entry + LIST_PADDING, BIND_SIZE - LIST_PADDING, 0)))
		return "has reserved bytes that are not zero";
	if (entry[CONTEXT_FREE] != (binds ? 0 : MLX5_WQE_MKEY_CONTEXT_FREE))
		return "has the wrong free state";
	if (load(entry + CONTEXT_QP, 3) != (binds ? qp->qp.qp_num : NO_QP))
		return "gives the window to the wrong queue pair";
	if (binds && (entry[CONTEXT_ACCESS] & ~(ALLOWS(REMOTE_READ) | ALLOWS(REMOTE_WRITE))))
		return "gives more than remote reading and writing";
	if (binds && (load(entry + CONTEXT_LENGTH, 8) != load(entry + PIECE_LENGTH, 4) ||
		      load(entry + PIECE_LENGTH, 4) - 1 >= UINT64_C(1) << 31))
		return "has a length that is out of range, or not its list's";
	return NULL;
}

static const char *bind_window(const struct queue_pair *qp, struct memory_key *window,
			       const uint8_t *entry)
{
	struct memory_key *region = find_key(qp->domain, (uint32_t)load(entry + PIECE_LKEY, 4));
	uint64_t address = load(entry + PIECE_ADDRESS, 8), length = load(entry + PIECE_LENGTH, 4);
	bool readable = entry[CONTEXT_ACCESS] & ALLOWS(REMOTE_READ);
	bool writable = entry[CONTEXT_ACCESS] & ALLOWS(REMOTE_WRITE);

	if (window->region != NULL)
		return "binds a window that is not free";
	if (!covers(region, address, length,
		    IBV_ACCESS_MW_BIND | (writable ? IBV_ACCESS_LOCAL_WRITE : 0)))
		return "binds memory that its region does not offer";
	window->access =
		(readable ? IBV_ACCESS_REMOTE_READ : 0) | (writable ? IBV_ACCESS_REMOTE_WRITE : 0);
	window->start = load(entry + CONTEXT_START, 8);
	window->length = length;
	window->region = region;
	window->address_in_region = address;
	window->qp_number = qp->qp.qp_num;
	region->bound_windows++;
	model_counters.binds++;
	return NULL;
}

int model_change_window(const struct queue_pair *qp, const struct request *request)
{
	struct memory_key *window = key_at(request->key);
	bool binds = request->size == BIND_SIZE;
	const char *flaw = binds || request->size == INVALIDATE_SIZE
				   ? check_umr(qp, request->bytes, binds)
				   : "has the wrong size";

	if (flaw == NULL) {
		/* No faults: a window can be destroyed, or invalidated by the peer, at any time. */
		if (window == NULL || !window->is_window ||
		    window->protection != qp->domain->protection)
			return MLX5_CQE_SYNDROME_MW_BIND_ERR;
		if (!binds && (window->value != request->key || window->qp_number != qp->qp.qp_num))
			return MLX5_CQE_SYNDROME_MW_BIND_ERR;
		flaw = binds ? bind_window(qp, window, request->bytes) : NULL;
	}
	if (flaw != NULL) {
		model_fault("QP %#x: the UMR entry at %u %s", qp->qp.qp_num, qp->executed, flaw);
		return MLX5_CQE_SYNDROME_MW_BIND_ERR;
	}
	if (!binds)
		unbind(window);
	model_counters.invalidations += !binds;
	window->value = (window->value & ~0xffU) | request->bytes[CONTEXT_KEY_BYTE];
	return DONE;
}
