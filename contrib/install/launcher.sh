#!/bin/sh
# Starts the bundle's program of this name. The loader finds the bundle's libraries from the program's folder, which it
# must be told where there is no /proc. Unless this is reached through a link, it needs nothing but the shell.
self=$0
[ ! -L "$self" ] || self=$(readlink -f "$self") || exit
case $self in */*) ;; *) self=./$self ;; esac
folder=$(CDPATH='' cd -P -- "${self%/*}/../libexec" && pwd) || exit
[ -e /proc/self/exe ] || export LD_ORIGIN_PATH="$folder"
exec "$folder/${self##*/}" "$@"
