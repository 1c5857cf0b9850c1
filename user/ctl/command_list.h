/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every command, in the order of the help. Whoever includes this defines COMMAND(). */

/* Looking at the machine */
COMMAND(doctor)

/* Recording */
COMMAND(record)
COMMAND(stat)
COMMAND(start)
COMMAND(status)
COMMAND(list)
COMMAND(enable)
COMMAND(disable)
COMMAND(set_filter)
COMMAND(freeze)
COMMAND(wait)
COMMAND(snapshot)
COMMAND(stop)

/* Reading a capture */
COMMAND(decode)

/* Finding the answer in it */
COMMAND(explain)
COMMAND(report)
COMMAND(diff)
COMMAND(export)

/* After a crash */
