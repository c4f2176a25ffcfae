"""gamestage.yaml: its rules, its stages, and its releases."""

import pytest

import agentpack
from tests.support.forgery import members_of
from tests.support.mutations import REMOVE, changed
from tests.support.projects import write_files

CONFIRMED = {"status": "confirmed", "provenance": [{"kind": "generated_proposal", "tool": "t"}]}
VERIFIED = {"status": "verified", "provenance": [{"kind": "platform_evidence", "system": "studio", "id": "7"}]}
LIVE = {
    "manifest": {"schema_version": "1.0", "revision": 3, "conformance": "L5"},
    "app": {
        "id": "quiz",
        "title": "Quiz",
        "status": "approved",
        "provenance": [{"kind": "human_decision", "owner": "Example Org", "date": "2026-09-28"}],
    },
    "experience": {"surfaces": ["web-embed"], **CONFIRMED},
    "backend": {"route": "managed_runtime", **VERIFIED},
    **{name: dict(CONFIRMED) for name in ("studio_app", "studio_surface", "interaction_cloud")},
    "identity": {
        "provider": "jwt",
        "jwt": {"issuer": "https://id.example.com", "jwks_uri": "https://id.example.com/keys"},
        "age_gate": {"required": True, "minimum_age": 18, "method": "verified", "verifier": "v"},
        "consent": {"analytics_requires_consent": True},
        **VERIFIED,
    },
    "measurement": {
        "signal": {"enabled": True},
        "destinations": [{"type": "posthog", "enabled": True, "config": {}}],
        **CONFIRMED,
    },
    "deployment": {"environments": ["production"], **VERIFIED},
    "operations": {
        "support_tier": "live",
        **CONFIRMED,
        "promotion": {
            "offers_prize": True,
            "terms_url": "https://example.com/t",
            "jurisdictions": ["NO"],
            "skill_based": True,
        },
    },
    "assurance": {"secrets": {"tool": "gitleaks", "ran_at": "2026-09-28", "result": "passed"}},
}


@pytest.fixture
def game(tmp_path):
    def write(pointer="app.id", value="quiz", **files):
        return (
            write_files(tmp_path / "game", {"gamestage.yaml": changed(LIVE, pointer, value)} | files) / "gamestage.yaml"
        )

    return write


def test_a_live_game(cli, game):
    result = cli.ok("validate", game(), "--level", "L5").json
    assert (result["findings"], result["evidence"]["stage"]["name"], list(result["evidence"]["assurance"])) == (
        [],
        "Operating live",
        ["secrets"],
    )


@pytest.mark.parametrize(
    ("pointer", "value", "code"),
    [
        *(
            (pointer, "wrong", "manifest-invalid")
            for pointer in (
                "manifest.schema_version",
                "manifest.revision",
                "manifest.conformance",
                "app.status",
                "app.provenance.0.kind",
                "app.provenance.0.date",
                "experience.surfaces",
                "backend.route",
                "studio_app",
                "studio_surface",
                "interaction_cloud",
                "identity.provider",
                "measurement.destinations.0.type",
                "deployment.environments.0",
                "operations.support_tier",
                "extras",
            )
        ),
        *(
            (pointer, REMOVE, "manifest-invalid")
            for pointer in (
                "app.id",
                "app.provenance.0.owner",
                "experience.provenance.0.tool",
                "backend.provenance.0.system",
            )
        ),
        *(
            ("experience.provenance", [{"kind": kind}], "manifest-invalid")
            for kind in ("repository_evidence", "external_evidence")
        ),
        *(
            ("backend.route", route, "route-refused")
            for route in ("bring_your_own", "manifest_driven", "dedicated_engine")
        ),
        *(("experience.status", status, "status-unsupported") for status in ("approved", "verified")),
        ("identity.consent.analytics_requires_consent", False, "signal-without-consent"),
        *(
            (f"operations.promotion.{member}", REMOVE, "prize-incomplete")
            for member in ("terms_url", "jurisdictions", "skill_based")
        ),
        *((f"identity.jwt.{member}", REMOVE, "jwt-incomplete") for member in ("issuer", "jwks_uri")),
        *(
            ("identity.jwt.jwks_uri", url, "jwt-insecure")
            for url in ("http://id.example.com", "https://localhost:8443/k", "https://[::1]/k")
        ),
        *((f"identity.age_gate.{member}", REMOVE, "age-gate-incomplete") for member in ("minimum_age", "verifier")),
        ("measurement.destinations.0.config", {"api_key": "phx_abc"}, "secret-value"),
    ],
)
def test_each_rule(cli, game, pointer, value, code):
    assert cli.refused("validate", game(pointer, value)).errors[-1] == code


@pytest.mark.parametrize(
    ("pointer", "value", "stage"),
    [
        ("experience.status", "proposed", "Concept"),
        ("studio_app.status", REMOVE, "Experience built"),
        ("measurement", REMOVE, "Wired to the platform"),
        ("identity.status", "confirmed", "Ready to deploy"),
        ("operations.status", "proposed", "Ready to deploy"),
        ("deployment.environments", ["staging"], "Production ready"),
        ("deployment", {"environments": ["production"], **CONFIRMED}, "Production ready"),
    ],
)
def test_a_claim_above_the_evidence(cli, game, pointer, value, stage):
    found = cli.refused("validate", game(pointer, value)).finding("stage-unsupported")
    assert f"the evidence shows {stage} (" in found["message"]
    assert pointer.partition(".")[0] in found["hint"]


@pytest.mark.parametrize(
    ("member", "value"), [("ran_at", "28/09/2026"), ("ran_at", REMOVE), ("result", "fine"), ("tool", REMOVE)]
)
def test_assurance_never_makes_it_invalid(cli, game, member, value):
    result = cli.ok("validate", game(f"assurance.secrets.{member}", value))
    assert member in result.finding("assurance-not-counted")["message"]
    assert result.json["evidence"]["assurance"] == {}


def test_settings_that_are_not_published_get_one_remark(cli, game):
    settings = {f"{kind}_{number}": "text" for kind in ("label", "consent", "x") for number in range(40)}
    findings = cli.ok("validate", game(**{"gamestage.settings.json": settings}), "--strict").json["findings"]
    (remark,) = [finding for finding in findings if finding["code"] == "unknown-member"]
    assert remark["severity"] == "info"
    assert "120 of these" in remark["message"]


def test_it_builds_without_its_settings_and_diffs(cli, game, publisher, tmp_path):
    settings = {"display_name": "Quiz", "play_button_label": "Go", "css_variables_bg": "#000", "colour": "red"}
    manifest = game(**{"gamestage.settings.json": settings})
    assert cli.ok("validate", manifest).warnings == []
    bundle = publisher.sign(agentpack.build(manifest.parent, output_dir=tmp_path).bundle)
    assert (bundle.name, [member.name for member in members_of(bundle)[2:]]) == (
        "quiz-3.tar.gz",
        ["quiz/gamestage.yaml"],
    )
    assert agentpack.verify(bundle, keys=[publisher.pub]).record["evidence"]["stage"]["level"] == "L5"
    assert agentpack.diff(bundle, game("identity.age_gate.required", False).parent).widened
