# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: card-tests.sh rxe|siw BUILD [PYTEST ARGUMENT]... runs the tests that need a card.
set -eu
cd "$(dirname "$0")/../.."
# shellcheck source=test/guest/card.sh
. test/guest/card.sh
add_card "$1"
start_nfs_server
export RPCDP_TEST_CARD=rpc+verbs://$address RPCDP_BUILD=$2 RPCDP_TEST_GUEST=$1
export PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
"$2/test/unit/unit-tests"
/usr/bin/python3 -m pytest -q -p no:cacheprovider --color=no test/process/card "${@:3}"
# A fault in the kernel that our use of it caused.
! dmesg | grep -E 'BUG:|Oops|WARNING: CPU'
