// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Stacks of known depth.
 *
 *	depths loops N		N rounds through PLT stubs and tail calls
 *	depths descend N SPINS	a recursion N deep, busy at the bottom
 *	depths waves N SPINS	down to N, up to N / 2 and down again, busy at each turn
 *	depths inlined		a call from an inlined function, and a PTWRITE
 *
 * build: -O2 -Wl,-z,lazy
 * build depths-static: -O2 -static
 */
#include <stdlib.h>
#include <string.h>

#include "pt_insns.h"

#define FUNCTION	__attribute__((noipa))

static volatile long sink;
static long depth, spins;

FUNCTION static void landmark(void)
{
	sink++;
}

FUNCTION static void pong(long rounds);

FUNCTION static void ping(long rounds)
{
	landmark();
	if (rounds)
		pong(rounds - 1);
}

FUNCTION static void pong(long rounds)
{
	landmark();
	if (rounds)
		ping(rounds - 1);
}

FUNCTION static int compare(const void *a, const void *b)
{
	landmark();
	return 0;
}

FUNCTION static size_t jump_to_library(const char *text)
{
	return strlen(text);
}

FUNCTION static void loops(long rounds)
{
	char pair[] = "ab";

	for (long i = 0; i < rounds; i++) {
		sink += jump_to_library(pair);
		qsort(pair, 2, 1, compare);
		landmark();
	}
	ping(rounds);
	landmark();
}

FUNCTION static void spin(void)
{
	for (long i = 0; i < spins; i++)
		sink++;
}

FUNCTION static void descend(long levels, int turn_at)
{
	if (levels > 1)
		descend(levels - 1, turn_at);
	else
		spin();
	if (levels == turn_at) {
		spin();
		descend(levels - 1, 0);
	}
	landmark();
	sink++;
}

FUNCTION static void descend_all(void)
{
	descend(depth, 0);
	landmark();
	sink++;
}

static inline __attribute__((always_inline)) void inlined_caller(void)
{
	landmark();
	ptwrite(0xfeedUL);
}

int main(int argc, char **argv)
{
	depth = argc > 2 ? atol(argv[2]) : 0;
	spins = argc > 3 ? atol(argv[3]) : 0;
	if (argc < 2)
		return 2;
	if (!strcmp(argv[1], "loops"))
		loops(depth);
	else if (!strcmp(argv[1], "descend"))
		descend_all();
	else if (!strcmp(argv[1], "waves"))
		descend(depth, depth / 2);
	else
		inlined_caller();
	landmark();
	return 0;
}
