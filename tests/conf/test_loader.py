import re

import pytest

from calibrant import InputError
from calibrant.conf.loader import expand, flatten, load, preset_names

ALIASES = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))


def test_overrides_are_typed():
    study = load(
        ["quick", "seeds=[3,4]", "variants=hit", "train.rate=1e-3", "data.mask_unlabelled=true"]
    )
    assert (study.seeds, study.variants, study.train.rate, study.train.network) == (
        [3, 4],
        ["hit"],
        0.001,
        "filter",
    )
    assert study.data.mask_unlabelled is True


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quik", 'Did you mean "quick"'),
        ("train.stpes=3", 'no setting "train.stpes". Did you mean "train.steps"'),
        ("steps=3", 'Did you mean "train.steps"'),
        ("train=3", "is a section"),
        ("train.steps=many", "train.steps is many"),
        ("train.steps=true", "train.steps is true"),
        ("train.steps=1.5", "train.steps is 1.5"),
        ("data.removed_rate=1.2", "data.removed_rate is 1.2.*less than or equal to 1"),
        ("data.noise=nan", "data.noise"),
        ("variants=[qualty]", 'Did you mean "quality"'),
        ("train.network=filtr", 'Did you mean "filter"'),
        ("seeds=[1,1]", "repeated"),
        ("seeds=[]", "seeds"),
        ("seeds=0,1", r"seeds=\[0,1\]"),
        ("train.steps=1 train.steps=2", "repeated"),
        ("quick train.width=8", "no effect"),
        ("quick oops", "no override"),
        ("fail_if=qualty.ece>1", 'Did you mean "quality.ece"'),
    ],
)
def test_mistakes_are_refused_by_key(cli, store, arguments, message):
    with pytest.raises(InputError, match=message):
        load(arguments.split())
    assert cli("run", *arguments.split()).code == 2 and not store.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  steps: 1\n  steps: 2", 'line 3: the key "steps" is repeated'),
        ("train: {steps: 1}\ntrain.steps: 2", "repeated"),
        ("train: [1", "not valid YAML"),
        ("- 1", "key: value"),
        ("extends: own.yaml", "extends itself"),
        ("a: &a [*a]", "Circular reference"),
        ("a: " + "[" * 5_000, "nested too deeply"),
        (ALIASES, "too many values"),
        ("kind: audit\ncolumns: {score: p}", '"file" is needed'),
        ("file: a.csv\ncolumns: {scroe: p}", 'Did you mean "columns.score"'),
        ("sweep: {data.noise: [0.1, -1]}", "At the point data.noise=-1"),
        ("sweep: {data.noise: [0.1, 0.10]}", "repeated"),
        (
            f"sweep: {{train.steps: {list(range(1, 41))}, eval.bins: {list(range(1, 41))}}}",
            "1,600 sweep points",
        ),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load(["own.yaml"])


def test_an_audit_file_keeps_words_as_words_and_finds_its_data_beside_it(tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/a.yaml").write_text(
        "file: p.csv\ncolumns: {score: on, label: y, positive: no}"
    )
    job = load(["jobs/a.yaml"])
    assert (job.file, job.columns.score, job.columns.positive) == ("jobs/p.csv", "on", "no")


def test_commas_make_axes_and_brackets_lists():
    points = expand(
        load(["quick", "seeds=[0,1],[2]", "eval.bins=5,10", "variants=[hit,focal]"], axes=True)
    )
    assert [(p.config.seeds, p.config.eval.bins) for p in points] == [
        ([0, 1], 5),
        ([0, 1], 10),
        ([2], 5),
        ([2], 10),
    ]
    # A single value replaces an axis.
    assert len(expand(load(["tolerance", "target.scale=2"]))) == 4


@pytest.mark.parametrize("name", preset_names())
def test_what_config_prints_loads_as_the_same(cli, tmp_path, name):
    (tmp_path / "again.yaml").write_text(cli("config", name).out)
    if (preset := load([name])).kind == "study":
        assert expand(load(["again.yaml"])) == expand(preset)
    assert cli("presets", "--json").json[name] == load(["again.yaml"]).description != ""


@pytest.mark.parametrize("word", ["007", "1.10", "1_2", "0x1F", "True", "2027-01-02", "3", "="])
def test_a_name_stays_as_it_was_written_and_a_number_is_a_number(tmp_path, word):
    text = f"file: p.csv\ntolerance: 1e-2\nbins: 015\ncolumns: {{positive: {word}, overlap: .50}}"
    (tmp_path / "a.yaml").write_text(text)
    job = load(["a.yaml", f"by={word}"])
    assert (job.columns.positive, job.by) == (word, word)
    assert (job.tolerance, job.bins, job.columns.overlap) == (0.01, 15, 0.5)


@pytest.mark.parametrize(
    "arguments",
    [
        ["tolerance", "params.size=3"],
        ["sharpening"],
        ["kind=audit", "file=a.csv"],
        ["kind=evaluate", "pattern='{model}.csv'"],
    ],
)
def test_config_explains_each_setting_and_can_be_run_again(arguments, cli, tmp_path):
    (tmp_path / "again.yaml").write_text(text := cli("config", *arguments).out)
    assert cli("config", "again.yaml", "--json").json == cli("config", *arguments, "--json").json
    explained = re.findall(r"^ *# .*\n *(\w+):", text, re.MULTILINE)
    settings = flatten(cli("config", *arguments, "--json").json)
    assert {name.rpartition(".")[2] for name in settings} - {"size"} <= set(explained)


def test_the_cnn_has_defaults_of_its_own():
    cnn, own = load([]).train, load(["train.network=mine:net"]).train
    assert (cnn.batch, cnn.rate, cnn.width, own.batch, own.rate) == (64, 0.004, 8, 128, 0.002)
    for start in ("default", "quick"):
        first, _ = expand(load([start, "train.network=cnn,filter"], axes=True))
        assert first.config.train.width == 8
