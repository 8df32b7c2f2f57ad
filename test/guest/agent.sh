# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# In the guest: agent.sh NAME runs each script NAME.1, NAME.2... that appears in the shared directory,
# and leaves NAME.N.out and then NAME.N.status. The script `exit` ends it.
guest_scripts=$(dirname "$0")
export guest_scripts
# Starting sleep(1) ten times a second would take a sixth of an emulated CPU.
exec {never}<> <(:)
for ((step = 1; ; step++)); do
    until [ -e "$1.$step" ]; do read -rt 0.1 -u "$never"; done
    [ "$(< "$1.$step")" != exit ] || exit 0
    (
        bash -eu -o pipefail "$1.$step" > "$1.$step.out" 2>&1
        echo $? > "$1.$step.part" && mv "$1.$step.part" "$1.$step.status"
    ) &
done
