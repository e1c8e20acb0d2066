"""The flows that train nothing: auditing a file, and the sharpening demonstration."""

from prefect import flow

from calibrant.conf.schema import AuditJob, Sharpening
from calibrant.core.files import plain
from calibrant.flows.lifecycle import begin, conclude
from calibrant.flows.options import Options, Outcome
from calibrant.report.pages import audit_plots
from calibrant.study.sharpening import sharpening_page
from calibrant.tasks.audit import audit_predictions, sharpen_scores
from calibrant.tasks.log import log_child


@flow(name="calibrant-audit", persist_result=False)
def audit(config: AuditJob, options: Options = Options()) -> Outcome:  # noqa: B008
    """Audit a predictions file, and log the result to MLflow."""
    tracker = begin(options)
    audited = audit_predictions(config)
    with tracker.run(config.name) as run_id, tracker.record(config.name) as record:
        record.tags |= {"verdict": audited.found.verdict}
        if (predictions := audited.predictions()) is not None:
            record.add_predictions("predictions.parquet", predictions)
        draft = Outcome(audited.found.to_dict(), audited.page)
        outcome = conclude(
            tracker, run_id, record, config, options, draft, {"": audited.found.gated()}
        )
    outcome.enforce()
    return outcome


@flow(name="calibrant-sharpening", persist_result=False)
def sharpening(config: Sharpening, options: Options = Options()) -> Outcome:  # noqa: B008
    """Sharpen calibrated probabilities to each strength, and audit them."""
    tracker = begin(options)
    results = [sharpen_scores(config, strength) for strength in config.strengths]
    with tracker.run(config.name) as run_id, tracker.record(config.name) as record:
        for found, row in results:
            with tracker.record(f"strength {row['strength']:g}") as child:
                child.params, child.tags = {"strength": row["strength"]}, {"verdict": found.verdict}
                child.metrics = found.metrics | {"temperature": row["temperature"]}
                child.add_plot(audit_plots(found)[0])
                log_child(tracker, run_id, child)
        variants = {f"{row['strength']:g}": row for _, row in results}
        document = plain({"trained": 0, "reused": 0, "train_seconds": 0.0, "variants": variants})
        return conclude(
            tracker,
            run_id,
            record,
            config,
            options,
            Outcome(document, sharpening_page(results)),
            {},
        )
