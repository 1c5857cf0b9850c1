/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every command, in the order of the help. Whoever includes this defines COMMAND(). */

/* Looking at the machine */
COMMAND(doctor)

/* Recording */

/* Reading a capture */
COMMAND(decode)

/* Finding the answer in it */

/* After a crash */
