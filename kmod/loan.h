/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_LOAN_H
#define PTDEV_LOAN_H

#include <linux/types.h>

#define PTDEV_LOAN_FILES	8
#define PTDEV_LOAN_PATH		"/proc/thread-self/fd/%d"

/*
 * perf takes its arguments as descriptors and user addresses only. A loan puts
 * files and one text there for the length of a call. Other threads of the caller
 * can swap them meanwhile, but only for what they could pass to perf themselves.
 * The hotplug worker lends from the creator's address space, with the credentials of
 * CREATE. A file's path needs /proc under the current root. Zero it before use.
 */
struct ptdev_loan {
	int fds[PTDEV_LOAN_FILES];
	unsigned int fd_count;
	unsigned long text;
};

int ptdev_loan_file(struct ptdev_loan *loan, struct file *file);
int ptdev_loan_text(struct ptdev_loan *loan, const char *text);
void ptdev_loan_end(struct ptdev_loan *loan);

#endif
