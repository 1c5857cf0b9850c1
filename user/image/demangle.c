// SPDX-License-Identifier: GPL-2.0-or-later
#include <string.h>

#include "base/alloc.h"
#include "image/symtab.h"

/* libiberty.h would declare both again. */
#undef ARRAY_SIZE
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#define MANGLED_LENGTH_MAX	8192

char *symbol_demangle(const char *name, bool with_parameters)
{
	int options = with_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS;
	size_t length = strcspn(name, "@");
	char *mangled, *plain, *result;
	bool lost_cold;

	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R') || length > MANGLED_LENGTH_MAX)
		return NULL;
	mangled = xformat("%.*s", (int)length, name);
	/* Rust first: its older scheme is also valid as C++, but keeps a hash that way. */
	plain = rust_demangle(mangled, options) ?: cplus_demangle_v3(mangled, options);
	lost_cold = plain && strstr(mangled, ".cold") && !strstr(plain, ".cold");
	result = plain ? xformat("%s%s%s", plain, lost_cold ? ".cold" : "", name + length) : NULL;
	free(plain);
	free(mangled);
	return result;
}

const char *symbol_name(const struct symbol *symbol)
{
	char **cache = (char **)&symbol->demangled;
	char *known, *fresh;

	if (symbol->name[0] != '_')
		return symbol->name;
	known = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
	if (known)
		return known;

	fresh = symbol_demangle(symbol->name, false) ?: (char *)symbol->name;
	if (__atomic_compare_exchange_n(cache, &known, fresh, false, __ATOMIC_ACQ_REL,
					__ATOMIC_ACQUIRE))
		return fresh;
	if (fresh != symbol->name)
		free(fresh);
	return known;
}
