"""agentpack's own version, and the file names that it reserves."""

VERSION = "0.1.0"

LOCK_PATH = "app.lock.json"
STATE_FOLDER = ".agentpack"
RECORD_PATH = f"{STATE_FOLDER}/release.json"
SIGNATURES_PATH = f"{STATE_FOLDER}/signatures.jsonl"
INSTALLING_PATH = f"{STATE_FOLDER}/installing"
DESCRIPTOR_PATH = "agent-descriptor.json"
SETTINGS_PATH = "agentpack.toml"

BUNDLE_SUFFIX = ".tar.gz"
SIGNATURES_SUFFIX = ".sigstore.jsonl"
TEMP_PREFIX = ".agentpack-tmp-"
PACKAGE_LOCK_PATH = "agentpack.lock"
STORE_PATH = ".agents/packages"
RECEIPT_PATH = f"{STORE_PATH}/.receipt.json"
