# For `load roots`: root file systems for chroot, made from this host's own Debian packages.
# shellcheck shell=bash

# make_root FOLDER PACKAGE...: with those packages' files and no others. Of folders, it has only those that hold one.
make_root() {
    local root=$1 link file
    mkdir -p "$root"
    for link in /bin /sbin /lib /lib64; do
        [[ ! -L $link ]] || { mkdir -p "$root/usr$link" && cp -P "$link" "$root"; }
    done
    dpkg-query --listfiles "${@:2}" | grep -E '^/(usr/)?(bin|lib|lib64)/' | while read -r file; do
        [[ -d $file || ! -e $file ]] || echo "${file#/}"
    done | tar -c -C / -T - | tar -x --keep-directory-symlink -C "$root"
}

# loads ROOT COMMAND...: runs it there, and prints the path of each library that its processes start.
loads() {
    mkdir "$1/loaded"
    env -i LD_DEBUG=files LD_DEBUG_OUTPUT=/loaded/by "$(command -v chroot)" "$@" >/dev/null || return
    sed -n 's/.*calling init: //p' "$1"/loaded/* | sort -u
    rm -r "$1/loaded"
}
