// SPDX-License-Identifier: GPL-2.0-or-later
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "image/landing.h"
#include "stack/runtime.h"
#include "stack/syscalls.h"

/* The padding before a kernel function is 16 bytes, or 64 with forced alignment. */
#define PREAMBLE_MAX	64

bool decode_function_matches(const struct decode_function *function, const char *pattern)
{
	size_t length = strlen(pattern);

	if (function->syscall && (!strcmp(pattern, DECODE_SYSCALL) ||
				  !fnmatch(pattern, DECODE_SYSCALL, 0)))
		return true;
	/* Arguments, and the suffixes of the compiler's copies, need not be spelt out. */
	if (!strncmp(function->name, pattern, length) && strchr("(.", function->name[length]))
		return true;
	return !fnmatch(pattern, function->name, 0);
}

bool decode_function_same(const struct decode_function *a, const struct decode_function *b)
{
	return container_of(a, struct stack_function, public)->base_name ==
	       container_of(b, struct stack_function, public)->base_name;
}

bool decode_function_has_inlines(const struct decode_function *function)
{
	return functions_inlines(container_of(function, struct stack_function, public));
}

bool decode_function_may_have_lines(const struct decode_function *public)
{
	const struct stack_function *function = container_of(public, struct stack_function, public);

	return function->code && function->code->bytes &&
	       (function->catch_all ||
		code_has_lines(function->code, public->address + function->code_bias));
}

bool decode_function_is_expanded(const struct decode_function *function)
{
	return container_of(function, struct stack_function, public)->expanded;
}

static bool is_selected(const struct functions *functions, const struct stack_function *function)
{
	for (size_t i = 0; i < functions->pattern_count; i++)
		if (decode_function_matches(&function->public, functions->patterns[i]))
			return true;
	return false;
}

void functions_select(struct functions *functions, const char *const *patterns, size_t count)
{
	functions->patterns = patterns;
	functions->pattern_count = count;
	array_for_each(function, &functions->all)
		(*function)->selected = is_selected(functions, *function);
}

/* Frees @text and returns its interned copy, which can be compared by address. */
static const char *intern(struct functions *functions, char *text)
{
	const char *copy = str_map_insert(&functions->names, text)->key;

	free(text);
	return copy;
}

static struct stack_function *add_function(struct functions *functions, const char *name,
					   const char *object, bool kernel)
{
	struct stack_function *function = xzalloc(sizeof(*function));

	function->public = (struct decode_function){
		.name = name,
		.object = object,
		.id = functions->all.count,
		.kernel = kernel,
	};
	function->base_name = name;
	function->loops_from = ~0ULL;
	function->selected = is_selected(functions, function);
	*array_push(&functions->all) = function;
	return function;
}

/* Recognises PLT entries without symbols, and the thunks that the kernel makes at run time. */
static bool begins_with_indirect_jump(const struct code *code, u64 ip)
{
	static const u8 endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	const u8 *bytes;

	if (!code->bytes || ip < code->start || ip >= code->limit ||
	    code->limit - ip < sizeof(endbr64) + 3)
		return false;
	bytes = code->bytes + (ip - code->start);
	if (!memcmp(bytes, endbr64, sizeof(endbr64)))
		bytes += sizeof(endbr64);
	/* The prefixes BND and REX.B. */
	if (*bytes == 0xf2 || *bytes == 0x41)
		bytes++;
	/* Through a pointer at a fixed place, or through a register. */
	return bytes[0] == 0xff && (bytes[1] == 0x25 || (bytes[1] & 0xf8) == 0xe0);
}

char *function_base_name(const struct symbol *symbol)
{
	const char *cold = symbol->flags & SYMBOL_COLD ? strstr(symbol->name, ".cold") : NULL;
	int stem = cold ? cold - symbol->name : strlen(symbol->name);

	return xformat("%s %.*s", symbol->module, stem, symbol->name);
}

void function_classify(struct stack_function *function, const struct symbol_site *found)
{
	const struct symbol *symbol = found->symbol;
	const struct code *code = found->code;

	function->public.name = symbol_name(symbol);
	function->public.kernel = code->flags & CODE_KERNEL || is_kernel_address(code->start);
	function->public.named = !(symbol->flags & SYMBOL_UNNAMED);
	function->cold = symbol->flags & SYMBOL_COLD && strstr(symbol->name, ".cold");
	if (symbol->flags & SYMBOL_PLT)
		function->role = ROLE_STUB;
	else if (function->public.named)
		runtime_classify(function, symbol->name);
	else if (begins_with_indirect_jump(code, found->start))
		function->role = ROLE_STUB;
}

static struct stack_function *add_symbol(struct functions *functions,
					 const struct symbol_site *found)
{
	const struct symbol *symbol = found->symbol;
	const struct code *code = found->code;
	struct stack_function *function;

	function = add_function(functions, symbol_name(symbol),
				code->flags & CODE_KERNEL ? symbol->module : code->name, false);
	function->public.address = symbol->address;
	function->base_name = intern(functions, function_base_name(symbol));
	function->code = code;
	function->code_bias = found->start - symbol->address;
	function_classify(function, found);
	return function;
}

static struct code_site named_site(struct functions *functions, const struct symbol_site *found)
{
	struct u64_entry *entry = u64_map_insert(&functions->by_symbol,
						 (unsigned long)found->symbol);

	if (!entry->ptr)
		entry->ptr = add_symbol(functions, found);
	return (struct code_site){ entry->ptr, found->start - found->symbol->address };
}

static struct code_site vague_site(struct functions *functions, const struct code *code)
{
	struct str_entry *entry = str_map_insert(&functions->by_object, code->name);
	const char *base = strrchr(code->name, '/');
	u64 bias = code->start - code->offset;
	struct stack_function *function = entry->ptr;

	if (!function) {
		const char *name = code->name;

		if (*name != '[')
			name = intern(functions, xformat("[%s]", base ? base + 1 : name));
		function = add_function(functions, name, code->name,
					is_kernel_address(code->start));
		function->catch_all = true;
		function->role = code->flags & CODE_UPROBES ? ROLE_PROBE_PAGE : ROLE_PLAIN;
		function->code = code;
		function->code_bias = bias;
		entry->ptr = function;
	}
	return (struct code_site){ function, bias };
}

static struct code_site unmapped_site(struct functions *functions, u64 ip, bool called)
{
	struct u64_entry *entry;
	struct stack_function *function;

	if (!called)
		return (struct code_site){ functions->placeholders[PLACEHOLDER_UNKNOWN], 0 };
	entry = u64_map_insert(&functions->by_address, ip);
	if (!entry->ptr) {
		function = add_function(functions, intern(functions, xformat("%#llx", ip)), "",
					is_kernel_address(ip));
		function->public.address = ip;
		entry->ptr = function;
	}
	return (struct code_site){ .function = entry->ptr };
}

/*
 * With call depth tracking or FineIBT, calls enter the padding before a function, which has
 * a symbol of its own, and run on into it.
 */
static const struct symbol *skip_preamble(const struct code *code, const struct symbol *symbol,
					  u64 *start)
{
	const struct symbol *function;
	u64 address;

	if (!symbol || !(code->flags & CODE_KERNEL) || symbol->size > PREAMBLE_MAX ||
	    (!text_starts_with(symbol->name, "__pfx_") &&
	     !text_starts_with(symbol->name, "__cfi_")))
		return symbol;
	function = code_symbol(code, *start + symbol->size, &address);
	if (!function || address != *start + symbol->size)
		return symbol;
	*start = address;
	return function;
}

struct symbol_site function_find(struct images *images, s32 pid, u64 ip, u64 time, bool called,
				 struct lifetime *lifetime)
{
	struct symbol_site found = {};
	const struct code *code;

	*lifetime = (struct lifetime){ 0, TIME_END };
	code = images_code_near(images, pid, ip, time, lifetime);
	/* The nearest mapping stays the nearest until it ends, or for good if it has ended. */
	if (time >= lifetime->until)
		*lifetime = (struct lifetime){ time, TIME_END };
	else if (time < lifetime->since)
		lifetime->since = time;

	found.code = code;
	if (!code || code->flags & CODE_UPROBES)
		return found;
	found.symbol = skip_preamble(code, code_symbol(code, ip, &found.start), &found.start);
	found.has_symbol = found.symbol;
	if (!found.symbol && called)
		found.symbol = code_function(code, ip, &found.start);
	return found;
}

void functions_fill(struct functions *functions, struct site_cache_entry *entry, u64 time)
{
	struct symbol_site found = function_find(functions->images, entry->pid, entry->ip, time,
						 entry->called, &entry->lifetime);

	entry->has_symbol = found.has_symbol;
	if (found.symbol)
		entry->site = named_site(functions, &found);
	else if (found.code)
		entry->site = vague_site(functions, found.code);
	else
		entry->site = unmapped_site(functions, entry->ip, entry->called);
}

void functions_forget_loops(struct functions *functions)
{
	array_for_each(function, &functions->all)
		(*function)->loops_from = ~0ULL;
}

u64 functions_landing_pad(struct functions *functions, struct code_site site, u64 ip)
{
	const struct stack_function *function = site.function;
	u64 key = (u64)function->public.id << 32 | (u32)(ip - site.bias), pad;
	struct u64_entry *known = u64_map_find(&functions->landing_pads, key);

	if (!known) {
		struct binary *binary = function->catch_all || !function->code ?
					NULL : code_binary(function->code);

		known = u64_map_insert(&functions->landing_pads, key);
		if (binary && binary_landing_pad(binary, ip - site.bias, &pad))
			known->value = pad;
	}
	return known->value ? known->value + site.bias : 0;
}

struct stack_function *functions_syscall(struct functions *functions, int nr)
{
	struct stack_function *any = functions->placeholders[PLACEHOLDER_SYSCALL], **function;
	const char *name = syscall_name(nr);

	if (!name)
		return any;
	function = array_slot(&functions->syscalls, nr);
	if (!*function) {
		*function = add_function(functions, intern(functions, xformat("[syscall %s]", name)),
					 "", true);
		(*function)->public.syscall = name;
		(*function)->base_name = any->base_name;
		(*function)->catch_all = true;
		(*function)->selected = is_selected(functions, *function);
	}
	return *function;
}

struct function_inlines *functions_inlines(struct stack_function *function)
{
	const struct inline_tree *tree = NULL;
	struct binary *binary = NULL;
	u64 bias, shift = 0;

	if (likely(function->knows_inlines))
		return function->inlines;
	function->knows_inlines = true;
	if (function->code && function->code->bytes && !function->catch_all)
		binary = code_debug_binary(function->code, &bias);
	if (binary) {
		shift = function->code_bias - bias;
		tree = binary_inline_tree(binary, function->public.address + shift);
	}
	if (!tree || tree->scopes.count == 1)
		return NULL;
	function->inlines = xzalloc(sizeof(*function->inlines) +
				    tree->scopes.count * sizeof(function));
	function->inlines->tree = tree;
	function->inlines->shift = shift;
	return function->inlines;
}

bool functions_expand(struct functions *functions, const char *name)
{
	u64 *compared = &str_map_insert(&functions->expanded, name)->value;
	bool changed = false;

	while (*compared < functions->all.count) {
		struct stack_function *function = functions->all.items[(*compared)++];

		if (function->public.inlined || strcmp(function->public.name, name))
			continue;
		function->expanded = true;
		changed = true;
	}
	return changed;
}

static struct stack_function *add_inlined(struct functions *functions,
					  const struct stack_function *host,
					  const struct inline_origin *origin, u64 address)
{
	struct stack_function *function = add_function(functions, origin->name, host->public.object,
						       host->public.kernel);

	function->public.address = address;
	function->public.named = true;
	function->public.inlined = true;
	function->code = host->code;
	function->code_bias = host->code_bias;
	function->origin = origin;
	return function;
}

struct stack_function *functions_inlined(struct functions *functions,
					 const struct stack_function *host, u32 scope)
{
	struct function_inlines *inlines = host->inlines;
	const struct inline_origin *origin;
	struct u64_entry *known;

	if (likely(inlines->functions[scope]))
		return inlines->functions[scope];
	origin = inline_origin(inlines->tree, scope);
	known = u64_map_insert(&functions->by_origin, (unsigned long)origin);
	if (!known->ptr)
		known->ptr = add_inlined(functions, host, origin,
					 inlines->tree->scopes.items[scope].address - inlines->shift);
	inlines->functions[scope] = known->ptr;
	return known->ptr;
}

size_t functions_source(struct decode_place place, struct source_frame *frames, size_t max)
{
	const struct stack_function *function = container_of(place.function, struct stack_function,
							     public);
	const struct inline_origin *origin = function->origin;
	struct source_frame all[INLINE_DEPTH_MAX];
	size_t count, own = 0;

	if (!max || !function->code || !function->code->bytes)
		return 0;
	count = code_source(function->code, place.address + function->code_bias, all,
			    ARRAY_SIZE(all));
	while (own < count && all[own].inlined != origin)
		own++;
	if (own == count)
		return 0;
	count = min(own + 1, max);
	memcpy(frames, all, count * sizeof(*frames));
	frames[count - 1] = all[own];
	return count;
}

struct functions *functions_new(struct images *images)
{
	static const char *const names[PLACEHOLDERS] = {
		[PLACEHOLDER_SYSCALL] = DECODE_SYSCALL,
		[PLACEHOLDER_INTERRUPT] = "[interrupt or fault]",
		[PLACEHOLDER_UNTRACED] = "[untraced]",
		[PLACEHOLDER_PROBE] = "[probe]",
		[PLACEHOLDER_UNKNOWN] = "[unknown]",
		[PLACEHOLDER_GUEST] = "[guest]",
	};
	struct functions *functions = xzalloc(sizeof(*functions));

	functions->images = images;
	for (int i = 0; i < PLACEHOLDERS; i++) {
		bool kernel = i != PLACEHOLDER_UNTRACED && i != PLACEHOLDER_UNKNOWN;

		functions->placeholders[i] = add_function(functions, names[i], "", kernel);
		functions->placeholders[i]->catch_all = true;
	}
	return functions;
}

void functions_free(struct functions *functions)
{
	if (!functions)
		return;
	array_for_each(function, &functions->all) {
		free((*function)->inlines);
		free(*function);
	}
	str_map_for_each(entry, &functions->exits)
		free(entry->ptr);
	str_map_free(&functions->exits);
	free(functions->syscalls.items);
	free(functions->all.items);
	u64_map_free(&functions->by_symbol);
	u64_map_free(&functions->by_address);
	u64_map_free(&functions->by_origin);
	u64_map_free(&functions->landing_pads);
	str_map_free(&functions->by_object);
	str_map_free(&functions->names);
	str_map_free(&functions->expanded);
	free(functions);
}
