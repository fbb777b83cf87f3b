import re
import ssl
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from pydantic import SecretStr
from sqlalchemy import delete, update
from sqlalchemy.exc import DBAPIError

from benchmarks.running import free_port
from benchmarks.servers import redis_server
from casekin.archive.access import accounts
from casekin.archive.collections import collections
from casekin.archive.db import tables
from casekin.archive.db.database import Archive
from casekin.archive.records.importing import import_records
from casekin.errors import InputError
from casekin.phantoms.spines import invented_vertebrae
from casekin.roles import OPERATOR, Actor, Role
from casekin.settings import Settings
from casekin_gateway.auth import access
from casekin_gateway.service import serve
from tests.identity_provider import identity_provider
from tests.support import Site, add_case, certificate, on_both_databases, program

PASSWORD = "a long passphrase"
PUBLIC = {
    "static",
    "health.live",
    "health.ready",
    "sign_in.ask",
    "sign_in.welcome",
    "sso.begin",
    "sso.callback",
}
SECRETS = {
    "PatientName": "Hidden^Name",
    "AccessionNumber": "ACC-HIDDEN",
    "StudyDate": "20230317",
    "PatientAge": "097Y",
}


def submit(client, path, **form):
    token = re.search(r'csrf[_-]token" (?:value|content)="([^"]+)', client.get(path).text)[1]
    return client.post(path, data=form | {"csrf_token": token})


def guesses(client, count, name="one"):
    return [
        submit(client, "/sign-in", name=name, password="guess").status_code for _ in range(count)
    ]


def signed_in(site, name="one", role=Role.REVIEWER, **options):
    client, link = site.client(), accounts.invite(site.archive, name, role, **options)
    assert submit(client, f"/welcome/{link.secret}", password=PASSWORD).status_code == 302
    return client


def test_every_route_has_a_rule_and_holds_every_role_to_it(site):
    clients = {None: site.client()} | {role: site.as_role(role) for role in Role}
    for route in site.app.url_map.iter_rules():
        with site.app.app_context():
            needed = access.rule_of(route.endpoint)
        assert (needed is None) == (route.endpoint in PUBLIC), route
        path = re.sub(r"<[^>]+>", "77", route.rule)
        for method in route.methods - {"HEAD", "OPTIONS"} if needed else ():
            for role, client in clients.items():
                response = client.open(path, method=method)
                if role is None:
                    assert response.status_code == 401 or response.location == "/sign-in", route
                else:
                    assert (response.status_code == 403) != Actor("", role).may(needed), (
                        route,
                        role,
                    )
                    assert response.status_code != 500, route


def test_a_route_without_a_rule_is_refused(site):
    site.app.add_url_rule("/api/forgotten", view_func=lambda: "secret")
    assert "secret" not in site.api.get("/api/forgotten").text


def test_a_reader_sees_pseudonyms_only_and_cannot_filter_by_the_rest(site, tmp_path):
    for number in (1, 2):
        add_case(site.archive, "RUL", f"HIDDEN-{number}", uid=f"1.2.999.{number}", **SECRETS)
    (tmp_path / "records").write_text("patient_id,stage,report\nHIDDEN-2,IV,Hidden effusion\n")
    import_records(site.archive, tmp_path / "records")
    site.call("put", "/records/shared", json={"fields": ["stage"]})
    reader = site.as_role(Role.READER)
    pages = [reader.get(f"/api/v1/studies{path}") for path in ("", "/2")]
    pages += [reader.post(f"/api/v1/search{kind}", json={"study": 1}) for kind in ("", ".csv")]
    for page in pages:
        assert "CK-2" in page.text
        assert "IV" in page.text
        assert not re.search(r"hidden|1\.2\.999|03-17|97\.0", page.text, re.IGNORECASE)
    for filters in ({"date_from": "2023-03-17"}, {"where": ["report~effusion"]}, {"age_min": 95}):
        assert (
            reader.post("/api/v1/search", json={"study": 1, "filters": filters}).status_code == 403
        )
        assert site.found(study=1, filters=filters) == [2]
    assert (
        site.call(
            "post", "/search", reader, json={"study": 1, "filters": {"where": ["stage=iii"]}}
        )["matches"]
        == []
    )
    assert reader.post("/api/v1/studies/lookup", json={"words": "Hidden"}).status_code == 403
    assert len(site.call("post", "/studies/lookup", reader, json={"words": "CK-2"})["studies"]) == 1
    assert len(site.call("post", "/studies/lookup", json={"words": "name, hidden"})["studies"]) == 2


def test_the_first_link_works_once_and_there_is_no_default_password(site):
    client, link = (
        site.client(),
        f"/welcome/{accounts.invite(site.archive, None, Role.ADMIN).secret}",
    )
    assert submit(client, "/sign-in", name="admin", password="admin").status_code == 401
    assert submit(client, link, name="first", password="short").status_code == 422
    assert client.get("/system").location == "/sign-in"
    assert submit(client, link, name="First", password=PASSWORD).location == "/system"
    assert client.get("/api/v1/me").json == {"name": "first", "role": "admin"}
    assert site.client().get(link).status_code == 404


def test_a_cookie_alone_cannot_change_anything(site):
    add_case(site.archive, "RUL")
    client = signed_in(site)
    assert client.post("/api/v1/studies/1/reprocess").status_code == 400
    assert (
        client.post(
            "/api/v1/studies/1/reprocess", headers={"Authorization": "Bearer wrong"}
        ).status_code
        == 401
    )


def test_a_session_ends_when_idle_although_its_page_polls(site, monkeypatch):
    client, now = signed_in(site), time.time()
    for minutes, headers, status in (
        (29, {}, 200),
        (55, {"X-Casekin-Polling": "1"}, 200),
        (56, {"Sec-Fetch-Dest": "image"}, 200),
        (60, {}, 401),
    ):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: now + 60 * minutes)
        assert client.get("/api/v1/me", headers=headers).status_code == status


def test_removal_a_new_password_and_revocation_end_access(site):
    first, token = signed_in(site), site.as_role(Role.READER)
    second = signed_in(site, reset=True)
    assert [client.get("/api/v1/me").status_code for client in (first, second, token)] == [
        401,
        200,
        200,
    ]
    site.call("delete", "/users/one")
    site.call("delete", "/tokens/reader")
    assert [client.get("/api/v1/me").status_code for client in (second, token)] == [401, 401]


def test_an_invitation_never_hands_over_an_account_unasked(site):
    signed_in(site)
    for role in ("reader", "reviewer"):
        refused = site.api.post("/api/v1/invitations", json={"name": "One", "role": role})
        assert "has an account already, as reviewer" in refused.json["error"]
    site.call("post", "/invitations", json={"name": "one", "reset": True})
    assert (
        site.call("get", "/audit?subject=user one")[0]["detail"]
        == "invite: reviewer, a new password"
    )


def test_open_invitations_are_listed_and_can_be_withdrawn(site):
    signed_in(site)
    asked = {"name": "two", "role": "admin"}, {"name": "one", "reset": True}
    links = [site.call("post", "/invitations", json=body)["secret"] for body in asked]
    listed = site.call("get", "/people")["invitations"]
    assert [(one["name"], one["role"], one["resets_password"]) for one in listed] == [
        ("one", "reviewer", True),
        ("two", "admin", False),
    ]
    site.call("delete", "/invitations/two")
    site.call("put", "/users", json={"name": "one", "role": "admin"})
    assert [site.client().get(link).status_code for link in links] == [404, 404]
    assert site.call("get", "/people")["users"] == [{"name": "one", "role": "admin"}]


def test_guessing_passwords_is_cut_off(site):
    client = site.client()
    assert guesses(client, 11) == [401] * 10 + [429]


def test_gateways_count_guesses_together_and_alone_without_redis(archive):
    program("redis-server")
    settings = archive.settings.model_copy(
        update={"broker_url": SecretStr(f"redis://127.0.0.1:{(port := free_port())}")}
    )
    with closing(Archive(settings)) as shared:
        one, other = Site(shared).client(), Site(shared).client()
        with redis_server(port):
            assert guesses(one, 6) + guesses(other, 5) == [401] * 10 + [429]
        assert guesses(one, 11, "two") == [401] * 10 + [429]


def test_a_wrong_password_is_audited_but_never_a_mistyped_name(site):
    signed_in(site)
    guesses(site.client(), 1), guesses(site.client(), 1, PASSWORD)
    assert [event["actor"] for event in site.call("get", "/audit?action=refused")] == ["one"]


def test_the_last_day_of_an_audit_search_counts_in_full(site):
    signed_in(site)
    today = datetime.now(UTC).date()
    assert len(site.call("get", f"/audit?since={today}&until={today}")) == 1
    assert site.call("get", f"/audit?until={today - timedelta(days=1)}") == []


@pytest.mark.parametrize(("seconds", "shared_with"), [(60, ["ann"]), (-1, [])])
def test_a_share_outlives_no_invitation(site, monkeypatch, seconds, shared_with):
    collections.import_outlines(site.archive, "spines", invented_vertebrae(1), OPERATOR)
    accounts.invite(site.archive, "ann", Role.READER)
    site.call("patch", "/collections/spines", json={"shared_with": ["ann"]})
    monkeypatch.setattr(accounts, "INVITATION_SECONDS", seconds)
    for _ in range(2):
        accounts.invite(site.archive, "ann", Role.READER)
    assert site.call("get", "/collections")[0]["shared_with"] == shared_with


def test_a_namesake_inherits_no_collection(site):
    for name in ("owner", "guest"):
        site.as_role(Role.READER, name)
    owner = Actor("token:owner", Role.READER)
    collections.import_outlines(site.archive, "spines", invented_vertebrae(1), owner)
    site.call("patch", "/collections/spines", json={"shared_with": ["token:guest"]})
    for name in ("owner", "guest"):
        site.call("delete", f"/tokens/{name}")
        assert site.call("get", "/collections", site.as_role(Role.READER, name)) == []


@pytest.mark.parametrize("options", [{"requests_per_minute": 5, "upload_megabytes": 3}])
def test_rate_and_size_limits(site):
    assert (
        site.api.post(
            "/api/v1/search", data=b" " * 2**22, content_type="application/json"
        ).status_code
        == 413
    )
    assert site.api.put("/api/v1/studies/1/masks", data=bytes(2**22)).status_code == 413
    assert [site.api.get("/api/v1/me").status_code for _ in range(4)] == [200, 200, 200, 429]


@pytest.mark.parametrize("options", [{"behind_proxy": True}])
def test_under_https_the_cookie_is_secure(site):
    assert re.search(
        "Secure; HttpOnly.*SameSite=Lax", site.client().get("/sign-in").headers["Set-Cookie"]
    )


def test_plain_http_is_never_offered_to_the_network():
    with pytest.raises(InputError, match="HTTPS"):
        serve(Settings(http_host="0.0.0.0"), print)


@on_both_databases
def test_the_audit_log_says_who_did_what_and_cannot_be_changed(site):
    add_case(site.archive, "RUL"), add_case(site.archive, "LUL")
    reviewer = site.as_role(Role.REVIEWER)
    for method, path, body in (
        ("get", "/studies/1", None),
        ("post", "/search", {"study": 1}),
        ("post", "/search.csv", {"study": 1}),
        ("post", "/studies/2/reprocess", None),
        ("delete", "/studies/2", None),
    ):
        reviewer.open(f"/api/v1{path}", method=method, json=body)
    site.call("delete", "/studies/2")
    events = site.call("get", "/audit?subject=study 2")
    assert [(e["actor"], e["action"]) for e in reversed(events)] == [
        *(("token:reviewer", action) for action in ("searched", "exported", "changed", "refused")),
        ("(operator)", "erased"),
    ]
    assert site.api.get("/api/v1/audit.csv?action=viewed").text.count("\n") == 2
    for change in (delete(tables.audit), update(tables.audit).values(actor="x")):
        with pytest.raises(DBAPIError, match="append-only"), site.archive.writing() as db:
            db.execute(change)


PROVIDER_PORT = free_port()


@pytest.mark.parametrize(
    "options",
    [{"oidc_issuer": f"http://127.0.0.1:{PROVIDER_PORT}", "oidc_client_secret": "secret"}],
)
def test_single_sign_on_takes_its_role_from_the_provider(site):
    signed_in(site, "taken", Role.ADMIN)

    def through_provider(**said):
        client = site.client()
        claims.clear()
        claims.update(said)
        back = httpx.get(client.get("/sso").location, trust_env=False).headers["Location"]
        return client.get(back[back.index("/sso") :]).status_code, client.get("/api/v1/me").json

    with identity_provider(PROVIDER_PORT) as claims:
        status, me = through_provider(
            sub="a", preferred_username="taken", roles=["casekin-reviewer"]
        )
        assert (status, me["role"]) == (302, "reviewer")
        assert me["name"].startswith("taken-")
        assert through_provider(sub="a", roles=["casekin-reader"])[1] == me | {"role": "reader"}
        assert through_provider(sub="b", roles=["porter"])[0] == 403
        assert site.call("get", "/audit?action=refused")[0]["actor"] == "sso:b"
        told_later = {"sub": "b", "roles": "casekin-reader"}
        assert through_provider(sub="b", roles=["porter"], userinfo=told_later)[0] == 302
        assert through_provider(sub="c", userinfo={"sub": "c", "roles": "casekin-reader"})[0] == 302
        assert through_provider(sub="d", userinfo={"sub": "c", "roles": "casekin-admin"})[0] == 422
        assert site.api.post("/api/v1/invitations", json={"name": me["name"]}).status_code == 422
        accounts.invite(site.archive, "awaited", Role.READER)
        said = {"sub": "e", "preferred_username": "awaited", "roles": ["casekin-reader"]}
        assert through_provider(**said)[1]["name"].startswith("awaited-")
        for forged in (
            {"nonce": "replayed"},
            {"aud": "another"},
            {"iss": "http://other"},
            {"exp": 1},
        ):
            assert through_provider(sub="a", roles=["casekin-admin"], **forged)[0] == 422
        assert site.client().get("/sso/callback?code=forged&state=forged").status_code == 422


@pytest.mark.parametrize("options", [{"oidc_issuer": f"http://localhost:{PROVIDER_PORT}"}])
def test_a_provider_that_names_another_issuer_is_not_used(site):
    with identity_provider(PROVIDER_PORT):
        assert site.client().get("/sso").status_code == 422


@pytest.mark.parametrize(
    ("claim", "said"),
    [
        (None, {"access": {"realm_access": {"roles": ["offline_access", "casekin-reviewer"]}}}),
        (
            "resource_access.casekin.roles",
            {"access": {"resource_access": {"casekin": {"roles": ["casekin-reviewer"]}}}},
        ),
        ("groups", {"groups": ["/casekin-reviewer"]}),
    ],
    ids=["Keycloak's realm", "Keycloak's client", "Dex"],
)
def test_sign_on_takes_the_usual_tokens_from_behind_a_sites_own_authority(
    claim, said, tmp_path, monkeypatch
):
    tls, port = certificate(tmp_path), free_port()
    options = {"oidc_issuer": f"https://127.0.0.1:{port}", "oidc_client_secret": "secret"}
    archive = Archive(
        Settings(data_dir=tmp_path / "data", oidc_roles_claim=claim, **options), create=True
    )
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with identity_provider(port, tls) as claims:
        assert "SSL_CERT_FILE" in Site(archive).client().get("/sso").text
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        claims.update(sub="CgNvbmU", name="one", **said)
        client, trust = Site(archive).client(), ssl.create_default_context(cafile=tls[0])
        back = httpx.get(client.get("/sso").location, trust_env=False, verify=trust).headers[
            "Location"
        ]
        client.get(back[back.index("/sso") :])
    assert client.get("/api/v1/me").json == {"name": "one", "role": "reviewer"}
    archive.close()
