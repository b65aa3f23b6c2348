"""The command that sets runs side by side."""

from pathlib import Path

from feint.files import write_json
from feint.outputs import check_output, html_page, json_figures
from feint.progress import note


def compare(*run: Path, json: Path | None = None, html: Path | None = None, overwrite: bool = False) -> None:
    """Compare finished runs: mean and spread over seeds, and paired differences from the first.

    Args:
        *run: Runs' folders. Those that differ only in their seeds make one row.
        json: Write the figures to this file.
        html: Write the table as a self-contained page.
        overwrite: Replace the page if it exists.
    """
    check_output(json, json_figures("recipes"), inputs=[html])
    check_output(html, html_page("comparison", "feint comparison"), overwrite=overwrite)
    from feint.pipeline import compare as runs

    compared = runs.compare(run)
    if json:
        write_json(json, compared)
    if html:
        runs.write_comparison(html, compared)
        note(f"Wrote {html}.")
    print(runs.format_comparison(compared))
