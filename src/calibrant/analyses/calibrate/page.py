"""What is shown of a fitted calibrator."""

from functools import partial

from calibrant.analyses import detectors
from calibrant.analyses.calibrate.result import CalibrateResult
from calibrant.analyses.calibrate.segments import terms_table
from calibrant.errors import count
from calibrant.report import reliability
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import HEADLINE, decisions_table, figures_frame, slices_title


def page(found: CalibrateResult) -> Page:
    options, origin = found.options, found.dataset.origin
    lead = [found.finding, *found.dataset.cautions]
    fitted = [f"{n} {v:.5g}" for n, v in found.parameters.items() if isinstance(v, float)]
    if fitted and not found.inputs and "floor" not in found.parameters:  # or they say too little
        lead.append(f"Fitted: {', '.join(fitted)}.")
    harms = found.intervals.get("log_loss", (0, 0))[1] < 0
    if options.out:
        lead.append(f"Saved as {options.out}.{'' if harms else ' Use it with calibrant apply.'}")
    elif origin.path and not options.register and not harms:
        lead.append("To save it, pass --out FILE.json.")
    held_out = f"held out by {found.held_out_by}"
    shown = detectors.headline(
        found.dataset, [n for n in HEADLINE if n not in ("slope", "intercept")]
    )
    return Page(
        f"{options.test or origin.name or 'Calibration'}: "
        f"{count(found.sides['before'].cases, 'row')}, {held_out}",
        lead,
        [
            Plot(
                "reliability",
                f"{held_out.capitalize()}. A disc's area shows its share of the rows.",
                partial(reliability.overlay, sides=found.sides, bins=options.bins),
            ),
            Table(
                "Before and after",
                figures_frame(shown, {"before": found.before, "after": found.after}),
            ),
            Table(
                "What the columns add to the log-odds",
                terms_table(found.calibrator),
                "The least and the most that each term adds. A slope's is for each standard "
                "deviation of the score's log-odds.",
            ),
            Table(
                slices_title(origin.columns),
                found.slices.drop("too_few", strict=False).rename(
                    {"verdict": "verdict_after"}, strict=False
                ),
                "Noise inflates a small slice's ECE.",
            ),
            Table(
                "Methods tried",
                found.candidates.drop("note", strict=False),
                "The simplest that the data cannot tell from the best is chosen.",
                found.candidates.height > 1,
            ),
            decisions_table(
                found.decisions, ["before", "after"], is_tally="cells" in (found.tally or {})
            ),
        ],
        found.footnotes(found.notes),
    )
