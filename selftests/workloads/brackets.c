// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * brackets ROUNDS: calls inside() between open_region() and close_region(), and outside() not.
 *
 * build: -O1 -no-pie
 */
#include <stdlib.h>

#define TRACED	__attribute__((__noipa__))

static long state;

static TRACED void open_region(void)
{
	state++;
}

static TRACED void inside(void)
{
	state += 2;
}

static TRACED void close_region(void)
{
	state += 3;
}

static TRACED void outside(void)
{
	state += 4;
}

int main(int argc, char **argv)
{
	for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds; rounds--) {
		outside();
		open_region();
		inside();
		close_region();
		outside();
	}
	return 0;
}
