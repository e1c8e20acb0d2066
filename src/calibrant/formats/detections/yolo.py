"""YOLO's folders: a text file for each image, with a line for each box."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from calibrant.errors import InputError, count, shorten
from calibrant.files import write_text
from calibrant.formats.detections.records import Records, Truth
from calibrant.formats.source import Source
from calibrant.numerics.arrays import Array

NAMES = "classes.txt"
BOX = "a class, the box's centre x and y, its width and height"
BEYOND = 1.5  # a box may reach out of its image, but one this far out is in pixels


class _Line(NamedTuple):
    file: Path
    number: int
    words: list[str]

    def __str__(self) -> str:
        return f"{self.file}, line {self.number:,}"


def _text_of(file: Path) -> str:
    with (source := Source(str(file))).reading():
        return source.text() if source.size else ""


def _files_in(folder: Path) -> list[Path]:
    """Ultralytics keeps them in a folder named labels."""
    for place in (folder, folder / "labels"):
        files = (file for file in place.glob("*.txt", case_sensitive=False) if file.name != NAMES)
        if found := sorted(file for file in files if not file.name.startswith(".")):
            return found
    raise InputError(f"{folder} has no .txt files of YOLO's. Name the folder that holds them.")


def _lines_of(files: list[Path]) -> Iterator[_Line]:
    for file in files:
        for number, line in enumerate(_text_of(file).splitlines(), 1):
            if words := line.split():
                yield _Line(file, number, words)


def _numbers(lines: list[_Line], *, with_scores: bool) -> Array:
    width, found = 5 + with_scores, []
    for line in lines:
        if len(line.words) != width:
            advice = " Outlines, poses and tracks are read only as COCO results."
            if len(line.words) in (5, 6):
                advice = (
                    " Save predictions with save_conf=True, and give the labels as --truth."
                    if with_scores
                    else " --truth takes the labels, not predictions."
                )
            raise InputError(
                f"{line}: there are {count(len(line.words), 'value')}, but it must have {width}: "
                f"{BOX}{', and its score' if with_scores else ''}.{advice}"
            )
        try:
            found.append(list(map(float, line.words)))
        except ValueError:
            raise InputError(
                f'{line}: "{shorten(" ".join(line.words))}" must be numbers.'
            ) from None
    numbers = np.reshape(found, (-1, width))
    classes, boxes = numbers[:, 0], numbers[:, 1:5]
    for is_sound, rule in (
        (
            (classes >= 0) & (classes < 1e6) & (classes == classes.round()),
            "a class is a whole number from 0",
        ),
        ((np.abs(boxes) <= BEYOND).all(1), "a box is in shares of its image, from 0 to 1"),
    ):
        if not is_sound.all():
            line = lines[int(is_sound.argmin())]
            raise InputError(f'{line}: this is "{shorten(" ".join(line.words))}", but {rule}.')
    return numbers


def _records(folder: str, unit: str, files: list[Path]) -> Records:
    lines = list(_lines_of(files))
    numbers, stems = _numbers(lines, with_scores=unit == "result"), {f: f.stem for f in files}
    numbers[:, 1:3] -= numbers[:, 3:5] / 2
    items = [
        {
            "image_id": stems[line.file],
            "category_id": int(row[0]),
            "bbox": row[1:5],
            "score": row[-1],
        }
        for line, row in zip(lines, numbers.tolist(), strict=True)
    ]
    return Records(folder, unit, items, _namer([(line.file, line.number) for line in lines]))


def _namer(places: list[tuple[Path, int]]) -> Callable[[int], str]:
    return lambda row: str(_Line(*places[row], []))


def read_results(folder: str) -> Records:
    return _records(folder, "result", _files_in(Path(folder)))


def read_truth(folder: str) -> Truth:
    files = _files_in(Path(folder))
    annotations, listed = _records(folder, "annotation", files), files[0].with_name(NAMES)
    names = _text_of(listed).strip().splitlines() if listed.is_file() else []
    classes = max(len(names), 1 + max(annotations.field("category_id"), default=0))
    categories = [
        {"id": n, "name": names[n].strip() if n < len(names) else n} for n in range(classes)
    ]
    images = [{"id": file.stem, "labels": file} for file in files]
    return Truth(
        Records(folder, "image", images), Records(folder, "category", categories), annotations
    )


def image_sizes(images: Records) -> Array:
    """Each one's width and height. YOLO keeps the images in a folder beside their labels'."""
    from PIL import ExifTags, Image

    folder, suffixes = images.items[0]["labels"].parent, Image.registered_extensions()
    beside = Path(re.sub(r"(.*)/labels(?=/|$)", r"\1/images", str(folder.absolute())))
    files = {
        file.stem: file
        for place in (folder, beside)
        for file in place.glob("*")
        if file.suffix.lower() in suffixes
    }
    sizes = []
    for image in images.items:
        if (file := files.get(image["id"])) is None and "labels" in image:
            raise InputError(
                f"The results are in pixels, but the labels in {folder} are shares of each image, "
                f'and there is no image "{image["id"]}" in {beside}. Put the images there, or save '
                "the predictions as YOLO's text files too."
            )
        if file is None:  # it has no labels to scale
            sizes.append((1, 1))
            continue
        with Source(str(file)).reading(), Image.open(file) as opened:
            is_turned = opened.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes.append(opened.size[::-1] if is_turned else opened.size)
    return np.array(sizes, dtype=np.float64)


def write_scores(folder: str, scores: Array, out: Path, *, overwrite: bool) -> None:
    """The folder's files again, with only their scores changed."""
    if out.suffix and not out.is_dir():
        raise InputError(f"YOLO's results are written as a folder, so {out} cannot be a file.")
    files = _files_in(Path(folder))
    is_itself = out.is_dir() and (out.samefile(folder) or out.samefile(files[0].parent))
    if out.exists() and not (is_itself and overwrite) and (out.is_file() or any(out.iterdir())):
        advice = ", or pass --overwrite" if is_itself else ""
        raise InputError(
            f"{out} holds files that would be lost. Name a new folder for --out{advice}."
        )
    target, new = files[0].parent if is_itself else out, iter(scores.tolist())
    texts = {
        file.name: "".join(
            re.sub(r"\S+(?=\s*$)", lambda _: repr(next(new)), line)
            for line in _text_of(file).splitlines(keepends=True)
        )
        for file in files
    }
    target.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        write_text(target / name, text)
