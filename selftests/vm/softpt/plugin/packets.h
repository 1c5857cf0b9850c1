/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writes a unit's packets, at the time unit->now. Those that RTIT_CTL does not
 * enable are left out here, and all are during an overflow.
 */
#ifndef SOFTPT_PACKETS_H
#define SOFTPT_PACKETS_H

#include "unit.h"

enum ip_packet {
	PACKET_PGD = 0x01,
	PACKET_TIP = 0x0d,
	PACKET_PGE = 0x11,
	PACKET_FUP = 0x1d,
};

/* Begins a trace that shares no state with earlier ones. */
void packets_start(struct unit *unit);
/* Writes the TNT bits and TIPs that were held back. */
void packets_flush(struct unit *unit);
/* Writes the MTC that has fallen due, if any. */
void packets_tick(struct unit *unit);

void packets_tnt(struct unit *unit, bool taken);
void packets_ip(struct unit *unit, enum ip_packet type, u64 ip);
/* A TIP that may wait behind a partly filled TNT. */
void packets_indirect(struct unit *unit, u64 ip);
void packets_pgd_without_ip(struct unit *unit);
/* MODE.Exec, if the decoder does not have the current one. */
void packets_mode(struct unit *unit);
void packets_tsx(struct unit *unit, bool abort);
void packets_pip(struct unit *unit);
void packets_ptw(struct unit *unit, u64 ip, u64 value, unsigned int size);
void packets_psb(struct unit *unit, u64 ip);
void packets_overflow(struct unit *unit);
void packets_trace_stop(struct unit *unit);

#endif
