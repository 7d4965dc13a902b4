from pathlib import Path

import numpy as np
import pytest

import hpcml
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.observations import read_observations
from hpcml.stores.store import Store

CLEAN = "id,mass (kg),length,kind\n1,1.5,20.25,big cat\n2,2.5,30.5,dog\n3,3.5,40.75,big cat\n"
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "german": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "".join(
        " ".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()
    ),
    "title": f"Animals of 2024,,,\n,,,\n{CLEAN},,,\n",
    "comments": f"# by hand\n# {HEADER}\n\n{BODY}# end\n",
    "units row": f"{HEADER}\n-,kg,-,\n{BODY}",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "empty last column": f"{HEADER},remarks\n" + BODY.replace("\n", ",\n"),
    "comments beside": CLEAN.replace("dog", "dog # or a wolf"),
    "no last newline": CLEAN.rstrip(),
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "pandas": CLEAN.removeprefix("id"),
}


def column(text, source):
    Path("t.csv").write_bytes(text.encode())
    (field,) = Contents.of(Path("t.csv")).find(source)
    return field.whole().tolist()


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_tables_as_people_save_them_read_alike(text):
    for source in (["mass", "length"], "mass,length", "mass:length", "2:3"):
        assert column(text, source) == [[1.5, 20.25], [2.5, 30.5], [3.5, 40.75]]
    assert column(text, "kind") == ["big cat", "dog", "big cat"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30.5", "", r"t.csv, line 3, column 3 \(length\): the cell is empty"),
        ("20.25", "#N/A", "line 2, column 3.*not a finite number"),
        ("30.5", "30.5 cm", "line 3, column 3.*'30.5 cm'"),
        ("30.5", '"1,234"', "line 3: the comma in '1,234' is ambiguous"),
        (",40.75,big cat\n", ",4", "line 4.*cut short"),
        ("dog", "NA", "line 3, column 4.*missing"),
        ("20.25", "(20.25)", "line 2, column 3"),
        ("3,3.5", "Total,4", "line 4: 'Total' is no sample"),
        ("kind", "length", "columns 3 and 4 are both"),
    ],
)
def test_mistakes_are_placed(old, new, message):
    with pytest.raises(hpcml.InputError, match=message):
        column(CLEAN.replace(old, new), "length")
        column(CLEAN.replace(old, new), "kind")


@pytest.mark.parametrize("last_line", ["4,dog,1.5e-3", "4,0.25,big cat"])
def test_a_cut_in_the_last_line_is_called_a_cut(last_line):
    rows = ["1,dog,2.5e-3", "2,dog,3.5e-3", "3,big cat,4.5e-3"]
    if last_line.endswith("cat"):
        rows = ["1,2.5,dog", "2,3.5,dog", "3,4.5,big cat"]
    for end in range(1, len(last_line)):
        with pytest.raises(hpcml.InputError, match=r"line 5.*cut short") as error:
            column("\n".join(["a,b,c", *rows, last_line[:end]]), "c")
        assert "#" not in str(error.value)


def test_a_hash_in_a_name_or_a_label_is_no_comment():
    text = '# of rooms,kind\n1,type #1\n2,type #2\n3,C#\n4,"a # b"\n'
    assert column(text, "kind") == ["type #1", "type #2", "C#", "a # b"]
    assert column("id,# of rooms\n1,3\n2,5\n", "# of rooms") == [3, 5]


@pytest.mark.parametrize("form", ["{}.5 cm", "{}%", "${}", "{}\xa0689"])
def test_measurements_with_units_or_spaces_are_not_taken_for_classes(form):
    def table(values):
        return "id;size\n" + "".join(f"{row};{form.format(value)}\n" for row, value in enumerate(values))

    with pytest.raises(hpcml.InputError, match=r"line 2, column 2.*write the number alone"):
        column(table([11, 12, 13, 14]), "size")
    assert column(table([10, 20, 10, 20]), "size")[0] == form.format(10)


def test_a_first_row_with_a_gap_is_not_taken_for_a_title():
    with pytest.raises(hpcml.InputError, match="line 2, column 2"):
        column("name,size\na,\nb,2\nc,3\n", "size")


def test_a_class_that_is_spelt_two_ways_is_refused():
    Path("a.csv").write_text(CLEAN.replace("dog", "Big cat."))
    with pytest.raises(hpcml.InputError, match=r"'Big cat\.' and 'big cat'"):
        hpcml.import_files("a.csv", {"y": "kind"}, out="s.zarr")


def test_a_store_keeps_names_units_and_classes():
    Path("a.csv").write_text(CLEAN)
    Path("b.csv").write_text("kind,length,mass [kg]\nant,0.5,0.25\n")
    keys = {"x": ["length", "mass"], "m": "mass", "y": "kind"}
    store = Store(hpcml.import_files(["a.csv", "b.csv"], keys, out="s.zarr"))
    assert store.schema.attributes["classes"] == {"y": ["ant", "big cat", "dog"]}
    assert store.schema.attributes["columns"]["x"] == ["length", "mass"]
    assert store.schema.arrays["m"].unit == "kg"
    assert store.read("y", np.arange(4)).tolist() == [1, 2, 1, 0]
    assert store.read("x", np.arange(4))[3].tolist() == [0.5, 0.25]
    Path("b.csv").write_text("length,mass (g)\n0.5,250\n")
    with pytest.raises(hpcml.InputError, match=r"b\.csv has the columns .*'g'"):
        hpcml.import_files(["a.csv", "b.csv"], {"x": keys["x"]}, out="other.zarr")
    with pytest.raises(hpcml.InputError, match="mass: is in 'g'"):
        read_observations([Path("b.csv")], store.schema, "x")
