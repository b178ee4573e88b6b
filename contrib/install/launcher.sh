#!/bin/sh
# Starts the bundle's program of this name. The loader finds the bundle's libraries from the program's folder, which it
# must be told where there is no /proc. Unless this is reached through a link, it needs nothing but the shell.
self=$0
[ ! -L "$self" ] || self=$(readlink -f "$self") || exit
case $self in */*) ;; *) self=./$self ;; esac
folder=$(CDPATH='' cd -P -- "${self%/*}/../libexec" && pwd) || exit
[ -e /proc/self/exe ] || export LD_ORIGIN_PATH="$folder"
program=$folder/${self##*/}

# Asks the loader about the program, and about oneDNN, which the program opens later and which needs more of C++.
loads_with_path() {
    set -- "$1" "$folder"/../lib/dtf/libraries/libdnnl.so.*
    [ -e "$2" ] || set -- "$1" ''
    case $(LD_LIBRARY_PATH=$1 LD_PRELOAD=${2##*/} LD_TRACE_LOADED_OBJECTS=1 "$program" 2>&1) in
    *'not found'*) return 1 ;;
    esac
}

# The host's C++ library is preferred, since its CUDA and MPI may need a newer one than the bundle's.
with_spare=${folder%/*}/lib/dtf/spare${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if ! loads_with_path "${LD_LIBRARY_PATH-}" && loads_with_path "$with_spare"; then
    export LD_LIBRARY_PATH="$with_spare"
fi
exec "$program" "$@"
