#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# kernels: first

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

test_names_the_cause()
{
	# A busy host can stall an earlier request, which is then rightly the one caught.
	for _ in 1 2 3; do
		"$ROOT/selftests/vm/demo" "$KERNEL" . >output
		ptdev-ctl decode slow.data --format calls --function handle_request >listing
		(($(grep -c '} handle_request' listing) < 333)) || break
	done
	assert_grep '\} look_up_price' output
	assert_grep '^ *1\. .*off the CPU.*refresh_prices' output
}

tap_main "$@"
