"""A fleet as one HTML page, which holds no script and loads nothing."""

from jaxreg.battery.report.page import write_report

__all__ = ["write_report"]
