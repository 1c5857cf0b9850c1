// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * late_slow_call FUNCTION CALLS SLOW_CALL SLOW_MS: a thread that is created late
 * calls FUNCTION that many times. One call is slow, and after_slow_call() runs
 * straight after it.
 *
 * The kernel emulates the first instruction of a probed function, or steps
 * through a copy of it, or through an adjusted copy. So beside handle() there is
 * a way into it for each kind of first instruction.
 *
 * build: -O1 -no-pie -fcf-protection=none
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRACED	__attribute__((__noipa__))

static long calls, slow_call, slow_ms;

static TRACED long parse_request(long number)
{
	return number * 3;
}

static TRACED void wait_for_backend(void)
{
	usleep(slow_ms * 1000);
}

static TRACED long send_reply(long value)
{
	return value + 1;
}

static TRACED long handle(long number)
{
	long value = parse_request(number);

	if (number == slow_call)
		wait_for_backend();
	return send_reply(value);
}

#define WAY_IN(name, body)						\
	static __attribute__((__naked__)) long name(long number)	\
	{								\
		asm(body);						\
	}

WAY_IN(by_endbr, "endbr64; push %rbx; call handle; pop %rbx; ret")
WAY_IN(by_push, "push %rbx; call handle; pop %rbx; ret")
WAY_IN(by_sub, "sub $8, %rsp; call handle; add $8, %rsp; ret")
WAY_IN(by_rip, "mov calls(%rip), %rax; push %rbx; call handle; pop %rbx; ret")
WAY_IN(by_nop, "nop; push %rbx; call handle; pop %rbx; ret")
WAY_IN(by_jmp, "jmp 1f; ud2; 1: push %rbx; call handle; pop %rbx; ret")
WAY_IN(by_call, "call parse_request; push %rbx; call handle; pop %rbx; ret")

static const struct way {
	const char *name;
	long (*function)(long number);
} ways[] = {
	{ "handle", handle }, { "by_endbr", by_endbr }, { "by_push", by_push },
	{ "by_sub", by_sub }, { "by_rip", by_rip }, { "by_nop", by_nop },
	{ "by_jmp", by_jmp }, { "by_call", by_call },
};

static TRACED void after_slow_call(void)
{
}

static TRACED void *serve(void *chosen)
{
	const struct way *way = chosen;

	for (long number = 0; number < calls; number++) {
		way->function(number);
		if (number == slow_call)
			after_slow_call();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 5)
		return 2;
	calls = atol(argv[2]);
	slow_call = atol(argv[3]);
	slow_ms = atol(argv[4]);

	usleep(50000);
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
		if (!strcmp(argv[1], ways[i].name))
			return pthread_create(&thread, NULL, serve, (void *)&ways[i]) ||
			       pthread_join(thread, NULL);
	return 2;
}
