// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The program in selftests/captures/. It has no C library, so that a capture of
 * it holds nobody else's code. It recurses, counts, and dies of SIGSEGV.
 *
 * build: -O1 -static -nostdlib -fno-stack-protector -e begin -g0
 */
#define TRACED	__attribute__((__noipa__, __used__))

static TRACED long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static TRACED void count_to(long limit)
{
	for (long i = 0; i < limit; i++)
		asm("");
}

static TRACED void store(long *place, long value)
{
	*place = value;
}

TRACED void begin(void)
{
	count_to(20000);
	store(0, fibonacci(10));
}
