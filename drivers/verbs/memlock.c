/* SPDX-License-Identifier: BSD-3-Clause */
#include "verbs/memlock.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/error.h"

static _Atomic uint64_t used[LOCK_USES], releases;

static bool is_exempt(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

uint64_t memlock_limit(void)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur == RLIM_INFINITY || is_exempt() ? UINT64_MAX : limit.rlim_cur;
}

struct ibv_mr *memlock_register_at(struct ibv_pd *pd, const void *start, size_t length,
				   uint64_t offset, unsigned int access, enum lock_use use)
{
	struct ibv_mr *mr;

	/* Counted first: whoever fails because of this registration must see it. */
	atomic_fetch_add(&used[use], length);
	mr = (ibv_reg_mr_iova)(pd, (void *)start, length, offset, (int)access);
	if (mr == NULL)
		atomic_fetch_sub(&used[use], length);
	return mr;
}

void memlock_deregister(struct ibv_mr *mr, enum lock_use use)
{
	size_t length = mr->length;

	ibv_dereg_mr(mr);
	atomic_fetch_add(&releases, 1);
	atomic_fetch_sub(&used[use], length);
}

uint64_t memlock_used(enum lock_use use)
{
	return atomic_load(&used[use]);
}

struct ibv_mr *memlock_register_briefly(struct ibv_pd *pd, const void *start, size_t length,
					unsigned int access, uint64_t held)
{
	uint64_t releases_before = atomic_load(&releases);
	struct ibv_mr *mr = memlock_register(pd, start, length, access, LOCK_BRIEF);

	/* What stood in the way is either still there, or has been counted as released. */
	if (mr == NULL && errno == ENOMEM && held + length < memlock_limit() &&
	    (memlock_used(LOCK_BRIEF) > held || atomic_load(&releases) != releases_before))
		errno = EAGAIN;
	return mr;
}

int memlock_explain(struct rpcdp_error *error, int code, const char *what)
{
	uint64_t limit = memlock_limit();

	if ((code != -ENOMEM && code != -EPERM) || limit == UINT64_MAX)
		return error_set_system(error, code, "%s", what);
	return error_set(error, -ENOMEM,
			 "%s: the limit on locked memory, %" PRIu64
			 " KiB, is too low; raise it with "
			 "`ulimit -l unlimited`, or LimitMEMLOCK=infinity under systemd",
			 what, limit / KIB);
}
