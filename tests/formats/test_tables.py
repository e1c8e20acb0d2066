import gzip
import json

import numpy as np
import polars as pl
import pyarrow.parquet
import pytest
import xlsxwriter
from scipy.special import softmax
from support import class_sample

from calibrant import InputError, limits, read

CLEAN = "name,score,label\ncafé,0.3,1\nb,0.125,0\nc,1,1\nd,0.07,0\n"
EXPECTED = [0.3, 0.125, 1, 0.07], [1, 0, 1, 0]
FRAME = pl.read_csv(CLEAN.encode())
SPELLINGS = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'score,label\n"0,3",1\n"0,125",0\n1,1\n"0,07",0\n',
    "spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": 'sep=,\nThe "score and label of each case\n,,\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("b,0.125", '"b, or so" , "0.125" '),
    "letter case": CLEAN.replace("score,label", "Score,LABEL"),
    "percentages": "score,label\n30%,1\n12.5 %,0\n100%,1\n7%,0\n",
    "pandas row names": ",score,label\n0,0.3,1\n1,0.125,0\n2,1,1\n3,0.07,0\n",
    "R row names": '"score" "label"\n"1" 0.3 TRUE\n"2" 0.125 FALSE\n"3" 1 TRUE\n"4" 0.07 FALSE\n',
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    "trailing separators": CLEAN.replace(",1\n", ",1,,\n"),
    "a line break in quotes": CLEAN.replace("b,", '"b\n,""x""",'),
    "a stray quote": CLEAN.replace("b,", '5" nail,'),
    "json lines": FRAME.write_ndjson(),
    "json records": FRAME.write_json(),
}


def rows_of(path, **columns):
    found = read(path, **{"score": "score", "label": "label"} | columns).predictions
    return found.score.tolist(), found.outcome.tolist()


@pytest.fixture
def saved(tmp_path):
    def write(content):
        (path := tmp_path / "my [1].csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return write


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_as_people_save_it(saved, spelling):
    assert rows_of(saved(SPELLINGS[spelling])) == EXPECTED


@pytest.mark.parametrize(
    "write",
    [
        FRAME.write_parquet,
        FRAME.write_ipc,
        FRAME.write_ipc_stream,
        FRAME.write_excel,
        lambda f: np.savez(f, score=EXPECTED[0], label=EXPECTED[1], other=[1]),
    ],
)
def test_binary_formats(tmp_path, write):
    with (path := tmp_path / "preds[1]").open("wb") as file:
        write(file)
    assert rows_of(path) == EXPECTED


def test_a_workbook_with_a_title_gaps_and_several_sheets(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Nothing here")
        for title in ("One", "Two"):
            sheet = book.add_worksheet(title)
            for row, cells in {
                1: ["Results"],
                3: ["score", "label"],
                4: [1.23456789012e-11, True],
                6: ["NA", False],
                7: [0.3, False],
            }.items():
                sheet.write_row(row, 1, cells)
    with pytest.raises(InputError, match="--sheet"):
        rows_of(path)
    with pytest.raises(InputError, match="row 7"):
        rows_of(path, sheet="Two")
    assert rows_of(path, sheet="Two", drop_missing=True) == ([1.23456789012e-11, 0.3], [1, 0])


def test_standard_input(shell):
    ran = shell(
        "audit",
        "-",
        "--score",
        "score",
        "--label",
        "label",
        "--json",
        input="score,label\n0.3,1\n0.35,0\n",
    )
    assert ran.json["metrics"]["ece"] == pytest.approx(0.525)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("score,label\n", "has no rows"),
        (
            "scores,label\n0.1,1",
            'no column "score". Did you mean "scores"\\? Its columns are: scores, label',
        ),
        ("score,score,label\n0.1,0.2,1", "more than one column"),
        (
            "title\n\nscore,label\n0.1,1\n\n1.02,0\n7,1",
            '(?s)line 6: "score" is 1.02.*2 such rows.*--scale raw',
        ),
        ('a,score,label\n"x\ny",0.1,1\nz,NaN,0', "(?s)line 4.*missing.*--drop-missing"),
        ("score,label\n0.1,1\n0.2,", 'line 3: "label" is missing'),
        ("score,label\n0.1,1\nhigh,0", 'line 3: "score" is "high"'),
        ("score,label\n0.1,cat", "--positive"),
        ("score,label\n0.1,-1", "--positive"),
        (
            "score,label,x\n0.1,1,a\n0.2,0\n0.2,0",
            r"line 3: 2 field\(s\), but the header has 3 \(2 such lines\)",
        ),
        ("score,label\n0,11,1\n0,2,0\n0,9,1", "line 2: 3 field"),
        ('score,label\n0.1,1\n"0.2,0\n0.3,1', "line 3: a quote"),
        ("score;label\n0,1;1\n0.2;0", "decimals or thousands"),
        ('score,label\n"1,234",1', "decimals or thousands"),
        ('{"score": 0.1, "label": 1}\n{"score": oops}', "line 2"),
        ('{"score": NaN, "label": 1}', "missing"),
        (b"PAR1 broken", "Cannot read"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Cannot read"),
        (bytes(range(256)), "not text"),
    ],
)
def test_faults_are_named_with_their_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        rows_of(saved(content))


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1\xa0234,5", "１２３４.５"])
def test_thousands_that_can_mean_only_one_thing(saved, number):
    assert rows_of(saved(f"score;label\n{number};1\n7;0"), scale="raw")[0] == [1234.5, 7]


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(InputError, match="objects"):
        rows_of(tmp_path / "objects.npy")


def test_a_compressed_file_is_refused_once_past_the_limit(saved, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 10_000)
    with pytest.raises(InputError, match="past the limit"):
        rows_of(saved(gzip.compress(CLEAN.encode() * 1_000)))


def test_classes_have_one_spelling(saved):
    path = saved(
        "score,label,guess\n.5,3,3.0\n.5, 4.0,4\n.5,4,3\n.5,9007199254740993,9007199254740992"
    )
    assert rows_of(path, predicted="guess")[1] == [1, 1, 0, 0]
    assert rows_of(path, positive="4")[1] == [0, 1, 1, 0]


@pytest.mark.parametrize("guess", ["0", "Cat"])
def test_classes_named_in_two_ways_are_refused(saved, guess):
    with pytest.raises(InputError, match="name the classes differently"):
        rows_of(saved(f"score,label,guess\n.5,cat,{guess}\n.5,dog,{guess}"), predicted="guess")


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        (["p_cat", "p_cow", "p_crow"], ["cat", "cow", "crow"]),
        (["p_cat", "p_cow", "p_crow"], ["0", "1", "2"]),
        (["p10", "p11", "p1"], ["10", "11.0", "1"]),
        (["p_3", "p_1", "p_2"], ["3", "1", "2"]),
        (["p(a)", "p(b)", "p(c)"], ["a", "b", "c"]),
        (["pig_prob", "pug_prob", "pup_prob"], ["pig", "Pug", "pup"]),
    ],
)
def test_labels_find_their_score_columns(saved, columns, labels):
    y, z = class_sample(50, 3)
    frame = pl.DataFrame(softmax(z, 1), columns).with_columns(label=np.array(labels)[y])
    assert rows_of(saved(frame.write_csv()), score="p*")[1] == (z.argmax(1) == y).tolist()


def test_a_label_with_no_score_column_is_refused(saved):
    with pytest.raises(InputError, match='line 3: "label" is "0"'):
        rows_of(saved("p_1,p_2,label\n.5,.5,1\n.5,.5,0"), score="p_*")


def test_a_column_of_lists_is_one_score_a_class(saved):
    lines = [json.dumps({"score": [0.2, 0.8], "label": label}) for label in (0, 1)]
    assert rows_of(saved("\n".join(lines))) == ([0.8, 0.8], [0, 1])


def test_coordinates_and_absent_targets(saved):
    path = saved("score,x,y,tx,ty,there\n.9,0,0,3,4,1\n.8,0,0,1,1,1\n.7,0,0,,,0\n,1,1,1,1,1")
    rows = read(
        path,
        score="score",
        predicted_xy="x,y",
        true_xy="tx,ty",
        within=5,
        present="there",
        drop_missing=True,
    )
    assert (rows.predictions.outcome.tolist(), rows.dropped) == ([0, 1, 0], 1)


@pytest.mark.parametrize(
    "options",
    [
        {"label": None},
        {"correct": "label"},
        {"within": 2},
        {"label": None, "error": "label"},
        {"overlap": 0.7},
        {"score": None},
        {"label": "score"},
    ],
)
def test_options_that_do_not_go_together(saved, options):
    with pytest.raises(InputError, match="--"):
        rows_of(saved(CLEAN), **options)


def test_a_thousands_point_is_as_ambiguous_as_a_thousands_comma(saved):
    for text in ("score;label;w\n0,31;1;2.883\n0,5;0;7", "score;label;w\n0.31;1;2,883\n0.5;0;7"):
        with pytest.raises(InputError, match=r'line 2: "w".*decimals or thousands'):
            rows_of(saved(text), weight="w")
    for text in ("score;label;w\n0,31;1;2,500\n0,5;0;5", "score,label,w\n0.31,1,2.500\n0.5,0,5"):
        weight = read(saved(text), score="score", label="label", weight="w").column("weight")
        assert weight[1] / weight[0] == 2


def test_utf8_is_not_taken_for_cp1252(saved):
    path = saved("score,label,mark\n" + "0.5,1,✓\n" * 2_000)
    assert read(path, score="score", label="label", by="mark").names_of("slice") == ["✓"]


@pytest.mark.parametrize("stream", [False, True])
def test_too_many_arrow_rows_are_refused_before_any_is_unpacked(tmp_path, stream):
    zeros = pyarrow.array(np.zeros(30_000_000, dtype=np.int8))
    batch = pyarrow.record_batch({"score": zeros, "label": zeros})
    packed = pyarrow.ipc.IpcWriteOptions(compression="zstd")
    opener = pyarrow.ipc.new_stream if stream else pyarrow.ipc.new_file
    with opener(path := tmp_path / "bomb.arrow", batch.schema, options=packed) as writer:
        for _ in range(20):
            writer.write(batch)
    pool = pyarrow.default_memory_pool()
    before = pool.total_bytes_allocated()
    with pytest.raises(InputError, match=r"600,000,000 rows .* past the limit"):
        rows_of(path, exact=True)
    assert pool.total_bytes_allocated() - before < 10_000_000


def test_nor_is_too_long_a_batch_unpacked_to_measure_its_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 1_000)
    rows = pl.DataFrame({"label": np.zeros(2_000_000)}).with_columns(score=pl.lit([0.5, 0.5]))
    table, packed = rows.rechunk().to_arrow(), pyarrow.ipc.IpcWriteOptions(compression="zstd")
    with pyarrow.ipc.new_file(path := tmp_path / "x.arrow", table.schema, options=packed) as writer:
        writer.write(table)
    pool = pyarrow.default_memory_pool()
    before = pool.total_bytes_allocated()
    with pytest.raises(InputError, match=r"2,000,000 rows .* past the limit"):
        rows_of(path)
    assert pool.total_bytes_allocated() - before < 10_000_000


@pytest.mark.parametrize("as_lists", [False, True])
def test_too_many_parquet_scores_are_refused_from_the_metadata(tmp_path, monkeypatch, as_lists):
    scores = np.full((101, 10), 0.1)
    frame = (
        pl.DataFrame({"score": scores}) if as_lists else pl.DataFrame(scores, list("abcdefghij"))
    )
    frame = frame.rename(lambda name: f"score{name}").with_columns(label=0)
    monkeypatch.setattr(limits, "SCORES", 1_000)
    frame.head(100).write_parquet(path := tmp_path / "wide.parquet")
    assert len(rows_of(path, score="score*")[0]) == 100
    frame.write_parquet(path)
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "read")
    with pytest.raises(InputError, match=r"1,010 scores .* past the limit"):
        rows_of(path, score="score*")
