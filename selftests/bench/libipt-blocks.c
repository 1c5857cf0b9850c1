// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * libipt-blocks TRACE --image ELF@BIAS...
 *
 * The yardstick: counts instructions with libipt's fastest decoder, set up for
 * speed, and does nothing else.
 */
#include <intel-pt.h>
#include <stdio.h>

#include "capture/reader.h"
#include "images.h"

#define SECTION_CACHE_SIZE	BIT_ULL(32)

static void add_code(struct pt_image *image, char **arguments)
{
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	text_list texts = read_images(arguments);

	/* With the default of 0, each change of section would map a file anew. */
	pt_iscache_set_limit(cache, SECTION_CACHE_SIZE);
	array_for_each(text, &texts) {
		int id = pt_iscache_add_file(cache, text->path, text->offset, text->size,
					     text->address);

		if (id < 0 || pt_image_add_cached(image, cache, id, NULL) < 0)
			errx(1, "libipt cannot load %s", text->path);
	}
	free(texts.items);
}

static u64 count_instructions(struct pt_block_decoder *decoder)
{
	int status = pt_blk_sync_forward(decoder);
	struct pt_event event;
	struct pt_block block;
	u64 count = 0;

	while (status >= 0) {
		if (status & pts_event_pending) {
			status = pt_blk_event(decoder, &event, sizeof(event));
			continue;
		}
		block.ninsn = 0;
		status = pt_blk_next(decoder, &block, sizeof(block));
		count += block.ninsn;
	}
	if (status != -pte_eos)
		errx(1, "libipt: %s", pt_errstr(pt_errcode(status)));
	return count;
}

int main(int argc, char **argv)
{
	const struct capture_chunk *trace;
	struct pt_block_decoder *decoder;
	struct capture *capture;
	struct pt_config config;
	struct error error;

	if (argc < 4)
		errx(2, "usage: libipt-blocks TRACE --image ELF@BIAS...");
	capture = capture_open_raw(argv[1], NULL, &error);
	if (!capture)
		errx(1, "%s", error.text);
	trace = capture->traces.items[0].chunks.items;

	pt_config_init(&config);
	config.begin = (u8 *)trace->data;
	config.end = config.begin + trace->size;
	decoder = pt_blk_alloc_decoder(&config);
	if (!decoder)
		errx(1, "libipt cannot make a decoder");
	add_code(pt_blk_get_image(decoder), argv + 2);
	printf("%llu\n", count_instructions(decoder));
	return 0;
}
