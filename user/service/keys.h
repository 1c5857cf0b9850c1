/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The keys of the configuration: how each one's value is read, stored and printed. */
#ifndef PTDEV_SERVICE_KEYS_H
#define PTDEV_SERVICE_KEYS_H

#include "service/config.h"

#define KEYS_MAX	32

enum key_type {
	KEY_SWITCH,
	KEY_OFF_SWITCH,		/* stored the other way round */
	KEY_COUNT,
	KEY_SIZE,
	KEY_RING_SIZE,
	KEY_DURATION,
	KEY_SIDE,
	KEY_CPUS,
	/* The rest are free text. */
	KEY_PATH,
	KEY_CGROUP,
	/* And these may be repeated. */
	KEY_TEXTS,
	KEY_TRIGGERS,
};

/**
 * struct key - one key, which never changes its meaning once it is released
 * @name: in lower case, with '-' between words
 * @sections: a bit for each enum section_kind that takes it
 * @type: what it holds
 * @offset: of its field in struct config or struct recipe
 * @lowest: the least number that it takes; for triggers, their action
 * @highest: the greatest; if that is UNLIMITED, it also takes "none"
 * @shapes_recorder: a change needs a new recorder
 */
struct key {
	const char *name;
	unsigned int sections;
	enum key_type type;
	size_t offset;
	u64 lowest, highest;
	bool shapes_recorder;
};

/* It ends with a key that has no name. */
extern const struct key keys[];

/* @section is the struct config or struct recipe, which borrows the value. */
int key_store(const struct key *key, void *section, const struct setting *setting,
	      struct error *err);
/* A line for each of its values, and none if it is not in use. */
void key_print(const struct key *key, const void *section, struct writer *out);

#endif
