/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * From a recipe to a session on this machine, and back: the recorder's note tells a later
 * run of the service that the recorder is its own, and what it was made from.
 */
#ifndef PTDEV_SERVICE_PREPARE_H
#define PTDEV_SERVICE_PREPARE_H

#include "service/config.h"

struct preparation {
	struct session session;
	bool target_absent;	/* its cgroup or process is not there now, which is no mistake */

	/* Private. */
	struct plan plan;
	u32 pid;
};

/*
 * Resolves the probes and finds the target, with no use of the module. @err names the file
 * and line unless the failure is just @target_absent. Close @preparation either way.
 */
int recipe_prepare(const struct recipe *recipe, struct preparation *preparation,
		   struct error *err);
void preparation_close(struct preparation *preparation);

bool preparation_needs_pt(const struct preparation *preparation);
/* The rings that the recipe sizes. The module adds smaller ones for its own records. */
u64 preparation_least_memory(const struct preparation *preparation);

/*
 * Has the module make the recorder, which stays nameless and disabled, and ends it again.
 * On success, @memory is what it took. Only preparation_close() may follow.
 */
int preparation_rehearse(struct preparation *preparation, u64 *memory, struct error *err);

/* Whether the service made this recorder, and if so for which kind of section. */
bool recorder_is_ours(const struct description *description, enum section_kind *kind);
bool recorder_follows(const struct description *description, const struct recipe *recipe);
/* Why a recorder that follows @recipe no longer sees what that names, or NULL. */
const char *recorder_outlived(const struct description *description, const struct recipe *recipe);

#endif
