/* SPDX-License-Identifier: BSD-3-Clause */

/* A sock_ops program that puts SMC's option on the SYNs and SYN-ACKs of the sockets in its maps. */

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "../tcp_option_map.h"

#define FAMILY_IPV4 2
#define SYN_FLAG 0x02
#define ACK_FLAG 0x10

/* A connection that fails never removes its entry, so old ones make way. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 65536);
	__type(key, __u64);
	__type(value, __u32);
} clients SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, struct listener_key);
	__type(value, __u32);
} listeners SEC(".maps");

static __always_inline __u32 *client_of(struct bpf_sock_ops *socket)
{
	__u64 cookie = bpf_get_socket_cookie(socket);

	return bpf_map_lookup_elem(&clients, &cookie);
}

/* A listener at its very address, at its family's wildcard, or at IPv6's, which takes both. */
static __always_inline int is_at_a_listener(struct bpf_sock_ops *socket)
{
	struct listener_key key = {bpf_get_netns_cookie(socket),
				   {socket->local_ip4},
				   socket->local_port,
				   socket->family};
	/* The verifier only lets the context be read a word at a time, at constant offsets. */
	const volatile struct bpf_sock_ops *words = socket;
	const __u32 v6[] = {words->local_ip6[0], words->local_ip6[1], words->local_ip6[2],
			    words->local_ip6[3]};

	if (key.family != FAMILY_IPV4)
		__builtin_memcpy(key.address, v6, sizeof(v6));
	if (bpf_map_lookup_elem(&listeners, &key))
		return 1;
	__builtin_memset(key.address, 0, sizeof(key.address));
	if (bpf_map_lookup_elem(&listeners, &key))
		return 1;
	key.family = 0;
	return bpf_map_lookup_elem(&listeners, &key) != 0;
}

static __always_inline int has_option(struct bpf_sock_ops *socket, __u64 where)
{
	__u8 option[] = SMC_OPTION;

	/* The kernel matches the first two bytes of an identifier, or all four if the length is 6.
	 */
	return bpf_load_hdr_opt(socket, option, sizeof(option), where) == sizeof(option);
}

static __always_inline int wants_option(struct bpf_sock_ops *socket)
{
	__u32 flags = socket->skb_tcp_flags & (SYN_FLAG | ACK_FLAG);

	if (flags == SYN_FLAG)
		return client_of(socket) != 0;
	/* With SYN cookies the SYN is not kept, so the listener could not tell afterwards. */
	return flags == (SYN_FLAG | ACK_FLAG) &&
	       socket->args[0] != BPF_WRITE_HDR_TCP_SYNACK_COOKIE && is_at_a_listener(socket) &&
	       has_option(socket, BPF_LOAD_HDR_OPT_TCP_SYN);
}

static __always_inline void watch_headers(struct bpf_sock_ops *socket, int on)
{
	int others = (int)socket->bpf_sock_ops_cb_flags & ~BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG;

	bpf_sock_ops_cb_flags_set(socket, others | (on ? BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG : 0));
}

int smc_option(struct bpf_sock_ops *socket);

SEC("sockops")
int smc_option(struct bpf_sock_ops *socket)
{
	const __u8 option[] = SMC_OPTION;
	__u32 *client;

	switch (socket->op) {
	case BPF_SOCK_OPS_TCP_CONNECT_CB:
		if (client_of(socket))
			watch_headers(socket, 1);
		break;
	case BPF_SOCK_OPS_TCP_LISTEN_CB:
	case BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB:
		if (is_at_a_listener(socket))
			watch_headers(socket, socket->op == BPF_SOCK_OPS_TCP_LISTEN_CB);
		break;
	case BPF_SOCK_OPS_HDR_OPT_LEN_CB:
		if (wants_option(socket))
			bpf_reserve_hdr_opt(socket, sizeof(option), 0);
		break;
	case BPF_SOCK_OPS_WRITE_HDR_OPT_CB:
		if (wants_option(socket))
			bpf_store_hdr_opt(socket, option, sizeof(option), 0);
		break;
	case BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB:
		client = client_of(socket);
		if (client) {
			*client = has_option(socket, 0) ? OPTION_ECHOED : OPTION_OFFERED;
			watch_headers(socket, 0);
		}
		break;
	default:
		break;
	}
	return 1;
}

char licence[] SEC("license") = "Dual BSD/GPL";
