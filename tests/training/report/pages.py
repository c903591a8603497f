"""Reports, taken apart for the tests."""

import re
from base64 import b64decode
from html import unescape
from io import BytesIO
from xml.etree import ElementTree

from PIL import Image

from chipqa.training.options import Options
from chipqa.training.report import Report
from chipqa.training.trainer import train

QUICK = {"degree": 2, "regularization": 0.1}


def page_of(chips, **options):
    """The page of a live version, and its run."""
    run = train(chips, Options(**options))
    return Report(run, "chipqa train").page("line", run.artifact.version, "promote"), run


def sections(page):
    """Each one's markup, by its title."""
    return dict(re.findall(r"<section[^>]*><h2>(.*?)</h2>(.*?)</section>", page, re.S))


def text(markup):
    return " ".join(unescape(re.sub("<[^>]*>", " ", markup)).split())


def rows(markup):
    found = (re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr>(.*?)</tr>", markup))
    return [[text(cell) for cell in row] for row in found if row]


def plot_texts(markup):
    svg = ElementTree.fromstring(b64decode(re.search(r'svg\+xml;base64,([^"]+)', markup)[1]))
    return [element.text for element in svg.findall(".//{*}text")]


def pixels(markup):
    """For each PNG, its rows of colours, with None where it is clear."""
    images = []
    for encoded in re.findall(r'png;base64,([^"]+)', markup):
        image = Image.open(BytesIO(b64decode(encoded)))
        dots = [[image.getpixel((x, y)) for x in range(image.width)] for y in range(image.height)]
        images.append([[f"#{bytes(d[:3]).hex()}" if d[3] else None for d in row] for row in dots])
    return images
