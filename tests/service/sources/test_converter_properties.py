"""The vectorised converters of files agree with the scalar notation parser, in any row order and batch size."""

import random
from datetime import UTC

import pyarrow as pa
import pytest

from rulewood.core import Notation, is_missing, parse_number, parse_time
from rulewood.core.notations import build_value_reader
from rulewood.core.values import VALUE_READERS
from rulewood_service.sources.files.type_inference import ColumnTypeInferrer

# Each # is a random digit. The first template of each list is valid only in the list's style.
POINT_TEMPLATES = [
    *(
        "1#.#",
        "#.###",
        "-1#.###",
        "#.###e-0#",
        "#.###E+0#",
        "1e#",
        "#.",
        ".##",
        "+#",
        "-0",
        "0.0#",
        "(#.###)",
        "#.###-",
    ),
    *("1,###", "1#,###,###.##", "1,##,###", "1 ###.#", "1'###", "1\u00a0###", "\u2212#.#", "\uff11#", "#,#", "1e999"),
    *("#." + "#" * 20, "1" + "#" * 14, "$#.###", "($1,###)", "$-#", "-$ #", "$#e#"),
]
COMMA_TEMPLATES = [template.translate(str.maketrans(",.", ".,")) for template in POINT_TEMPLATES]
TIME_SUFFIXES = [
    "",
    " 1#:#0",
    "T0#:3#:#1.###",
    ", 1:0# pm",
    " 12:1# AM",
    " 1#:00:00.#######Z",
    " 0#:00-0#:30",
    " 24:00",
]
COMMON_DATES = ["20##-0#-##", "2000-02-2#", "## Feb 20##", "March #, 19##", "20##年#月#日", "1#.0#.20##", "Sep-20##"]
DMY_TEMPLATES = [date + time for date in ["2#/1/20##", "#/#/##", "0#-1#-19##", *COMMON_DATES] for time in TIME_SUFFIXES]
MDY_TEMPLATES = [date + time for date in ["1/2#/20##", "#/#/##", "1#-0#-19##", *COMMON_DATES] for time in TIME_SUFFIXES]
TEMPLATES_BY_STYLE = {
    "point": POINT_TEMPLATES,
    "comma": COMMA_TEMPLATES,
    "duration": ["#:##:##", "-1#:0#:##.###", "# days 0#:00:##", "-# days +2#:00:00", "PT#M", "P#DT#.###S"],
    "dmy": DMY_TEMPLATES,
    "mdy": MDY_TEMPLATES,
}
NUMBER_NOTATIONS = [Notation("point", "$"), Notation("comma", "$"), Notation("duration")]


def generate_cells(rng, style):
    first_template, *other_templates = TEMPLATES_BY_STYLE[style]
    templates = [first_template] * 40 + rng.choices(rng.sample(other_templates, 3), k=30)
    cells = ["".join(rng.choice("00112345789") if char == "#" else char for char in template) for template in templates]
    cells += rng.sample(["", "n/a", "-", "oops", "1.2.3", f" {cells[0]}\t", f"\u00a0{cells[-1]}"], rng.randrange(3))
    return cells


def convert_in_batches(cells, style, kind_hint, batch_size):
    """Return the converted value of each distinct cell, or None if `style` is not inferred."""
    array = pa.array(cells)
    batches = [array[start : start + batch_size] for start in range(0, len(cells), batch_size)]
    inferrer = ColumnTypeInferrer("v", kind_hint)
    for batch in batches:
        inferrer.add_cells(batch)
    styles = inferrer.list_best_styles()
    if style not in styles:
        return None
    converter = inferrer.build_converter(style)
    values = [value for batch in batches for value in converter.convert_cells(batch).to_pylist()]
    return dict(zip(cells, values, strict=True))


def parse_scalar(cell, style):
    if style in ("dmy", "mdy"):
        time = parse_time(cell, style)
        return time and VALUE_READERS["timestamp"](time.astimezone(UTC))
    parsed = parse_number(cell, style)
    return parsed and float(parsed[0])


@pytest.mark.parametrize("style", TEMPLATES_BY_STYLE)
def test_converter_equals_scalar_parser_in_any_row_order_and_batch_size(style):
    rng = random.Random(style)
    # A column with an invalid cell is converted to text, which a field of any notation must read as the same value.
    readers = [VALUE_READERS["number"], *(build_value_reader("number", notation) for notation in NUMBER_NOTATIONS)]
    kind_hints = [None]
    if style in ("dmy", "mdy"):
        readers = [VALUE_READERS["timestamp"]]
        kind_hints += ["timestamp"]  # With a hint, any number of impossible dates is tolerated.
    converted_column_count = 0
    for _ in range(40):
        kind_hint = rng.choice(kind_hints)
        cells = generate_cells(rng, style)
        values_by_cell = convert_in_batches(cells, style, kind_hint, len(cells))
        rng.shuffle(cells)
        assert convert_in_batches(cells, style, kind_hint, rng.randint(5, 40)) == values_by_cell
        if values_by_cell is None:
            continue
        converted_column_count += 1
        for cell, value in values_by_cell.items():
            expected = parse_scalar(cell.strip(), style)
            if expected is None:
                assert value == (None if is_missing(cell) else cell.strip())
            else:
                assert {read_value(value) for read_value in readers} == {expected}, cell
    assert converted_column_count >= 10
