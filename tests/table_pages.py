"""Reading a table's page in a test."""

import html
import re

from medallion_assets.service.tables.figures import table_figures
from medallion_assets.web.links import ReportLinks
from medallion_assets.web.pages.table import TablePage
from medallion_assets.web.templating import environment

_YARD = re.compile(r'/[^\s"]*/(?=landing/)')


def text_of(page):
    """What a reader sees, on one line. A landed file's path starts at the yard."""
    text = html.unescape(re.sub(r"<[^>]+>", " ", page.replace("<wbr>", "")))
    return " ".join(_YARD.sub("", text).split())


def forms_in(page):
    """The fields of each form that starts an action."""
    forms = re.findall(r"<form.*?</form>", _YARD.sub("", page), re.DOTALL)
    return [dict(re.findall(r'name="(\w+)" value="([^"]*)"', form)) for form in forms]


def in_report(yard, tables, name, only=(), samples=False):
    """One table's part of a report, without the marks at which a name may wrap."""
    run = yard.context(*tables)
    (figures,) = [each for each in table_figures(run.pipeline, run.lake, only, samples) if each.name == name]
    content = environment().get_template("table/content.html.jinja").make_module({"links": ReportLinks([name])})
    return str(content.table_content(TablePage(figures))).replace("<wbr>", "")
