/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A name is an abstract Unix socket, so nothing is left behind by a crash. The client greets, and
 * the server greets back with the link's memory.
 */

#include <stdio.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/error.h"
#include "core/handshake.h"
#include "shm/shm.h"
#include "shm/shm_qp.h"

#define INLINE_THRESHOLD (32 * KIB)
#define NAME_MAX_LENGTH 90
/* It changes with the layout of the memory. */
#define GREETING_MAGIC UINT32_C(0x72706401)

enum verdict { ACCEPTED, REFUSED_FULL, REFUSED_USER, REFUSED_VERSION, VERDICTS };

struct greeting {
	uint32_t magic;
	uint16_t verdict, private_length;
	uint8_t private_data[56];
};

struct shm_handshake {
	struct handshake handshake;
	bool greeted;
};

static const char *const refusals[VERDICTS] = {
	[REFUSED_FULL] = "max_connections is reached",
	[REFUSED_USER] =
		"the two ends belong to different users; to allow that, both need any_user=on",
	[REFUSED_VERSION] = "the two ends are not the same version of rpcdp",
};

static socklen_t socket_name(const struct address *address, struct sockaddr_un *name)
{
	int length;

	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "rpcdp/%.*s:%u",
			  NAME_MAX_LENGTH, address->host, address->port);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int check(const struct address *address, struct rpcdp_error *error)
{
	if (strlen(address->host) > NAME_MAX_LENGTH)
		return error_set(error, -EINVAL, "a name has at most %d bytes", NAME_MAX_LENGTH);
	return 0;
}

/* Also gives the peer its name. */
static bool is_user_welcome(struct handshake *handshake)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(handshake->fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		return false;
	snprintf(handshake->peer_name, sizeof(handshake->peer_name), "process %d", peer.pid);
	return peer.uid == geteuid() || handshake->setup->settings->any_user;
}

static int greet(const struct handshake *handshake, enum verdict verdict, int memory_fd,
		 struct rpcdp_error *error)
{
	const struct qp_setup *setup = handshake->setup;
	struct greeting greeting = {GREETING_MAGIC, verdict, setup->private_length, {0}};

	memcpy(greeting.private_data, setup->private_data, setup->private_length);
	if (!unix_send(handshake->fd, &greeting, sizeof(greeting), memory_fd))
		return error_set_system(error, -errno, "cannot greet the peer");
	return 0;
}

/* A greeting that cannot be read comes out with the verdict REFUSED_VERSION. */
static int hear(const struct handshake *handshake, struct greeting *greeting, int *memory_fd,
		struct rpcdp_error *error)
{
	ssize_t got = unix_receive(handshake->fd, greeting, sizeof(*greeting), memory_fd);

	if (got < 0 && errno == EAGAIN)
		return -EINPROGRESS;
	if (got <= 0)
		return error_set(error, -ECONNRESET, "the peer went away during the handshake");
	if (got != sizeof(*greeting) || greeting->magic != GREETING_MAGIC ||
	    greeting->verdict >= VERDICTS ||
	    greeting->private_length > sizeof(greeting->private_data))
		greeting->verdict = REFUSED_VERSION;
	return 0;
}

static int make_qp(const struct handshake *handshake, const struct greeting *peer, int memory_fd,
		   struct qp **qp, struct rpcdp_error *error)
{
	uint8_t *memory = sealed_memfd_map(memory_fd, SHM_SIZE, PROT_READ | PROT_WRITE);
	struct shm_qp *shm;
	int result = 0;

	if (memory == NULL)
		return error_set_system(error, -errno, "cannot map the connection's memory");
	if (!handshake->dialled)
		result = greet(handshake, ACCEPTED, memory_fd, error);
	shm = result == 0 ? shm_qp_create(memory, handshake->fd, handshake->dialled,
					  handshake->setup->receive_size)
			  : NULL;
	if (shm == NULL) {
		munmap(memory, SHM_SIZE);
		return result < 0 ? result
				  : error_set_system(error, -ENOMEM, "cannot make a connection");
	}
	*qp = &shm->soft.qp;
	(*qp)->read_depth = RTE_MIN(handshake->setup->read_depth, (unsigned int)SHM_READS_IN_MAX);
	(*qp)->private_length = peer->private_length;
	memcpy((*qp)->private_data, peer->private_data, peer->private_length);
	memcpy((*qp)->peer_name, handshake->peer_name, sizeof((*qp)->peer_name));
	return 0;
}

static int serve(struct handshake *handshake, const struct greeting *peer, struct qp **qp,
		 struct rpcdp_error *error)
{
	struct qp_setup *setup = handshake->setup;
	enum verdict verdict = peer->verdict == ACCEPTED ? ACCEPTED : REFUSED_VERSION;
	int memory_fd, result;

	if (!is_user_welcome(handshake))
		verdict = REFUSED_USER;
	else if (verdict == ACCEPTED &&
		 setup_refusal(setup, handshake->peer_name, peer->private_data,
			       peer->private_length) != NULL)
		verdict = REFUSED_FULL;
	if (verdict != ACCEPTED) {
		greet(handshake, verdict, -1, NULL);
		return error_set(error, -ECONNREFUSED, "refused: %s", refusals[verdict]);
	}
	memory_fd = sealed_memfd_create("rpcdp-link", SHM_SIZE);
	if (memory_fd < 0)
		return error_set_system(error, memory_fd, "cannot make the connection's memory");
	result = make_qp(handshake, peer, memory_fd, qp, error);
	close(memory_fd);
	return result;
}

static int join(struct handshake *handshake, const struct greeting *peer, int memory_fd,
		struct qp **qp, struct rpcdp_error *error)
{
	if (peer->verdict != ACCEPTED)
		return error_set(error, -ECONNREFUSED, "refused: %s", refusals[peer->verdict]);
	if (memory_fd < 0)
		return error_set_system(error, -EMFILE, "cannot take the connection's memory");
	return make_qp(handshake, peer, memory_fd, qp, error);
}

static int step(struct handshake *handshake, struct qp **qp, struct rpcdp_error *error)
{
	struct shm_handshake *shm = (struct shm_handshake *)handshake;
	struct greeting peer = {0};
	int memory_fd = -1, result = 0;

	if (handshake->dialled && !shm->greeted) {
		shm->greeted = true;
		result = is_user_welcome(handshake)
				 ? greet(handshake, ACCEPTED, -1, error)
				 : error_set(error, -EACCES, "%s", refusals[REFUSED_USER]);
	}
	if (result == 0)
		result = hear(handshake, &peer, &memory_fd, error);
	if (result == 0)
		result = handshake->dialled ? join(handshake, &peer, memory_fd, qp, error)
					    : serve(handshake, &peer, qp, error);
	if (memory_fd >= 0)
		close(memory_fd);
	return result;
}

static const struct handshake_ops exchange = {.size = sizeof(struct shm_handshake), .step = step};

static int listen_on(struct qp_setup *setup, struct rpcdp_error *error)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), code;
	struct sockaddr_un name;
	socklen_t length = socket_name(setup->address, &name);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&name, length) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return handshake_listen(setup, fd, &exchange, error);
	code = -errno;
	if (fd >= 0)
		close(fd);
	if (code == -EADDRINUSE)
		return error_set(error, code,
				 "cannot listen on the name \"%s\": another listener has it; stop "
				 "that one, or choose another name",
				 setup->address->host);
	return error_set_system(error, code, "cannot listen on the name \"%s\"",
				setup->address->host);
}

static int dial(struct qp_setup *setup, struct rpcdp_error *error)
{
	struct sockaddr_un name;
	socklen_t length = socket_name(setup->address, &name);

	return handshake_dial_unix(setup, (struct sockaddr *)&name, length, &exchange, error);
}

const struct driver shm_driver = {
	.name = "shm",
	.capabilities = QP_CAN_RDMA | QP_CAN_INVALIDATE | QP_SHARES_HEAP | QP_PUSHES_BACK,
	.inline_threshold = INLINE_THRESHOLD,
	.check = check,
	.listen = listen_on,
	.dial = dial,
};
