/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/cli.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <rpcdp/text.h>

#define OPTIONS_MAX 48
#define HELP_COLUMN 26
/* getopt_long() reports an option by its index plus this, which no character can equal. */
#define FIRST_OPTION 256

static const struct cli_option runtime_options[] = {
	{"cpus", "LIST", "one pinned worker for each CPU, as in 2,4-6 (one, unpinned)"},
	{"control-cpu", "CPU", "pin the control lcore, which mostly sleeps (unpinned)"},
	{"poll", "MODE", "adaptive sleeps when idle; always keeps spinning (adaptive)"},
	{"set", "KEY=VALUE", "any setting, such as credits=64; may repeat"},
	{0},
};

static const struct cli_option standard_options[] = {
	{"verbose", NULL, "say more on standard error"},
	{"version", NULL, "print the version"},
	{"help", NULL, "print this text"},
	{0},
};

struct option_table {
	unsigned int count;
	const struct cli_option *options[OPTIONS_MAX];
	const char *names[OPTIONS_MAX + 1];
	struct option for_getopt[OPTIONS_MAX + 1];
};

static const char *command_name;

static void say(const char *format, va_list arguments)
{
	char line[1024];

	/* One write, so that the lines of several threads do not mix. */
	vsnprintf(line, sizeof(line), format, arguments);
	fprintf(stderr, "%s: %s\n", command_name, line);
}

void cli_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
}

void cli_exit(enum exit_status status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	exit(status);
}

enum exit_status cli_report(const struct rpcdp_error *error)
{
	cli_say("%s", error->message);
	return error->code == -EINVAL ? EXIT_BAD_USAGE : EXIT_RUN_FAILED;
}

enum exit_status cli_finish(enum exit_status status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	cli_say("cannot write to standard output: %s", strerror(errno));
	return EXIT_RUN_FAILED;
}

static void table_add(struct option_table *table, const struct cli_option *options)
{
	for (const struct cli_option *option = options; option->name != NULL; option++) {
		unsigned int index = table->count++;

		assert(index < OPTIONS_MAX);
		table->options[index] = option;
		table->names[index] = option->name;
		table->for_getopt[index] = (struct option){
			.name = option->name,
			.has_arg = option->value_name != NULL ? required_argument : no_argument,
			.val = FIRST_OPTION + (int)index,
		};
	}
}

static void print_option(const struct cli_option *option)
{
	int column = printf("  --%s %s", option->name,
			    option->value_name != NULL ? option->value_name : "");

	for (const char *line = option->help; *line != '\0'; column = 0) {
		int length = (int)strcspn(line, "\n");

		printf("%*s%.*s\n", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length,
		       line);
		line += length + (line[length] == '\n');
	}
}

static _Noreturn void print_help(const struct cli_command *command,
				 const struct option_table *table)
{
	printf("Usage: %s %s%s\n\n%s\n\nOptions (defaults in brackets):\n", command->name,
	       command->has_runtime ? "[EAL ARGUMENTS --] " : "", command->synopsis,
	       command->summary);
	for (unsigned int i = 0; i < table->count; i++)
		print_option(table->options[i]);
	printf("\nExamples:\n%s\n\nExit status: 0 success, 1 the run failed, 2 bad usage or "
	       "configuration.\n",
	       command->examples);
	exit(cli_finish(EXIT_DONE));
}

static _Noreturn void refuse_option(const struct cli_command *command,
				    const struct option_table *table, const char *typed)
{
	char word[64];

	if (optopt >= FIRST_OPTION)
		cli_exit(EXIT_BAD_USAGE, "--%s takes no value",
			 table->names[optopt - FIRST_OPTION]);
	if (optopt != 0)
		cli_exit(EXIT_BAD_USAGE, "unknown option -%c; options start with --%s (see --help)",
			 optopt, command->has_runtime ? ", and EAL's go before a lone --" : "");
	snprintf(word, sizeof(word), "%.*s", (int)strcspn(typed + 2, "="), typed + 2);
	cli_exit(EXIT_BAD_USAGE, "unknown option --%s; did you mean --%s?", word,
		 rpcdp_nearest_name(word, table->names));
}

static void take_options(struct cli *cli, const struct cli_command *command,
			 const struct option_table *table, int argc, char **argv)
{
	struct cli_given *next = cli->given;
	int found;

	while ((found = getopt_long(argc, argv, ":h", table->for_getopt, NULL)) != -1) {
		if (found == '?')
			refuse_option(command, table, argv[optind - 1]);
		if (found == ':')
			cli_exit(EXIT_BAD_USAGE, "--%s needs a value: %s",
				 table->names[optopt - FIRST_OPTION],
				 table->options[optopt - FIRST_OPTION]->value_name);
		next->name = found == 'h' ? "help" : table->names[found - FIRST_OPTION];
		next->value = optarg != NULL ? optarg : "";
		next++;
	}
}

static void take_operand(struct cli *cli, const struct cli_command *command, char **operands)
{
	if (command->operand_name != NULL) {
		cli->operand = *operands++;
		if (cli->operand == NULL)
			cli_exit(EXIT_BAD_USAGE, "%s is missing; see --help for examples",
				 command->operand_name);
	}
	if (*operands != NULL)
		cli_exit(EXIT_BAD_USAGE, "unexpected argument '%s'; see --help", *operands);
}

/* Returns how many arguments to skip, leaving the `--` where getopt expects the program's name. */
static int take_eal_arguments(struct cli *cli, int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--") == 0) {
			cli->eal_arguments = argv + 1;
			cli->eal_count = i - 1;
			return i;
		}
	}
	return 0;
}

static void refuse_misplaced_options(const struct cli *cli, const struct option_table *table)
{
	for (int i = 0; i < cli->eal_count; i++)
		for (const char *const *name = table->names; *name != NULL; name++)
			/* EAL has a --telemetry of its own. */
			if (strncmp(cli->eal_arguments[i], "--", 2) == 0 &&
			    strcmp(cli->eal_arguments[i] + 2, *name) == 0 &&
			    strcmp(*name, "telemetry") != 0)
				cli_exit(EXIT_BAD_USAGE,
					 "--%s belongs after the lone --; what comes before goes "
					 "to EAL",
					 *name);
}

const struct cli *cli_parse(const struct cli_command *command, int argc, char **argv)
{
	static struct cli cli;
	struct option_table table = {0};
	int skipped = 0;

	command_name = command->name;
	table_add(&table, command->options);
	if (command->has_runtime) {
		table_add(&table, runtime_options);
		skipped = take_eal_arguments(&cli, argc, argv);
		refuse_misplaced_options(&cli, &table);
	}
	table_add(&table, standard_options);

	cli.given = calloc((size_t)argc + 1, sizeof(*cli.given));
	if (cli.given == NULL)
		cli_exit(EXIT_RUN_FAILED, "out of memory");
	take_options(&cli, command, &table, argc - skipped, argv + skipped);
	if (cli_has(&cli, "help"))
		print_help(command, &table);
	if (cli_has(&cli, "version")) {
		printf("%s %s\n", command->name, rpcdp_version());
		exit(cli_finish(EXIT_DONE));
	}
	take_operand(&cli, command, argv + skipped + optind);
	return &cli;
}

const char *cli_next(const struct cli *cli, const char *name, unsigned int *position)
{
	while (cli->given[*position].name != NULL) {
		const struct cli_given *given = &cli->given[(*position)++];

		if (strcmp(given->name, name) == 0)
			return given->value;
	}
	return NULL;
}

const char *cli_text(const struct cli *cli, const char *name, const char *fallback)
{
	unsigned int position = 0;
	const char *last = fallback, *value;

	while ((value = cli_next(cli, name, &position)) != NULL)
		last = value;
	return last;
}

bool cli_has(const struct cli *cli, const char *name)
{
	return cli_text(cli, name, NULL) != NULL;
}

static uint64_t parsed(const struct cli *cli, const char *name, uint64_t value,
		       int (*parse)(const char *text, uint64_t *value, struct rpcdp_error *error))
{
	const char *text = cli_text(cli, name, NULL);
	struct rpcdp_error error;

	if (text != NULL && parse(text, &value, &error) < 0)
		cli_exit(EXIT_BAD_USAGE, "--%s: %s", name, error.message);
	return value;
}

uint64_t cli_size(const struct cli *cli, const char *name, uint64_t fallback)
{
	return parsed(cli, name, fallback, rpcdp_parse_size);
}

uint64_t cli_count(const struct cli *cli, const char *name, uint64_t fallback)
{
	return parsed(cli, name, fallback, rpcdp_parse_count);
}

uint64_t cli_time(const struct cli *cli, const char *name, uint64_t fallback)
{
	return parsed(cli, name, fallback, rpcdp_parse_time);
}

unsigned int cli_choice(const struct cli *cli, const char *name, const char *const *choices,
			unsigned int fallback)
{
	const char *text = cli_text(cli, name, NULL);

	if (text == NULL)
		return fallback;
	for (unsigned int i = 0; choices[i] != NULL; i++)
		if (strcasecmp(text, choices[i]) == 0)
			return i;
	cli_exit(EXIT_BAD_USAGE, "--%s: unknown value '%s'; did you mean '%s'?", name, text,
		 rpcdp_nearest_name(text, choices));
}
