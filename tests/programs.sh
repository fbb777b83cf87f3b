#!/bin/sh
# Install the programs that tests run against or, without root and apt, say how to.
missing=""
PATH="$PATH:/usr/sbin"
need() { ls "$1" >/dev/null 2>&1 || command -v "$1" >/dev/null || missing="$missing $2"; }
need dcmcjpeg dcmtk
need redis-server redis-server
need chromium chromium
need Orthanc orthanc
need openssl openssl
need curl curl
need caddy caddy
need dciodvfy dicom3tools
need /usr/lib/postgresql postgresql

# Debian has no current build of the two that validate the deployment files.
if [ ! -x build/tools/bin/kustomize ] || [ ! -x build/tools/bin/docker-compose ]; then
    tools="micromamba create -q -y -p $PWD/build/tools -c conda-forge kustomize docker-compose"
    if command -v micromamba >/dev/null; then $tools; else echo "To validate the deployment files too: $tools"; fi
fi
[ -z "$missing" ] && exit 0

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
else
    echo "Some tests will be skipped. To run them: sudo apt-get install$missing"
fi
