#!/usr/bin/env bash
# Writes a lake whose files hide values to ARCHIVE, with the `medallion` of release 0.2.0.
set -euo pipefail
archive=$(realpath "$1")
folder=$(mktemp -d)
cp -r "$(dirname "$0")"/hidden_values/. "$folder"
cd "$folder"

mkdir -p landing/visits
header='id,ward,age,seen\n'
printf "${header}1,a,planted-secret,2026-01-01T07:43:11Z\n2,b,20,2026-01-02T00:00:00Z\n" > landing/visits/1.csv
medallion run pipeline.py
printf "${header}1,a,10,2026-01-03T00:00:00Z\n3,a,30,2026-01-04T00:00:00Z\n" > landing/visits/2.csv
medallion run pipeline.py

tar --create --xz --owner=0 --group=0 --numeric-owner --file "$archive" lake landing
