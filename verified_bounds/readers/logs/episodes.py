"""Which episode each row of a sheet belongs to. A label that was mistyped must not start a new one."""

import re
from difflib import SequenceMatcher

import numpy as np
import polars as pl

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.columns import RowFormula
from verified_bounds.model.logs.column import Exact
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.log_rules import EpisodeFormula
from verified_bounds.readers.logs.row_order import start_alike
from verified_bounds.readers.logs.sheets.sheet import (
    DITTO,
    MERGED,
    SPREADSHEET_ERROR,
    UNCALCULATED,
    Sheet,
    as_text,
    why_no_value,
)

_NO_LABEL = rf"(?i)^(|nan|<na>|n/a|null|[-–—?]+|=.*|{UNCALCULATED})$"
_SHORTENED = r"^\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)$"  # how a spreadsheet shows a long number
_MOST_COMPARED = 100


def episode_numbers(sheet: Sheet, heading: str | None) -> Ints:
    """Numbered from 0, in order of first appearance."""
    if heading is None:
        episode = np.zeros(len(sheet), np.int64)
    else:
        labels = _labels(sheet, heading)
        ranks = labels.rank("dense").to_numpy() - 1
        first_rows = np.unique(ranks, return_index=True)[1]
        episode = np.argsort(np.argsort(first_rows))[ranks]
        first_rows.sort()
        _require_labels(sheet, heading, labels.gather(first_rows), first_rows)
        _require_one_spelling(sheet, labels.gather(first_rows), first_rows, episode)
        _require_no_stray_rows(sheet, labels, episode)
    _require_new_labels_after_headers(sheet, episode)
    return episode


def computed_episodes(sheet: Sheet, rule: EpisodeFormula, formula: RowFormula) -> Ints:
    """Numbered from 0. The formula is over the sheet's rows, in the sheet's order."""
    if rule.is_flag:
        breaks = formula.holds()[:-1]
    elif isinstance(values := formula.column(), Exact):
        breaks = np.diff(values.distinct()[1]) != 0
    else:
        raise InputError(
            f"{rule.reading.where}, for {sheet.name}: its values are known only to rounding, so a change cannot "
            "be told; make them whole, as with floor(…)"
        )
    episode = np.append(0, np.cumsum(breaks))
    _require_new_labels_after_headers(sheet, episode)
    return episode


def require_one_episode(sheet: Sheet) -> None:
    """Before rows are paired without labels: the reset between two episodes is no step."""
    if sheet.has("episode") and len(later := (_labels(sheet, "episode").rle_id() > 0).arg_true()):
        raise sheet.refusal(
            later[0],
            'a new episode seems to begin here; add `episode = "episode"` to [data], or rename that column if '
            "each row does follow from the one before",
        )


def _labels(sheet: Sheet, heading: str) -> pl.Series:
    """Less the differences that nobody can see."""
    labels = as_text(sheet.column(heading)).fill_null("").str.strip_chars()
    if labels.str.contains(r"[^ -~]|  ").any():
        labels = labels.str.normalize("NFC").str.replace_all(r"\p{Cf}", "").str.replace_all(r"\s+", " ")
        labels = labels.replace(MERGED, None).forward_fill().fill_null("")
    return labels.str.replace(r"^(-?\d+)\.0+$", "${1}")


def _require_labels(sheet: Sheet, heading: str, labels: pl.Series, rows: Ints) -> None:
    causes = {
        "\ufffd": "is not UTF-8 text, so its labels cannot be told apart; save the file as UTF-8",
        _SHORTENED: "holds a number that a spreadsheet cut short; export the labels as text",
        **dict.fromkeys((_NO_LABEL, DITTO, SPREADSHEET_ERROR)),
    }
    for pattern, cause in causes.items():
        if len(found := labels.str.contains(pattern).arg_true()):
            label = labels[found[0]]
            cause = cause or (label and why_no_value(label)) or "is empty; fill it in"
            raise sheet.refusal(rows[found[0]], f"the episode column {quoted(heading)} {cause}")


def _gist(labels: pl.Series) -> pl.Series:
    """What is left of a label without its case, accents, spacing, punctuation and way of writing numbers."""
    text = labels.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"\p{Mn}", "")
    number = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    text = text.zip_with(
        ~(number.abs() < 2**53).fill_null(False), number.cast(pl.String).str.strip_suffix(".0")
    )
    text = text.str.replace_all(r"(^|\D)0+(\d)", "${1}${2}").str.replace(r"^[-−](\d)", "minus${1}")
    text = text.str.replace_all(r"(\d)[-\s_.,:;/]+", "${1}\0").str.replace_all(r"""[-\s_.,:;/'"#]""", "")
    return text.str.replace_all(r"\x00(\D|$)", "${1}")


def _require_one_spelling(sheet: Sheet, labels: pl.Series, rows: Ints, episode: Ints) -> None:
    gist = _gist(labels)
    if np.count_nonzero(np.diff(episode)) < len(labels):
        # Each label has one stretch of rows, so only a neighbour could be the same run.
        alike = gist.eq_missing(gist.shift(1))
    else:
        alike = ~gist.is_first_distinct()
    for count, later in enumerate(alike.arg_true()):
        earlier = (gist.head(later) == gist[later]).arg_true()[-1]
        if count < _MOST_COMPARED and start_alike(
            sheet, *(np.flatnonzero(episode == k) for k in (earlier, later))
        ):
            continue
        raise sheet.refusal(
            rows[later],
            f"the episode {quoted(labels[later])} may be {quoted(labels[earlier])} of row "
            f"{sheet.rows[rows[earlier]]}; spell them alike if it is, and otherwise rename one",
        )


def _require_no_stray_rows(sheet: Sheet, labels: pl.Series, episode: Ints) -> None:
    """A row that is alone in its episode is paired with nothing, and would vanish."""
    sizes = np.bincount(episode)
    if not (alone := sizes[episode] == 1).any():
        return
    filled = sum(cells.is_not_null().to_numpy().astype(int) for cells in sheet.cells)
    has_digit = labels.str.contains(r"[,;\t|]\s*[-+]?\d").to_numpy()
    if (wordy := alone & ~sheet.has_number & ((np.asarray(filled) > 1) | has_digit)).any():
        raise sheet.refusal(
            int(wordy.argmax()), "it has no numbers; if it is a header or holds units, remove it"
        )
    inside = np.flatnonzero(alone[1:-1] & (episode[:-2] == episode[2:])) + 1
    interleaved = np.count_nonzero(np.diff(episode)) >= 2 * len(sizes) + len(inside)
    if len(inside) and not interleaved:
        index = int(inside[0])
        raise sheet.refusal(
            index,
            f"it is the only row of the episode {quoted(labels[index])}, and lies inside "
            f"{quoted(labels[index - 1])}; correct its label, or remove the row",
        )
    for index in np.flatnonzero(alone)[:_MOST_COMPARED].tolist():
        for other in (index - 1, index + 1):
            if 0 <= other < len(sheet) and not alone[other] and _is_typo(labels[index], labels[other]):
                raise sheet.refusal(
                    index,
                    f"it is the only row of the episode {quoted(labels[index])}, which may be "
                    f"{quoted(labels[other])}; correct its label, or remove the row",
                )


def _is_typo(label: str, neighbour: str) -> bool:
    """The neighbour in markup or with a remark; or its digits and nearly its letters, unlike `run b` by `run a`."""
    if neighbour in label and re.search(r"[\x1b<*(]|\s\D{3}", label.replace(neighbour, "", 1)):
        return True
    if re.sub(r"\D", "", label) != re.sub(r"\D", "", neighbour) or label[:-1] == neighbour[:-1]:
        return False
    return SequenceMatcher(None, label[:100], neighbour[:100]).ratio() >= 0.75


def _require_new_labels_after_headers(sheet: Sheet, episode: Ints) -> None:
    if not sheet.repeated_headers:
        return
    part = np.searchsorted(sheet.repeated_headers, sheet.rows)
    first_part = part[np.unique(episode, return_index=True)[1]]
    if (resumed := part > first_part[episode]).any():
        index = int(resumed.argmax())
        raise sheet.refusal(
            index,
            f"the header is repeated in row {sheet.repeated_headers[part[index] - 1]}, so this may be a new run "
            "or more of an earlier one; give each run a file or an `episode` label of its own, or else remove "
            "that header",
        )
