// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Every way for user code to change its flow, to test the software PT unit:
 *
 *	pt_cases ROUNDS [ptwrite] [tsx] [timer]
 *
 * build: -O1 -static
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "pt_insns.h"

#define __traced	__attribute__((__noipa__))
#define PAGE		4096

static volatile int signals;
static char *guarded;

static __traced int leaf(int n)
{
	return n & 1 ? n * 3 + 1 : n / 2;
}

static __traced int other_leaf(int n)
{
	return n + 1;
}

/* Deeper than the 64 return addresses that a CPU remembers. */
static __traced int descend(int depth)
{
	int (*volatile step)(int) = depth % 3 ? leaf : other_leaf;

	return depth ? step(descend(depth - 1)) : 1;
}

static __traced void odd_branches(void)
{
	__asm__ __volatile__("sub $128, %%rsp\n"
			     "call 1f; 1: pop %%rax\n"			/* reads its own address */
			     "call 2f; 1: jmp 1b\n"			/* a retpoline */
			     "2: lea 3f(%%rip), %%rax; mov %%rax, (%%rsp); ret\n"
			     "3: mov $5, %%ecx; 4: loop 4b\n"		/* a branch to itself */
			     "mov %%rsp, %%rdi; mov $64, %%ecx; rep stosb\n"
			     "add $128, %%rsp"
			     : : : "rax", "rcx", "rdi", "memory");
}

static void on_signal(int number)
{
	signals++;
	if (number == SIGSEGV)
		mprotect(guarded, PAGE, PROT_READ | PROT_WRITE);
}

static __traced void faults(void)
{
	mprotect(guarded, PAGE, PROT_NONE);
	*(volatile char *)guarded = leaf(signals);
	__asm__ __volatile__("int3");
	raise(SIGUSR1);
}

static __traced void transactions(void)
{
	if (xbegin() == XBEGIN_STARTED) {
		leaf(1);
		xend();
	}
	if (xbegin() == XBEGIN_STARTED) {
		leaf(2);
		xabort(7);
		abort();
	}
}

/* Pairs the CPU's clock with the unit's: the packet's time must lie between the two readings. */
static __traced void write_clock(void)
{
	unsigned long long before = __rdtsc();

	ptwrite(before);
	printf("%llx %llu %llu\n", before, before, __rdtsc());
}

static bool asked(char **words, const char *word)
{
	while (*words && strcmp(*words, word))
		words++;
	return *words;
}

int main(int argc, char **argv)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	int rounds = argc > 1 ? atoi(argv[1]) : 1;

	guarded = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	signal(SIGSEGV, on_signal);
	signal(SIGTRAP, on_signal);
	signal(SIGUSR1, on_signal);
	signal(SIGALRM, on_signal);
	if (asked(argv, "timer"))
		setitimer(ITIMER_REAL, &often, NULL);

	for (int i = 0; i < rounds; i++) {
		descend(80);
		odd_branches();
		if (i % 16)
			continue;
		faults();
		if (asked(argv, "ptwrite"))
			write_clock();
		if (asked(argv, "tsx"))
			transactions();
	}
	return signals < 3;
}
