// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A program that records itself, and freezes the recording when it finds a wrong
 * result. The recorder outlives it:
 *
 *	cc -g -o freeze_self freeze_self.c $(pkg-config --cflags --libs libptdev)
 *	./freeze_self
 *	ptdev-ctl snapshot -n wrong-sum -o wrong.data
 *	ptdev-ctl stop -n wrong-sum
 *	ptdev-ctl decode wrong.data
 */
#include <err.h>
#include <libptdev.h>

static __attribute__((noinline)) int add_carelessly(int a, int b)
{
	return (unsigned char)(a + b);
}

int main(void)
{
	struct ptdev_recorder *recorder = ptdev_record_self("wrong-sum", PTDEV_RECORDER_PERSIST);

	if (!recorder)
		errx(1, "%s", ptdev_last_error());

	for (int i = 0; i < 1000; i++) {
		if (add_carelessly(i, i) != 2 * i) {
			ptdev_recorder_freeze(recorder);
			warnx("%d + %d went wrong; the recorder 'wrong-sum' has the way there", i, i);
			ptdev_recorder_close(recorder);
			return 0;
		}
	}
	ptdev_recorder_stop(recorder);
	ptdev_recorder_close(recorder);
	return 0;
}
