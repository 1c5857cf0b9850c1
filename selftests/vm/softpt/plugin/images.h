/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lists the code that a program under qemu-x86_64 runs, as arguments for "decode --raw". */
#ifndef SOFTPT_IMAGES_H
#define SOFTPT_IMAGES_H

#include "base/macros.h"

/* The list goes to @name.args; code that is in no ELF file, to @name.ADDRESS.bin. */
void images_open(const char *name);

/* Code at @address is about to run. QEMU translates on one thread at a time. */
void images_note(u64 address);

#endif
