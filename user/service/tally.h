/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Numbers by name and labels, and Prometheus's text format for them. */
#ifndef PTDEV_SERVICE_TALLY_H
#define PTDEV_SERVICE_TALLY_H

#include "base/alloc.h"
#include "base/error.h"
#include "base/writer.h"

struct tally_entry {
	char *name;
	char *labels;	/* as they stand between the braces */
	u64 value;
};

/* Empty when zeroed. Entries stay in the order of their coming, as a histogram needs. */
struct tally {
	struct tally_entry *items;
	size_t count, capacity;
};

/* Pairs of a label and its value, which may be any bytes. */
#define LABELS(...)	((const char *const []){ __VA_ARGS__, NULL })

/*
 * The number of that series, which begins as 0; it may move at the next call. @labels may
 * be NULL. No series comes twice, which would make node_exporter refuse it.
 */
u64 *tally_at(struct tally *tally, const char *name, const char *const *labels);
/* Adds all of @from, with these @labels in front of its own. */
void tally_merge(struct tally *tally, const struct tally *from, const char *const *labels);
void tally_free(struct tally *tally);

/* To carry a tally over a restart. An absent or damaged file adds what it can. */
void tally_load(struct tally *tally, const char *path);
int tally_save(const struct tally *tally, const char *path, struct error *err);

struct metric {
	const char *name;	/* one with "_seconds" in it is tallied in nanoseconds */
	const char *type;
	const char *help;
};

/* Replaces the file with the entries of these metrics, in one step and readable by all. */
int tally_expose(const struct tally *tally, const struct metric *metrics, size_t count,
		 const char *path, struct error *err);

#endif
