/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What ptdev.ko offers to other modules. */
#ifndef PTDEV_FREEZE_H
#define PTDEV_FREEZE_H

/**
 * ptdev_freeze() - freeze a recorder, as a freeze trigger would
 * @name: the recorder's name, or NULL for all recorders
 *
 * Context: Any, NMI included. Takes no lock and does not sleep.
 * Return: The number of recorders that this call froze.
 */
int ptdev_freeze(const char *name);

#endif
