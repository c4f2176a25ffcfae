#!/bin/sh
# Takes the inbox assistant from folder to registry and back, in a scratch folder. `make demo` runs this.
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -RP "$examples/inbox-assistant/v1" "$examples/inbox-assistant/v2" "$scratch"
cd "$scratch"
export AGENTPACK_HOME="$scratch/home" AGENTPACK_KEY_PASSWORD="only for this demo"
bundle=com.example.inbox-assistant-1.0.0.tar.gz

say() { printf '\n== %s\n' "$1"; }
run() { printf '$ agentpack %s\n' "$*"; agentpack "$@"; }
refused() {
    status=0
    run "$@" || status=$?
    [ "$status" -eq 1 ] || { echo "expected a refusal, but the exit code was $status" >&2; exit 1; }
}

say "The publisher builds, signs and pushes. The .env file stays behind."
echo "MAIL_TOKEN=not-for-anyone-else" > v1/.env
run keygen -o publisher
run build v1 --run-evals
run sign "v1/dist/$bundle" --key publisher.key
run push "v1/dist/$bundle" oci-layout:registry

say "The operator trusts that key, then pulls, verifies and unpacks."
run trust add publisher publisher.pub --app 'com.example.*'
run pull oci-layout:registry:1.0.0 -o downloads
run verify "downloads/$bundle"
run unpack "downloads/$bundle" installed

say "A copy with one byte changed is refused."
cp -R downloads tampered
python3 -c "import sys; data = bytearray(open(sys.argv[1], 'rb').read()); data[900] ^= 1; open(sys.argv[1], 'wb').write(data)" "tampered/$bundle"
refused verify "tampered/$bundle"

say "A team adds it to a project, for Claude Code and Codex, and commits agentpack.toml and the lock."
mkdir project
run add oci-layout:registry -C project --name inbox --tool claude-code --tool codex --accept-authority

say "A teammate has only what was committed, and is asked nothing."
mkdir teammate
cp project/agentpack.toml project/agentpack.lock teammate
run install -C teammate --locked

say "A patch release asks for more."
run release v2 --run-evals --key publisher.key --to oci-layout:registry
run diff installed oci-layout:registry:1.0.1

say "The operator's upgrade stops until they accept that."
refused unpack oci-layout:registry:1.0.1 installed
run unpack oci-layout:registry:1.0.1 installed --accept-authority

say "So does the team's update, and the project stays as it was."
run list -C project --outdated
refused update -C project
run install -C project --check
