"""What the chart makes of its values, and what outlives an upgrade and an uninstall."""

import json
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from onggi_controller.runtimes.kubernetes.settings import KubernetesSettings
from onggi_controller.settings import Settings
from tests.support.cluster.asking import ask, token_for
from tests.support.cluster.releases import CHART, NAME, merged
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

LEAST = {"images": {"registry": "images.test/team"}}
TOLERATION = {"key": "sandboxes", "operator": "Exists"}
MOST = {
    "images": {"tag": "7", "pullPolicy": "Always", "pullSecrets": ["pull"]},
    "ingress": {"enabled": True, "className": "nginx", "host": "o.test", "tlsSecretName": "tls"},
    "domain": "w.o.test",
    "oidc": {
        "issuer": "https://id.test/",
        "clientId": "7",
        "secretName": "client",
        "allowedDomains": ["a.test", "b.test"],
        "allowedGroups": ["Dev Team", "ops"],
    },
    "existingSecret": "mine",
    "postgres": {"secretName": "database"},
    "controller": {
        "replicas": 3,
        "nodeSelector": {"pool": "system"},
        "tolerations": [TOLERATION],
        "env": [{"name": "PGSSLROOTCERT", "value": "/ca/ca.crt"}],
        "volumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    },
    "workspaces": {
        "namespace": "theirs",
        "createNamespace": False,
        "image": "images.test/custom:1",
        "storageClass": "fast",
        "runtimeClass": "kata",
        "nodeSelector": {"pool": "true"},
        "tolerations": [TOLERATION],
        "annotations": {"note": '$(HOME) {{ . }} "größe": \\\n# two'},
        "defaults": {"resources": {"cpu": "2"}, "egressPolicy": {"allowed": ["*.example.org"]}},
        "warmPool": [{"memory": "8Gi", "count": 2}],
        "mirrors": {"MISE_NODE_MIRROR_URL": "https://mirror.test/node?a=1&b=2"},
        "startTimeout": 1_000_000,
        "installTimeout": 60,
    },
    "hibernation": {"idleTimeout": 0, "archiveAfterDays": 0.5},
    "trash": {"days": 0},
    "snapshots": {"storage": "s3://bucket/team", "region": "eu", "credentialsSecret": "s3"},
    "egress": {"internal": ["10.1.0.0/16", "10.2.0.1", "fd00::1"], "closed": ["10.1.2.0/24"]},
}


def render(cluster, values, namespace="team"):
    template = ("template", NAME, CHART, f"--namespace={namespace}", "--values=-")
    text = cluster.helm(*template, input=json.dumps(merged(LEAST, values)))
    return [each for each in YAML(typ="safe").load_all(text) if each]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def test_the_chart_lints_and_its_schema_describes_every_value(cluster):
    def undescribed(schema, values):
        described = schema.get("properties", {})
        yield from (name for name in values if "description" not in described.get(name, {}))
        for name, each in described.items():
            if "properties" in each:
                yield from undescribed(each, values.get(name, {}))

    cluster.helm("lint", "--strict", CHART, "--set=images.registry=images.test")
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert list(undescribed(schema, YAML(typ="safe").load(CHART / "values.yaml"))) == []


def test_each_value_reaches_the_controller_unchanged(cluster, monkeypatch, tmp_path):
    objects = render(cluster, MOST)
    data = {
        name: text for each in of_kind(objects, "ConfigMap") for name, text in each["data"].items()
    }
    (template := tmp_path / "template.yaml").write_text(data.pop("template.yaml"))
    for name, text in data.items():
        monkeypatch.setenv(name, str(template) if text.startswith("/etc/onggi/") else text)
    settings, pods, wanted = Settings(), KubernetesSettings(), MOST["workspaces"]

    known = {f"ONGGI_{name.upper()}" for name in Settings.model_fields}
    known |= {f"ONGGI_KUBERNETES_{name.upper()}" for name in KubernetesSettings.model_fields}
    assert set(data) <= known
    assert pods.model_dump(mode="json") == {
        "namespace": "theirs",
        "image": "images.test/custom:1",
        "sidekick_image": "images.test/team/onggi-workspace:7",
        "image_pull_policy": "Always",
        "pull_secrets": ["pull"],
        "storage_class": "fast",
        "runtime_class": "kata",
        "node_selector": wanted["nodeSelector"],
        "tolerations": [TOLERATION],
        "annotations": wanted["annotations"],
        "service": "onggi.team.svc",
        "closed": ["10.1.2.0/24"],
    }
    assert settings.egress_internal == ["10.1.0.0/16", "10.2.0.1/32", "fd00::1/128"]
    assert (settings.start_timeout, settings.install_timeout) == (1_000_000, 60)
    assert (settings.domain, settings.behind_tls_proxy) == ("w.o.test", True)
    assert (settings.idle_timeout, settings.archive_after_days) == (0, 0.5)
    assert (settings.delete_after_days, settings.snapshot_storage) == (None, "s3://bucket/team")
    assert settings.trash_days == 0
    assert (settings.public_url, settings.oidc_issuer) == ("https://o.test", "https://id.test/")
    assert settings.oidc_allowed_domains == ["a.test", "b.test"]
    assert settings.oidc_allowed_groups == ["Dev Team", "ops"]
    assert settings.mirrors == wanted["mirrors"]
    assert [(each.memory, each.count) for each in settings.warm_pool] == [("8Gi", 2)]
    assert settings.defaults.resources.cpu == "2"
    assert settings.defaults.to_spec()["egressPolicy"]["allowed"] == ["*.example.org"]


def test_the_proxys_url_comes_from_a_secret_and_the_company_ca_is_mounted(cluster):
    proxy = {"secretName": "proxy", "noProxy": [".corp.test", "10.0.0.0/8"]}
    with pytest.raises(AssertionError, match=r"proxy\.cidrs"):
        render(cluster, {"proxy": proxy})
    objects = render(cluster, {"proxy": proxy | {"cidrs": ["10.9.0.1/32"]}, "companyCA": "A\nB\n"})
    maps = {each["metadata"]["name"]: each["data"] for each in of_kind(objects, "ConfigMap")}
    pod = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    source = {"secretKeyRef": {"name": "proxy", "key": "url"}}
    assert {"name": "ONGGI_PROXY", "valueFrom": source} in container["env"]
    assert maps[f"{NAME}-settings"]["ONGGI_NO_PROXY"] == ".corp.test,10.0.0.0/8"
    (mount,) = [each for each in container["volumeMounts"] if each["name"] == "company"]
    assert maps[f"{NAME}-settings"]["ONGGI_COMPANY_CA"] == mount["mountPath"] + "/ca.crt"
    assert {"name": "company", "configMap": {"name": f"{NAME}-company"}} in pod["volumes"]
    assert maps[f"{NAME}-company"] == {"ca.crt": "A\nB\n"}
    egress = of_kind(objects, "NetworkPolicy")[0]["spec"]["egress"]
    assert {"ipBlock": {"cidr": "10.9.0.1/32"}} in egress[1]["to"]


def test_the_cluster_takes_a_full_set_of_values_at_the_restricted_level(cluster, namespace):
    objects = render(cluster, merged(MOST, {"workspaces": {"namespace": "default"}}), namespace)
    assert {each["kind"] for each in objects} == {
        *("ConfigMap", "Deployment", "Ingress", "NetworkPolicy", "PodDisruptionBudget"),
        *("Role", "RoleBinding", "Service", "ServiceAccount"),
    }
    restricted = "pod-security.kubernetes.io/warn=restricted"
    cluster.kubectl("label", "namespace", namespace, restricted)
    checks = ("--dry-run=server", "--warnings-as-errors")
    cluster.create({"apiVersion": "v1", "kind": "List", "items": objects}, *checks)

    (ingress,) = of_kind(objects, "Ingress")
    hosts = ["o.test", "*.w.o.test"]
    assert ingress["spec"]["tls"] == [{"hosts": hosts, "secretName": "tls"}]
    assert [rule["host"] for rule in ingress["spec"]["rules"]] == hosts
    (role,) = of_kind(objects, "Role")
    assert role["metadata"]["namespace"] == "default"


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"images": {"registry": ""}}, "Set images.registry"),
        ({"replicas": 2}, "'replicas' not allowed"),
        ({"controller": {"replicas": 2}}, "Set postgres.secretName"),
        ({"workspaces": {"namespace": "team"}}, "Set workspaces.namespace"),
        ({"workspaces": {"warmPool": [{"memory": "4GB", "count": 1}]}}, "warmPool/0/memory"),
        ({"ingress": {"enabled": True}}, "Set ingress.host"),
        ({"service": {"type": "LoadBalancer"}}, "Set tls.secretName"),
        ({"egress": {"internal": ["git.corp.test"]}}, "networkPolicy.extraEgress"),
    ],
)
def test_values_that_cannot_work_are_refused(cluster, values, advice):
    with pytest.raises(AssertionError, match=advice):
        render(cluster, values)


def test_upgrade_uninstall_and_reinstall_keep_the_store_volumes_and_keys(
    new_release, tmp_path, request
):
    release = new_release().install()
    laptop = release.laptop(tmp_path / "home")
    project = make_repository(tmp_path / "jar")
    made = laptop.teleport(project, "--", "sh", "-c", "exec sleep infinity")
    workspace = made["workspace"]
    laptop.sh(workspace, "echo fermenting >~/note")
    token = token_for(laptop, workspace)

    def kept():
        objects = [*release.get("pvc")["items"], release.get("secret", f"{NAME}-keys")]
        objects += release.sandboxes("pods,pvc")
        return [(each["metadata"]["uid"], each.get("data")) for each in objects]

    def assert_nothing_is_lost():
        assert kept() == before
        assert laptop.sh(workspace, "cat ~/note") == "fermenting\n"
        session = ask(
            laptop, "GET", f"/w/{workspace}/api/session/{made['session']}", credential=token
        )
        assert session["alive"]

    before = kept()
    release.install({"workspaces": {"startTimeout": 200}})
    laptop.env["ONGGI_ENDPOINT"] = release.url
    assert_nothing_is_lost()

    release.kubectl("create", "secret", "generic", "other", f"--from-literal=secret={'x' * 32}")
    with pytest.raises(AssertionError, match="would change this server's keys"):
        release.install({"existingSecret": "other"})

    # Helm's own --wait sometimes gives up at once on a Deployment that is still terminating.
    release.helm("uninstall", NAME, "--cascade=foreground")
    eventually(lambda: not release.get("deployments,pods,services")["items"])
    assert kept() == before

    # This time with no TLS, which is the default, and by the way in that the notes give.
    release.install({"existingSecret": "", "tls": {"secretName": ""}})
    assert release.get("services")["items"] == []
    forward = re.search(r"kubectl .* port-forward \S+", release.helm("get", "notes", NAME))[0]
    forwarder = subprocess.Popen(
        release.cluster.network.command([*forward.split(), ":7420"]),
        env=release.cluster.env,
        stdout=subprocess.PIPE,
        text=True,
    )
    request.addfinalizer(lambda: (forwarder.terminate(), forwarder.communicate()))
    laptop.env["ONGGI_ENDPOINT"] = "http://" + re.search(r"127\S+", forwarder.stdout.readline())[0]
    assert_nothing_is_lost()

    release.kubectl("delete", "secret", f"{NAME}-keys")
    with pytest.raises(AssertionError, match="Restore it"):
        release.install()


def test_the_workspace_image_has_a_developers_tools_and_nothing_setuid(laptop, tmp_path):
    project = make_repository(tmp_path / "tools", {"a.c": "int main() { return 42; }\n"})
    workspace = laptop.teleport(project)["workspace"]
    script = """
        set -e
        make -s a && ./a || echo compiled $?
        python3 -m venv /tmp/venv
        /tmp/venv/bin/pip --version >/dev/null
        git lfs version >/dev/null
        hash curl less mise rsync ssh tmux unzip vi xz
        [ "$(bash -lc 'echo $PATH')" = "$PATH" ] && echo a login keeps PATH
        find / -xdev -type f -perm /6000 2>/dev/null || true
    """
    assert laptop.sh(workspace, script) == "compiled 42\na login keeps PATH\n"


@pytest.mark.parametrize(("grants", "setting"), [(True, None), (False, "false")])
def test_grants_can_be_turned_off(cluster, grants, setting):
    maps = of_kind(render(cluster, {"egress": {"grants": grants}}), "ConfigMap")
    [settings] = [each["data"] for each in maps if "ONGGI_RUNTIME" in each["data"]]
    assert settings.get("ONGGI_EGRESS_GRANTS") == setting
