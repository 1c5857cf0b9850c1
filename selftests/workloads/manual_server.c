// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The program that the manual's commands speak of, with each function that they name.
 * It serves 40 requests, or with an argument goes on for ever. Every twentieth is slow.
 */
#include <stdlib.h>
#include <unistd.h>

#define STEP(name) \
	static __attribute__((noipa)) void name(long id) { __asm__ volatile("" : : "r"(id)); }

STEP(begin_frame)
STEP(end_frame)
STEP(read_request)
STEP(parse_request)
STEP(send_reply)
STEP(enqueue)
STEP(complete)

static __attribute__((noipa)) int lookup(long id, const char *key)
{
	usleep(id % 20 == 19 ? 300000 : 100);
	return *key;
}

static __attribute__((noipa)) void handle(long id)
{
	void *volatile reply = malloc(64);

	parse_request(id);
	lookup(id, "user");
	free(reply);
}

static __attribute__((noipa)) void handle_request(long id)
{
	read_request(id);
	enqueue(id);
	handle(id);
	complete(id);
	send_reply(id);
}

int main(int argc, char **argv)
{
	for (long id = 0; id < 40 || argc > 1; id++) {
		begin_frame(id);
		handle_request(id);
		end_frame(id);
	}
	return 0;
}
