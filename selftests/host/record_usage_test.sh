#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# What the recording commands refuse before they open the device.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

test_wrong_usage()
{
	assert_error 2 '-o FILE' ptdev-ctl record -- true
	assert_error 2 '-o FILE' ptdev-ctl snapshot
	assert_error 2 "unexpected argument 'web'" ptdev-ctl stop web
	assert_error 2 'only one of -p' ptdev-ctl start -p 1 -C 0
	assert_error 2 'only one of -p' ptdev-ctl stat -a -C 0
	assert_error 2 '-p: ' ptdev-ctl start -p 1,x
	assert_error 2 '--per-thread needs' ptdev-ctl start --per-thread
	assert_error 2 '--buffer: ' ptdev-ctl start --buffer 4X
	assert_error 2 '--buffer must be more' ptdev-ctl start --buffer 0
	assert_error 2 '--duration: ' ptdev-ctl record --duration 2 -o f.data
	assert_error 2 '--timeout: ' ptdev-ctl wait --timeout soon
	assert_error 2 'needs --freeze-on' ptdev-ctl start --after 1ms
	assert_error 2 '--after is at most' ptdev-ctl start --freeze-on exit --after 1h
	assert_error 2 'needs --freeze-on' ptdev-ctl record --keep-last 2 -o f.data
	assert_error 2 'slow:' ptdev-ctl record --keep-slowest 2 --freeze-on exit -o f.data
	assert_error 2 '--overwrite' ptdev-ctl record --console 4K -o f.data
	assert_error 2 '--max-size is for' ptdev-ctl record --overwrite --max-size 1M -o f.data
}

test_what_does_not_exist()
{
	echo good >f.data
	assert_error 1 'no process 4194303' ptdev-ctl record -p 4194303 -o f.data
	assert_error 1 'no thread 4194303' ptdev-ctl stat -t 4194303
	assert_error 1 'no CPU 8000; this machine has 0' ptdev-ctl start -C 8000
	assert_error 1 'no cgroup /no/such|mount the cgroup2' ptdev-ctl start --cgroup /no/such
	assert_error 1 'no-such-program.*PATH' ptdev-ctl record -o f.data -- no-such-program
	assert_error 1 'f.data: Permission denied' ptdev-ctl record -o f.data -- ./f.data
	assert_error 1 "cpu-clock" ptdev-ctl record -e cpu-clok -o f.data -- touch ran
	assert_error 1 'no/such/f.data' ptdev-ctl record -o no/such/f.data -- touch ran
	assert_error 1 'limit is 1.00 GiB' ptdev-ctl record --buffer 2G -o f.data -- touch ran

	assert_eq "$(cat f.data*)" good "the earlier file"
	[[ ! -e ran ]] || fail "the command ran although nothing recorded it"
}

tap_main "$@"
