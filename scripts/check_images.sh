#!/usr/bin/env bash
# Builds and runs both images with buildah, which needs no Docker engine, and checks the compose
# file. Run as root on Debian, with buildah, mmdebstrap, jq, curl and docker-compose.
# BASE names a local base image; without it one is made from Debian's packages.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker STORAGE_DRIVER=vfs
buildah=(buildah)
[ -n "${BASE:-}" ] || buildah+=(--root "$work/storage" --runroot "$work/run")
runner=
trap '[ -z "$runner" ] || { kill "$runner"; wait "$runner"; cat "$work/log"; } || true; rm -rf "$work"' EXIT

docker-compose --profile postgres --profile ingest config --quiet

if [ -z "${BASE:-}" ]; then
  BASE=localhost/base
  container=$("${buildah[@]}" from scratch)
  mmdebstrap --quiet --variant=apt \
    --include=python3,python3-venv,python-is-python3,ca-certificates bookworm "$work/base.tar"
  "${buildah[@]}" add --quiet "$container" "$work/base.tar" /
  # So that pip trusts what this machine trusts.
  certificates=/etc/ssl/certs/ca-certificates.crt
  "${buildah[@]}" copy --quiet "$container" $certificates $certificates
  "${buildah[@]}" config --env PIP_CERT=$certificates --env PATH=/usr/sbin:/usr/bin "$container"
  "${buildah[@]}" commit --quiet --rm "$container" $BASE
fi

for target in train serve; do
  "${buildah[@]}" build --quiet --pull-never --build-arg BASE="$BASE" --target $target --tag chipqa-$target .
done
train=$("${buildah[@]}" from --pull-never chipqa-train)
serve=$("${buildah[@]}" from --pull-never chipqa-serve)
config() { "${buildah[@]}" inspect --type image chipqa-serve | jq -r ".Docker.config | $1 | .[]"; }
mapfile -t command < <(config '.Entrypoint + .Cmd')
mapfile -t health_check < <(config '.Healthcheck.Test[1:]')

install -d -o 10001 "$work/models" "$work/data"
chmod 755 "$work"
"${buildah[@]}" run --volume "$work/models:/models" "$train" chipqa demo --no-serve

echo "The serving image is not root, and holds no training library."
in_serve() { "${buildah[@]}" run "$serve" "$@"; }
[ "$(in_serve id -u)" = 10001 ]
in_serve python -c '
from importlib.util import find_spec
assert not any(map(find_spec, ["scipy", "matplotlib", "pyarrow", "joblib", "pip"]))'

echo "Each image has the licence of every package in it."
for container in "$train" "$serve"; do
  "${buildah[@]}" run "$container" python -c '
from importlib.metadata import distributions
from pathlib import Path
notices = Path("/opt/chipqa/NOTICES.txt").read_text("utf-8")
assert all(f"\n{d.name} {d.version}\n" in notices for d in distributions() if d.name != "chipqa")
assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
assert Path("/opt/chipqa/LICENSE").exists() and Path("/usr/share/common-licenses/GPL-3").exists()'
done

echo "It decides, records, and passes its health check."
if in_serve "${health_check[@]}" 2>/dev/null; then echo "port 8000 is taken" >&2; exit 1; fi
# buildah shares this machine's network, so the last --host keeps the server on loopback.
"${buildah[@]}" run --env CHIPQA_MODEL=demo --env CHIPQA_API_KEYS=key \
  --volume "$work/models:/models:ro" --volume "$work/data:/data" "$serve" \
  "${command[@]}" --host 127.0.0.1 2>"$work/log" &
runner=$!
ask() { curl --silent --fail --noproxy '*' --header 'X-API-Key: key' "$@"; }
ask --retry 60 --retry-delay 1 --retry-all-errors localhost:8000/health | jq -e '.status == "ok"'
in_serve "${health_check[@]}"
ask localhost:8000/predict --data '{"scores": {"test1": 0, "test2": 0}, "chip_id": "A17"}' |
  jq -e '.decision == "accept"'
ask 'localhost:8000/decisions?chip_id=A17' | jq -e '.decisions | length == 1'
ask localhost:8000/summary | jq -e '.chips == 1'
ask localhost:8000/ localhost:8000/docs >/dev/null

echo "It exits with 0 on SIGTERM."
kill -TERM "$(sed -n 's/.*Started server process \[\([0-9]*\)\].*/\1/p' "$work/log")"
wait "$runner"
runner=
"${buildah[@]}" rm "$train" "$serve" >/dev/null
"${buildah[@]}" images
