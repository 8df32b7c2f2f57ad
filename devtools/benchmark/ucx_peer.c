/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The test service's ECHO, WRITE and READ as request and reply on UCX's active messages, between
 * two pinned processes. UCX_TLS picks the transport.
 *
 * Every payload is copied into the receiver's memory. All else favours UCX: messages have no
 * header, replies are not matched to requests, no latency is recorded, and each side has just one
 * buffer to send from and one to receive into.
 */

#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ucp/api/ucp.h>

#include "helper.h"

#define MESSAGE_ID 0
#define TURNS_PER_CLOCK_READ 64
#define ADDRESS_MAX 16384
#define HUGE_PAGE (2 << 20)

struct buffer {
	uint8_t *bytes;
	size_t length;
};

struct side {
	bool serves;
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_ep_h endpoint;
	struct buffer outbox, inbox;
	uint64_t sent, received;
};

static void check(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(1, "%s: %s", what, ucs_status_string(status));
}

/* Whether the operation that gave @request is still under way. */
static bool pending(ucs_status_ptr_t request, const char *what)
{
	if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), what);
	return request != NULL;
}

static void send_message(struct side *side)
{
	static const ucp_request_param_t defaults;
	ucs_status_ptr_t request =
		ucp_am_send_nbx(side->endpoint, MESSAGE_ID, NULL, 0, side->outbox.bytes,
				side->outbox.length, &defaults);

	/* A freed request goes on to its end. */
	if (pending(request, "send"))
		ucp_request_free(request);
	side->sent++;
}

static void payload_landed(struct side *side)
{
	side->received++;
	if (side->serves)
		send_message(side);
}

static void on_fetched(void *request, ucs_status_t status, size_t length, void *side)
{
	(void)length;
	check(status, "rendezvous");
	ucp_request_free(request);
	payload_landed(side);
}

static ucs_status_t on_message(void *context, const void *header, size_t header_length, void *data,
			       size_t length, const ucp_am_recv_param_t *how)
{
	struct side *side = context;

	(void)header;
	(void)header_length;
	if (length != side->inbox.length)
		errx(1, "a message of %zu bytes, not %zu", length, side->inbox.length);
	if (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
		ucp_request_param_t then = {
			.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
			.cb.recv_am = on_fetched,
			.user_data = side,
		};

		if (pending(ucp_am_recv_data_nbx(side->worker, data, side->inbox.bytes, length,
						 &then),
			    "rendezvous"))
			return UCS_INPROGRESS;
	} else {
		memcpy(side->inbox.bytes, data, length);
	}
	payload_landed(side);
	return UCS_OK;
}

/* On huge pages, where the kernel has them, a copy between processes has fewer pages to pin. */
static struct buffer allocate(size_t length)
{
	size_t size = (length / HUGE_PAGE + 1) * HUGE_PAGE;
	struct buffer buffer = {aligned_alloc(HUGE_PAGE, size), length};

	if (buffer.bytes == NULL)
		err(1, "a buffer of %zu bytes", length);
	madvise(buffer.bytes, size, MADV_HUGEPAGE);
	memset(buffer.bytes, 0, size);
	return buffer;
}

static uint8_t pattern(size_t offset)
{
	return offset % 251 + 1;
}

static void open_worker(struct side *side)
{
	ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
				 .features = UCP_FEATURE_AM};
	ucp_worker_params_t one_thread = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
					  .thread_mode = UCS_THREAD_MODE_SINGLE};
	ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
			      UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.id = MESSAGE_ID,
		.cb = on_message,
		.arg = side,
	};

	check(ucp_init(&features, NULL, &side->context), "ucp_init");
	check(ucp_worker_create(side->context, &one_thread, &side->worker), "ucp_worker_create");
	check(ucp_worker_set_am_recv_handler(side->worker, &handler), "setting the handler");
}

static void prepare_buffers(struct side *side, size_t send_length, size_t receive_length)
{
	side->outbox = allocate(send_length);
	side->inbox = allocate(receive_length);
	for (size_t i = 0; i < send_length; i++)
		side->outbox.bytes[i] = pattern(i);
}

static void connect_over(struct side *side, int channel)
{
	static char theirs[ADDRESS_MAX];
	ucp_ep_params_t remote = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
				  .address = (const ucp_address_t *)theirs};
	ucp_address_t *ours;
	size_t length;

	check(ucp_worker_get_address(side->worker, &ours, &length), "ucp_worker_get_address");
	if (write(channel, ours, length) < 0 || read(channel, theirs, sizeof(theirs)) <= 0)
		errx(1, "the other process is gone");
	ucp_worker_release_address(side->worker, ours);
	check(ucp_ep_create(side->worker, &remote, &side->endpoint), "ucp_ep_create");
}

static volatile sig_atomic_t stopping;

static void on_stop_signal(int signal_number)
{
	(void)signal_number;
	stopping = true;
}

/* Keeps @window requests in flight, and returns the replies per second. */
static double load(struct side *side, uint64_t window, uint64_t duration_ns)
{
	uint64_t start = now_ns(), before = side->received, elapsed;

	do {
		for (int turn = 0; turn < TURNS_PER_CLOCK_READ; turn++) {
			while (side->sent - side->received < window)
				send_message(side);
			ucp_worker_progress(side->worker);
		}
		elapsed = now_ns() - start;
	} while (elapsed < duration_ns);
	return (double)(side->received - before) * 1e9 / (double)elapsed;
}

static void settle(struct side *side)
{
	while (side->received < side->sent)
		ucp_worker_progress(side->worker);
}

static void verify_inbox(const struct side *side)
{
	for (size_t i = 0; i < side->inbox.length; i++)
		if (side->inbox.bytes[i] != pattern(i))
			errx(1, "byte %zu of the payload is wrong", i);
}

static void drive(struct side *side, pid_t server, uint64_t window, uint64_t warmup_ns,
		  uint64_t duration_ns)
{
	double rate;
	int status;

	/* The first exchange wires the endpoints up. */
	send_message(side);
	settle(side);
	load(side, window, warmup_ns);
	rate = load(side, window, duration_ns);
	settle(side);

	kill(server, SIGUSR1);
	if (waitpid(server, &status, 0) < 0 || status != 0)
		errx(1, "the server failed");
	verify_inbox(side);
	printf("{\"version\": \"%s\", \"ops_per_s\": %.1f}\n", ucp_get_version_string(), rate);
}

int main(int argc, char **argv)
{
	static struct side side;
	size_t request_length, reply_length;
	int channel[2];
	pid_t server;

	if (argc != 8)
		errx(2, "usage: ucx-peer REQUEST_BYTES REPLY_BYTES WINDOW WARMUP_NS DURATION_NS "
			"SERVER_CPU CLIENT_CPU");
	request_length = number(argv[1]);
	reply_length = number(argv[2]);
	signal(SIGUSR1, on_stop_signal);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel) != 0)
		err(1, "socketpair");
	server = fork();
	if (server < 0)
		err(1, "fork");

	side.serves = server == 0;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(channel[!side.serves]);
	pin_to(number(argv[side.serves ? 6 : 7]));
	open_worker(&side);
	prepare_buffers(&side, side.serves ? reply_length : request_length,
			side.serves ? request_length : reply_length);
	connect_over(&side, channel[side.serves]);

	if (side.serves) {
		while (!stopping)
			ucp_worker_progress(side.worker);
		verify_inbox(&side);
	} else {
		drive(&side, server, number(argv[3]), number(argv[4]), number(argv[5]));
	}
	return 0;
}
