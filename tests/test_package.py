"""The project as it is installed, from an empty folder."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from uuid import uuid4

import pytest
from support import ROOT, TINY, mlflow_runs

pytestmark = pytest.mark.xdist_group("package")


def call(*command, **options):
    subprocess.run([*map(str, command)], check=True, capture_output=True, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, without its symbolic links."""
    folder = tmp_path_factory.mktemp("source")
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        call(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    # The sdist, then a wheel from it.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, source)
    return next(out.glob("*.whl"))


def install(requirement, folder):
    """Into an environment that borrows this one's libraries, but not its editable Calibrant."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    call(
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        requirement,
    )
    where = subprocess.check_output(
        [python, "-c", "import calibrant.flows as f; print(f.__file__)"], cwd=folder, text=True
    )
    assert where.startswith(str(folder))
    return folder / "bin"


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("venv"))


def test_the_wheel_holds_the_whole_tree_under_one_package(wheel, source):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    homes = {"src/calibrant": "calibrant"} | {
        name: f"calibrant/{name}" for name in ("conf", "flows", "tasks")
    }
    assert packed == {
        f"{to}/{path.relative_to(source / home)}"
        for home, to in homes.items()
        for path in (source / home).rglob("*")
        if path.is_file()
    }


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["dependencies"]
    declared = {re.split("[<>=]", entry)[0].lower() for entry in listed}
    imported = set()
    for path in (
        p for top in ("src", "conf", "flows", "tasks") for p in ROOT.glob(f"{top}/**/*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    homes = packages_distributions()
    # pandas is named only in annotations.
    for module in imported - sys.stdlib_module_names - {"calibrant", "pandas"}:
        assert declared & {name.lower().replace("_", "-") for name in homes[module]}, module


def test_the_example_runs_from_the_wheel(installed, shell, prefect):
    ran = shell(
        "run",
        "digits",
        "seeds=[0]",
        "train.steps=300",
        "eval.images=2000",
        "--json",
        command=[installed / "calibrant"],
    )
    assert [found["behaves_like"] for found in ran.json["variants"].values()] == [
        "present",
        "visible",
        "right",
    ]


def test_evaluate_runs_from_the_wheel(installed, shell, prefect):
    command = [installed / "calibrant"]
    advice = shell("example", "evaluate", command=command).out.splitlines()[-1]
    assert shell(*shlex.split(advice)[1:], "--json", command=command).json["evaluated"] == 18


def test_quick_runs_from_a_git_install(source, shell, tmp_path_factory, prefect):
    programs = install(f"git+{source.as_uri()}", tmp_path_factory.mktemp("venv"))
    assert (
        shell("run", "quick", *TINY, "--json", command=[programs / "calibrant"]).json["trained"]
        == 1
    )


def test_a_deployment_runs_on_a_process_worker(
    installed, shell, cli, prefect, store, tmp_path_factory
):
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.workers.process import ProcessWorker

    pool = f"pool-{uuid4()}"
    prefect.create_work_pool(
        WorkPoolCreate(
            name=pool,
            type="process",
            base_job_template=ProcessWorker.get_default_base_job_template(),
        )
    )
    assert cli("schedule", "quick", *TINY, "--cron", "0 3 29 2 *", "--pool", pool).code == 0
    flow_run = prefect.create_flow_run_from_deployment(
        prefect.read_deployment_by_name("calibrant-study/quick").id
    )
    env = {"CALIBRANT_STORE": "", "PATH": f"{installed}{os.pathsep}{os.environ['PATH']}"}
    worker = [
        installed / "python",
        "-m",
        "prefect",
        "worker",
        "start",
        "--pool",
        pool,
        "--run-once",
    ]
    ran = shell(command=worker, env=env, cwd=tmp_path_factory.mktemp("empty"))
    assert prefect.read_flow_run(flow_run.id).state.is_completed(), ran
    assert {run.data.tags["prefect.flow_run_id"] for run in mlflow_runs(store)} == {
        str(flow_run.id)
    }
    # The worker ran the wheel's code.
    assert not any("version.calibrant_commit" in run.data.tags for run in mlflow_runs(store))
