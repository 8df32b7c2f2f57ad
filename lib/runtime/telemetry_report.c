/* SPDX-License-Identifier: BSD-3-Clause */

/* What each telemetry command answers. These read what workers publish, and wait for none. */

#include "runtime/telemetry_report.h"

#include <unistd.h>

#include <rpcdp/text.h>

#include "core/inspect.h"
#include "runtime/telemetry_ask.h"

json_t *telemetry_text(const char *bytes)
{
	json_t *string = json_string(bytes);

	return string != NULL ? string : json_string("(not UTF-8)");
}

static double seconds_since(uint64_t time)
{
	uint64_t now = clock_now();

	return now > time ? (double)(now - time) / RPCDP_NS_PER_S : 0;
}

static void add_number(json_t *object, const char *key, uint64_t value)
{
	json_int_t before = json_integer_value(json_object_get(object, key));

	json_object_set_new(object, key, json_integer(before + (json_int_t)value));
}

static void add_counters(json_t *object, const struct counters *counters)
{
#define ADD_COUNTER(name) add_number(object, #name, gauge_get(&counters->name));
	COUNTERS(ADD_COUNTER)
#undef ADD_COUNTER
}

static json_t *stats(struct rpcdp *rpcdp)
{
	json_t *all = json_pack("{ss si sf}", "version", rpcdp_version(), "pid", getpid(),
				"uptime_s", seconds_since(rpcdp->started));

	add_number(all, "connections", rpcdp_conn_count(rpcdp));
	add_number(all, "bulk_memory_used", context_bulk_memory_used(rpcdp));
	add_number(all, "registered_bytes", gauge_get(&rpcdp->regions.bytes));
	add_counters(all, &rpcdp->control.counters);
	for (unsigned int i = 0; i < rpcdp->worker_count; i++)
		add_counters(all, &rpcdp->workers[i]->counters);
	return all;
}

static void add_conn(const struct conn_snapshot *conn, void *array)
{
	const struct oldest_call *oldest = &conn->report.oldest;
	json_t *object =
		json_pack("{sI si so so ss ss sf}", "id", (json_int_t)conn->id, "worker",
			  conn->worker, "address", telemetry_text(conn->address), "peer",
			  telemetry_text(conn->peer), "role", conn->dialled ? "client" : "server",
			  "state", conn->state, "age_s", seconds_since(conn->created));

#define ADD_GAUGE(name) add_number(object, #name, conn->report.name);
	CONN_GAUGES(ADD_GAUGE)
#undef ADD_GAUGE
	if (oldest->since != 0)
		json_object_set_new(object, "oldest_call",
				    json_pack("{ss sI sI sI sf}", "direction",
					      oldest->incoming ? "incoming" : "outgoing", "xid",
					      (json_int_t)oldest->xid, "program",
					      (json_int_t)oldest->program, "procedure",
					      (json_int_t)oldest->procedure, "age_s",
					      seconds_since(oldest->since)));
	json_array_append_new(array, object);
}

static json_t *connections(struct rpcdp *rpcdp)
{
	struct recent_close closes[RECENT_CLOSES];
	unsigned int count = inspect_closes(rpcdp, closes);
	json_t *open = json_array(), *closed = json_array();

	inspect_conns(rpcdp, add_conn, open);
	for (unsigned int i = 0; i < count; i++)
		json_array_append_new(closed, json_pack("{sf so so so}", "ago_s",
							seconds_since(closes[i].time), "address",
							telemetry_text(closes[i].address), "peer",
							telemetry_text(closes[i].peer), "cause",
							telemetry_text(closes[i].cause.message)));
	return json_pack("{so so}", "connections", open, "recent_closes", closed);
}

static json_t *workers(struct rpcdp *rpcdp)
{
	json_t *all = json_array();

	for (unsigned int i = 0; i < rpcdp->worker_count; i++) {
		const struct rpcdp_worker *worker = rpcdp->workers[i];
		const struct loop *loop = &worker->loop;
		json_t *object = json_pack(
			"{si ss so sb sf}", "index", i, "role",
			worker->role == RPCDP_WORKER_IO ? "io" : "service", "cpu",
			worker->cpu >= 0 ? json_integer(worker->cpu) : json_null(), "asleep",
			atomic_load(&loop->dozing), "heartbeat_age_s",
			seconds_since(RTE_MAX(gauge_get(&loop->heartbeat), rpcdp->started)));

		add_number(object, "connections", worker->conn_count);
		add_number(object, "busy_turns", gauge_get(&loop->busy_turns));
		add_number(object, "sleeps", gauge_get(&loop->sleeps));
		add_number(object, "messages_received",
			   gauge_get(&worker->counters.messages_received));
		json_array_append_new(all, object);
	}
	return json_pack("{so}", "workers", all);
}

static void add_setting(const char *key, const char *value, void *object)
{
	json_object_set_new(object, key, json_string(value));
}

/* With the options in which it differs from the process. */
static void add_listener(const char *url, const struct settings *settings, void *report)
{
	json_t *options = json_object(), *value;
	const char *key;

	settings_each(settings, add_setting, options);
	json_object_foreach(json_object_get(report, "settings"), key, value)
		if (json_equal(value, json_object_get(options, key)))
			json_object_del(options, key);
	json_array_insert_new(json_object_get(report, "listeners"), 0,
			      json_pack("{so so}", "url", telemetry_text(url), "options", options));
}

static json_t *config(struct rpcdp *rpcdp)
{
	json_t *all = json_pack("{s{} s[]}", "settings", "listeners");

	struct settings settings = rpcdp->settings;

	settings.limit_handshakes = atomic_load(&rpcdp->limits_handshakes);
	settings_each(&settings, add_setting, json_object_get(all, "settings"));
	inspect_listeners(rpcdp, add_listener, all);
	return all;
}

static json_t *limit_handshakes(struct rpcdp *rpcdp, bool on)
{
	atomic_store(&rpcdp->limits_handshakes, on);
	return json_pack("{sb}", "limit_handshakes", on);
}

static json_t *limit_on(struct rpcdp *rpcdp)
{
	return limit_handshakes(rpcdp, true);
}

static json_t *limit_off(struct rpcdp *rpcdp)
{
	return limit_handshakes(rpcdp, false);
}

static const char *const names[] = {"/",
				    "/rpcdp/stats",
				    "/rpcdp/connections",
				    "/rpcdp/workers",
				    "/rpcdp/config",
				    "/rpcdp/rds",
				    "/rpcdp/smc",
				    "/rpcdp/smc/limit_handshakes,on",
				    "/rpcdp/smc/limit_handshakes,off",
				    NULL};

static json_t *commands(struct rpcdp *rpcdp __rte_unused)
{
	json_t *all = json_array();

	for (const char *const *name = names; *name != NULL; name++)
		json_array_append_new(all, json_string(*name));
	return json_pack("{so}", "commands", all);
}

char *telemetry_answer(struct rpcdp *rpcdp, const char *command)
{
	static json_t *(*const reports[])(struct rpcdp *) = {commands,	    stats,    connections,
							     workers,	    config,   telemetry_rds,
							     telemetry_smc, limit_on, limit_off};
	json_t *answer = NULL;
	char *line;

	_Static_assert(RTE_DIM(reports) == RTE_DIM(names) - 1, "each command has its report");
	for (size_t i = 0; i < RTE_DIM(reports); i++)
		if (strcmp(command, names[i]) == 0)
			answer = reports[i](rpcdp);
	if (answer == NULL)
		answer = json_pack("{so}", "error",
				   json_sprintf("unknown command; did you mean %s?",
						rpcdp_nearest_name(command, names + 1)));
	line = json_dumps(answer, JSON_COMPACT | JSON_REAL_PRECISION(9));
	json_decref(answer);
	return line;
}
