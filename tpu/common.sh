# shellcheck shell=bash
# Shared by the scripts here. They read SLICE, ZONE and PROJECT from the environment, and take --dry-run first.
# shellcheck source=tpu/slices.sh
source "$(dirname "${BASH_SOURCE[0]}")/slices.sh"

dry=()
if [ "${1:-}" = --dry-run ]; then
    dry=(--dry-run)
    shift
fi
for setting in SLICE ZONE PROJECT; do
    [ -n "${!setting:-}" ] || fail "set $setting; see docs/pods.md"
done
[[ $SLICE =~ ^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$ ]] ||
    fail "SLICE must be up to 50 lower-case letters, digits and hyphens, and start with a letter"
region=${ZONE%-*}
export here region

is_dry() { [ ${#dry[@]} -gt 0 ]; }

# Runs `gcloud compute ...`, or in a dry run prints it.
compute() {
    local command=(gcloud compute "$@" --project="$PROJECT" --quiet)
    if is_dry; then
        printf '%q ' "${command[@]}"
        echo
    else
        "${command[@]}"
    fi
}

# Runs another script of this folder, dry if this one is.
script() {
    "$here/$1" ${dry[@]+"${dry[@]}"} "${@:2}"
}

# One field of each worker, a line each.
list() {
    compute instance-groups managed list-instances "$SLICE" --zone="$ZONE" --format="value($1)"
}

# Runs `FUNCTION WORKER ARGUMENTS` for all workers at once, and fails if any does.
for_all() {
    local names=WORKER name pids=() status=0
    if is_dry; then list 'instance.basename()'; else names=$(list 'instance.basename()'); fi
    [ -n "$names" ] || fail "$SLICE has no workers; run tpu/create"
    for name in $names; do
        "$1" "$name" "${@:2}" &
        pids+=($!)
    done
    for name in "${pids[@]}"; do
        wait "$name" || status=1
    done
    return $status
}

# Runs a shell command on one worker.
on() {
    compute ssh "$1" --zone="$ZONE" --command="$2" </dev/null
}
