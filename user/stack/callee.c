// SPDX-License-Identifier: GPL-2.0-or-later
#include "stack/callee.h"

void callees_init(struct callees *callees, struct images *images)
{
	*callees = (struct callees){ .images = images };
	pthread_mutex_init(&callees->lock, NULL);
}

void callees_destroy(struct callees *callees)
{
	u64_map_for_each(entry, &callees->by_symbol)
		free(entry->ptr);
	u64_map_free(&callees->by_symbol);
	str_map_free(&callees->names);
	str_map_free(&callees->watched);
	pthread_mutex_destroy(&callees->lock);
}

static enum callee_kind kind_of(const struct stack_function *traits)
{
	switch (traits->role) {
	case ROLE_PLAIN:
		return CALLEE_PLAIN;
	case ROLE_STUB:
		return CALLEE_STUB;
	case ROLE_THUNK:
		return CALLEE_THUNK;
	case ROLE_RETURN_THUNK:
		return CALLEE_RETURN_THUNK;
	default:
		return CALLEE_SPECIAL;
	}
}

static void classify(const struct callees *callees, struct callee *callee)
{
	callee->kind = kind_of(&callee->traits);
	str_map_for_each(pattern, &callees->watched) {
		if (!decode_function_matches(&callee->traits.public, pattern->key))
			continue;
		if (pattern->value && callee->kind == CALLEE_PLAIN)
			callee->only_nested = true;
		else
			callee->kind = CALLEE_SPECIAL;
	}
}

bool callees_are_watched(const struct callees *callees, const char *pattern, bool outermost)
{
	const struct str_entry *known = str_map_find(&callees->watched, pattern);

	return known && (outermost || !known->value);
}

void callees_watch(struct callees *callees, const char *pattern, bool outermost)
{
	str_map_insert(&callees->watched, pattern)->value = outermost;
	u64_map_for_each(entry, &callees->by_symbol)
		classify(callees, entry->ptr);
}

/* The lock is held. */
static struct callee *new_callee(struct callees *callees, const struct symbol_site *found)
{
	struct callee *callee = xzalloc(sizeof(*callee));
	char *base_name = function_base_name(found->symbol);

	function_classify(&callee->traits, found);
	callee->base_name = str_map_insert(&callees->names, base_name)->key;
	classify(callees, callee);
	free(base_name);
	return callee;
}

void callees_fill(struct callees *callees, struct callee_site *site, u64 time)
{
	struct symbol_site found = function_find(callees->images, site->pid, site->ip, time, true,
						 &site->lifetime);
	struct u64_entry *entry;

	site->callee = NULL;
	if (!found.symbol)
		return;
	pthread_mutex_lock(&callees->lock);
	entry = u64_map_insert(&callees->by_symbol, (unsigned long)found.symbol);
	if (!entry->ptr)
		entry->ptr = new_callee(callees, &found);
	site->callee = entry->ptr;
	pthread_mutex_unlock(&callees->lock);
	site->has_symbol = found.has_symbol;
	site->is_entry = site->ip <= found.start && !site->callee->traits.cold;
}
