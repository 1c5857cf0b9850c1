/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What each event of the flow does to a thread's call stack. */
#ifndef PTDEV_DECODE_CALLS_H
#define PTDEV_DECODE_CALLS_H

#include "decode/flow.h"
#include "decode/stack.h"

void calls_follow(struct thread *thread, const struct flow_event *event);
/* The flow broke off. The stack stays as it is until the flow tells us more. */
void calls_lose(struct thread *thread);

/* Between calls.c, which follows near branches, and traps.c. The stack is not empty. */
void calls_jump(struct thread *thread, u64 ip, bool indirect);
void calls_enter_probe(struct thread *thread, struct frame *frame);
/* Ends the top level, whose return address was or could have been @ip. */
void calls_return_to(struct thread *thread, u64 ip);

void traps_enter(struct thread *thread, const struct flow_event *event);
void traps_return(struct thread *thread, const struct flow_event *event);
void traps_enable(struct thread *thread, const struct flow_event *event);

#endif
