#!/bin/sh
# Stands before apt and apt-get. A template has no package lists, so the first install fetches them.

program=/usr/bin/${0##*/}
ours=/run/space/apt

if [ -w /var/lib/apt/lists ]; then
    # The operator's mirror takes the place of the distribution's own sources. Added ones stay.
    parts=/etc/apt/sources.list.d
    if [ -e $ours/mirror.sources ] && { [ -e $parts/debian.sources ] || [ -e $parts/ubuntu.sources ]; }; then
        rm -rf $ours/parts && mkdir $ours/parts && ln -s $parts/* $ours/parts
        rm -f $ours/parts/debian.sources $ours/parts/ubuntu.sources
        echo "Dir::Etc::sourceparts \"$ours/parts\";" >$ours/parts.conf
    fi
    for word; do
        case $word in
            update) break ;;
            install | reinstall | satisfy | build-dep | upgrade | dist-upgrade | full-upgrade | search | show)
                for list in /var/lib/apt/lists/*_Packages*; do
                    [ -e "$list" ] || /usr/bin/apt-get -q update </dev/null >&2
                done
                break
                ;;
        esac
    done
fi
exec "$program" "$@"
