"""`pyxphi footprint`, and the facility's flags, which `report` has too."""

import argparse
from functools import partial

from pyxphi.analysis.campaign import campaign_footprint
from pyxphi.analysis.footprint import Factors
from pyxphi.analysis.logs import Map
from pyxphi.cli.progress import showing_progress
from pyxphi.cli.spreading import run_spread
from pyxphi.recording.options import flag_name
from pyxphi.report.footprint import footprint_document, footprint_keys
from pyxphi.report.json_text import json_text
from pyxphi.report.renderers.terminal import print_document

_FACTORS = {
    "pue": "all the energy that the facility draws, over that of its computers",
    "carbon_g_per_kwh": "the grams of CO2 for each kWh of its electricity",
    "price_per_kwh": "the price of that kWh, in any currency",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="a run, a sweep, or a folder that holds some"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_factors(parser)


def add_factors(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the facility, for the footprint; none has a default")
    for name, meaning in _FACTORS.items():
        group.add_argument(flag_name(name), metavar="X", help=meaning)


def factors_from(arguments: argparse.Namespace) -> Factors:
    return Factors.checked(**{name: getattr(arguments, name) for name in _FACTORS})


def run(arguments: argparse.Namespace) -> int:
    return run_spread(partial(_print_footprint, arguments, factors_from(arguments)))


def _print_footprint(arguments: argparse.Namespace, factors: Factors, map_: Map) -> int:
    with showing_progress():
        footprint = campaign_footprint(arguments.folders, factors, map_)
    if arguments.json:
        print(json_text(footprint_keys(footprint)))
    else:
        print_document(footprint_document(footprint))
    return 0
