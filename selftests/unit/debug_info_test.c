// SPDX-License-Identifier: GPL-2.0-or-later
/* Each way of shipping names and lines, against plain DWARF of the same code at every address. */
#include <fcntl.h>
#include <unistd.h>

#include "image/images.h"
#include "image/inlines.h"
#include "image/kept_names.h"
#include "save/names.h"
#include "unit/sketch.h"
#include "view/analysis.h"

#include <kselftest_harness.h>

#define COMPILE		"-g -O1 $ROOT/selftests/workloads/shipped.c "
#define SPLIT_OFF	"cp $WORKLOADS/shipped whole; objcopy --only-keep-debug whole app.debug; " \
			"objcopy -S --add-gnu-debuglink=app.debug whole app"
#define PID		1
#define LOADED_AT	0x400000

static struct error err;

/* Each case has a folder of its own. */
#define PREPARE(...) do {								\
	unsetenv("DEBUGINFOD_URLS");							\
	/* ccache would change the paths in the debug information. */			\
	setenv("CCACHE_DISABLE", "1", 1);						\
	ASSERT_EQ(0, mkdir(_metadata->name, 0700) ?: chdir(_metadata->name));		\
	ASSERT_NE(NULL, sketch_shell(__VA_ARGS__));					\
} while (0)

/* "inner f.c:1 < outer f.c:2". With @origins, also the names that --inlined shows. */
static char *source_at(struct binary *binary, u64 address, bool origins)
{
	struct source_frame frames[INLINE_DEPTH_MAX];
	size_t count = binary_source(binary, address, frames, ARRAY_SIZE(frames));
	char *text = xstrcopy("");

	for (size_t i = 0; i < count; i++) {
		char *inner = text;

		text = xformat("%s%s%s %s:%u", inner, i ? " < " : "",
			       origins && frames[i].inlined ? frames[i].inlined->name :
							      frames[i].function ?: "?",
			       frames[i].file ?: "?", frames[i].line);
		free(inner);
	}
	return text;
}

static const char *name_at(struct binary *binary, u64 address)
{
	const struct symbol *symbol = symtab_find(binary_symbols(binary), address);

	return symbol ? symbol->name : "";
}

static const struct symbol *function_of(struct binary *binary, const char *name)
{
	return symtab_find_name(binary_symbols(binary), name, NULL);
}

/* Returns the greatest number of frames at an address, or -1 at the first difference. */
static int compare_function(struct binary *got, struct binary *want, const struct symbol *function)
{
	struct source_frame frames[INLINE_DEPTH_MAX];
	int deepest = 0;

	for (u64 at = function->address; deepest >= 0 && at - function->address < function->size;
	     at++) {
		char *a = source_at(got, at, true), *b = source_at(want, at, true);

		deepest = max(deepest, (int)binary_source(want, at, frames, ARRAY_SIZE(frames)));
		if (strcmp(a, b) || strcmp(name_at(got, at), name_at(want, at))) {
			fprintf(stderr, "%llx: %s '%s', not %s '%s'\n", at, name_at(got, at), a,
				name_at(want, at), b);
			deepest = -1;
		}
		free(a);
		free(b);
	}
	return deepest;
}

/* The same for all functions whose names begin with @prefix. */
static int compare(struct binary *got, const char *path, const char *prefix)
{
	struct binary *want = binary_open(path, &err);
	size_t count;
	const struct symbol *symbols = symtab_symbols(binary_symbols(want), &count);
	int deepest = 0;

	for (size_t i = 0; deepest >= 0 && i < count; i++) {
		int depth;

		if (symbols[i].flags & SYMBOL_DATA ||
		    strncmp(symbols[i].name, prefix, strlen(prefix)))
			continue;
		depth = compare_function(got, want, &symbols[i]);
		deepest = depth < 0 ? depth : max(deepest, depth);
	}
	binary_close(want);
	return deepest;
}

/* Also -1 if there was a warning. */
static int compare_files(const char *path, const char *reference, const char *prefix)
{
	struct binary *binary = binary_open(path, &err);
	int deepest = compare(binary, reference, prefix);

	if (binary_warning(binary, 0)) {
		fprintf(stderr, "%s\n", binary_warning(binary, 0));
		deepest = -1;
	}
	binary_close(binary);
	return deepest;
}

/* Looks up all functions of @path, and then for @text in its first warning. */
static bool warns(const char *path, const char *text)
{
	struct binary *binary = binary_open(path, &err);
	size_t count;
	const struct symbol *symbols = symtab_symbols(binary_symbols(binary), &count);
	const char *warning;
	bool found;

	for (size_t i = 0; i < count; i++)
		free(source_at(binary, symbols[i].address, false));
	warning = binary_warning(binary, 0) ?: "no warning";
	found = strstr(warning, text);
	if (!found)
		fprintf(stderr, "%s\n", warning);
	binary_close(binary);
	return found;
}

/* Overwrites four bytes at @offset of a section. */
static bool damage(const char *path, const char *section, int offset)
{
	char *line = xformat("file=%s section=%s offset=%d", path, section, offset);
	bool done = sketch_shell(line, "at=$(readelf -SW $file 2>/dev/null |",
				 "sed 's/.*] //' | awk -v name=$section '$1 == name { print $4 }')",
				 "printf oops | dd of=$file bs=1 seek=$((0x$at + offset)) \\",
				 "conv=notrunc status=none");

	free(line);
	return done;
}

TEST(zstd_sections)
{
	PREPARE(SPLIT_OFF, "objcopy --compress-debug-sections=zstd whole zstd",
		"objcopy --compress-debug-sections=zstd app.debug",
		"readelf -t zstd | grep -q ZSTD",
		"echo 'void f(void) {}' >32.c; cc -m32 -g -nostdlib -shared -o 32 32.c",
		"objcopy --compress-debug-sections=zstd 32 32-zstd");
	EXPECT_EQ(3, compare_files("zstd", "whole", ""));
	EXPECT_EQ(3, compare_files("app", "whole", ""));
	EXPECT_EQ(1, compare_files("32-zstd", "32", ""));

	ASSERT_TRUE(damage("zstd", ".debug_info", sizeof(Elf64_Chdr)));
	EXPECT_TRUE(warns("zstd", "a zstd section is damaged"));
	ASSERT_TRUE(damage("zstd", ".debug_info", offsetof(Elf64_Chdr, ch_size)));
	EXPECT_TRUE(warns("zstd", "a zstd section is too large"));
}

TEST(minidebuginfo)
{
	struct binary *binary, *whole;

	PREPARE(SPLIT_OFF, "objcopy -S -K work -K leaf app.debug mini; rm app.debug; xz mini",
		"objcopy --add-section .gnu_debugdata=mini.xz app",
		"head -c 20M /dev/zero | xz -0 >zeros.xz",
		"objcopy --update-section .gnu_debugdata=zeros.xz app bomb");
	binary = binary_open("app", &err);
	whole = binary_open("whole", &err);
	EXPECT_STREQ("work", name_at(binary, function_of(whole, "work")->address + 1));
	EXPECT_STREQ("leaf", name_at(binary, function_of(whole, "leaf")->address + 1));
	EXPECT_NE(NULL, strstr(name_at(binary, function_of(whole, "main")->address), "app+0x"));
	EXPECT_EQ(NULL, binary_warning(binary, 0));
	binary_close(binary);
	binary_close(whole);

	ASSERT_TRUE(damage("app", ".gnu_debugdata", 100));
	EXPECT_TRUE(warns("app", ".gnu_debugdata is damaged"));
	EXPECT_TRUE(warns("bomb", ".gnu_debugdata is too large"));
}

TEST(split_dwarf)
{
	PREPARE("for cc in gcc clang; do for version in 4 5; do",
		"$cc -gdwarf-$version " COMPILE "-o $cc$version",
		"$cc -gdwarf-$version -gsplit-dwarf " COMPILE "-c -o $cc$version.o",
		"$cc -o $cc$version-split $cc$version.o; done; done");
	EXPECT_EQ(3, compare_files("gcc4-split", "gcc4", ""));
	EXPECT_EQ(3, compare_files("gcc5-split", "gcc5", ""));
	EXPECT_EQ(3, compare_files("clang4-split", "clang4", ""));
	EXPECT_EQ(3, compare_files("clang5-split", "clang5", ""));

	ASSERT_NE(NULL, sketch_shell("rm gcc4.dwo gcc5.dwo; touch gcc4-split.dwp; mkfifo gcc5.dwo"));
	EXPECT_TRUE(warns("gcc4-split", "gcc4.dwo is missing, and .dwp files are not read"));
	EXPECT_TRUE(warns("gcc5-split", "gcc5.dwo is of another build, or unreadable"));
}

TEST(dwz_file_under_a_root)
{
	struct binary *file, *binary;
	const u8 *bytes;
	size_t size;

	PREPARE("cp $WORKLOADS/shipped whole; cp whole app; cp whole other; mkdir root",
		"dwz -m root/common.debug -M /common.debug app other");
	EXPECT_TRUE(warns("app", "its DWARF needs /common.debug"));
	file = binary_open("app", &err);
	bytes = binary_bytes(file, &size);
	binary = binary_from_memory("/app", bytes, size, "root", &err);
	EXPECT_EQ(3, compare(binary, "whole", ""));
	binary_close(binary);
	binary_close(file);
}

TEST(debug_files_that_are_of_no_use)
{
	PREPARE(SPLIT_OFF, "cp app.debug good; cp $WORKLOADS/image_sample app.debug");
	EXPECT_TRUE(warns("app", "app.debug: it is of another build"));
	ASSERT_NE(NULL, sketch_shell("head -c 2000 good >app.debug"));
	EXPECT_TRUE(warns("app", "app.debug: it is cut or damaged"));
	ASSERT_NE(NULL, sketch_shell("cp good app.debug"));
	ASSERT_TRUE(damage("app.debug", ".debug_info", 4));
	EXPECT_TRUE(warns("app", "cannot read the DWARF in"));
	ASSERT_NE(NULL, sketch_shell("rm app.debug; mkfifo app.debug"));
	EXPECT_TRUE(warns("app", "app.debug: it is not a regular file"));
	ASSERT_NE(NULL, sketch_shell("rm app.debug"));
	EXPECT_TRUE(warns("app", "no warning"));
}

TEST(stripped_go)
{
	PREPARE("export GOCACHE=${GOCACHE:-$PWD/cache} CGO_ENABLED=0",
		"cp $ROOT/selftests/workloads/extra/ways_out_go.go main.go",
		"go build -o whole main.go; objcopy -S whole app");
	EXPECT_LE(1, compare_files("app", "whole", "main."));
	EXPECT_LE(3, compare_files("app", "whole", "runtime.mallocgc"));
	EXPECT_LE(3, compare_files("app", "whole", "runtime.(*m"));

	ASSERT_TRUE(damage("app", ".gopclntab", 0));
	EXPECT_TRUE(warns("app", "its .gopclntab is damaged, or not in the format"));
}

static bool is_runtime(struct binary *binary, const char *name)
{
	const struct decode_function function = { .name = name, .object = "app" };
	struct source_frame frame = {};

	binary_source(binary, function_of(binary, name)->address, &frame, 1);
	return function_is_runtime(&function, frame.file);
}

TEST(assembly_of_go_is_its_runtime)
{
	struct binary *binary;

	PREPARE("export GOCACHE=${GOCACHE:-$PWD/../stripped_go/cache} CGO_ENABLED=0",
		"cp $ROOT/selftests/workloads/extra/ways_out_go.go main.go; go build -o app main.go");
	binary = binary_open("app", &err);
	ASSERT_NE(NULL, binary);
	EXPECT_TRUE(is_runtime(binary, "gogo"));
	EXPECT_TRUE(is_runtime(binary, "memeqbody"));
	EXPECT_FALSE(is_runtime(binary, "main.main"));
	binary_close(binary);
}

TEST(table_of_a_newer_go)
{
	static const char *const wanted[] = {
		"main.outer outer.go:10",
		"main.middle inner.go:20 < main.outer outer.go:11",
		"main.inner inner.go:30 < main.middle inner.go:21 < main.outer outer.go:11",
		"main.outer outer.go:12",
	};
	struct binary *binary;

	PREPARE("cp $WORKLOADS/go_table app");
	binary = binary_open("app", &err);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		char *got = source_at(binary, function_of(binary, "main.outer")->address + 4 * i,
				      false);

		EXPECT_STREQ(wanted[i], got);
		free(got);
	}
	binary_close(binary);

	ASSERT_TRUE(damage("app", ".go.module", 40 * sizeof(u64)));
	EXPECT_TRUE(warns("app", "lacks inlined functions"));
}

/* Records one sample in the function work() of ./app, and runs @meanwhile before the end. */
static void record(bool as_pipe, const char *meanwhile, u64 size_limit, struct error *warning)
{
	char *path = realpath("app", NULL);
	struct capture_blob file = { .type = CAPTURE_BLOB_FILE, .name = path, .inode = 1 };
	struct binary *whole = binary_open("whole", &err);
	struct names *names = names_new(NULL);
	int fd = open(path, O_RDONLY), pipe_fds[2];
	struct sketch sketch;

	sketch_begin(&sketch, "f.data", as_pipe);
	sketch_file(&sketch, path, file.inode);
	names_add_file(names, &file, fd, getpid());
	sketch_mmap(&sketch, PID, 1, LOADED_AT, 1 << 20, 0, file.inode, path);
	sketch_sample(&sketch, PID, 2, LOADED_AT + function_of(whole, "work")->address + 1);
	if (!sketch_shell(meanwhile) || pipe(pipe_fds))
		abort();
	names_write(names, sketch.writer, as_pipe ? pipe_fds[1] : sketch.fd, size_limit, warning);
	sketch_finish(&sketch);
	names_free(names);
	binary_close(whole);
	close(pipe_fds[0]);
	close(pipe_fds[1]);
	close(fd);
	free(path);
}

/* As compare(), for the program in the capture, once the debug files are gone. */
static int compare_capture(const char *prefix)
{
	struct capture *capture = capture_open("f.data", &err);
	struct images *images = images_new(capture, NULL, &err);
	int deepest = -1;

	if (sketch_shell("rm -f ./*.debug ./*.dwo"))
		deepest = compare(code_binary(images_code(images, PID, LOADED_AT, 2, NULL)), "whole",
				  prefix);
	images_free(images);
	capture_close(capture);
	return deepest;
}

TEST(a_capture_keeps_what_ran)
{
	struct error warning;

	PREPARE(SPLIT_OFF);
	record(false, "", ~0ULL, &warning);
	EXPECT_STREQ("", warning.text);
	EXPECT_EQ(3, compare_capture("work"));
	EXPECT_EQ(-1, compare_capture("never_runs"));
}

TEST(a_pipe_keeps_every_function)
{
	struct error warning;

	PREPARE(SPLIT_OFF);
	record(true, "", ~0ULL, &warning);
	EXPECT_STREQ("", warning.text);
	EXPECT_EQ(3, compare_capture(""));
}

TEST(a_capture_keeps_split_dwarf)
{
	struct error warning;

	PREPARE("cc " COMPILE "-o whole; cc -gsplit-dwarf " COMPILE "-o app");
	record(false, "", ~0ULL, &warning);
	EXPECT_STREQ("", warning.text);
	EXPECT_EQ(3, compare_capture("work"));
}

TEST(a_capture_keeps_what_dwz_moved)
{
	struct error warning;

	PREPARE(SPLIT_OFF, "cp app.debug other.debug; dwz -m common.debug app.debug other.debug");
	record(false, "", ~0ULL, &warning);
	EXPECT_STREQ("", warning.text);
	EXPECT_EQ(3, compare_capture("work"));
}

TEST(names_that_are_not_kept)
{
	struct error warning;

	PREPARE(SPLIT_OFF);
	record(false, "", 1000, &warning);
	EXPECT_STREQ("they do not fit within --max-size", warning.text);
	record(false, "cp $WORKLOADS/image_sample app.debug", ~0ULL, &warning);
	EXPECT_NE(NULL, strstr(warning.text, "app.debug has changed or gone"));
	record(false, "", ~0ULL, &warning);
	EXPECT_NE(NULL, strstr(warning.text, "app.debug: it is of another build"));
}

/* With C++ names, and with the resolvers after which the stubs of a static program are named. */
TEST(kept_names_equal_those_of_the_debug_file)
{
	struct binary *whole, *binary;
	struct buffer kept = {};

	PREPARE("cp $WORKLOADS/image_sample-static whole; objcopy -S whole app");
	whole = binary_open("whole", &err);
	EXPECT_TRUE(binary_keep_names(whole, NULL, true, KEPT_NAMES_MAX, &kept));
	binary = binary_open("app", &err);
	ASSERT_TRUE(binary_use_kept_names(binary, kept.data, kept.size));
	EXPECT_EQ(2, compare(binary, "whole", "_ZN6shapes"));
	EXPECT_EQ(0, compare(binary, "whole", "str"));
	EXPECT_NE(NULL, function_of(binary, "strlen@plt"));
	binary_close(binary);

	/* What fits within a limit is still whole. */
	kept.size = 0;
	EXPECT_FALSE(binary_keep_names(whole, NULL, true, 1000, &kept));
	EXPECT_GE(1000, kept.size);
	binary = binary_open("app", &err);
	EXPECT_FALSE(binary_use_kept_names(binary, kept.data, kept.size - 1));
	EXPECT_TRUE(binary_use_kept_names(binary, kept.data, kept.size));
	binary_close(binary);
	binary_close(whole);
	free(kept.data);
}

TEST_HARNESS_MAIN
