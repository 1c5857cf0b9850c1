// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * bare-snapshots FILE: does for the default recorder what "perf record -S" does for its
 * rings. At the line "snapshot" it appends one to FILE, with no code. It answers every line.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/libptdev.h"

static void append_snapshot(struct ptdev_recorder *recorder, int fd)
{
	static char buffer[1 << 20];
	ssize_t size = ptdev_recorder_snapshot(recorder);

	while (size >= 0 && (size = ptdev_recorder_read(recorder, buffer, sizeof(buffer))) > 0)
		if (write(fd, buffer, size) != size)
			err(1, "cannot write");
	if (size < 0)
		errx(1, "%s", ptdev_last_error());
}

int main(int argc, char **argv)
{
	struct ptdev_recorder *recorder;
	char line[16];
	int fd;

	if (argc != 2)
		errx(2, "usage: bare-snapshots FILE");
	fd = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (fd < 0)
		err(1, "cannot create %s", argv[1]);
	recorder = ptdev_recorder_attach("default");
	if (!recorder)
		errx(1, "%s", ptdev_last_error());

	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "snapshot\n"))
			append_snapshot(recorder, fd);
		if (write(STDOUT_FILENO, "ack\n", 4) < 0)
			err(1, "cannot answer");
	}
	return 0;
}
