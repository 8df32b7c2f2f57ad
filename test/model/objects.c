/* SPDX-License-Identifier: BSD-3-Clause */

/* The accounts: which objects are alive, which use which, and the first fault. */

#include <stdarg.h>
#include <stdio.h>

#include "parts.h"

#define USES_MAX 4

struct account {
	enum kind kind;
	unsigned int users, use_count;
	struct account *uses[USES_MAX];
	_Alignas(BLOCK) uint8_t object[];
};

static const char *const kind_names[KINDS] = {
	[KIND_ID] = "a connection manager id", [KIND_QP] = "a queue pair",
	[KIND_MW] = "a memory window",	       [KIND_MR] = "a memory region",
	[KIND_SRQ] = "a shared receive queue", [KIND_CQ] = "a completion queue",
	[KIND_CHANNEL] = "an event channel",   [KIND_TD] = "a thread domain",
	[KIND_PD] = "a protection domain",     [KIND_CONTEXT] = "a device context",
};

struct model model_state;
struct model_knobs model_knobs;
struct model_counters model_counters;

void model_fault(const char *format, ...)
{
	va_list arguments;

	if (model_state.has_fault)
		return;
	model_state.has_fault = true;
	va_start(arguments, format);
	vsnprintf(model_state.fault, sizeof(model_state.fault), format, arguments);
	va_end(arguments);
}

const char *model_take_fault(void)
{
	if (!model_state.has_fault)
		return NULL;
	model_state.has_fault = false;
	return model_state.fault;
}

const char *model_find_leak(void)
{
	for (unsigned int kind = 0; kind < KINDS; kind++)
		if (model_state.alive[kind] > 0)
			return kind_names[kind];
	return NULL;
}

void model_reset(void)
{
	memset(&model_state, 0, sizeof(model_state));
	model_knobs = (struct model_knobs){0};
	model_counters = (struct model_counters){0};
}

void *model_alloc(size_t size)
{
	void *memory;

	if (posix_memalign(&memory, BLOCK, size) != 0)
		abort();
	return memset(memory, 0, size);
}

static struct account *account_of(void *object)
{
	return (struct account *)((char *)object - offsetof(struct account, object));
}

void *model_create(enum kind kind, size_t size)
{
	struct account *account;

	if (model_state.removed)
		return refuse(kind == KIND_ID ? ENODEV : EIO);
	account = model_alloc(sizeof(*account) + size);
	account->kind = kind;
	model_state.alive[kind]++;
	return account->object;
}

void model_use(void *object, void *used)
{
	struct account *account = account_of(object);

	if (used == NULL)
		return;
	account->uses[account->use_count++] = account_of(used);
	account_of(used)->users++;
}

bool model_is_in_use(void *object)
{
	const struct account *account = account_of(object);

	if (account->users > 0)
		model_fault("%s was destroyed while in use", kind_names[account->kind]);
	return account->users > 0;
}

int model_destroy(void *object)
{
	struct account *account = account_of(object);

	if (model_is_in_use(object))
		return EBUSY;
	for (unsigned int i = 0; i < account->use_count; i++)
		account->uses[i]->users--;
	model_state.alive[account->kind]--;
	free(account);
	return 0;
}
