"""Reading from a real S3 server, SeaweedFS, on loopback."""

import gzip
import json
import os
import shutil
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import polars as pl
import pytest
from pyarrow import fs
from support import background, mlflow_runs, sample, until

import calibrant

pytestmark = pytest.mark.xdist_group("s3")
KEY, SECRET = "reader", "a-secret-for-tests"
COLUMNS = ["--score", "p", "--label", "y"]
PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def free_ports():
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        return {name: free.getsockname()[1] for name, free in zip(PORTS, held, strict=True)}


def day(number):
    y, p = sample(4_000, 1.5, number)
    return pl.DataFrame({"id": range(4_000 * number, 4_000 * (number + 1)), "p": p, "y": y})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The variables that reach it. Its bucket has the same files as the folder that is given."""
    if not (program := shutil.which("weed")):
        assert not os.environ.get("CI"), "CI must have SeaweedFS"
        pytest.skip("SeaweedFS is not installed")
    home, files, ports = *(tmp_path_factory.mktemp(n) for n in ("s3", "bucket")), free_ports()
    for number in range(3):
        day(number).write_parquet(files / f"log/day={number}/part.parquet", mkdir=True)
    (files / "log/_SUCCESS").touch()
    labels = pl.concat(map(day, range(3))).drop("p").write_csv()
    (files / "labels.csv.gz").write_bytes(gzip.compress(labels.encode()))
    day(0).write_ipc(files / "one day.arrow")
    (files / "broken.parquet").write_bytes((files / "log/day=0/part.parquet").read_bytes()[:999])

    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (home / "users.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    options = ports | {"dir": home, "ip": "127.0.0.1", "s3.config": "users.json"}
    options |= {"s3": "true", "s3.port.iceberg": 0, "master.telemetry": "false"}
    options |= {f"{part}.localSocket": f"{part}.sock" for part in ("filer", "s3")}
    options |= {"master.volumeSizeLimitMB": 64, "master.raftHashicorp": "true"}  # starts sooner
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
            return True

    flags = [f"-{name}={value}" for name, value in options.items()]
    with (
        background("server", *flags, command=[program], cwd=home, log=home / "log"),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        until(is_listening, 60)
        store = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
        store.create_dir("bucket")
        fs.copy_files(str(files), "bucket", destination_filesystem=store)
        yield files


@pytest.mark.parametrize("path", ["log", "log/", "log/day=[01]/*.parquet", "one day.arrow"])
@pytest.mark.parametrize("exact", [True, False])
def test_files_folders_and_patterns_read_as_local_ones_do(server, path, exact, small_limits):
    columns = {"score": "p", "label": "y", "by": "day" if "log" in path else None, "exact": exact}
    far, near = (
        calibrant.audit(calibrant.read(f"{root}/{path}", **columns)).to_dict()
        for root in ("s3://bucket", server)
    )
    assert far == near and bool(far.get("tally")) != exact


def test_labels_are_joined_from_it_and_a_calibrator_is_applied_to_it(server, cli, small_limits):
    truth = ["--truth", "s3://bucket/labels.csv.gz", "--id", "id"]
    fitted = cli("calibrate", "s3://bucket/log", *COLUMNS, *truth, "--out", "cal.json", "--json")
    assert fitted.json["rows"] == 12_000
    assert cli("apply", "cal.json", "s3://bucket/log", "--out", "out.parquet").code == 0
    assert pl.read_parquet("out.parquet")["id"].to_list() == list(range(12_000))
    refused = cli("apply", "cal.json", "s3://bucket/log", "--out", "s3://bucket/out.parquet")
    assert refused.code == 2 and "not written" in refused.err


def test_a_batch_lists_it_and_reuses_it(server, cli, prefect):
    command = ["evaluate", "s3://bucket/log/day={model}/part.parquet", *COLUMNS, "--json"]
    first, again = cli(*command).json, cli(*command).json
    assert [file["model"] for file in first["files"]] == ["0", "1", "2"]
    assert (first["evaluated"], again["reused"]) == (3, 3)


def test_a_flow_reads_it_and_keeps_no_secret(server, cli, prefect, store, small_limits):
    Path("jobs").mkdir()
    Path("jobs/nightly.yaml").write_text(
        "{file: 's3://bucket/log', columns: {score: p, label: y}, by: [day]}"
    )
    found = cli("run", "jobs/nightly.yaml", "--json").json
    [run] = mlflow_runs(store)
    assert run.data.metrics["ece"] == found["metrics"]["ece"] and found["rows"] == 12_000
    assert run.data.params["file"] == "s3://bucket/log"
    stored = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    assert stored and not any(SECRET.encode() in data for data in stored)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://bucket/absent", "Cannot read s3://bucket/absent: there is no such file"),
        ("s3://absent/log", "Cannot read s3://absent/log"),
        ("s3://bucket/broken.parquet", "Cannot read s3://bucket/broken.parquet"),
        (f"s3://{KEY}:{SECRET}@bucket/log", "Give the keys and the endpoint as environment"),
    ],
)
def test_what_cannot_be_read_is_named(server, cli, url, message):
    ran = cli("audit", url, *COLUMNS)
    assert ran.code == 2 and message in ran.err and SECRET not in ran.err


def test_a_wrong_key_is_not_taken_for_a_missing_file(server, shell):
    ran = shell("audit", "s3://bucket/log", *COLUMNS, env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert ran.code == 2 and "ACCESS_DENIED" in ran.err and "Traceback" not in ran.err
