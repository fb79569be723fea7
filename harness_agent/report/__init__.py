"""Pages that open from disk: a run's report, and in `page` the kit that it and other pages are made with."""

from harness_agent.report.site import report_path, write_report

__all__ = ["report_path", "write_report"]
