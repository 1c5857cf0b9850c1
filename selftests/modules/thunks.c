// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A thunk in a page without a symbol, laid out as by the ITS mitigation, which an emulated
 * CPU cannot have. Reading the parameter "call" calls through it. The kernel does not export
 * what this needs, so "functions" gives their addresses from /proc/kallsyms.
 */
#include <linux/module.h>

#define THUNK_OFFSET	32
#define SECRET		"data beside the thunks"

/* bpf_jit_alloc_exec(), bpf_jit_free_exec(), and set_memory_ro() and its like. */
enum { ALLOC, FREE, SET_RO, SET_X, SET_NX, SET_RW, FUNCTIONS };

static unsigned long functions[FUNCTIONS];
static unsigned int function_count;
module_param_array(functions, ulong, &function_count, 0);

static u8 *thunks, *data;
/* The code cache of newer kernels holds no data, so there this is the nearest. */
static char secret[] __used = SECRET;

static noinline void thunks_callee(void)
{
	barrier();
}

static int thunks_caller(char *buffer, const struct kernel_param *param)
{
	void (*thunk)(void (*callee)(void)) = (void *)thunks + THUNK_OFFSET;

	thunk(thunks_callee);
	barrier();
	return 0;
}

static const struct kernel_param_ops call_ops = { .get = thunks_caller };
module_param_cb(call, &call_ops, NULL, 0400);

static int protect(u8 *page, unsigned int first, unsigned int second)
{
	int (*set_first)(unsigned long address, int pages) = (void *)functions[first];
	int (*set_second)(unsigned long address, int pages) = (void *)functions[second];

	return set_first((unsigned long)page, 1) ?: set_second((unsigned long)page, 1);
}

/* Newer kernels hand out read-only code from a cache, and want it back like that. */
static void release_page(u8 *page)
{
	void (*release)(void *address) = (void *)functions[FREE];

	if (!page)
		return;
	if (IS_ENABLED(CONFIG_ARCH_HAS_EXECMEM_ROX))
		protect(page, SET_RO, SET_X);
	else
		protect(page, SET_NX, SET_RW);
	release(page);
}

static u8 *alloc_page_with(const char *bytes)
{
	void *(*alloc)(unsigned long size) = (void *)functions[ALLOC];
	u8 *page = alloc(PAGE_SIZE);

	if (!page || protect(page, SET_NX, SET_RW)) {
		release_page(page);
		return NULL;
	}
	memset(page, 0xcc, PAGE_SIZE);
	memcpy(page + THUNK_OFFSET, bytes, strlen(bytes));
	return page;
}

static void thunks_exit(void)
{
	release_page(thunks);
	release_page(data);
}

static int __init thunks_init(void)
{
	if (function_count != FUNCTIONS)
		return -EINVAL;
	/* jmp *%rdi */
	thunks = alloc_page_with("\xff\xe7");
	if (!IS_ENABLED(CONFIG_ARCH_HAS_EXECMEM_ROX))
		data = alloc_page_with(secret);
	if (thunks && (data || IS_ENABLED(CONFIG_ARCH_HAS_EXECMEM_ROX)) &&
	    !protect(thunks, SET_RO, SET_X))
		return 0;
	thunks_exit();
	return -ENOMEM;
}

module_init(thunks_init);
module_exit(thunks_exit);
MODULE_DESCRIPTION("A thunk without a symbol, for ptdev's tests");
MODULE_LICENSE("GPL");
