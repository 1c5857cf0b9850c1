// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Captures and perf.data files, through the commands that read them. An input's first
 * byte chooses the command, or says that the rest is an ELF file, as captures carry them.
 */
#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "ctl/command.h"
#include "fuzz/exercise.h"
#include "image/landing.h"
#include "unit/sketch.h"

#define WORDS_MAX	16

static const struct {
	const struct command *command;
	const char *arguments;
} lines[] = {
	{ &decode_command, "input" },
	{ &decode_command, "input --lines --show-probes" },
	{ &decode_command, "input --json --lines" },
	{ &decode_command, "input --function w* --from -12us --to -100ns" },
	{ &decode_command, "input -f insn --lines" },
	{ &decode_command, "input -f insn --json --engine libipt" },
	{ &decode_command, "input -f branches -p 7" },
	{ &decode_command, "input -f addr -C 0" },
	{ &decode_command, "input -f samples --lines" },
	{ &decode_command, "input -f samples --json" },
	{ &decode_command, "input -f packets" },
	{ &decode_command, "input -f summary" },
	{ &decode_command, "input -f summary --json" },
	{ &report_command, "input" },
	{ &report_command, "input --json --measure samples" },
	{ &report_command, "input --tree --measure cpu-time" },
	{ &report_command, "input --callers work --json" },
	{ &report_command, "input --lines" },
	{ &report_command, "input --interruptions" },
	{ &explain_command, "input" },
	{ &explain_command, "input work --json" },
	{ &diff_command, "good input --threshold 5%" },
	{ &diff_command, "input good --per work --json" },
	{ &export_command, "input --format perfetto -o -" },
	{ &export_command, "input --format chrome -o -" },
	{ &export_command, "input --format pprof -o -" },
	{ &export_command, "input --format folded -o - --measure period" },
	{ &export_command, "input --format html -o -" },
	{ &export_command, "input --format perf -o exported" },
};

enum { READ_ALL = ARRAY_SIZE(lines), READ_ELF, CHOICES };

static struct buffer *add_seed(struct seeds *seeds, u8 choice)
{
	struct buffer *input = seeds_add(seeds);

	put(input, &choice, sizeof(choice));
	return input;
}

static void seed(struct seeds *seeds)
{
	struct buffer capture = {};

	for (unsigned int index = 0; put_seed_capture(&capture, index); index++) {
		if (!index)
			sketch_save("good", capture.data, capture.size);
		for (u8 choice = 0; choice <= READ_ALL; choice++)
			put(add_seed(seeds, choice), capture.data, capture.size);
		capture.size = 0;
	}
	free(capture.data);
	put_workload(add_seed(seeds, READ_ELF), "freestanding");
	put_workload(add_seed(seeds, READ_ELF), "image_sample");
	put_workload(add_seed(seeds, READ_ELF), "names");
}

static u64 read_elf(const u8 *input, size_t size)
{
	u8 *copy = memcpy(xmalloc_bytes(size), input, size);
	const struct symbol *symbols = NULL;
	struct source_frame frames[4];
	struct binary *binary;
	struct error err;
	size_t count = 0;

	binary = binary_from_memory("/nonexistent/input", copy, size, NULL, &err);
	if (binary)
		symbols = symtab_symbols(binary_symbols(binary), &count);
	for (size_t i = 0; i < count; i++) {
		u64 address = symbols[i].address + symbols[i].size / 2;

		touch_text(symbol_name(&symbols[i]));
		symtab_find(binary_symbols(binary), address);
		if (binary_source(binary, address, frames, ARRAY_SIZE(frames)))
			touch_text(frames[0].function);
		binary_landing_pad(binary, address, &address);
	}
	binary_close(binary);
	free(copy);
	return count;
}

/* Drops the output, and sets @messages to what went to stderr. */
static int run_quietly(const struct command *command, int argc, char **argv, char **messages)
{
	int output = dup(STDOUT_FILENO), null = open("/dev/null", O_WRONLY), status;
	FILE *errors = stderr;
	size_t size;

	fflush(stdout);
	dup2(null, STDOUT_FILENO);
	/* Not the descriptor, to which the sanitizers write. */
	stderr = open_memstream(messages, &size);
	optind = 0;
	status = command_run(command, argc, argv);
	fclose(stderr);
	stderr = errors;
	dup2(output, STDOUT_FILENO);
	close(output);
	close(null);
	return status;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static u64 run_line(const struct command *command, const char *arguments)
{
	char *line = xformat("%s -j1 %s", command->name, arguments), *rest = line, *messages;
	char *argv[WORDS_MAX];
	int argc = 0, status;

	while ((argv[argc] = strsep(&rest, " ")))
		argc++;
	status = run_quietly(command, argc, argv, &messages);
	assert(status == EXIT_DONE || (status == EXIT_FAILED && *messages));
	/* Nothing in a file may reach the terminal as a control character. */
	for (const u8 *at = (const u8 *)messages; *at; at++)
		assert(*at >= ' ' || *at == '\n');
	nftw("exported", remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	free(messages);
	free(line);
	return status == EXIT_DONE;
}

static u64 run(const u8 *input, size_t size)
{
	unsigned int choice;

	if (!size)
		return 0;
	choice = *input % CHOICES;
	if (choice == READ_ELF)
		return read_elf(input + 1, size - 1);
	sketch_save("input", input + 1, size - 1);
	if (choice == READ_ALL)
		return touch_capture("input");
	return run_line(lines[choice].command, lines[choice].arguments);
}

const struct exercise capture_exercise = { seed, run };
