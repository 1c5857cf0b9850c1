// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * work [KIND NUMBER]: does the same thing NUMBER times, on the last CPU, and takes
 * the same instructions for it in every run. Without arguments it takes such
 * orders from its input, and answers each with a line.
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/macros.h"

#define PAGE_BYTES	4096
#define FAULT_PAGES	250
#define CALL_DEPTH	8

#define WITH_FRAME	__attribute__((__noipa__, __optimize__("no-omit-frame-pointer")))

static WITH_FRAME void read_deeply(const char *page, int depth)
{
	if (depth)
		read_deeply(page, depth - 1);
	asm volatile("cmpb $0, %0" : : "m" (*page) : "cc");
}

static void faults(long count)
{
	const size_t size = FAULT_PAGES * PAGE_BYTES;
	char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		err(1, "mmap");
	for (long i = 0; i < count; i++) {
		if (i % FAULT_PAGES == 0)
			madvise(pages, size, MADV_DONTNEED);
		read_deeply(pages + i % FAULT_PAGES * PAGE_BYTES, CALL_DEPTH);
	}
	munmap(pages, size);
}

static long nearby(long number)
{
	return number;
}

/* Calls that alternate between the program and libc make the most trace: 14 bytes a round. */
static void branches(long count)
{
	long (*first)(long) = nearby, (*second)(long) = labs;

	asm("" : "+r" (first), "+r" (second));
	while (count--)
		second(first(count));
}

static void calls(long count)
{
	while (count--)
		syscall(SYS_getppid);
}

static void ignore(int number)
{
}

static void traps(long count)
{
	signal(SIGTRAP, ignore);
	while (count--)
		asm volatile("int3");
}

static void switches(long count)
{
	int there[2], back[2];
	char byte = 0;
	pid_t child;

	if (pipe(there) || pipe(back))
		err(1, "pipe");
	child = fork();
	for (long i = 0; i < count / 2; i++)
		if (child ? write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1 :
			    read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
			err(1, "cannot pass a byte");
	if (!child)
		_exit(0);
	wait(NULL);
}

static void programs(long count)
{
	while (count--) {
		if (!fork()) {
			execl("/proc/self/exe", "work", "calls", "0", NULL);
			err(1, "exec");
		}
		wait(NULL);
	}
}

static void work(const char *kind, long count)
{
	static const struct {
		const char *name;
		void (*run)(long count);
	} kinds[] = {
		{ "faults", faults }, { "branches", branches }, { "calls", calls },
		{ "traps", traps }, { "switches", switches }, { "programs", programs },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(kind, kinds[i].name)) {
			kinds[i].run(count);
			return;
		}
	}
	errx(2, "unknown kind '%s'", kind);
}

int main(int argc, char **argv)
{
	char kind[16];
	cpu_set_t cpus;
	long count;

	CPU_ZERO(&cpus);
	CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "cannot move to the last CPU");

	if (argc == 3) {
		work(argv[1], atol(argv[2]));
		return 0;
	}
	while (scanf("%15s %ld", kind, &count) == 2) {
		work(kind, count);
		dprintf(STDOUT_FILENO, "%s done\n", kind);
	}
	return 0;
}
