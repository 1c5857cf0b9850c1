// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * fibonacci N: a dynamically linked, recursive program. For 10 it makes 177 calls.
 *
 * It never enters the vDSO, as the first malloc() may: perf on another kernel would
 * decode that with its own.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static __attribute__((__noipa__)) long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(int argc, char **argv)
{
	long result = fibonacci(argc > 1 ? atol(argv[1]) : 10);
	char line[32];
	int length = snprintf(line, sizeof(line), "%ld\n", result);

	return write(STDOUT_FILENO, line, length) != length;
}
