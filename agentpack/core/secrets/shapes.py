"""The tokens that providers issue. Only full-length ones count: prefixes alone are everywhere in docs.

A fingerprint in an `[[allow]]` is the hash of what a row matches, so a row may match more tokens but never other
bytes of the same token. To keep the search linear, an open-ended repeat that could run over its own prefix comes last.
"""

from typing import NamedTuple

_WORD = "[A-Za-z0-9]"
_URLSAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/]"
_HEX = "[0-9a-f]"
_DOTTED = f"[A-Za-z0-9_.-]{{35,}}{_URLSAFE}"
_TELEGRAM = rf"(?<=[0-9]{{8}}:AA){_URLSAFE}{{33}}"
_NEARBY = "(?s:.{1,160}?)"
# JSON writers and URLs may escape a "/" or a "+".
ESCAPED_BASE64 = r"(?:[A-Za-z0-9/+]|\\/|(?:\\u00|%)2[BbFf])"
# What stands between a name and its value in any language: signs, a type, or the word for a value.
ASSIGNED = r"""(?:</name>|\b(?:str|string|static|value|default)\b|[\s"'`\\\](){&?,:=<>-]){1,80}+"""
_UUID = f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"
# A hash in a file's name has the same shape.
_HASH_ALONE = rf"{_HEX}{{32}}(?!\.(?:png|jpe?g|gif|svg|webp|css|js|html)\b)"


class Shape(NamedTuple):
    kind: str
    # Separated by spaces. Each should be rare in ordinary text, as every occurrence gets a closer look.
    prefixes: str
    rest: str
    # For a token whose fixed part is in its middle: how many characters stand before that.
    before: int = 0


class NamedShape(NamedTuple):
    """A token with no rare part of its own, which only a name before it gives away."""

    kind: str
    # The first word of the name, in lower case.
    provider: str
    # From there to the token, in any case.
    lead: str
    token: str


# The first row that matches names the secret, so specific rows stand before general ones.
SHAPES = (
    Shape("an Anthropic key", "sk-ant-", rf"[a-z]+[0-9]{{2}}-{_URLSAFE}{{80,}}"),
    Shape("an OpenRouter key", "sk-or-v1-", rf"{_HEX}{{64}}"),
    Shape("an OpenAI key", "sk-proj- sk-svcacct- sk-service- sk-admin- sk-None-", rf"{_URLSAFE}{{48,}}"),
    Shape("an OpenAI key", "sk-", rf"{_WORD}{{48,}}"),
    Shape("a DeepSeek key", "sk-", _HASH_ALONE),
    Shape("a MiniMax key", "sk-api-", rf"{_URLSAFE}{{119}}"),
    Shape("a Together key", "tgp_v1_", rf"{_URLSAFE}{{43}}"),
    Shape("a Langfuse key", "sk-lf-", _UUID),
    Shape("a Weights & Biases key", "wandb_v1_", r"[A-Za-z0-9_]{77}"),
    Shape("a Context7 key", "ctx7sk-", _UUID),
    Shape("an E2B key", "e2b_", rf"{_HEX}{{40}}"),
    Shape("an Apify token", "apify_api_", rf"{_WORD}{{34,}}"),
    Shape("a Groq key", "gsk_", rf"{_WORD}{{48,}}"),
    Shape("an xAI key", "xai-", rf"{_WORD}{{72,}}"),
    Shape("a Perplexity key", "pplx-", rf"{_WORD}{{48,}}"),
    Shape("a Replicate token", "r8_", rf"{_WORD}{{37}}"),
    Shape("an NVIDIA key", "nvapi-", rf"{_URLSAFE}{{60,}}"),
    Shape("a LangSmith key", "lsv2_", rf"(?:pt|sk)_{_HEX}{{32}}_{_HEX}{{10}}"),
    Shape("a Tavily key", "tvly-", rf"(?:dev-|prod-)?{_WORD}{{32,}}"),
    Shape("a Cerebras key", "csk-", r"[a-z0-9]{48}"),
    Shape("a Pinecone key", "pcsk_", rf"{_WORD}{{4,8}}_{_WORD}{{50,}}"),
    Shape("a Firecrawl key", "fc-", _HASH_ALONE),
    Shape("a Hugging Face token", "hf_ api_org_", rf"{_WORD}{{34,}}"),
    Shape("an AWS access key", "AKIA ASIA ABIA", r"(?!PACIFIC)[A-Z0-9]{16}"),
    Shape("an AWS Bedrock key", "ABSK bedrock-api-key-", rf"{_BASE64}{{100,}}"),
    Shape("a Google key", "AIza", rf"{_URLSAFE}{{35}}"),
    Shape("a Google key", "AQ.A", rf"{_URLSAFE}{{40,}}"),
    Shape("a Google key", "GOCSPX-", rf"{_URLSAFE}{{28}}"),
    Shape("a Google key", "ya29.", rf"(?:[a-z]\.)?{_URLSAFE}{{60,}}"),
    Shape("a Google refresh token", "1//0", rf"{_URLSAFE}{{80,}}"),
    Shape("a Google refresh token", r"1\/\/0", rf"{_URLSAFE}{{80,}}"),
    Shape("an Azure key", "JQQJ99", rf"{_WORD}{{26}}", before=52),
    Shape("an Azure client secret", "7Q~ 8Q~", r"[A-Za-z0-9_~.-]{31,34}", before=3),
    Shape("an Azure access key", "SharedAccessKey=", rf"{ESCAPED_BASE64}{{43}}="),
    Shape("an Azure storage key", "AccountKey=", rf"(?!Eby8vdM02xNO){ESCAPED_BASE64}{{86}}=="),  # Not the emulator's.
    Shape("a DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", rf"{_HEX}{{64}}"),
    Shape("a Databricks token", "dapi", rf"{_HEX}{{32}}"),
    Shape("a Fly.io token", "fm2_ fm1a_ fm1r_", rf"{_BASE64}{{100,}}"),
    Shape("a Fly.io token", "fo1_", rf"{_URLSAFE}{{43}}"),
    Shape("an Alibaba Cloud key", "LTAI", rf"{_WORD}{{20}}"),
    Shape("a Cloudflare origin key", "v1.0-", rf"{_HEX}{{24}}-{_HEX}{{146}}"),
    Shape("an OpenShift token", "sha256~", rf"{_URLSAFE}{{43}}"),
    Shape("a Scalingo token", "tk-us-", rf"{_URLSAFE}{{48}}"),
    Shape("a PlanetScale token", "pscale_tkn_ pscale_oauth_ pscale_pw_", r"[A-Za-z0-9_=.-]{31,63}[A-Za-z0-9_=-]"),
    Shape("a Heroku key", "HRKU-", rf"{_URLSAFE}{{60}}"),
    Shape("a Heroku key", "HRKU-", _UUID),
    Shape("a Cloudflare token", "cfut_ cfat_ cfk_", rf"{_WORD}{{48}}"),
    Shape("a Render key", "rnd_", rf"{_WORD}{{28}}"),
    Shape("a RunPod key", "rpa_", rf"{_WORD}{{46}}"),
    Shape("a Deno token", "ddp_", rf"{_WORD}{{36}}"),
    Shape("a Neon key", "napi_", rf"{_WORD}{{64}}"),
    Shape("a MongoDB Atlas secret", "mdb_sa_sk_", rf"{_URLSAFE}{{40}}"),
    Shape("an Elastic key", "essu_", rf"{_URLSAFE}{{60,}}"),
    Shape("a Supabase key", "sbp_", rf"(?:oauth_|v0_)?{_HEX}{{40}}"),
    Shape("a Supabase key", "sb_secret_", rf"{_URLSAFE}{{31,}}"),
    Shape("a Vercel token", "vcp_ vck_ vci_ vca_ vcr_", rf"{_WORD}{{40,}}"),
    Shape("a Vercel token", "vercel_blob_rw_", rf"{_WORD}{{16}}_{_WORD}{{30}}"),
    Shape("a Netlify token", "nfp_ nfc_ nfo_ nfu_", rf"{_WORD}{{36}}"),
    Shape("a Tailscale key", "tskey-", rf"[a-z]{{3,8}}-{_WORD}{{10,20}}-{_WORD}{{24,}}"),
    Shape("a Terraform token", ".atlasv1.", rf"{_URLSAFE}{{60,}}", before=14),
    Shape("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", rf"{_WORD}{{36,}}"),
    Shape("a GitHub token", "ghs_", rf"[0-9]{{1,20}}_{_DOTTED}"),
    Shape("a GitHub token", "github_pat_", r"[A-Za-z0-9_]{80,}"),
    Shape("a GitLab token", "glpat- gldt- glrt- glptt- glcbt- glft- glffct- glimt-", rf"{_URLSAFE}{{20,}}"),
    Shape("a GitLab token", "glagent- gloas- glsoat- glrtr- glwt- GR1348941", rf"{_URLSAFE}{{20,}}"),
    Shape("a CircleCI token", "CCIPAT_ CCIPRJ_", rf"{_WORD}{{22}}_[a-z0-9]{{40}}"),
    Shape("a Buildkite token", "bkua_", r"[a-z0-9]{40,}"),
    Shape("an npm token", "npm_", rf"{_WORD}{{36}}"),
    Shape("a PyPI token", "pypi-AgE", rf"{_URLSAFE}{{60,}}"),
    Shape("a RubyGems key", "rubygems_", rf"{_HEX}{{48}}"),
    Shape("a Docker Hub token", "dckr_pat_ dckr_oat_", rf"{_URLSAFE}{{27,}}"),
    Shape("an Artifactory token", "AKCp", rf"{_WORD}{{69}}"),
    Shape("an Artifactory token", "cmVmdGtu", rf"{_WORD}{{56}}"),
    Shape("a crates.io token", "cio", rf"(?:_tp_)?{_WORD}{{32}}"),
    Shape("a Clojars token", "CLOJARS_", r"[a-z0-9]{60}"),
    Shape("a Sourcegraph token", "sgp_", rf"(?:{_HEX}{{16}}_|local_)?{_HEX}{{40}}"),
    Shape("a Vault token", "hvs. hvb.", rf"{_URLSAFE}{{90,}}"),
    Shape("a Vault token", "hvs. hvr.", rf"{_WORD}{{24}}"),
    Shape("a 1Password token", "ops_eyJ", r"[A-Za-z0-9+/_-]{250,}"),
    Shape("a Doppler token", "dp.pt.", rf"{_WORD}{{43}}"),
    Shape("a Doppler token", "dp.st. dp.ct. dp.sa. dp.scim. dp.audit.", rf"(?:[a-z0-9_-]{{2,35}}\.)?{_WORD}{{40,44}}"),
    Shape("a Pulumi token", "pul-", rf"{_HEX}{{40}}"),
    Shape("a Prefect token", "pnu_ pnb_", rf"{_WORD}{{36}}"),
    Shape("an Infracost key", "ico-", rf"{_WORD}{{32}}"),
    Shape("a Dynatrace token", "dt0c01. dt0s01. dt0s02. dt0s16.", rf"{_WORD}{{8,24}}\.{_WORD}{{64}}"),
    Shape("an age key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    Shape("an age key", "AGE-SECRET-KEY-PQ-1", r"[A-Z0-9]{58}"),
    Shape("a PuTTY private key", "Private-Lines:", rf" [0-9]{{1,3}}(?:\s|\\[rn]){{1,8}}{_BASE64}{{40,}}"),
    Shape("an NKey seed", "SUA SAA SOA SNA SCA SXA", r"[A-Z2-7]{55}"),
    Shape("a Slack token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs-", r"[0-9]+-[A-Za-z0-9-]{24,}"),
    Shape("a Slack token", "xoxd-", rf"{ESCAPED_BASE64}{{100,}}"),
    Shape("a Slack token", "xapp-", r"[0-9]-[A-Za-z0-9-]{40,}"),
    Shape("a Slack webhook", "hooks.slack.com/", rf"services/T[A-Z0-9]+/B[A-Z0-9]+/{_WORD}{{24}}"),
    Shape("a Slack webhook", "hooks.slack.com/", rf"(?:triggers|workflows)/(?:[A-Z0-9]+/){{2,3}}{_WORD}{{24,}}"),
    Shape("a Slack webhook", r"hooks.slack.com\/", rf"[a-z]{{8,9}}\\/(?:[A-Z0-9]+\\/){{2,3}}{_WORD}{{24,}}"),
    Shape("a Teams webhook", "webhook.office.com/", rf"webhookb2/[0-9a-f@-]{{73}}/IncomingWebhook/{_HEX}{{32}}"),
    Shape("a Discord webhook", "/api/webhooks/", rf"[0-9]{{17,20}}/{_URLSAFE}{{60,}}"),
    # The bot's number comes first, in a URL after "bot".
    *(Shape("a Telegram token", ":AA", _TELEGRAM, before) for before in (13, 12, 11, 10, 9, 8)),
    Shape("a Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_", rf"{_WORD}{{24,}}"),
    Shape("a Stripe key", "whsec_ sk_prod_ rk_prod_ sk_org_live_", rf"{_WORD}{{32,}}"),
    Shape("a Shopify token", "shpat_ shpca_ shppa_ shpss_", r"[0-9a-fA-F]{32}"),
    Shape("a SendGrid key", "SG.", rf"{_URLSAFE}{{22}}\.{_URLSAFE}{{43}}"),
    Shape("a Brevo key", "xkeysib- xsmtpsib-", rf"{_HEX}{{64}}-{_WORD}{{16}}"),
    Shape("a Square token", "sq0atp- sq0csp-", rf"{_URLSAFE}{{22,}}"),
    Shape("a Shippo token", "shippo_live_ shippo_test_", rf"{_HEX}{{40}}"),
    Shape("an EasyPost key", "EZAK EZTK", rf"{_WORD}{{54}}"),
    Shape("a Duffel token", "duffel_live_ duffel_test_", rf"{_URLSAFE}{{43}}"),
    Shape("an Adobe secret", "p8e-", rf"{_URLSAFE}{{32}}"),
    Shape("a Frame.io token", "fio-u-", rf"{_URLSAFE}{{64}}"),
    Shape("a ReadMe key", "rdme_", r"[a-z0-9]{70}"),
    Shape("a Figma token", "figd_", rf"{_URLSAFE}{{40,}}"),
    Shape("a Linear key", "lin_api_", rf"{_WORD}{{40}}"),
    Shape("a Linear key", "lin_oauth_", rf"{_WORD}{{40,}}"),
    Shape("a Notion token", "ntn_", rf"[0-9]{{11}}{_WORD}{{35}}"),
    Shape("a Notion token", "secret_", rf"{_WORD}{{43}}"),
    Shape("an Atlassian token", "ATATT3 ATCTT3", r"[A-Za-z0-9_=-]{180,}"),
    Shape("a Bitbucket password", "ATBB", rf"{_WORD}{{24}}[0-9A-F]{{8}}"),
    Shape("a Postman key", "PMAK-", rf"{_HEX}{{24}}-{_HEX}{{34}}"),
    Shape("a PostHog key", "phx_", rf"{_WORD}{{41,}}"),
    Shape("a Sentry token", "sntryu_", rf"{_HEX}{{64}}"),
    Shape("a Sentry token", "sntrys_eyJ", r"[A-Za-z0-9+/=_]{100,}"),
    Shape("a Grafana token", "glsa_", rf"{_WORD}{{32}}_{_HEX}{{8}}"),
    Shape("a Grafana token", "glc_eyJ", rf"{_BASE64}{{60,}}"),
)

NAMED_SHAPES = (
    NamedShape("an Airtable token", "airtable", _NEARBY, rf"pat{_WORD}{{14}}\.{_HEX}{{64}}"),
    NamedShape("a Brave Search key", "brave", _NEARBY, rf"\bBSA{_URLSAFE}{{24,40}}"),
    NamedShape("an ElevenLabs key", "eleven", _NEARBY, rf"\bsk_{_HEX}{{48}}"),
    NamedShape("a Resend key", "resend", _NEARBY, rf"\bre_{_WORD}{{8}}_{_WORD}{{24}}"),
    NamedShape("a Square token", "square", rf"[a-z_ .-]{{0,24}}token{ASSIGNED}", rf"EAAA{_URLSAFE}{{60}}"),
    NamedShape("a Twilio token", "twilio", rf"[a-z_ .-]{{0,24}}(?:token|secret){ASSIGNED}", rf"{_WORD}{{32}}"),
)
