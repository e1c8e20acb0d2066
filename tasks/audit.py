"""Auditing a file, and the sharpening demonstration."""

from calibrant.conf.schema import AuditJob
from calibrant.file_audit import Audited, audit_file
from calibrant.study.sharpening import sharpen
from calibrant.tasks.common import step

sharpen_scores = step(sharpen)


@step
def audit_predictions(job: AuditJob) -> Audited:
    options = {name: getattr(job, name) for name in ("by", "bins", "binning", "tolerance", "seed")}
    return audit_file(job.file, job.columns, job.intervals, **options)
