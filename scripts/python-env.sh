#!/usr/bin/env bash
# Usage: python-env.sh test|lint|judges|llama|wheel|zig
# Prints the interpreter of that environment, after creating it from requirements/ if need be.
set -euo pipefail
. "$(dirname "$0")/common.sh"

name=${1:-}
lists=$ROOT/requirements
[ -f "$lists/$name.txt" ] || die "usage: $0 test|lint|judges|llama|wheel|zig"

pip_lists=("$lists/$name.txt")
conda_list=/dev/null
if [ -f "$lists/$name-conda.txt" ]; then
    if have micromamba; then
        conda_list=$lists/$name-conda.txt
    else
        pip_lists+=("$lists/$name-no-conda.txt")
    fi
fi
packages=$(cat "$conda_list" "${pip_lists[@]}" | grep -v '^#')

create() {
    local folder=$1 list arguments=()
    say "Installing into $folder: ${packages//$'\n'/ }"
    if [ "$conda_list" = /dev/null ]; then
        "$ROOT/scripts/install-packages.sh" python
        "${PYTHON:-python3}" -m venv "$folder"
    else
        micromamba create -q -y -p "$folder" --override-channels -c conda-forge -f "$conda_list"
    fi
    for list in "${pip_lists[@]}"; do
        arguments+=(-r "$list")
    done
    PIP_ROOT_USER_ACTION=ignore "$folder/bin/python" -m pip install -q --disable-pip-version-check \
        "${arguments[@]}"
}

environment=python-$name-$(digest <<<"$packages ${PYTHON:-}")
# An upgrade of the system's Python leaves an environment without its interpreter.
if [ -e "$TOOLS/$environment/.complete" ] && [ ! -x "$TOOLS/$environment/bin/python" ]; then
    rm -f "$TOOLS/$environment/.complete"
fi
provide "$environment" create
echo "$TOOLS/$environment/bin/python"
