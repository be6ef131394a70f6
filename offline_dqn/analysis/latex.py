"""Tables for a paper. Each compiles alone, and can be input, with only LaTeX's base packages."""

import re
import unicodedata
from math import isnan

from offline_dqn.analysis.tables import Figures, Grid, number, one_line

_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "-": "-{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
}
_ESCAPES["$"] = r"$\$$"  # the text dollar needs a font that a base installation must generate
_ESCAPES |= {
    letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_PRINTABLE = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
_OPENING = r"""% Compiles alone, and can be \input into a paper, which should load booktabs.
\makeatletter
\ifx\@nodocument\relax
  \makeatother\def\opentable{\begingroup}\def\closetable{\endgroup}
\else
  \makeatother\documentclass{article}\usepackage{booktabs}
  \def\opentable{\begin{document}\setbox0\hbox\bgroup}
  \def\closetable{\egroup\hoffset-0.8in\voffset-0.8in\pdfpagewidth\dimexpr\wd0+0.4in\relax
    \pdfpageheight\dimexpr\ht0+\dp0+0.4in\relax\shipout\box0\end{document}}
  \ifdefined\pdfpagewidth\else\let\pdfpagewidth\pagewidth\let\pdfpageheight\pageheight\fi
\fi
\opentable
\providecommand\toprule\hline\providecommand\midrule\hline\providecommand\bottomrule\hline
\def\bfdefault{b}% bold digits as wide as the others
"""


def latex(grid: Grid, caption: str = "") -> str:
    numeric = [grid.is_numeric(place) for place in range(len(grid.header))]
    columns = [
        _aligned(list(cells)) if is_numeric else ["{" + _text(cell) + "}" for cell in cells]
        for cells, is_numeric in zip(zip(*grid.lines, strict=True), numeric, strict=False)
    ]
    body = [
        "\\midrule\n" * (place in grid.rules) + " & ".join(line) + " \\\\\n"
        for place, line in enumerate(zip(*columns, strict=True))
    ]
    header = " & ".join("{" + _text(name) + "}" for name in grid.header)
    return (
        (f"% {_text(caption)}\n" if caption else "")
        + f"{_OPENING}\\begin{{tabular}}{{{''.join('lc'[each] for each in numeric)}}}\n"
        + f"\\toprule\n{header} \\\\\n\\midrule\n{''.join(body)}\\bottomrule\n"
        + "\\end{tabular}%\n\\closetable\n"
    )


def _aligned(cells: list[Figures]) -> list[str]:
    """Cells of equal width, whose decimal points and ± signs stand under each other."""
    parts = []
    for cell in cells:
        whole, point, decimals = number(cell.value, cell.digits).partition(".")
        spread = "" if isnan(cell.spread) else f"±{number(cell.spread, cell.digits)}"
        parts.append((whole, point + decimals, spread))
    widest = [max(texts, key=_width) for texts in zip(*parts, strict=True)]
    texts = []
    for cell, (whole, decimals, spread) in zip(cells, parts, strict=True):
        before, between, after = (
            f"\\hspace*{{{gap:.3g}em}}" if (gap := _width(most) - _width(own)) > 0.01 else ""
            for most, own in zip(widest, (whole, decimals, spread), strict=True)
        )
        value, spread = (_text(text) for text in (whole + decimals, spread))
        if cell.bold:
            value = f"\\textbf{{{value}}}"
        texts.append(before + value + between + spread.replace(r"$\pm$", r"\,$\pm$\,") + after)
    return texts


def _width(text: str) -> float:
    """In em, for the usual text fonts, whose digits are half an em wide."""
    return sum({".": 0.278, ",": 0.278, "−": 0.778, "±": 1.111}.get(each, 0.5) for each in text)


def _text(cell: object) -> str:
    """pdflatex stops at any letter that it has no font for, so those go by their code points."""
    letters = unicodedata.normalize("NFC", one_line(cell))
    escaped = (
        _ESCAPES.get(each, each if _PRINTABLE.match(each) else f"U+{ord(each):04X}")
        for each in letters
    )
    return re.sub(r"-\{\}(?!-)", "-", "".join(escaped))
