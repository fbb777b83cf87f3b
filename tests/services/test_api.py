import gzip
import re

import pytest
import schemathesis

from casekin.client import Client
from casekin.errors import InputError
from tests.support import add_case, encoded, header, on_both_databases, push, work


def test_a_matchs_costs_sum_to_its_distance(site):
    add_case(site.archive, "30 ml RUL, one node")
    add_case(site.archive, "LLL, 25 ml RUL")
    (match,) = site.search(study=1)
    lesions, anatomy = match["explanation"]["lesions"], match["explanation"]["anatomy"]
    assert [(p["query_lesion"], p["match_lesion"]) for p in lesions] == [
        (0, 0),
        (1, None),
        (None, 1),
    ]
    assert sum(p["cost"] for p in lesions) + sum(anatomy.values()) == pytest.approx(
        match["distance"]
    )


def test_studies_come_in_pages(site):
    for _ in range(5):
        add_case(site.archive, "RUL")
    first = site.api.get("/api/v1/studies?limit=3").json
    second = site.api.get(f"/api/v1/studies?limit=3&before={first['next']}").json
    assert [s["id"] for s in first["studies"] + second["studies"]] == [5, 4, 3, 2, 1]
    assert second["next"] is None


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("post", "/search", {"study": 9}, 404, "no study 9"),
        ("post", "/search", {}, 422, "either a study or a sketch"),
        ("post", "/search", {"study": 1, "k": 0}, 422, "k: "),
        ("post", "/search", {"study": 1, "filters": {"colour": 1}}, 422, "filters.colour"),
        ("post", "/search", {"sketch": "a kidney"}, 422, "kidney"),
        ("patch", "/studies/1/entries", {"weight_kg": -1}, 422, "weight_kg"),
        ("patch", "/studies/1/entries", {"weight": 70}, 422, "weight"),
        (
            "post",
            "/studies/1/corrections",
            {"action": "threshold", "point_mm": [0, 0, 0]},
            422,
            "fraction",
        ),
        ("put", "/studies/1/masks", {}, 422, "NIfTI"),
        ("delete", "/studies/1/corrections/4", None, 404, "no correction 4"),
    ],
)
def test_a_bad_request_names_its_cause(site, method, path, body, status, cause):
    add_case(site.archive, "RUL")
    response = site.api.open(f"/api/v1{path}", method=method, json=body)
    assert response.status_code == status
    assert cause in response.json["error"]


def test_entries_corrections_and_masks_change_the_graph(site, phantoms, phantom_folder):
    def changed(method, path, **request):
        assert (
            site.api.open(f"/api/v1/studies/1{path}", method=method, **request).status_code == 202
        )
        work(site.archive)
        return site.api.get("/api/v1/studies/1").json

    push(site.archive, phantoms[1])
    light, heavy = (changed("patch", "/entries", json={"weight_kg": kg}) for kg in (60, 90))
    assert heavy["summary"]["suv_max"] == pytest.approx(1.5 * light["summary"]["suv_max"])
    candidate = heavy["findings"]["candidates"][0]
    confirmed = changed(
        "post", "/corrections", json={"action": "confirm", "point_mm": candidate["peak_mm"]}
    )
    assert confirmed["summary"]["lesions"] == heavy["summary"]["lesions"] + 1
    assert changed("delete", "/corrections/1")["findings"] == heavy["findings"]
    plain = gzip.decompress(next(phantom_folder.glob("*2/truth.nii.gz")).read_bytes())
    assert (
        changed("put", "/masks", data=plain)["findings"]["lesions"] != heavy["findings"]["lesions"]
    )
    assert changed("delete", "/masks")["findings"] == heavy["findings"]
    assert site.api.get("/api/v1/studies/1/preview.png").data.startswith(b"\x89PNG")


def test_the_openapi_document_covers_every_api_route(site):
    document = site.api.get("/api/v1/openapi.json").json
    routes = [r for r in site.app.url_map.iter_rules() if r.rule.startswith("/api/")]
    assert sum(map(len, document["paths"].values())) == len(routes)


def test_the_openapi_document_has_readable_names_and_every_body(site):
    document = site.api.get("/api/v1/openapi.json").json
    schemathesis.openapi.from_dict(document).validate()
    assert all(re.fullmatch(r"[A-Za-z]+", name) for name in document["components"]["schemas"])
    sending = [
        path.get(method)
        for path in document["paths"].values()
        for method in ("post", "put", "patch")
    ]
    assert {one["operationId"] for one in sending if one and "requestBody" not in one} == {
        "reprocess",
        "refit",
        "refit_prototypes",
        "export",
    }


def test_a_body_that_cannot_be_read_is_not_taken_as_empty(site):
    add_case(site.archive, "RUL")
    asked = '{"tracer": "PSMA"}'
    as_a_form = {"data": asked, "content_type": "application/x-www-form-urlencoded"}
    assert site.call("post", "/cohort", **as_a_form)["studies"] == 0
    assert site.call("post", "/cohort")["studies"] == 1
    for body, cause in ((asked.replace("}", ",}"), "trailing comma"), ("[]", "dictionary")):
        refusal = site.api.post("/api/v1/cohort", data=body, content_type="application/json")
        assert (refusal.status_code, cause in refusal.json["error"]) == (422, True)


def test_an_upload_that_breaks_off_is_audited_for_what_it_stored(site):
    part = b"--B\r\nContent-Type: application/dicom\r\n\r\n"
    body = part + encoded(header("1.2")) + b"\r\n" + part + b"Half of an image"
    kind = "multipart/related; boundary=B"
    answer = site.api.post("/api/v1/dicomweb/studies", data=body, content_type=kind)
    assert answer.status_code == 422
    assert [event["action"] for event in site.call("get", "/audit?subject=study 1")] == ["changed"]


@on_both_databases
def test_a_site_is_where_a_lesion_lies_and_not_what_was_scanned(site):
    add_case(site.archive, "liver")
    assert site.study(1)["summary"]["seen"] == ["chest"]
    counts = [site.call("post", "/cohort", json={"site": one}) for one in ("chest", "abdomen")]
    assert [one["studies"] for one in counts] == [0, 1]


def test_the_client_refuses_a_missing_study_and_a_used_folder(tmp_path):
    client = Client("http://127.0.0.1:1", "unused")
    with pytest.raises(InputError, match="shows no UIDs"):
        client.studies.get(None)
    (tmp_path / "studies.csv").touch()
    with pytest.raises(InputError, match="is not empty"):
        client.cohorts.export(tmp_path)
