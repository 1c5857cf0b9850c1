// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A QEMU plugin that counts the instructions of all of a guest's CPUs, by kernel
 * function. Its one argument, share=FOLDER, says where its files are.
 *
 * It leaves out what grows with the host's load and not with the guest's work: timer
 * interrupts, the idle loop, and all but one round of a loop that spins on PAUSE.
 *
 * A REP instruction counts once, as in a CPU's own counter. That makes the kernel's
 * copying look free, so the bytes that such instructions move are counted too.
 */
#include <err.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../vm/softpt/plugin/qemu.h"
#include "marker.h"

#define MAX_CPUS	8
#define MAX_FUNCTIONS	(1 << 18)
/* Two PAUSEs with no more instructions than this between them are one loop. */
#define MAX_SPIN_ROUND	256

enum role {
	ROLE_NONE,
	ROLE_TICK,
	ROLE_INTERRUPT,
	ROLE_IDLE,
	ROLE_SCHEDULE,
};

/* What it means to enter a function. The first match holds. */
static const struct {
	const char *pattern;
	enum role role;
} roles[] = {
	{ "asm_sysvec_apic_timer_interrupt", ROLE_TICK },
	{ "asm_sysvec_*", ROLE_INTERRUPT },
	{ "asm_common_interrupt", ROLE_INTERRUPT },
	{ "asm_exc_nmi", ROLE_INTERRUPT },
	{ "do_idle", ROLE_IDLE },
	{ "__schedule", ROLE_SCHEDULE },
};

struct function {
	u64 address;
	char *name;		/* with its module, as in kallsyms */
	enum role role;
};

/* It fits in a callback's argument, so there is nothing to free when QEMU drops the block. */
union block {
	struct {
		u32 function;
		u16 instructions;
		u8 repeated_bytes;	/* if the block is one more round of a REP */
		u8 role : 3;
		u8 returns : 1;		/* from an interrupt */
		u8 pauses : 1;
	};
	void *argument;
};

struct count {
	s64 instructions;
	s64 bytes;
};

/* Only its own thread writes to it. */
static struct cpu {
	bool idle;
	unsigned int depth;		/* of interrupts, since the last context switch */
	unsigned int tick_depth;	/* of the timer interrupt among them, or 0 */
	u64 since_pause;
	struct count counts[MAX_FUNCTIONS];
} cpus[MAX_CPUS];

/* @lock guards these. Functions are sorted by address; the first stands for all user code. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct function functions[MAX_FUNCTIONS];
static struct count at_begin[MAX_FUNCTIONS];
static size_t function_count;

static unsigned int cpu_count;
static const char *share;

static void enter(struct cpu *cpu, enum role role)
{
	switch (role) {
	case ROLE_TICK:
		cpu->tick_depth = cpu->tick_depth ?: cpu->depth + 1;
		fallthrough;
	case ROLE_INTERRUPT:
		cpu->depth++;
		break;
	default:
		cpu->idle = role == ROLE_IDLE;
		cpu->depth = 0;
		cpu->tick_depth = 0;
	}
}

static void on_block(unsigned int index, void *argument)
{
	union block block = { .argument = argument };
	struct cpu *cpu = &cpus[index];
	struct count *count = &cpu->counts[block.function];

	if (block.role)
		enter(cpu, block.role);
	if (!cpu->tick_depth && (!cpu->idle || cpu->depth)) {
		count->instructions += block.instructions;
		count->bytes += block.repeated_bytes;
		cpu->since_pause += block.instructions;
	}
	if (block.pauses) {
		if (cpu->since_pause <= MAX_SPIN_ROUND)
			count->instructions -= cpu->since_pause;
		cpu->since_pause = 0;
	}
	if (block.returns && cpu->depth && cpu->depth-- == cpu->tick_depth)
		cpu->tick_depth = 0;
}

static FILE *open_shared(const char *name, const char *mode)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", share, name);
	file = fopen(path, mode);
	if (!file)
		err(1, "counter: cannot open %s", path);
	return file;
}

/* Returns its role. */
static enum role add_function(u64 address, const char *name)
{
	struct function *function = &functions[function_count];

	if (function_count++ == MAX_FUNCTIONS)
		errx(1, "counter: the kernel has more than %d functions", MAX_FUNCTIONS);
	free(function->name);
	*function = (struct function){ .address = address, .name = strdup(name) };
	for (size_t i = 0; i < ARRAY_SIZE(roles) && !function->role; i++)
		if (!fnmatch(roles[i].pattern, name, 0))
			function->role = roles[i].role;
	return function->role;
}

/* Of several names for an address the last is used, so one with a role comes last. */
static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (int)a->role - (int)b->role;
}

static void read_symbols(void)
{
	FILE *file = open_shared(SYMBOLS_FILE, "r");
	unsigned long found = 0;
	char type, name[1024];
	u64 address;

	function_count = 0;
	add_function(0, "(user)");
	while (fscanf(file, "%llx %c %1023[^\n]", &address, &type, name) == 3)
		if (address && strchr("tTwW", type))
			found |= BIT(add_function(address, name));
	fclose(file);
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (!(found & BIT(roles[i].role)))
			errx(1, "counter: the kernel has no function %s", roles[i].pattern);
	qsort(functions, function_count, sizeof(*functions), compare_functions);
	tb_flush(current_cpu);
}

static struct count total_of(size_t function)
{
	struct count total = {};

	for (unsigned int i = 0; i < cpu_count; i++) {
		total.instructions += cpus[i].counts[function].instructions;
		total.bytes += cpus[i].counts[function].bytes;
	}
	return total;
}

static void write_counts(void)
{
	FILE *file = open_shared(COUNTS_FILE, "w");

	for (size_t i = 0; i < function_count; i++) {
		struct count total = total_of(i);

		if (total.instructions != at_begin[i].instructions)
			fprintf(file, "%lld %lld %s\n", total.instructions - at_begin[i].instructions,
				total.bytes - at_begin[i].bytes, functions[i].name);
	}
	if (fclose(file))
		err(1, "counter: cannot write %s", COUNTS_FILE);
}

static void on_marker(unsigned int index, void *marker)
{
	pthread_mutex_lock(&lock);
	if (marker == (void *)MARKER_SYMBOLS)
		read_symbols();
	else if (marker == (void *)MARKER_END)
		write_counts();
	else
		for (size_t i = 0; i < function_count; i++)
			at_begin[i] = total_of(i);
	pthread_mutex_unlock(&lock);
}

static size_t function_at(u64 address)
{
	size_t low = 0, high = function_count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		if (functions[middle].address <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static bool is_instruction(const struct qemu_plugin_insn *insn, const char *bytes)
{
	return qemu_plugin_insn_size(insn) == strlen(bytes) &&
	       !memcmp(qemu_plugin_insn_data(insn), bytes, strlen(bytes));
}

/* QEMU runs each round of a REP MOVS or REP STOS but the first as a block of its own. */
static u8 repeated_bytes(const struct qemu_plugin_insn *insn)
{
	if (is_instruction(insn, "\xf3\xa4") || is_instruction(insn, "\xf3\xaa"))
		return 1;
	if (is_instruction(insn, "\xf3\xa5") || is_instruction(insn, "\xf3\xab"))
		return 4;
	if (is_instruction(insn, "\xf3\x48\xa5") || is_instruction(insn, "\xf3\x48\xab"))
		return 8;
	return 0;
}

static union block describe(const struct qemu_plugin_tb *tb)
{
	size_t count = qemu_plugin_tb_n_insns(tb);
	const struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(tb, count - 1);
	u64 address = qemu_plugin_tb_vaddr(tb);
	union block block = {};

	block.function = function_at(address);
	if (functions[block.function].address == address)
		block.role = functions[block.function].role;
	block.repeated_bytes = count == 1 ? repeated_bytes(last) : 0;
	block.instructions = block.repeated_bytes ? 0 : count;
	block.returns = is_instruction(last, "\x48\xcf");
	block.pauses = is_instruction(last, "\xf3\x90");
	return block;
}

/* Returns 0 for any other instruction. */
static unsigned long marker_in(const struct qemu_plugin_insn *insn)
{
	const size_t lead = strlen(MARKER_OPCODE);
	const u8 *bytes = qemu_plugin_insn_data(insn);
	u32 marker;

	if (qemu_plugin_insn_size(insn) != lead + sizeof(marker) ||
	    memcmp(bytes, MARKER_OPCODE, lead))
		return 0;
	memcpy(&marker, bytes + lead, sizeof(marker));
	return marker >= MARKER_SYMBOLS && marker <= MARKER_END ? marker : 0;
}

static void on_translation(u64 id, struct qemu_plugin_tb *tb)
{
	unsigned long marker = marker_in(qemu_plugin_tb_get_insn(tb, 0));

	pthread_mutex_lock(&lock);
	if (marker)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, on_marker, QEMU_PLUGIN_CB_NO_REGS,
						     (void *)marker);
	else if (function_count)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, QEMU_PLUGIN_CB_NO_REGS,
						     describe(tb).argument);
	pthread_mutex_unlock(&lock);
}

static void on_new_cpu(u64 id, unsigned int index)
{
	if (index >= MAX_CPUS)
		errx(1, "counter: more than %d CPUs", MAX_CPUS);
	cpu_count = max(cpu_count, index + 1);
}

int qemu_plugin_version = QEMU_PLUGIN_VERSION;

int qemu_plugin_install(u64 id, const void *info, int argc, char **argv)
{
	if (argc != 1 || strncmp(argv[0], "share=", strlen("share="))) {
		warnx("counter: the one argument is share=FOLDER");
		return -1;
	}
	share = strdup(argv[0] + strlen("share="));
	qemu_plugin_register_vcpu_init_cb(id, on_new_cpu);
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	return 0;
}
