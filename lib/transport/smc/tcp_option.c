/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/tcp_option.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef RPCDP_BPF_OBJECT
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#endif

#include "core/cgroup.h"
#include "core/error.h"
#include "transport/smc/tcp_option_map.h"

#define IPV6_HEADER_SIZE 40
#define TCP_HEADER_SIZE 20
#define TCP_OFFSET_BYTE 12
#define SYN_MAX 512

/* For the whole process, until it ends. */
static struct {
	pthread_once_t once;
	int clients, listeners;
	struct rpcdp_error error;
	atomic_flag explained;
} program = {PTHREAD_ONCE_INIT, -1, -1, .explained = ATOMIC_FLAG_INIT};

#ifdef RPCDP_BPF_OBJECT

static const _Alignas(uint64_t) uint8_t image[] = {
#include RPCDP_BPF_OBJECT
};

static int load_into(int cgroup)
{
	static struct bpf_object *object;
	static struct bpf_link *link;

	object = bpf_object__open_mem(image, sizeof(image), NULL);
	if (object != NULL && bpf_object__load(object) == 0)
		link = bpf_program__attach_cgroup(bpf_object__next_program(object, NULL), cgroup);
	if (link == NULL) {
		int code = -errno;

		bpf_object__close(object);
		return code;
	}
	program.clients = bpf_object__find_map_fd_by_name(object, "clients");
	program.listeners = bpf_object__find_map_fd_by_name(object, "listeners");
	return 0;
}

static void load(void)
{
	libbpf_print_fn_t printer = libbpf_set_print(NULL);
	int cgroup = cgroup_open_own(), result = cgroup >= 0 ? load_into(cgroup) : cgroup;

	libbpf_set_print(printer);
	if (cgroup >= 0)
		close(cgroup);
	/* From the verifier, EACCES is a fault of the program's. */
	if (result == -EPERM || cgroup == -EACCES)
		error_set(&program.error, result,
			  "its eBPF program needs root, or CAP_BPF and CAP_NET_ADMIN");
	else if (result < 0)
		error_set_system(&program.error, result,
				 cgroup < 0 ? "its eBPF program needs a mounted cgroup2"
					    : "cannot load its eBPF program");
}

static bool put(int map, const void *key)
{
	return bpf_map_update_elem(map, key, &(uint32_t){OPTION_OFFERED}, BPF_ANY) == 0;
}

/* Returns what the entry held. */
static uint32_t take(int map, const void *key)
{
	uint32_t value = OPTION_OFFERED;

	if (map >= 0 && bpf_map_lookup_elem(map, key, &value) == 0)
		bpf_map_delete_elem(map, key);
	return value;
}

#else

static void load(void)
{
	error_set(&program.error, -ENOSYS,
		  "this build has no eBPF: install libbpf-dev and clang, and build with "
		  "-Dbpf=enabled");
}

static bool put(int map __rte_unused, const void *key __rte_unused)
{
	return false;
}

static uint32_t take(int map __rte_unused, const void *key __rte_unused)
{
	return OPTION_OFFERED;
}

#endif

static bool is_loaded(struct log *log)
{
	pthread_once(&program.once, load);
	if (program.error.code != 0 && !atomic_flag_test_and_set(&program.explained))
		log_line(log, RPCDP_LOG_WARNING,
			 "SMC peers on other hosts will stay on TCP unless both ends have "
			 "assume_smc, since the TCP option cannot be sent: %s",
			 program.error.message);
	return program.error.code == 0;
}

static uint64_t cookie_of(int fd, int kind)
{
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, kind, &cookie, &(socklen_t){sizeof(cookie)});
	return cookie;
}

bool tcp_option_offer(int fd, struct log *log)
{
	return is_loaded(log) && put(program.clients, &(uint64_t){cookie_of(fd, SO_COOKIE)});
}

bool tcp_option_was_echoed(int fd)
{
	return take(program.clients, &(uint64_t){cookie_of(fd, SO_COOKIE)}) == OPTION_ECHOED;
}

static struct listener_key key_of(int fd)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} name = {.v6 = {0}};
	struct listener_key key = {.namespace_cookie = cookie_of(fd, SO_NETNS_COOKIE)};

	getsockname(fd, &name.any, &(socklen_t){sizeof(name)});
	key.port = ntohs(name.v4.sin_port);
	key.family = name.any.sa_family;
	if (key.family == AF_INET)
		key.address[0] = name.v4.sin_addr.s_addr;
	else if (IN6_IS_ADDR_UNSPECIFIED(&name.v6.sin6_addr))
		key.family = 0;
	else
		memcpy(key.address, &name.v6.sin6_addr, sizeof(key.address));
	return key;
}

bool tcp_option_echo(int fd, struct log *log)
{
	struct listener_key key = key_of(fd);

	return is_loaded(log) &&
	       setsockopt(fd, IPPROTO_TCP, TCP_SAVE_SYN, &(int){1}, sizeof(int)) == 0 &&
	       put(program.listeners, &key);
}

void tcp_option_stop_echoing(int fd)
{
	struct listener_key key = key_of(fd);

	take(program.listeners, &key);
}

bool tcp_option_is_in(const uint8_t *syn, size_t length)
{
	static const uint8_t option[] = SMC_OPTION;
	size_t at = length > 0 && syn[0] >> 4 == 4 ? (syn[0] & 0xfU) * 4 : IPV6_HEADER_SIZE;

	if (at + TCP_HEADER_SIZE > length)
		return false;
	for (at += TCP_HEADER_SIZE; at + sizeof(option) <= length && syn[at] != TCPOPT_EOL;
	     at += syn[at] == TCPOPT_NOP ? 1 : RTE_MAX(syn[at + 1], 2))
		if (memcmp(syn + at, option, sizeof(option)) == 0)
			return true;
	return false;
}

bool tcp_option_was_offered(int fd)
{
	uint8_t syn[SYN_MAX];
	socklen_t length = sizeof(syn);

	return getsockopt(fd, IPPROTO_TCP, TCP_SAVED_SYN, syn, &length) == 0 &&
	       tcp_option_is_in(syn, length);
}
