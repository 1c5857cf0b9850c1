// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The folder is one that "perf record --kcore" could have made, with a symfs/
 * beside it. perf finds a file by its path alone, so the records are rewritten
 * wherever a path is not unique, not safe, or one that perf treats specially.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/unpack.h"
#include "image/unpacking.h"

#define BATCH_SIZE	(1 << 20)
#define OPEN_FOLDERS	16

int unpacking_failed(struct unpacking *unpacking, int code)
{
	return error_errno(unpacking->err, code, "cannot write %s", unpacking->name);
}

int unpacking_save(struct unpacking *unpacking, const char *path, const void *bytes, size_t size)
{
	char *parent = xstrcopy(path);
	int fd, ret;

	for (char *slash = parent; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdirat(unpacking->folder, parent, 0700);
	}
	free(parent);
	fd = openat(unpacking->folder, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	ret = write_fully(fd, bytes, size);
	return close(fd) && !ret ? -errno : ret;
}

static bool is_plain_path(const char *path)
{
	if (path[0] != '/' || strlen(path) > PATH_MAX / 4)
		return false;
	for (size_t length; *path; path += length) {
		length = strcspn(++path, "/");
		if (length <= 2 && strspn(path, ".") >= length)
			return false;
	}
	return true;
}

static int save_as(struct unpacking *unpacking, const struct object *object, const char *path)
{
	char *inside = xformat("symfs%s", path);
	int ret = unpacking_save(unpacking, inside, object->bytes, object->size);

	free(inside);
	return ret;
}

static bool is_taken(int ret)
{
	return ret == -EEXIST || ret == -ENOTDIR || ret == -EISDIR || ret == -ENAMETOOLONG;
}

/* Sets @path to the object's path under symfs/, or to NULL if we lack its bytes. */
static int save_object(struct unpacking *unpacking, struct object *object, const char **path)
{
	struct u64_entry *known;
	char *original, *name;
	int ret = -EEXIST;

	object_load(unpacking->images, object);
	*path = NULL;
	if (!object->bytes)
		return 0;
	/* By its bytes: records can map one carried file under any number of names. */
	known = u64_map_insert(&unpacking->paths, (size_t)object->bytes);
	*path = known->ptr;
	if (known->ptr)
		return 0;
	original = files_path(object);
	name = basename(original);
	known->ptr = xstrcopy(original);
	if (is_plain_path(original))
		ret = save_as(unpacking, object, original);
	while (is_taken(ret)) {
		free(known->ptr);
		known->ptr = xformat("/.ptdev-%u/%.200s", ++unpacking->renamed,
				     name[strspn(name, ".")] ? name : "file");
		ret = is_plain_path(known->ptr) ? save_as(unpacking, object, known->ptr) : -EINVAL;
	}
	free(original);
	*path = known->ptr;
	return ret ? unpacking_failed(unpacking, -ret) : 0;
}

static bool ran_user_code(const struct capture *capture)
{
	return !capture->pt_event || !capture->pt_event->attr.exclude_user ||
	       capture->records[PERF_RECORD_SAMPLE];
}

static int put_mapping(struct unpacking *unpacking, const struct capture_record *record,
		       struct buffer *out)
{
	struct mapping mapping = mapping_of(record);
	size_t fixed = mapping.path - (const char *)record->data, start = out->size, trailer = 0;
	const char *path = NULL;
	struct object *object;
	struct perf_mmap *copy;
	int ret;

	if (record->event && record->event->attr.sample_id_all)
		trailer = sizeof(u64) * __builtin_popcountll(record->event->attr.sample_type &
							     PERF_TRAILER_FIELDS);
	object = files_object(unpacking->images, &mapping);
	ret = mapping.executable && ran_user_code(unpacking->images->capture) ?
	      save_object(unpacking, object, &path) : 0;
	if (!path || trailer > record->size - fixed) {
		put(out, record->data, record->size);
		return ret;
	}
	put(out, record->data, fixed);
	put_string(out, path);
	put(out, NULL, -(out->size - start) % sizeof(u64));
	put(out, record->data + record->size - trailer, trailer);
	copy = (void *)out->data + start;
	copy->header.size = out->size - start;
	if (object->kind != OBJECT_FILE)
		copy->offset = 0;
	return ret;
}

static int put_record(struct unpacking *unpacking, const struct capture_record *record,
		      struct buffer *out)
{
	bool is_mapping = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
	u16 mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;

	if (is_mapping && mode == PERF_RECORD_MISC_USER)
		return put_mapping(unpacking, record, out);
	if (!(is_mapping && mode == PERF_RECORD_MISC_KERNEL && unpacking->maps_kernel))
		put(out, record->data, record->size);
	return 0;
}

/* In time order, so that each batch is a round after which perf may free its queue. */
static int copy_records(struct unpacking *unpacking)
{
	static const struct perf_header round = { PERF_RECORD_FINISHED_ROUND, 0, sizeof(round) };
	struct capture_cursor *cursor = capture_cursor_new(unpacking->images->capture, CAPTURE_ALL);
	struct capture_record record;
	struct buffer batch = {};
	bool more = true;
	int ret = 0;

	while (more && !ret) {
		more = capture_cursor_next(cursor, &record);
		if (more)
			ret = put_record(unpacking, &record, &batch);
		if (ret || (more && batch.size < BATCH_SIZE))
			continue;
		put(&batch, &round, sizeof(round));
		ret = capture_writer_records(unpacking->writer, batch.data, batch.size,
					     unpacking->err);
		batch.size = 0;
	}
	free(batch.data);
	capture_cursor_free(cursor);
	return ret;
}

/* A raw trace has no records, so the user's images become the mappings of its thread. */
static int map_given_images(struct unpacking *unpacking)
{
	array_for_each(region, &unpacking->images->given.regions) {
		const char *path;
		int ret;

		if ((s64)region->start < 0)
			continue;
		ret = save_object(unpacking, region->object, &path);
		if (ret)
			return ret;
		capture_writer_map(unpacking->writer, CAPTURE_RAW_TID, path, region->start,
				   region->end - region->start, region->offset);
	}
	return 0;
}

static int fill_folder(struct unpacking *unpacking)
{
	const struct capture *capture = unpacking->images->capture;
	int fd = openat(unpacking->folder, "data", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct error *err = unpacking->err;
	int ret;

	if (fd < 0)
		return unpacking_failed(unpacking, errno);
	mkdirat(unpacking->folder, "symfs", 0700);
	unpacking->writer = capture_writer_new(fd, unpacking->name);
	ret = capture_writer_begin_copy(unpacking->writer, capture, err) ?:
	      unpack_kernel(unpacking) ?:
	      (capture->raw ? map_given_images(unpacking) : copy_records(unpacking)) ?:
	      capture_writer_copy_traces(unpacking->writer, capture, err) ?:
	      capture_writer_finish(unpacking->writer, err);
	capture_writer_free(unpacking->writer);
	if (close(fd) && !ret)
		ret = unpacking_failed(unpacking, errno);
	u64_map_for_each(entry, &unpacking->paths)
		free(entry->ptr);
	u64_map_free(&unpacking->paths);
	return ret;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

static int make_folder(struct unpacking *unpacking, const char *path)
{
	char *temporary = xformat("%s.partial-XXXXXX", path);
	int ret;

	if (!mkdtemp(temporary)) {
		ret = unpacking_failed(unpacking, errno);
		goto free_name;
	}
	unpacking->folder = open(temporary, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (unpacking->folder < 0) {
		ret = unpacking_failed(unpacking, errno);
		goto remove_folder;
	}
	ret = fill_folder(unpacking);
	close(unpacking->folder);
	if (!ret && rename(temporary, path))
		ret = unpacking_failed(unpacking, errno);
remove_folder:
	if (ret)
		nftw(temporary, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
free_name:
	free(temporary);
	return ret;
}

int unpack_for_perf(const struct capture *capture, struct images *images, const char *path,
		    char **command, struct error *err)
{
	struct unpacking unpacking = { .images = images, .name = path, .err = err };
	char *folder = xstrcopy(path);
	const char *quote = strpbrk(path, " \t$&;|<>()*?#\\\"`") ? "'" : "";
	int ret;

	for (size_t length = strlen(folder); length > 1 && folder[length - 1] == '/';)
		folder[--length] = '\0';
	/* An empty folder loses nothing by being replaced. */
	if (!strcmp(folder, "-"))
		ret = error_set(err, EINVAL, "this export is a folder: name one with -o");
	else if (rmdir(folder) && errno != ENOENT && !access(folder, F_OK))
		ret = error_set(err, EEXIST, "%s exists: this export makes a new folder, so %s",
				path, "remove it or choose another name");
	else
		ret = make_folder(&unpacking, folder);
	if (!ret)
		*command = xformat("perf script -i %s%s%s --symfs %s%s/symfs%s%s", quote, folder,
				   quote, quote, folder, quote,
				   capture->traces.count ? " --call-trace" : "");
	free(folder);
	return ret;
}
