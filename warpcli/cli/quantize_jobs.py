"""What `block-quantize` and `dequantize` share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from warpcli.cli.base import option, options
from warpcli.cli.console import Console

if TYPE_CHECKING:
    from warpcli.batch.quantize.job import FileResult, Job

file_options = options(
    click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
    option(
        "Output",
        "-o",
        "--output",
        "out",
        required=True,
        metavar="OUT",
        help="A file, a folder (for a model or several inputs), or a template: 'out/{stem}.npz'.",
    ),
)


def run_jobs(jobs: Sequence["Job"], threads: int | None, console: Console) -> list["FileResult"]:
    """The plans' warnings come first, since they may be a reason to stop a long run."""
    from warpcli.native.dispatch import slow_path_notices
    from warpcli.threads import thread_count

    console.warn(slow_path_notices())
    console.warn(notice for job in jobs for notice in job.plan.notices)
    total = sum(tensor.bytes_before for job in jobs for tensor in job.plan.tensors)
    with console.progress(total, "B") as advance:
        results = [job.run(thread_count(threads), advance) for job in jobs]
    for job, result in zip(jobs, results, strict=True):
        console.warn(notice for notice in result.notices if notice not in job.plan.notices)
    return results
