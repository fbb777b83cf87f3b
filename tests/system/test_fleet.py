"""The deployment files, checked by their own tools and run as local processes."""

import json
import shutil
import signal
import ssl
import subprocess

import httpx
import kubernetes_validate
import psycopg
import pytest
import yaml

from benchmarks import faults
from benchmarks.data import ROOT
from benchmarks.fleet import Fleet
from benchmarks.running import CASEKIN, System, eventually, free_port, server
from casekin.pacs.sending import DicomClient, Node
from tests.support import program

PASSWORD = "generated"
SERVICES = ("receiver", "worker", "index", "gateway")


@pytest.fixture(scope="module")
def compose():
    secrets = {
        "POSTGRES_PASSWORD": PASSWORD,
        "REDIS_PASSWORD": PASSWORD,
        "ALLOWED_SENDERS": "PET1@127.0.0.1",
    }
    command = [program("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=secrets))["services"]


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    folder = shutil.copytree(ROOT / "k8s", tmp_path_factory.mktemp("k8s") / "k8s")
    (folder / "secrets.env").write_text("CASEKIN_DATABASE_URL=x\nCASEKIN_BROKER_URL=x\n")
    return list(
        yaml.safe_load_all(subprocess.check_output([program("kustomize"), "build", folder]))
    )


def pods(manifests):
    return {
        m["metadata"]["name"]: m["spec"]["template"]["spec"]
        for m in manifests
        if m["kind"] in ("Deployment", "Job")
    }


def test_the_manifests_fit_the_kubernetes_schemas_and_are_restricted(manifests):
    for manifest in manifests:
        if not manifest["apiVersion"].startswith("keda.sh"):
            kubernetes_validate.validate(manifest, "1.33", strict=True)
    assert set(pods(manifests)) == {"migrate", *SERVICES}
    for pod in pods(manifests).values():
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["image"] == "casekin:0.1.0"


@pytest.mark.parametrize("source", ["compose", "kubernetes"])
def test_the_named_commands_and_settings_carry_a_study_through(
    source, compose, manifests, phantoms, tmp_path
):
    if source == "compose":
        named = {
            name: (compose[name]["command"], compose[name]["environment"])
            for name in ("migrate", *SERVICES)
        }
    else:
        shared = next(m["data"] for m in manifests if m["kind"] == "ConfigMap") | {
            "CASEKIN_ALLOWED_SENDERS": "PET1@127.0.0.1"
        }
        containers = {name: pod["containers"][0] for name, pod in pods(manifests).items()}
        named = {
            n: (c["args"], shared | {e["name"]: e["value"] for e in c.get("env", [])})
            for n, c in containers.items()
        }
    program("pg_ctl")
    with Fleet(tmp_path) as fleet:
        # Only the addresses change: everything runs on loopback, on free ports.
        local = {
            k: v
            for k, v in fleet.environment.items()
            if k.endswith(("_PORT", "DATABASE_URL")) and k.startswith("CASEKIN")
        }
        local |= {f"CASEKIN_{name}_HOST": "127.0.0.1" for name in ("HTTP", "DICOM", "INDEX")}
        local["CASEKIN_BROKER_URL"] = f"redis://:{PASSWORD}@127.0.0.1:{fleet.redis_port}/0"
        fleet.start(
            "redis",
            [
                program("redis-server"),
                *compose["redis"]["command"][1:],
                "--bind",
                "127.0.0.1",
                "--port",
                fleet.redis_port,
            ],
        )
        command, environment = named["migrate"]
        subprocess.run([CASEKIN, *command], env=fleet.environment | environment | local, check=True)
        for name in SERVICES:
            fleet.start(name, [CASEKIN, *named[name][0]], named[name][1] | local)
        ports = fleet.dicom_port, free_port()
        fleet.start(
            "replica",
            [CASEKIN, *named["receiver"][0]],
            named["receiver"][1] | local | {"CASEKIN_DICOM_PORT": str(ports[1])},
        )
        fleet.wait_until_ready(5)
        for name in SERVICES:
            eventually(
                lambda name=name: (
                    subprocess.run(
                        [CASEKIN, *compose[name]["healthcheck"]["test"][2:]],
                        env=fleet.commands[name][1],
                    ).returncode
                    == 0
                )
            )

        for half, port in enumerate(ports):
            assert not any(
                problem
                for _, problem in DicomClient(Node("CASEKIN", "127.0.0.1", port), "PET1").send(
                    phantoms[0][half::2]
                )
            )
        eventually(lambda: fleet.studies(status="processing"))
        scaler = next(m for m in manifests if m["kind"] == "ScaledObject")["spec"]["triggers"][0][
            "metadata"
        ]
        with psycopg.connect(fleet.settings["database_url"]) as database:
            assert database.execute(scaler["query"]).fetchone() == (1,)
        fleet.processes["worker"].send_signal(signal.SIGTERM)
        fleet.processes["worker"].wait(60)
        assert [study["status"] for study in fleet.studies()] == ["searchable"], (
            "a stopping worker finishes its study"
        )
        assert len(fleet.api.post("/search", json={"sketch": "LLL"}).json()["matches"]) == 1

        lines = [json.loads(line) for line in fleet.log.splitlines() if line.startswith("{")]
        (result,) = (line for line in lines if "is searchable" in line["message"])
        assert {"Receiving", "Filed"} <= {
            line["message"].split()[0] for line in lines if line["trace"] == result["trace"]
        }


def test_the_short_fault_run_loses_nothing(tmp_path):
    program("pg_ctl"), program("redis-server")
    assert "survived" in faults.run(tmp_path, count=4, seed=0, has_servers=True)


def test_one_service_builds_the_image_and_a_sites_settings_win(compose, tmp_path):
    assert [name for name in compose if "build" in compose[name]] == ["migrate"]
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    (tmp_path / "casekin.env").write_text("CASEKIN_WORKERS=3\n")
    given = dict.fromkeys(
        ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "ALLOWED_SENDERS", "SITE_NAME"), "x"
    )
    command = [program("docker-compose"), "config", "--format", "json"]
    worker = json.loads(subprocess.check_output(command, cwd=tmp_path, env=given))["services"][
        "worker"
    ]
    assert worker["environment"]["CASEKIN_WORKERS"] == "3"
    assert worker["environment"]["CASEKIN_PUBLIC_URL"] == "https://x"


def test_caddy_serves_a_site_that_is_known_by_its_address(tmp_path):
    port, system = free_port(), System(tmp_path, "serve gateway", behind_proxy=True)
    given = {
        "SITE_NAME": "127.0.0.1",
        "BIND": "127.0.0.1",
        "HTTPS_PORT": str(port),
        "HOME": str(tmp_path),
    }
    given["GATEWAY"] = f"127.0.0.1:{system.http_port}"
    caddy = [program("caddy"), "run", "--config", ROOT / "deploy/Caddyfile"]
    gateway = [CASEKIN, "serve", "gateway"]
    with server(gateway, system.http_port, env=system.environment), server(caddy, port, env=given):
        eventually(lambda: list(tmp_path.rglob("127.0.0.1.crt")))
        trust = ssl.create_default_context(cafile=next(tmp_path.rglob("root.crt")))
        with httpx.Client(
            base_url=f"https://127.0.0.1:{port}", verify=trust, trust_env=False
        ) as client:
            assert client.get("/health/live", timeout=30).status_code == 200
            signing_in = client.get("/", follow_redirects=True)
    assert (signing_in.status_code, signing_in.url.scheme) == (200, "https")
