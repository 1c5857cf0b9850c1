// SPDX-License-Identifier: GPL-2.0-or-later
/* The folder for perf holds every file of a capture, whatever its path, and nothing leaves it. */
#include <sys/resource.h>

#include "image/unpack.h"
#include "unit/sketch.h"

#include <kselftest_harness.h>

#define LIBRARY	0x7f0000000000

static const char *const paths[] = {
	"/lib/plain.so", "/lib/plain.so", "/lib/plain.so/inside", "/lib", "/../../escaped",
	"/lib/../../../escaped", "/lib/..", "/", "/.ptdev-1/plain.so", "/a b/\n\"c (deleted)",
};

FIXTURE(folder) {
	struct capture *capture;
	struct images *images;
	char *command;
	struct error err;
};

FIXTURE_SETUP(folder)
{
	struct sketch sketch;

	ASSERT_NE(NULL, sketch_shell("rm -rf box; mkdir box"));
	sketch_begin(&sketch, "f.data", false);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		char text[] = { 'a' + i, '\0' };

		sketch_blob(&sketch, (struct capture_blob){
			.type = CAPTURE_BLOB_FILE, .name = paths[i], .inode = i + 1
		}, text);
		sketch_mmap(&sketch, 1, 10, LIBRARY + i, 1, 0, i + 1, paths[i]);
	}
	self->capture = sketch_open(&sketch);
	self->images = images_new(self->capture, NULL, &self->err);
}

FIXTURE_TEARDOWN(folder)
{
	images_free(self->images);
	capture_close(self->capture);
	free(self->command);
}

TEST_F(folder, holds_each_file_inside)
{
	const struct image_options options = { .symfs = "box/out/symfs" };
	struct capture *copy;
	struct images *images;
	char text[16] = "";

	ASSERT_EQ(0, unpack_for_perf(self->capture, self->images, "box/out/", &self->command,
				     &self->err))
		TH_LOG("%s", self->err.text);
	EXPECT_STREQ("a", sketch_shell("cat box/out/symfs/lib/plain.so"));
	EXPECT_STREQ("out", sketch_shell("ls -m box"));
	EXPECT_STREQ("data, symfs", sketch_shell("ls -m box/out"));

	copy = capture_open("box/out", &self->err);
	ASSERT_NE(NULL, copy);
	images = images_new(copy, &options, &self->err);
	images_read(images, 1, LIBRARY, 20, text, sizeof(text) - 1);
	EXPECT_STREQ("abcdefghij", text);
	images_free(images);
	capture_close(copy);
}

TEST_F(folder, is_removed_after_a_failure)
{
	struct rlimit old, limit;
	int ret;

	getrlimit(RLIMIT_FSIZE, &old);
	limit = (struct rlimit){ 2000, old.rlim_max };
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &limit);
	ret = unpack_for_perf(self->capture, self->images, "box/out", &self->command, &self->err);
	setrlimit(RLIMIT_FSIZE, &old);
	EXPECT_EQ(-EFBIG, ret);
	EXPECT_STREQ("", sketch_shell("ls box"));
}

TEST_HARNESS_MAIN
