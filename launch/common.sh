# shellcheck shell=bash
# What tpu.sh and slurm.sh share. It works in bash 3.2, which macOS ships.

dry_run=false

say() { printf '%s\n' "$*" >&2; }

refuse() {
  say "${0##*/}: error: $*"
  exit 2
}

# Prints its arguments as one line that a POSIX shell reads back as the same arguments.
quoted() {
  local word line='' escaped="'\\''"
  for word in "$@"; do
    case $word in
      '' | *[!A-Za-z0-9_./:=@,+-]*) word=${word//\'/$escaped} && line+=" '$word'" ;;
      *) line+=" $word" ;;
    esac
  done
  printf '%s\n' "${line# }"
}

# Runs a command or, in a dry run, prints it.
act() {
  if $dry_run; then quoted "$@"; else "$@"; fi
}

need_program() {
  $dry_run || command -v "$1" >/dev/null || refuse "$1 is not on PATH. $2"
}

# need_value FLAG [VALUE ...]
need_value() {
  [[ -n ${2:-} && $2 != -- ]] || refuse "$1 needs a value. See --help."
}

# need_number FLAG VALUE LOWEST
need_number() {
  if ! [[ $2 =~ ^(0|[1-9][0-9]*)$ ]] || (($2 < $3)); then refuse "$1 must be a whole number from $3 up, not '$2'."; fi
}

# flag_value FLAG ARGUMENT...: prints the value that `exrec` would take for the flag.
flag_value() {
  local flag=$1 value=''
  shift
  while (($#)); do
    case $1 in
      "$flag") value=${2:-} ;;
      "$flag"=*) value=${1#*=} ;;
    esac
    shift
  done
  printf '%s\n' "$value"
}
