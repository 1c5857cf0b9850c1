// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Leaves functions in every way but the ordinary one, and calls landmark()
 * before, within and after each. landmark() prints which of the in_*()
 * functions are really on the stack: the truth for a decoded call trace.
 *
 * build: -O1 -Wl,-z,lazy
 * build exits-static: -O2 -static
 * build exits-thunks: -O2 -fcf-protection=none -mindirect-branch=thunk -mfunction-return=thunk
 * build exits-inline: -O2 -fcf-protection=none -mindirect-branch=thunk-inline
 * build exits-cet: -O2 -fcf-protection=full -D_FORTIFY_SOURCE=2 -Wl,-z,now,-z,ibtplt
 */
#include <setjmp.h>
#include <signal.h>
#include <stdexcept>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "pt_insns.h"

#define FUNCTION	extern "C" __attribute__((noipa))
#define ENTER(caller)	const struct path here = { __func__, caller }
#define COROUTINES	3

struct path {
	const char *name;
	const struct path *caller;
};

static volatile int sink;
static jmp_buf target;
static sigjmp_buf signal_target;
static const struct path *interrupted;
static ucontext_t scheduler, contexts[COROUTINES];

static void print_path(const struct path *path)
{
	if (path->caller) {
		print_path(path->caller);
		putchar(';');
	}
	fputs(path->name, stdout);
}

FUNCTION void landmark(const struct path *path)
{
	print_path(path);
	putchar('\n');
}

struct guard {
	const struct path *path;

	__attribute__((always_inline)) ~guard()
	{
		landmark(path);
	}
};

/* Only the call at depth 4 catches, and every third has something to clean up. */
FUNCTION void in_thrower(const struct path *caller, int depth)
{
	ENTER(caller);

	if (depth == 9)
		throw std::runtime_error("deep");
	if (depth == 4) {
		try {
			in_thrower(&here, depth + 1);
		} catch (const std::exception &) {
			landmark(&here);
		}
	} else if (depth % 3 == 0) {
		struct guard guard = { &here };

		in_thrower(&here, depth + 1);
	} else {
		in_thrower(&here, depth + 1);
	}
	landmark(&here);
}

FUNCTION void in_rethrower(const struct path *caller)
{
	ENTER(caller);

	try {
		in_thrower(&here, 7);
	} catch (...) {
		landmark(&here);
		throw;
	}
}

FUNCTION void in_exceptions(const struct path *caller)
{
	ENTER(caller);

	in_thrower(&here, 0);
	try {
		in_rethrower(&here);
	} catch (const std::runtime_error &) {
		landmark(&here);
	}
}

FUNCTION void in_jumper(const struct path *caller, int depth)
{
	ENTER(caller);

	if (depth == 8)
		longjmp(target, 1);
	if (depth != 3 || !setjmp(target))
		in_jumper(&here, depth + 1);
	landmark(&here);
}

FUNCTION int in_comparison(const void *a, const void *b)
{
	ENTER(interrupted);

	landmark(&here);
	if (++sink % 4 == 0)
		longjmp(target, 1);
	return *(const char *)a - *(const char *)b;
}

FUNCTION void in_sort(const struct path *caller)
{
	char letters[] = "longjmp out of a library";

	ENTER(caller);
	interrupted = &here;
	if (!setjmp(target))
		qsort(letters, strlen(letters), 1, in_comparison);
	landmark(&here);
}

FUNCTION void in_handler(int number)
{
	ENTER(interrupted);

	landmark(&here);
	if (number == SIGSEGV)
		siglongjmp(signal_target, 1);
	if (number == SIGUSR1) {
		interrupted = &here;
		raise(SIGUSR2);
	}
	landmark(&here);
}

FUNCTION void in_fault(const struct path *caller, volatile int *nowhere)
{
	ENTER(caller);

	interrupted = &here;
	asm volatile("" : : : "memory");
	*nowhere = 1;
	abort();
}

FUNCTION void in_signals(const struct path *caller)
{
	ENTER(caller);

	interrupted = &here;
	raise(SIGUSR1);
	landmark(&here);
	if (!sigsetjmp(signal_target, 1))
		in_fault(&here, NULL);
	landmark(&here);
}

/* All stacks switch at this one place, so its return address does not tell them apart. */
FUNCTION void switch_stack(ucontext_t *from, ucontext_t *to)
{
	swapcontext(from, to);
	sink++;
}

FUNCTION void in_worker(const struct path *caller, int number)
{
	ENTER(caller);

	landmark(&here);
	switch_stack(&contexts[number], &scheduler);
	landmark(&here);
}

FUNCTION void in_coroutine(int number)
{
	ENTER(interrupted);

	in_worker(&here, number);
	landmark(&here);
	/* The first hands over to the second, past the scheduler. */
	switch_stack(&contexts[number], number ? &scheduler : &contexts[1]);
	landmark(&here);
}

FUNCTION void in_scheduler(const struct path *caller)
{
	static const int turns[] = { 0, 1, 2, 0, 2, 0, 1, 2 };
	static char stacks[COROUTINES][65536];

	ENTER(caller);
	interrupted = &here;
	for (int i = 0; i < COROUTINES; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack.ss_sp = stacks[i];
		contexts[i].uc_stack.ss_size = sizeof(stacks[i]);
		contexts[i].uc_link = &scheduler;
		makecontext(&contexts[i], (void (*)(void))in_coroutine, 1, i);
	}
	for (int turn : turns) {
		switch_stack(&scheduler, &contexts[turn]);
		landmark(&here);
	}
	interrupted = NULL;
}

FUNCTION void in_callee(const struct path *caller)
{
	ENTER(caller);

	landmark(&here);
}

FUNCTION void tail_caller(const struct path *path, void (*function)(const struct path *))
{
	sink++;
	function(path);
}

FUNCTION void in_tail_calls(const struct path *caller)
{
	void (*volatile callback)(const struct path *) = in_callee;

	ENTER(caller);

	tail_caller(&here, in_callee);
	callback(&here);
	landmark(&here);
}

FUNCTION unsigned int begin_transaction(void)
{
	return xbegin();
}

FUNCTION void abort_transaction(void)
{
	xabort(1);
	sink++;
}

/* The unit does not roll memory back, so the abort must leave the return address alone. */
FUNCTION void in_transaction(const struct path *caller)
{
	ENTER(caller);

	if (xbegin() == XBEGIN_STARTED)
		abort_transaction();
	landmark(&here);
	if (begin_transaction() == XBEGIN_STARTED)
		xend();
	landmark(&here);
}

FUNCTION void in_all(bool transactions)
{
	ENTER(NULL);

	for (int round = 0; round < 3; round++) {
		in_exceptions(&here);
		in_jumper(&here, 0);
		in_sort(&here);
		in_signals(&here);
		in_scheduler(&here);
		in_tail_calls(&here);
		if (transactions)
			in_transaction(&here);
		landmark(&here);
	}
}

int main(int argc, char **argv)
{
	signal(SIGUSR1, in_handler);
	signal(SIGUSR2, in_handler);
	signal(SIGSEGV, in_handler);
	in_all(argc > 1 && !strcmp(argv[1], "transactions"));
	return 0;
}
