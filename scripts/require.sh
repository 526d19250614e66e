#!/bin/sh
# Usage: require.sh java|chromium|npm. Installs the system's package if the program is missing, or says how to.
set -eu

present() {
    case "$1" in
        chromium) command -v chromium >/dev/null || command -v chromium-browser >/dev/null ;;
        java)
            major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
            [ "${major:-0}" -ge 17 ]
            ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

present "$1" && exit 0

package=$1
if command -v apt-get >/dev/null; then
    [ "$1" = java ] && package=openjdk-17-jre-headless
    # Debian 13 has only 21 and later.
    [ "$1" = java ] && apt-cache show openjdk-21-jre-headless >/dev/null 2>&1 && package=openjdk-21-jre-headless
    install="apt-get update -qq && apt-get install -y -qq --no-install-recommends $package"
elif command -v dnf >/dev/null; then
    [ "$1" = java ] && package=java-21-openjdk-headless
    install="dnf install -y $package"
else
    [ "$1" = java ] && package=temurin@21
    [ "$1" = npm ] && package=node
    echo "$1 is needed (for Java, 17 or later). With Homebrew: brew install $package" >&2
    exit 1
fi

if [ "$(id -u)" -ne 0 ]; then
    echo "$1 is needed (for Java, 17 or later). Install it with: sudo sh -c '$install'" >&2
    exit 1
fi
DEBIAN_FRONTEND=noninteractive sh -c "$install"
present "$1" || { echo "$package is installed, but no usable $1 is on PATH or in JAVA_HOME." >&2; exit 1; }
