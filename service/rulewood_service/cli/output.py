"""Terminal and JSON output. User data is never interpreted as markup, and its control characters are escaped."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import category

from pydantic_core import to_json
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.table import Column, Table

from rulewood.core import format_value
from rulewood.evaluation import format_count, format_number, format_percent
lazy from rulewood.model import Statistics
lazy from rulewood_service.store.decisions.statistics import LiveFigures

# Plain text, or a (text, style) pair whose style is a key of `_ANSI_CODES`.
type Segment = str | tuple[str, str]

_ANSI_CODES = {"bold": "1", "dim": "2", "green": "32", "yellow": "33", "cyan": "36"}
_RULE_INDENT = " " * 14
# A pipe has no width, so output to one must never be wrapped or truncated.
_PIPE_WIDTH = 10_000


def print_json(value: object) -> None:
    """Write `value` to standard output as indented UTF-8 JSON, and flush it."""
    sys.stdout.buffer.write(to_json(value, indent=2) + b"\n")
    sys.stdout.flush()


def print_warning(message: str) -> None:
    """Write `message` to standard error."""
    print(_format_printable(message), file=sys.stderr)


def create_console(*, stderr: bool = False) -> Console:
    """Return a rich console for standard output or standard error, with markup disabled."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


class Printer:
    """Prints styled lines, rules and tables to standard output.

    rich decides whether to use colour, and lays out tables. Lines bypass it, as it takes seconds to print 20,000 rules.
    """

    def __init__(self) -> None:
        self._console = create_console()
        self._use_color = self._console.color_system is not None and not self._console.no_color
        self._terminal_width = self._console.width if sys.stdout.isatty() else None

    def print_line(self, *segments: Segment, hanging_indent: str = "") -> None:
        """Print `segments` as one line.

        On a terminal, a long line wraps between words, and each continuation line starts with `hanging_indent`.
        """
        styled_texts = [_escape_segment(segment) for segment in segments]
        if self._terminal_width is None:
            print("".join(self._apply_style(text, style) for text, style in styled_texts))
        else:
            self._print_wrapped(styled_texts, self._terminal_width, hanging_indent)

    def print_rule(
        self,
        rule_id: str,
        text: str,
        statistics_by_heading: Mapping[str, Statistics | None],
        live_statistics: LiveFigures | None = None,
        rates: str | None = None,
    ) -> None:
        """Print a blank line, a rule, and one detail line for its `rates` and each statistic that is not None."""
        self.print_line()
        self.print_line((rule_id, "cyan"), "  ", (text, "bold"), hanging_indent=_RULE_INDENT)
        if rates:
            self.print_detail("rate", rates)
        for heading, statistics in statistics_by_heading.items():
            if statistics:
                self.print_detail(heading, _format_statistics(statistics))
        if live_statistics:
            self.print_detail("live", _format_live_statistics(live_statistics))

    def print_detail(self, heading: str, text: str) -> None:
        """Print a line below a rule, with `text` aligned to the rule's text and `heading` to its left."""
        aligned_heading = f"{heading}  ".rjust(len(_RULE_INDENT))
        self.print_line((aligned_heading, "dim"), text, hanging_indent=_RULE_INDENT)

    def print_code(self, code: str) -> None:
        """Print `code` below a rule so that it can be copied: it is not wrapped, and keeps its whitespace."""
        characters = (
            character if character in "\t\n" or category(character) == "Zs" else _format_printable(character)
            for character in code
        )
        print(_RULE_INDENT + (code if code.isprintable() else "".join(characters)))

    def print_table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print a table. A ">" before a header right-aligns its column, and is not printed."""
        columns = [_create_column(header) for header in headers]
        table = Table(*columns, box=None, header_style="dim", padding=(0, 0, 0, 2))
        for row in rows:
            table.add_row(*map(_format_printable, row))
        with self._console.capture() as capture:
            self._console.print(table)
        lines = capture.get().splitlines()
        print("\n".join(line.rstrip() for line in lines))

    def _print_wrapped(self, styled_texts: list[tuple[str, str]], max_width: int, hanging_indent: str) -> None:
        line = ""
        line_width = 0
        for text, style in styled_texts:
            for token in re.findall(r"\S+| +", text):
                if line_width + cell_len(token) > max_width and line_width > len(hanging_indent):
                    print(line)
                    line = self._apply_style(hanging_indent, "dim")
                    line_width = len(hanging_indent)
                    token = token.lstrip()
                line += self._apply_style(token, style)
                line_width += cell_len(token)
        print(line)

    def _apply_style(self, text: str, style: str) -> str:
        if self._use_color and style:
            return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m"
        return text


def _format_printable(value: object) -> str:
    """Return `value` as text in which each unprintable character is replaced by its Python escape sequence."""
    text = format_value(value)
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _escape_segment(segment: Segment) -> tuple[str, str]:
    """Return the segment's printable text and its style, which is "" for plain text."""
    if isinstance(segment, str):
        return _format_printable(segment), ""
    text, style = segment
    return _format_printable(text), style


def _create_column(header: str) -> Column:
    title = _format_printable(header.removeprefix(">"))
    return Column(title, justify="right" if header.startswith(">") else "left", overflow="fold")


def _format_statistics(statistics: Statistics) -> str:
    if statistics.rows == 0:
        return "no rows"
    if statistics.correct is None or statistics.interval is None:
        text = format_count(statistics.rows, "row")
        text += f", mean {format_number(statistics.mean)}, spread {format_number(statistics.spread)}"
    else:
        precision = _format_precision(statistics.precision, statistics.interval)
        text = f"{statistics.correct:,} of {statistics.rows:,} correct, {precision}"
    text += f", covers {format_percent(statistics.coverage)}"
    if statistics.lift is not None:
        text += f", lift {statistics.lift:.2f}"
    if statistics.weighted_rows is not None:
        text += "; weighted, "
        if statistics.weighted_correct is not None:
            text += f"{format_number(statistics.weighted_correct)} of "
        text += format_number(statistics.weighted_rows)
    return text


def _format_live_statistics(statistics: LiveFigures) -> str:
    traffic = f"{format_count(statistics.rows, 'decision')}, covers {format_percent(statistics.coverage)}"
    if statistics.interval:
        precision = _format_precision(statistics.precision, statistics.interval)
        return f"{statistics.correct:,} of {statistics.actuals:,} correct, {precision}; {traffic}"
    if statistics.actuals:
        return f"error {format_number(statistics.error)} on {format_count(statistics.actuals, 'actual')}; {traffic}"
    return traffic


def _format_precision(precision: float | None, confidence_interval: tuple[float, float]) -> str:
    lower, upper = confidence_interval
    return f"{format_percent(precision)} ({lower:.0%}-{upper:.0%})"
