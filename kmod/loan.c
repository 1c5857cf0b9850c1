// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "loan.h"

/* Returns the descriptor. */
int ptdev_loan_file(struct ptdev_loan *loan, struct file *file)
{
	int fd;

	if (loan->fd_count == PTDEV_LOAN_FILES)
		return -E2BIG;
	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;
	fd_install(fd, get_file(file));
	loan->fds[loan->fd_count++] = fd;
	return fd;
}

/* Leaves the address in @loan->text. */
int ptdev_loan_text(struct ptdev_loan *loan, const char *text)
{
	size_t size = strlen(text) + 1;
	unsigned long page;

	if (size > PAGE_SIZE)
		return -E2BIG;
	page = vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	if (IS_ERR_VALUE(page))
		return page;
	loan->text = page;
	return copy_to_user((void __user *)page, text, size) ? -EFAULT : 0;
}

void ptdev_loan_end(struct ptdev_loan *loan)
{
	while (loan->fd_count)
		close_fd(loan->fds[--loan->fd_count]);
	if (loan->text)
		vm_munmap(loan->text, PAGE_SIZE);
	loan->text = 0;
}
