// SPDX-License-Identifier: GPL-2.0-or-later
/* Open addressing with linear probing, in tables that are at most half full. */
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

#define FIRST_CAPACITY	16

u64 hash_bytes(const void *bytes, size_t length)
{
	const u8 *next = bytes;
	u64 hash = hash_u64(length + 1);
	u64 word;

	for (; length >= sizeof(word); length -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = hash_u64(hash ^ word);
	}
	for (word = 0; length; length--)
		word = word << 8 | *next++;
	return hash_u64(hash ^ word);
}

static struct u64_entry *u64_free_slot(const struct u64_map *map, u64 key)
{
	size_t mask = map->capacity - 1;
	size_t i = hash_u64(key) & mask;

	while (map->slots[i].key)
		i = (i + 1) & mask;
	return &map->slots[i];
}

static void u64_map_grow(struct u64_map *map)
{
	struct u64_map old = *map;

	map->capacity = old.capacity * 2 ?: FIRST_CAPACITY;
	map->slots = xzalloc_array(map->capacity + 1, sizeof(*map->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].key)
			*u64_free_slot(map, old.slots[i].key) = old.slots[i];
	if (old.has_zero)
		map->slots[map->capacity] = old.slots[old.capacity];
	free(old.slots);
}

struct u64_entry *u64_map_insert(struct u64_map *map, u64 key)
{
	struct u64_entry *entry = u64_map_find(map, key);

	if (entry)
		return entry;
	if (map->count >= map->capacity / 2)
		u64_map_grow(map);
	entry = key ? u64_free_slot(map, key) : &map->slots[map->capacity];
	*entry = (struct u64_entry){ .key = key };
	map->has_zero |= !key;
	map->count++;
	return entry;
}

bool u64_map_remove(struct u64_map *map, u64 key)
{
	struct u64_entry *entry = u64_map_find(map, key);
	size_t mask = map->capacity - 1;
	size_t hole;

	if (!entry)
		return false;
	map->count--;
	if (!key) {
		map->has_zero = false;
		return true;
	}

	/* A search stops at a free slot, so move up each entry that lies behind the hole. */
	hole = entry - map->slots;
	for (size_t i = (hole + 1) & mask; map->slots[i].key; i = (i + 1) & mask) {
		if (((i - hash_u64(map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].key = 0;
	return true;
}

struct u64_entry *u64_map_next(const struct u64_map *map, struct u64_entry *entry)
{
	size_t i = entry ? entry - map->slots + 1 : 0;

	for (; i < map->capacity; i++)
		if (map->slots[i].key)
			return &map->slots[i];
	return i == map->capacity && map->has_zero ? &map->slots[i] : NULL;
}

void u64_map_free(struct u64_map *map)
{
	free(map->slots);
	*map = (struct u64_map){};
}

/* The slot that holds @key, or the free one where it belongs. */
static struct str_entry *str_slot(const struct str_map *map, const void *key, size_t length,
				  u64 hash)
{
	size_t mask = map->capacity - 1;

	for (size_t i = hash & mask; ; i = (i + 1) & mask) {
		struct str_entry *slot = &map->slots[i];

		if (!slot->key)
			return slot;
		if (slot->hash == hash && slot->length == length && !memcmp(slot->key, key, length))
			return slot;
	}
}

static void str_map_grow(struct str_map *map)
{
	struct str_map old = *map;

	map->capacity = old.capacity * 2 ?: FIRST_CAPACITY;
	map->slots = xzalloc_array(map->capacity, sizeof(*map->slots));
	str_map_for_each(entry, &old)
		*str_slot(map, entry->key, entry->length, entry->hash) = *entry;
	free(old.slots);
}

struct str_entry *str_map_find_bytes(const struct str_map *map, const void *key, size_t length)
{
	struct str_entry *slot;

	if (!map->slots)
		return NULL;
	slot = str_slot(map, key, length, hash_bytes(key, length));
	return slot->key ? slot : NULL;
}

struct str_entry *str_map_find(const struct str_map *map, const char *key)
{
	return str_map_find_bytes(map, key, strlen(key));
}

void *str_map_get(const struct str_map *map, const char *key)
{
	struct str_entry *entry = str_map_find(map, key);

	return entry ? entry->ptr : NULL;
}

struct str_entry *str_map_insert_bytes(struct str_map *map, const void *key, size_t length)
{
	u64 hash = hash_bytes(key, length);
	struct str_entry *slot;

	if (map->count >= map->capacity / 2)
		str_map_grow(map);
	slot = str_slot(map, key, length, hash);
	if (!slot->key) {
		slot->key = memcpy(xzalloc(length + 1), key, length);
		slot->length = length;
		slot->hash = hash;
		map->count++;
	}
	return slot;
}

struct str_entry *str_map_insert(struct str_map *map, const char *key)
{
	return str_map_insert_bytes(map, key, strlen(key));
}

struct str_entry *str_map_next(const struct str_map *map, struct str_entry *entry)
{
	for (size_t i = entry ? entry - map->slots + 1 : 0; i < map->capacity; i++)
		if (map->slots[i].key)
			return &map->slots[i];
	return NULL;
}

void str_map_free(struct str_map *map)
{
	str_map_for_each(entry, map)
		free(entry->key);
	free(map->slots);
	*map = (struct str_map){};
}
