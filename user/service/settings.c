// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * inih tells headings, keys and comments apart. Left to itself, it would also cut long
 * lines and headings short, end a value at a quoted ';', join an indented line to the one
 * before, and pass over an empty section, all in silence. Only some builds of it can be
 * told not to, so it gets its lines from feed(), and values are taken from the whole line.
 */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <string.h>

#include "base/text.h"
#include "service/settings.h"

#define BLANKS		" \t"
#define COMMENT_MARKS	"#;"
#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
/* inih keeps one more, so a heading that it has cut is longer than this. */
#define HEADING_MAX	48

struct reader {
	const char *next, *end;
	char *line;		/* whole, but for the blanks around it */
	unsigned int number;
	bool in_heading;	/* inih was last given a heading, or the blank key that follows it */
	bool awaits_key;	/* it has yet to call take() for this line */
	struct settings *settings;
	struct error *err;
	int ret;
};

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

/* Text that was copied from a web page has no-break spaces where blanks were meant. */
static size_t blank_at(const char *text)
{
	if (text_starts_with(text, NO_BREAK_SPACE))
		return strlen(NO_BREAK_SPACE);
	return is_one_of(*text, BLANKS);
}

static const char *skip_blanks(const char *text)
{
	while (blank_at(text))
		text += blank_at(text);
	return text;
}

static char *copy_trimmed(const char *start, const char *end)
{
	const char *last;

	start = min(skip_blanks(start), end);
	last = start;
	for (const char *at = start; at < end; at = skip_blanks(at))
		last = ++at;
	return xformat("%.*s", (int)(last - start), start);
}

static bool is_comment_or_end(const char *text)
{
	text = skip_blanks(text);
	return !*text || is_one_of(*text, COMMENT_MARKS);
}

/* An apostrophe within a word opens nothing. */
static const char *closing_quote(const char *start, const char *at)
{
	if (!is_one_of(*at, "\"'") || (at > start && isalnum((u8)at[-1])))
		return NULL;
	return strchr(at + 1, *at);
}

static void read_value(struct setting *setting, const char *text)
{
	const char *start = skip_blanks(text), *at, *quote = closing_quote(start, start);
	bool blank_before = true;

	if (quote && is_comment_or_end(quote + 1)) {
		setting->value = xformat("%.*s", (int)(quote - start - 1), start + 1);
		return;
	}
	for (at = start; *at; at += blank_at(at) ?: 1) {
		bool blank_after = !at[1] || blank_at(at + 1);

		if (is_one_of(*at, COMMENT_MARKS) && (blank_before || blank_after)) {
			setting->doubtful = blank_before != blank_after;
			break;
		}
		blank_before = blank_at(at);
		at = closing_quote(start, at) ?: at;
	}
	setting->value = copy_trimmed(start, at);
}

const char *settings_quote_for(const char *value)
{
	static const char *const quotes[] = { "", "\"", "'" };
	const char *found = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(quotes) && !found; i++) {
		char *text = xformat("%s%s%s", quotes[i], value, quotes[i]);
		struct setting setting = {};

		read_value(&setting, text);
		if (!strcmp(setting.value, value) && text[strlen(text) - 1] != '\\')
			found = quotes[i];
		free(setting.value);
		free(text);
	}
	return found;
}

static int take_heading(struct reader *reader, struct setting *setting, const char *heading)
{
	const char *rest = strchr(reader->line, ']');
	size_t length = strlen(heading);

	setting->value = copy_trimmed(heading, heading + length);
	if (length > HEADING_MAX)
		return error_set(reader->err, EINVAL, "a heading has at most %d characters",
				 HEADING_MAX);
	/* After a heading that it refused, inih still names the one before. */
	if (rest != reader->line + 1 + length || strncmp(reader->line + 1, heading, length))
		return error_set(reader->err, EINVAL, "expected a heading such as [recorder NAME]");
	if (!is_comment_or_end(rest + 1))
		return error_set(reader->err, EINVAL, "unexpected '%.40s' after the heading",
				 skip_blanks(rest + 1));
	return 0;
}

static int take(void *context, const char *heading, const char *key, const char *cut_value)
{
	struct reader *reader = context;
	struct setting *setting = array_push(reader->settings);

	*setting = (struct setting){ .line = reader->number };
	reader->awaits_key = false;
	if (reader->in_heading) {
		reader->ret = take_heading(reader, setting, heading);
		return !reader->ret;
	}

	setting->key = copy_trimmed(key, key + strlen(key));
	read_value(setting, strpbrk(reader->line, "=:") + 1);
	if (reader->line[strlen(reader->line) - 1] == '\\' && *setting->value &&
	    setting->value[strlen(setting->value) - 1] == '\\')
		reader->ret = error_set(reader->err, EINVAL,
					"a value cannot go on in the next line; repeat the key");
	return !reader->ret;
}

/* A line ends with LF, CRLF or CR. */
static int next_line(struct reader *reader)
{
	const char *start = reader->next, *at = start;
	char *whole;

	reader->number++;
	for (; at < reader->end && !is_one_of(*at, "\r\n"); at++) {
		if (!*at)
			return error_set(reader->err, EINVAL,
					 "this is UTF-16, or no text; save the file as UTF-8");
		if (iscntrl((u8)*at) && *at != '\t')
			return error_set(reader->err, EINVAL,
					 "remove the control character %#04x in column %td", *at,
					 at - start + 1);
	}
	reader->next = at + (at < reader->end);
	if (reader->next < reader->end && !memcmp(at, "\r\n", 2))
		reader->next++;

	whole = xformat("%.*s", (int)(at - start), start);
	/* Files that were joined have a mark at the start of each part. */
	for (start = skip_blanks(whole); text_starts_with(start, BYTE_ORDER_MARK);)
		start = skip_blanks(start + strlen(BYTE_ORDER_MARK));
	free(reader->line);
	reader->line = copy_trimmed(start, start + strlen(start));
	free(whole);
	return 0;
}

/* As fgets(). It ends the file at the first error, so that @number stays at that line. */
static char *feed(char *buffer, int size, void *context)
{
	struct reader *reader = context;

	/* inih reports a heading only along with a key. */
	if (reader->in_heading && reader->awaits_key)
		return strcpy(buffer, "=\n");
	if (reader->awaits_key)
		reader->ret = error_set(reader->err, EINVAL,
					"expected KEY = VALUE, a [heading] or a # comment, not '%.40s'",
					reader->line);
	if (reader->ret || reader->next == reader->end)
		return NULL;
	reader->ret = next_line(reader);
	if (reader->ret)
		return NULL;

	reader->in_heading = *reader->line == '[';
	reader->awaits_key = !is_comment_or_end(reader->line);
	snprintf(buffer, size, "%.*s\n", size - 3, reader->line);
	return buffer;
}

int settings_parse(struct settings *settings, const char *text, size_t size, unsigned int *line,
		   struct error *err)
{
	struct reader reader = {
		.next = text, .end = text + size, .settings = settings, .err = err,
	};

	if (size && ini_parse_stream(feed, &reader, take, &reader) && !reader.ret)
		reader.ret = error_set(err, EINVAL, "the file cannot be parsed");
	*line = reader.number;
	free(reader.line);
	return reader.ret;
}

void settings_free(struct settings *settings)
{
	array_for_each(setting, settings) {
		free(setting->key);
		free(setting->value);
	}
	free(settings->items);
}
