// SPDX-License-Identifier: GPL-2.0-or-later
/* fibonacci N: a dynamically linked, recursive program. For 10 it makes 177 calls. */
#include <stdio.h>
#include <stdlib.h>

static __attribute__((__noipa__)) long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(int argc, char **argv)
{
	printf("%ld\n", fibonacci(argc > 1 ? atol(argv[1]) : 10));
	return 0;
}
