"""Models and tables for the report's tests, and a reader for its pages."""

import base64
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

from gmmnet.report.page import render
from samples import random_mixture

AWKWARD = ["<script>", "=1+1", '*/"\\', "$x_$", "_hidden", "日本語", "</style>&lt;", "{{ 7*7 }}"]


def coded(labels):
    """Labels as a table gives them: text, with "" for a blank."""
    distinct, codes = np.unique(np.asarray(labels).astype(str), return_inverse=True)
    return distinct.tolist(), np.where(distinct[codes] == "", -1, codes)


def with_threshold(mixture, X, share):
    """It flags this share of the rows."""
    return mixture.replace(outlier_threshold=float(np.quantile(mixture.score_samples(X), share)))


def labelled_page(mixture, rows=300, title="model"):
    X, y = mixture.sample(rows, 1)
    return render(mixture, [(X, coded(y))], title=title, table="test.csv")


@cache
def extreme_page(name):
    if name == "awkward":
        labels = [*AWKWARD, "W" * 400]
        mixture = random_mixture(0, 9, 9, gap=12, labels=labels, outlier_threshold=-22)
        mixture = mixture.replace(columns=labels, metadata={"target": AWKWARD[0]})
        return labelled_page(mixture, title="</title><script>" + "W" * 100)
    columns, classes = {"narrow": (1, 2), "wide": (500, 100), "single": (3, 1)}[name]
    fields = {"outlier_threshold": -9} | ({"labels": None} if name == "single" else {})
    return labelled_page(random_mixture(0, columns, max(classes, 3), classes, "diag", **fields))


class Page(HTMLParser):
    """`elements` are (tag, attributes). `figures` holds each image's pieces of text."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces, self.images = [], [], []
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())
        self.figures = [[node.text for node in image.findall(".//{*}text")] for image in self.images]

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag in ("td", "th", "dd", "li"):
            self.pieces.append(" ")
        if tag == "img":
            self.images.append(ElementTree.fromstring(base64.b64decode(dict(attrs)["src"].split(",")[1])))

    def handle_data(self, data):
        self.pieces.append(data)
