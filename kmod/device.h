/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_DEVICE_H
#define PTDEV_DEVICE_H

int ptdev_device_init(void);
void ptdev_device_exit(void);

#endif
