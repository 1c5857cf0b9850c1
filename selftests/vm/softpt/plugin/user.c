// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The unit in qemu-x86_64: traces each thread of one program to a file, as a
 * CPU would with only user code enabled. Time is made up from the instruction
 * count, so that a run can be repeated to the byte. trace-program passes the
 * arguments.
 */
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <sys/syscall.h>

#include "../hypercall.h"
#include "follow.h"
#include "guest.h"
#include "images.h"

/* A 2 GHz TSC, and a 2.5 GHz core. */
#define TSC_RATIO	20
#define CORE_RATIO	25
#define TICKS_PER_NSEC	2
#define INSN_TICKS	4
#define SYSCALL_TICKS	1000
#define FIRST_TSC	2000000000ULL

#define XABORT_EXPLICIT	1

static const struct target kernel = { .ip = 0xffffffff81000000 };

static struct thread {
	FILE *trace;
	bool in_kernel;
} threads[MAX_UNITS];

static struct unit settings;	/* what each thread's unit starts as */
static const char *name;
static bool want_truth, want_times;
static unsigned int thread_count;
static bool forked;

static u64 handlers[_NSIG];
/* Spares most blocks the search in @handlers. */
static bool handler_hint[4096];

static struct thread *thread_of(const struct unit *unit)
{
	return &threads[unit - units];
}

u64 emulator_tsc(struct unit *unit)
{
	return unit->now;
}

void emulator_output(struct unit *unit, const u8 *bytes, size_t size)
{
	FILE *trace = thread_of(unit)->trace;

	for (size_t i = 0; i < size; i++)
		putc_unlocked(bytes[i], trace);
}

static void file_name(char *path, unsigned int number, const char *suffix)
{
	if (number)
		snprintf(path, PATH_MAX, "%s.%u.%s", name, number, suffix);
	else
		snprintf(path, PATH_MAX, "%s.%s", name, suffix);
}

static void start_thread(u64 id, unsigned int cpu)
{
	unsigned int number = __atomic_fetch_add(&thread_count, 1, __ATOMIC_RELAXED);
	struct unit *unit = &units[cpu];
	char path[PATH_MAX];

	if (cpu >= MAX_UNITS)
		errx(1, "softpt: more than %d threads", MAX_UNITS);
	if (forked)
		return;

	*unit = settings;
	unit->now = cpu ? units[0].now : FIRST_TSC;
	file_name(path, number, "pt");
	threads[cpu] = (struct thread){ .trace = fopen(path, "we"), .in_kernel = true };
	if (!threads[cpu].trace)
		err(1, "softpt: %s", path);

	file_name(path, number, "truth");
	errno = want_truth ? -truth_open(&unit->truth, path, want_times) : 0;
	if (errno)
		err(1, "softpt: %s", path);
	unit_enable(unit, kernel.ip);
}

static void end_thread(u64 id, unsigned int cpu)
{
	FILE *trace = threads[cpu].trace;

	if (!trace)
		return;
	unit_disable(&units[cpu], units[cpu].block_address);
	threads[cpu].trace = NULL;
	if (ferror(trace) | fclose(trace) | truth_close(&units[cpu].truth))
		errx(1, "softpt: cannot write the trace of %s", name);
}

static void end_program(u64 id, void *data)
{
	for (unsigned int cpu = 0; cpu < MAX_UNITS; cpu++)
		end_thread(id, cpu);
}

/* A child is not traced, and must not write out its copy of the parent's buffers. */
static void forget_parent(void)
{
	forked = true;
	for (unsigned int cpu = 0; cpu < MAX_UNITS; cpu++) {
		if (!threads[cpu].trace)
			continue;
		__fpurge(threads[cpu].trace);
		if (units[cpu].truth.file)
			__fpurge(units[cpu].truth.file);
		threads[cpu].trace = NULL;
		memset(&units[cpu], 0, sizeof(units[cpu]));
	}
}

static void note_handler(u64 signal, u64 action)
{
	if (signal < _NSIG && action && guest_read(action, &handlers[signal], sizeof(u64)))
		handler_hint[handlers[signal] % ARRAY_SIZE(handler_hint)] = true;
}

static bool is_handler(u64 ip)
{
	if (likely(!handler_hint[ip % ARRAY_SIZE(handler_hint)]))
		return false;
	for (int signal = 1; signal < _NSIG; signal++)
		if (handlers[signal] == ip)
			return true;
	return false;
}

/* A signal's handler starts with its third argument just above its return address. */
static bool find_interrupted(u64 ip, u64 *interrupted)
{
	gregset_t saved;
	bool found = false;

	if (!is_handler(ip))
		return false;
	saved[REG_RIP] = ip;
	saved[REG_RSP] = guest_get(GUEST_RSP);
	saved[REG_RDX] = guest_get(GUEST_RDX);

	/* Signals that are pending together have their frames stacked before any is handled. */
	while (is_handler(saved[REG_RIP]) && saved[REG_RDX] == saved[REG_RSP] + sizeof(u64))
		found = guest_read(saved[REG_RDX] + offsetof(ucontext_t, uc_mcontext), saved,
				   sizeof(saved));
	*interrupted = saved[REG_RIP];
	return found;
}

static void sleep_for(struct unit *unit, u64 timespec_address)
{
	struct timespec time;

	guest_read(timespec_address, &time, sizeof(time));
	unit->now += (time.tv_sec * NSEC_PER_SEC + time.tv_nsec) * TICKS_PER_NSEC;
}

static void on_syscall(u64 id, unsigned int cpu, s64 number, u64 a1, u64 a2, u64 a3, u64 a4,
		       u64 a5, u64 a6, u64 a7, u64 a8)
{
	struct unit *unit = &units[cpu];

	if (!unit->trigger_en)
		return;
	if (unit->block && unit->block->kind == INSN_INT)
		follow_interrupt(unit, kernel, kernel);
	else
		follow_leave(unit, kernel);
	threads[cpu].in_kernel = true;

	if (number == SYS_rt_sigaction) {
		note_handler(a1, a2);
	} else if (number == SYS_nanosleep) {
		sleep_for(unit, a1);
	} else if (number == SYS_clock_nanosleep && !(a2 & TIMER_ABSTIME)) {
		sleep_for(unit, a3);
	} else if (number == SYS_execve || number == SYS_kill || number == SYS_tgkill) {
		/* These can end QEMU with no word to its plugins. */
		fflush(threads[cpu].trace);
		truth_flush(&unit->truth);
	}
}

/* An abort restores the registers. It does not undo stores. */
static void run_transaction_insn(struct unit *unit, const struct block *block)
{
	struct transaction *transaction = &unit->transaction;

	if (block->special == SPECIAL_XBEGIN) {
		for (int reg = 0; reg < GUEST_GENERAL_REGISTERS; reg++)
			transaction->registers[reg] = guest_get(reg);
		transaction->fallback = block->address + block->target;
	} else if (!transaction->active) {
		return;
	}

	transaction->active = block->special == SPECIAL_XBEGIN;
	if (block->special != SPECIAL_XABORT) {
		unit_transaction(unit, block->address);
		follow_skip(unit, block, block->address);
	}

	for (int reg = 0; reg < GUEST_GENERAL_REGISTERS; reg++)
		guest_set(reg, transaction->registers[reg]);
	guest_set(GUEST_RAX, (u32)block->operand << 24 | XABORT_EXPLICIT);
	unit->block = NULL;
	unit_abort(unit, block->address, transaction->fallback);
	guest_jump(transaction->fallback);
}

static void run_special(struct unit *unit, const struct block *block)
{
	if (block->special == SPECIAL_PTWRITE) {
		follow_ptwrite(unit, block, block->address);
	} else if (block->special != SPECIAL_HYPERCALL) {
		run_transaction_insn(unit, block);
	} else if (guest_get(GUEST_RDI) == SOFTPT_OVERFLOW) {
		unit_plan_overflow(unit, guest_get(GUEST_RSI), guest_get(GUEST_RDX), 0);
		guest_set(GUEST_RAX, 0);
	}
}

static void on_block(unsigned int cpu, void *data)
{
	const struct block *block = data;
	struct target here = { block->address, block->is_32bit }, from = here;
	struct thread *thread = &threads[cpu];
	struct unit *unit = &units[cpu];

	if (likely(unit->trigger_en)) {
		if (!thread->in_kernel && find_interrupted(here.ip, &from.ip)) {
			follow_interrupt(unit, from, kernel);
			thread->in_kernel = true;
		}
		if (unlikely(thread->in_kernel)) {
			thread->in_kernel = false;
			unit->now += SYSCALL_TICKS;
			unit_branch(unit, INSN_FAR, kernel.ip, here);
		}
		follow_leave(unit, here);
		follow_enter(unit, block, here.ip);
	}
	if (unlikely(block->special))
		run_special(unit, block);
}

static void on_translation(u64 id, struct qemu_plugin_tb *tb)
{
	struct block *block = block_create(tb);

	follow_instrument(tb, block, on_block);
	if (!forked) {
		images_note(block->address);
		images_note(block->address + block->offsets[block->count] - 1);
	}
}

static bool add_range(unsigned int kind, u64 start, u64 end)
{
	for (int i = 0; i < ADDRESS_RANGES; i++) {
		if (CTL_ADDR_CFG(settings.ctl, i))
			continue;
		settings.ctl |= (u64)kind << CTL_ADDR_SHIFT(i);
		settings.ranges[i][0] = start;
		settings.ranges[i][1] = end - 1;
		return true;
	}
	return false;
}

static bool parse_argument(const char *argument)
{
	u64 a, b, c = 0;

	if (!strncmp(argument, "name=", strlen("name="))) {
		name = strdup(argument + strlen("name="));
	} else if (sscanf(argument, "config=%llu", &a) == 1) {
		settings.ctl |= a;
	} else if (sscanf(argument, "style=%llu", &a) == 1) {
		model.style = a;
	} else if (sscanf(argument, "truth=%llu", &a) == 1) {
		want_truth = a > 0;
		want_times = a > 1;
	} else if (sscanf(argument, "overflow=%llu:%llu:%llu", &a, &b, &c) >= 2) {
		unit_plan_overflow(&settings, a, b, c);
	} else if (sscanf(argument, "filter=%llx-%llx", &a, &b) == 2) {
		return add_range(ADDR_CFG_FILTER, a, b);
	} else {
		return sscanf(argument, "stop=%llx-%llx", &a, &b) == 2 &&
		       add_range(ADDR_CFG_STOP, a, b);
	}
	return true;
}

int qemu_plugin_install(u64 id, const void *info, int argc, char **argv)
{
	model.tsc_ratio = TSC_RATIO;
	model.core_ratio = CORE_RATIO;
	model.insn_ticks = INSN_TICKS;
	settings.ctl = CTL_TRACE_EN | CTL_USER;
	for (int i = 0; i < argc; i++)
		if (!parse_argument(argv[i]))
			errx(2, "softpt: cannot use '%s'", argv[i]);
	if (!name)
		errx(2, "softpt: name= is missing");

	images_open(name);
	pthread_atfork(NULL, NULL, forget_parent);
	qemu_plugin_register_vcpu_init_cb(id, start_thread);
	qemu_plugin_register_vcpu_exit_cb(id, end_thread);
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
	qemu_plugin_register_atexit_cb(id, end_program, NULL);
	return 0;
}
