/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_APP_CLI_H
#define RPCDP_APP_CLI_H

/* The command line of every command. On a mistake these print one message and exit. */

#include <rpcdp/base.h>

enum exit_status { EXIT_DONE, EXIT_RUN_FAILED, EXIT_BAD_USAGE };

struct cli_option {
	const char *name;
	/* What --help calls the value; NULL if the option takes none. */
	const char *value_name;
	/* For --help; newlines start further lines. */
	const char *help;
};

struct cli_command {
	const char *name;
	/* For --help: what follows the name, what the command does, and indented examples. */
	const char *synopsis, *summary, *examples;
	/* Ends with a zeroed entry. --help, --version and --verbose are added. */
	const struct cli_option *options;
	/* Adds EAL's arguments, --cpus, --control-cpu, --poll and --set: see common/launch.h. */
	bool has_runtime;
	/* The one argument that is not an option, such as "URL"; NULL if there is none. */
	const char *operand_name;
};

struct cli_given {
	const char *name, *value;
};

struct cli {
	const char *operand;
	char **eal_arguments;
	int eal_count;
	/* In the order typed, ending with a zeroed entry. */
	struct cli_given *given;
};

/* Answers --help and --version itself. The result lasts as long as the process. */
const struct cli *cli_parse(const struct cli_command *command, int argc, char **argv);

bool cli_has(const struct cli *cli, const char *name);

/* The last value given for the option @name, or @fallback. The parsers are <rpcdp/text.h>'s. */
const char *cli_text(const struct cli *cli, const char *name, const char *fallback);
uint64_t cli_size(const struct cli *cli, const char *name, uint64_t fallback);
uint64_t cli_count(const struct cli *cli, const char *name, uint64_t fallback);
uint64_t cli_time(const struct cli *cli, const char *name, uint64_t fallback);
/* The index of the value in @choices, which ends with NULL. */
unsigned int cli_choice(const struct cli *cli, const char *name, const char *const *choices,
			unsigned int fallback);

/* For an option that repeats: each value in turn, then NULL. Start *@position at 0. */
const char *cli_next(const struct cli *cli, const char *name, unsigned int *position);

/* One line on standard error, after the command's name. Any thread. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void cli_exit(enum exit_status status, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Prints @error. @return EXIT_BAD_USAGE for -EINVAL, and else EXIT_RUN_FAILED. */
enum exit_status cli_report(const struct rpcdp_error *error);

/* Flushes standard output. @return @status, or EXIT_RUN_FAILED if the output was lost. */
enum exit_status cli_finish(enum exit_status status);

#endif
