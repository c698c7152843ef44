"""The report as one page that needs no network."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from runsift.diagnosis import Report
from runsift.render.charts import charts
from runsift.render.text import printable, setting, step_line, verdict
from runsift.views import Views


def report_page(report: Report, views: Views) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    figures = charts(views, report.findings)
    return environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8")).render(
        report=report,
        verdict=verdict(report),
        step=report.steps and step_line(report.steps),
        environment=[setting(*item) for item in report.environment.items()],
        charts=figures,
        # The figures are plain data, so plotly's Python side, which is slow to import, is not needed.
        plotly=figures and files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )
