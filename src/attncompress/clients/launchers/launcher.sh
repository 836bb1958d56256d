#!/bin/sh
# Written by `attncompress enable`, and deleted by `attncompress disable`.
# Runs the real client through attncompress, or on its own if attncompress cannot start.
# The variables have a prefix, since setting one that the user has exported would change it for the client.
_ac_client={{ client }}
_ac_python={{ python }}
_ac_folder={{ folder }}
_ac_last_seen_in={{ last_seen_in }}
_ac_guard=$_ac_folder/{{ guard }}
_ac_self=$0

is_real() {
    case :$ATTNCOMPRESS_TRIED: in
    *:"$1":*) return 1 ;;
    esac
    [ -f "$1" ] && [ -x "$1" ] && ! [ "$1" -ef "$_ac_self" ] && ! [ -e "${1%/*}/{{ guard }}" ]
}

# Sets _ac_real to the first client behind our folder on PATH. One ahead of it may be the script that called us.
find_real() {
    _ac_real='' _ac_ahead='' _ac_is_behind='' _ac_other_folders='' _ac_rest=$PATH:
    while [ -n "$_ac_rest" ]; do
        _ac_one=${_ac_rest%%:*}
        _ac_rest=${_ac_rest#*:}
        if [ -e "$_ac_one/{{ guard }}" ]; then
            _ac_is_behind=yes
            continue
        fi
        _ac_other_folders=$_ac_other_folders$_ac_one:
        if is_real "${_ac_one:-.}/$_ac_client"; then
            if [ -n "$_ac_is_behind" ]; then
                _ac_real=${_ac_real:-${_ac_one:-.}/$_ac_client}
            else
                _ac_ahead=${_ac_ahead:-${_ac_one:-.}/$_ac_client}
            fi
        fi
    done
    _ac_real=${_ac_real:-$_ac_ahead}
    # An editor may not have the shell's PATH.
    if [ -z "$_ac_real" ] && [ -n "$_ac_last_seen_in" ] && is_real "$_ac_last_seen_in/$_ac_client"; then
        _ac_real=$_ac_last_seen_in/$_ac_client
    fi
}

# A version manager's shim may look the client up on PATH, and so find us again.
was_called_back() {
    case " ${{ chain }} " in
    *" $$ "* | *" $PPID "*) return 0 ;;
    " "*" "*" "*" ") return 0 ;; # Three launchers deep: a shim that starts us as its child.
    esac
    return 1
}

# The same rule as `Client.calls_no_model`, here so that such a command does not wait for Python.
calls_no_model() {
    case $1 in
    {{ help_flags }} | {{ commands }}) return 0 ;;
    -*) return 1 ;;
    esac
    case $2 in
    {{ help_flags }}) return 0 ;;
    esac
    return 1
}

was_called_back || unset ATTNCOMPRESS_TRIED
find_real

# Claude Code's editor extension names its own copy of the client first.
case $1 in
/*/"$_ac_client")
    if is_real "$1"; then
        _ac_real=$1
        shift
    elif [ "$1" -ef "$_ac_self" ]; then
        shift
    fi
    ;;
esac

if [ -z "$_ac_real" ]; then
    echo "attncompress: $_ac_client is not installed, or not on PATH" >&2
    exit 127
fi

# The shim gets one more try, with a PATH that lacks us. If it comes back even then, the next client is taken.
if was_called_back; then
    export ATTNCOMPRESS_TRIED="$ATTNCOMPRESS_TRIED:$_ac_real"
    PATH=${_ac_other_folders%:}
    exec "$_ac_real" "$@"
fi
export {{ chain }}="{{ chain_so_far }}$$"

if calls_no_model "$@"; then
    exec "$_ac_real" "$@"
fi

# With no arguments the guard does nothing, which shows that Python and the guard can run.
if "$_ac_python" -P -S "$_ac_guard" </dev/null >/dev/null 2>&1; then
    exec "$_ac_python" -P -S "$_ac_guard" "$_ac_client" "$_ac_real" "$@"
fi
printf 'attncompress: starting %s without compression: %s is gone or cannot run\n' "$_ac_client" "$_ac_python" >&2
exec "$_ac_real" "$@"
