// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "record/backlog.h"

/* Well below the usual limit on open files. */
#define WAITING_FILES_MAX	256

struct job {
	struct job *next;
	int fd;				/* of a file to carry; -1 for records */
	struct capture_blob blob;
	struct timespec modified;	/* the file, when the job was added */
	bool may_grow;
	size_t size;
	char bytes[];			/* the records, or the file's name */
};

struct backlog {
	struct capture_writer *writer;
	size_t room;
	u64 size_limit;
	pthread_t thread;

	/* @lock guards all that follows. A job counts as waiting until it is done. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct job *first, **tail;
	size_t waiting_bytes, waiting_files;
	bool closed;
	struct backlog_progress progress;
};

static size_t records_that_fit(const struct job *job, u64 room)
{
	size_t size = 0, span;

	if (job->size <= room)
		return job->size;
	while ((span = capture_record_span(job->bytes + size, job->size - size)) &&
	       size + span <= room)
		size += span;
	return size;
}

static struct timespec last_modified(int fd)
{
	struct stat st;

	return fstat(fd, &st) ? (struct timespec){} : st.st_mtim;
}

/* A program that was overwritten meanwhile would make its trace decode wrongly. */
static int write_file(struct capture_writer *writer, const struct job *job, struct error *err)
{
	if (!job->may_grow && !same_time(last_modified(job->fd), job->modified))
		return -ENODATA;
	return capture_writer_blob_fd(writer, &job->blob, job->fd, 0, err);
}

static void do_job(struct backlog *backlog, struct job *job, struct backlog_progress *progress)
{
	struct capture_writer *writer = backlog->writer;
	u64 written = capture_writer_size(writer);
	struct error remembered_by_writer;
	int ret = 0;

	if (written >= backlog->size_limit) {
		progress->capped = true;
	} else if (job->fd >= 0) {
		ret = write_file(writer, job, &remembered_by_writer);
	} else {
		size_t size = records_that_fit(job, backlog->size_limit - written);

		progress->capped = size < job->size;
		ret = capture_writer_records(writer, job->bytes, size, &remembered_by_writer);
	}

	if (ret == -ENODATA)
		progress->unreadable_files++;
	else if (ret)
		progress->failed = true;
	progress->written = capture_writer_size(writer);
}

static struct job *wait_for_job(struct backlog *backlog)
{
	struct job *job;

	pthread_mutex_lock(&backlog->lock);
	while (!backlog->first && !backlog->closed)
		pthread_cond_wait(&backlog->changed, &backlog->lock);
	job = backlog->first;
	pthread_mutex_unlock(&backlog->lock);
	return job;
}

static void retire_job(struct backlog *backlog, struct job *job,
		       const struct backlog_progress *progress)
{
	pthread_mutex_lock(&backlog->lock);
	backlog->first = job->next;
	if (!backlog->first)
		backlog->tail = &backlog->first;
	backlog->waiting_bytes -= job->size;
	backlog->waiting_files -= job->fd >= 0;
	backlog->progress = *progress;
	pthread_cond_broadcast(&backlog->changed);
	pthread_mutex_unlock(&backlog->lock);

	if (job->fd >= 0)
		close(job->fd);
	free(job);
}

static void *work(void *context)
{
	struct backlog *backlog = context;
	struct backlog_progress progress = backlog_progress(backlog);
	struct job *job;

	while ((job = wait_for_job(backlog))) {
		if (!progress.capped && !progress.failed)
			do_job(backlog, job, &progress);
		retire_job(backlog, job, &progress);
	}
	return NULL;
}

struct backlog *backlog_start(struct capture_writer *writer, size_t room, u64 size_limit,
			      struct error *err)
{
	struct backlog *backlog = xzalloc(sizeof(*backlog));
	sigset_t all, before;
	int failure;

	backlog->writer = writer;
	backlog->room = room;
	backlog->size_limit = size_limit;
	backlog->tail = &backlog->first;
	backlog->progress.written = capture_writer_size(writer);
	pthread_mutex_init(&backlog->lock, NULL);
	pthread_cond_init(&backlog->changed, NULL);

	/* Signals are for the caller's thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(&backlog->thread, NULL, work, backlog);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!failure)
		return backlog;

	error_errno(err, failure, "cannot start the thread that writes the capture");
	free(backlog);
	return NULL;
}

static bool is_crowded(const struct backlog *backlog)
{
	return backlog->waiting_bytes >= backlog->room ||
	       backlog->waiting_files >= WAITING_FILES_MAX;
}

static struct job *new_job(const void *bytes, size_t size, int fd)
{
	struct job *job = xmalloc_bytes(sizeof(*job) + size);

	*job = (struct job){ .fd = fd, .size = size };
	memcpy(job->bytes, bytes, size);
	return job;
}

static void add_job(struct backlog *backlog, struct job *job)
{
	pthread_mutex_lock(&backlog->lock);
	while (is_crowded(backlog))
		pthread_cond_wait(&backlog->changed, &backlog->lock);
	*backlog->tail = job;
	backlog->tail = &job->next;
	backlog->waiting_bytes += job->size;
	backlog->waiting_files += job->fd >= 0;
	pthread_cond_broadcast(&backlog->changed);
	pthread_mutex_unlock(&backlog->lock);
}

void backlog_add_records(struct backlog *backlog, const void *records, size_t size)
{
	add_job(backlog, new_job(records, size, -1));
}

void backlog_add_file(struct backlog *backlog, const struct capture_blob *blob, int fd,
		      bool may_grow)
{
	struct job *job = new_job(blob->name, strlen(blob->name) + 1, fd);

	job->blob = *blob;
	job->blob.name = job->bytes;
	job->modified = last_modified(fd);
	job->may_grow = may_grow;
	add_job(backlog, job);
}

struct backlog_progress backlog_progress(struct backlog *backlog)
{
	struct backlog_progress progress;

	pthread_mutex_lock(&backlog->lock);
	progress = backlog->progress;
	progress.crowded = is_crowded(backlog);
	pthread_mutex_unlock(&backlog->lock);
	return progress;
}

struct backlog_progress backlog_finish(struct backlog *backlog)
{
	struct backlog_progress progress;

	pthread_mutex_lock(&backlog->lock);
	backlog->closed = true;
	pthread_cond_broadcast(&backlog->changed);
	pthread_mutex_unlock(&backlog->lock);
	pthread_join(backlog->thread, NULL);

	progress = backlog->progress;
	pthread_cond_destroy(&backlog->changed);
	pthread_mutex_destroy(&backlog->lock);
	free(backlog);
	return progress;
}
