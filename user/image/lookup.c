// SPDX-License-Identifier: GPL-2.0-or-later
/* From a process, an address and a time to a struct code. */
#include "image/model.h"

#define PAGE_SIZE	4096ULL

/* The bytes of a patched site follow, so that one state of it is one code. */
struct code_key {
	struct object *object;
	u64 start, end, offset;
	u64 patched_size;
};

struct query {
	struct images *images;
	u64 address, time;
	bool for_symbol;
	struct lifetime lifetime;	/* narrowed by all that is consulted */
	struct region *bare;		/* the first that was mapped, but has no bytes */
	struct region *nearest;		/* in time */
	u64 nearest_end;		/* of the epoch that it is in */
};

/* File offsets are known in memory, but symbols go by the file's own addresses. */
static u64 find_bias(const struct binary *binary, const struct code *code)
{
	const struct binary_segment *segments, *best = NULL;
	size_t count;

	segments = binary_segments(binary, &count);
	for (size_t i = 0; i < count; i++) {
		const struct binary_segment *segment = &segments[i];

		if (segment->offset < code->offset + (code->end - code->start) &&
		    code->offset < segment->offset + segment->size &&
		    (!best || (segment->executable && !best->executable)))
			best = segment;
	}
	return code->start - code->offset + (best ? best->offset - best->address : 0);
}

static struct owned_code *code_new(struct images *images, const struct code_key *key,
				   const u8 *patched)
{
	struct owned_code *owned = xzalloc(sizeof(*owned));
	struct object *object = key->object;
	struct code *code = &owned->code;

	*code = (struct code){
		.start = key->start,
		.end = key->end,
		.limit = key->end,
		.name = object->name,
		.offset = key->offset,
		.id = images->codes.count,
		.flags = object->flags,
	};
	if (key->patched_size) {
		code->bytes = patched;
		code->limit = key->start + key->patched_size;
		code->flags |= CODE_PATCHED;
	} else if (key->offset < object->size) {
		code->bytes = object->bytes + key->offset;
		code->limit = key->start + min(object->size - key->offset, ~key->start);
	}
	if ((s64)key->start < 0)
		code->flags |= CODE_KERNEL;
	owned->images = images;
	owned->object = object;
	if (object->binary)
		owned->bias = find_bias(object->binary, code);
	return owned;
}

static const struct code *intern(const struct query *query, const struct code_key *key)
{
	struct images *images = query->images;
	const struct object *object = key->object;
	struct owned_code *owned;
	struct str_entry *known;

	pthread_mutex_lock(&images->lock);
	known = str_map_insert_bytes(&images->codes, key, sizeof(*key) + key->patched_size);
	if (!known->ptr)
		known->ptr = code_new(images, key, (const u8 *)known->key + sizeof(*key));
	owned = known->ptr;
	if (!owned->code.bytes && object->missing && images->capture->traces.count &&
	    !query->for_symbol)
		images_warn(images, "%s", object->missing);
	pthread_mutex_unlock(&images->lock);
	return &owned->code;
}

static void load(struct images *images, struct object *object)
{
	if (__atomic_load_n(&object->loaded, __ATOMIC_ACQUIRE))
		return;
	pthread_mutex_lock(&images->lock);
	object_load(images, object);
	pthread_mutex_unlock(&images->lock);
}

static const struct code *site_code(struct query *query, struct object *object,
				    const struct site *site)
{
	u64 offset = site->start - object->address, size = site->end - site->start;
	u64 known = offset < object->size ? object->size - offset : 0;
	/* A breakpoint replaces only the first byte of an instruction. */
	u64 room = max(size, min(size + INSN_SIZE_MAX, known));
	struct code_key *key = xmalloc_bytes(sizeof(*key) + room);
	u8 *bytes = memset(key + 1, INT3, room);
	const struct code *code;

	*key = (struct code_key){ object, site->start, site->end, offset, room };
	if (known)
		memcpy(bytes, object->bytes + offset, min(room, known));
	site_read(site, query->time, bytes, &query->lifetime);
	code = intern(query, key);
	free(key);
	return code;
}

static void narrow_key(struct code_key *key, u64 start, u64 end)
{
	start = max(start, key->start);
	key->offset += start - key->start;
	key->start = start;
	key->end = min(end, key->end);
}

/* With @alone, code without bytes covers just the address: its neighbours may be elsewhere. */
static const struct code *region_code(struct query *query, struct region *region, bool alone)
{
	const struct code *code = __atomic_load_n(&region->code, __ATOMIC_ACQUIRE);
	struct object *object = region->object;
	struct code_key key = { object, region->start, region->end, region->offset, 0 };
	u64 address = query->address, held;
	size_t next;

	if (code)
		return code;
	load(query->images, object);

	next = array_up_to(&object->sites, start, address);
	if (next && address < object->sites.items[next - 1].end)
		return site_code(query, object, &object->sites.items[next - 1]);
	narrow_key(&key, next ? object->sites.items[next - 1].end : 0,
		   next < object->sites.count ? object->sites.items[next].start : ~0ULL);

	/* A mapping may reach past the end of its file. */
	held = key.offset < object->size ? min(object->size - key.offset, key.end - key.start) : 0;
	if (address - key.start < held)
		narrow_key(&key, 0, key.start + held);
	else
		narrow_key(&key, alone ? address : key.start + held, alone ? address + 1 : ~0ULL);

	code = intern(query, &key);
	if (code->bytes && !object->sites.count && key.end == region->end)
		__atomic_store_n(&region->code, code, __ATOMIC_RELEASE);
	return code;
}

static bool has_bytes(struct query *query, const struct region *region)
{
	const struct object *object = region->object;
	u64 offset = region->offset + (query->address - region->start);
	size_t next;

	load(query->images, region->object);
	next = array_up_to(&object->sites, start, query->address);
	return (offset >= region->offset && offset < object->size) ||
	       (next && query->address < object->sites.items[next - 1].end);
}

static void narrow(struct lifetime *lifetime, u64 since, u64 until)
{
	lifetime->since = max(lifetime->since, since);
	lifetime->until = min(lifetime->until, until);
}

/* Returns the region if it has bytes at the address. */
static struct region *weigh(struct query *query, const struct sighting *sighting)
{
	if (sighting->now && has_bytes(query, sighting->now))
		return sighting->now;
	query->bare = query->bare ?: sighting->now;
	return NULL;
}

static void narrow_by(struct query *query, const struct sighting *sighting)
{
	if (sighting->now)
		narrow(&query->lifetime, sighting->now->since, sighting->now->until);
	else
		narrow(&query->lifetime, sighting->before ? sighting->before->until : 0,
		       sighting->after ? sighting->after->since : TIME_END);
}

static struct region *search_space(struct query *query, const struct space *space)
{
	struct sighting sighting = space_find(space, query->address, query->time);

	narrow_by(query, &sighting);
	query->nearest = query->nearest ?: sighting.after ?: sighting.before;
	return weigh(query, &sighting);
}

static struct sighting look_in_epoch(const struct query *query, const struct epoch *epoch, u64 time)
{
	struct sighting sighting = space_find(epoch->space, query->address,
					      epoch->borrowed ? epoch->borrowed_at : time);

	/* What else the parent had is nothing to the child. */
	return epoch->borrowed ? (struct sighting){ .now = sighting.now } : sighting;
}

static u64 epoch_end(const struct process *process, size_t index)
{
	return ++index < process->epochs.count ? process->epochs.items[index].since : TIME_END;
}

static bool offer(struct query *query, struct region *region, const struct process *process,
		  size_t epoch)
{
	if (!region)
		return false;
	query->nearest = region;
	query->nearest_end = epoch_end(process, epoch);
	return true;
}

static struct region *search_process(struct query *query, const struct process *process)
{
	size_t at = array_up_to(&process->epochs, since, query->time);
	const struct epoch *epochs = process->epochs.items;
	struct sighting sighting, next = {};

	if (!at)
		return NULL;
	sighting = look_in_epoch(query, &epochs[at - 1], query->time);
	narrow(&query->lifetime, epochs[at - 1].since, epoch_end(process, at - 1));
	if (!epochs[at - 1].borrowed)
		narrow_by(query, &sighting);
	if (sighting.now)
		return weigh(query, &sighting);

	if (at < process->epochs.count)
		next = look_in_epoch(query, &epochs[at], epochs[at].since);
	if (!offer(query, sighting.after, process, at - 1) &&
	    !offer(query, next.now ?: next.after, process, at) &&
	    !offer(query, sighting.before, process, at - 1) && at > 1)
		offer(query, look_in_epoch(query, &epochs[at - 2], TIME_END).now, process, at - 2);
	return NULL;
}

static const struct code *search(struct query *query, s32 pid)
{
	struct images *images = query->images;
	const struct process *process = NULL;
	struct region *region = NULL;

	query->lifetime = (struct lifetime){ 0, TIME_END };
	query->time = min(query->time, TIME_END - 1);
	query->nearest_end = TIME_END;
	if ((s64)query->address >= 0)
		process = u64_map_get(&images->processes, (u32)pid);
	if (process)
		region = search_process(query, process) ?: search_space(query, &process->copies);
	region = region ?: search_space(query, &images->kernel.space);
	region = region ?: search_space(query, &images->given);
	region = region ?: query->bare;
	if (!region)
		return NULL;
	return region_code(query, region, images->given.regions.count ||
					  (process && process->copies.regions.count));
}

static const struct code *search_near(struct query *query, s32 pid)
{
	const struct code *code = search(query, pid);
	struct region *region = query->nearest;
	struct code_key page = { .object = query->images->kernel.unknown };

	if (code)
		return code;
	if (region) {
		query->lifetime = (struct lifetime){ region->since, region->until };
		narrow(&query->lifetime, 0, query->nearest_end);
		query->time = region->since > query->time ? region->since : region->until - 1;
		return region_code(query, region, query->images->given.regions.count);
	}
	/* No range can hold the very last address. */
	if ((s64)query->address >= 0 || query->address == ~0ULL)
		return NULL;

	/* Samples need no text, so a capture may have the kernel's symbols and no mappings. */
	load(query->images, page.object);
	page.start = round_down(query->address, PAGE_SIZE);
	page.end = page.start + min(PAGE_SIZE, ~page.start);
	if (query->images->given.regions.count)
		narrow_key(&page, query->address, query->address + 1);
	return intern(query, &page);
}

const struct code *images_code(struct images *images, s32 pid, u64 address, u64 time,
			       struct lifetime *lifetime)
{
	struct query query = { .images = images, .address = address, .time = time };
	const struct code *code = search(&query, pid);

	if (lifetime)
		*lifetime = query.lifetime;
	return code;
}

const struct code *images_code_near(struct images *images, s32 pid, u64 address, u64 time,
				    struct lifetime *lifetime)
{
	struct query query = { .images = images, .address = address, .time = time };
	const struct code *code = search_near(&query, pid);

	if (lifetime)
		*lifetime = query.lifetime;
	return code;
}

const struct symbol *images_symbol(struct images *images, s32 pid, u64 address, u64 time,
				   u64 *start)
{
	struct query query = {
		.images = images, .address = address, .time = time, .for_symbol = true
	};
	const struct code *code = search_near(&query, pid);

	return code ? code_symbol(code, address, start) : NULL;
}

size_t images_read(struct images *images, s32 pid, u64 address, u64 time, void *buffer,
		   size_t size)
{
	size_t done = 0;

	while (done < size) {
		const struct code *code = images_code(images, pid, address + done, time, NULL);
		size_t part;

		if (!code || !code->bytes)
			break;
		part = min(code->end - (address + done), (u64)(size - done));
		memcpy(buffer + done, code->bytes + (address + done - code->start), part);
		done += part;
	}
	return done;
}
