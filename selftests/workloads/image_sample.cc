// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Programs with each kind of name that a symbol table can hold.
 *
 * build: -O1
 * build image_sample-ibt: -O1 -fcf-protection -Wl,-z,ibtplt
 * build image_sample-static: -O1 -static
 * build image_sample-fixed: -O1 -no-pie -Wl,-z,now
 */
#include <stdio.h>
#include <string.h>

namespace shapes {

static inline __attribute__((always_inline)) void mark(volatile int *place)
{
	asm volatile("nop; inlined_place: incl %0" : "+m" (*place));	/* the inlined line */
}

template <typename T> struct box {
	T size;

	__attribute__((noinline)) void grow()
	{
		mark(&size);	/* the calling line */
	}
};

}

asm(".text\n"
    "unsized_first: nop; nop; nop\n"
    "unsized_second: ret\n");

int main(int argc, char **argv)
{
	shapes::box<int> box = { argc };

	box.grow();
	puts(argv[0]);
	return strlen(argv[0]) > 4096;
}
