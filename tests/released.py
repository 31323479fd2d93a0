"""What is compared between a release and today's code."""

import argparse
import inspect
import json
import unittest.mock

import codedsi_jax
from codedsi_jax.cli.main import main, parse
from codedsi_jax.settings.load import config_for
from codedsi_jax.settings.schema import METHODS, built_in
from codedsi_jax.settings.values import flatten

QUERIES = ["parse the json", "merge the graph in place", "write a date", "read json from a path"]
PRESETS = ["dsi", "thorough", "paper", "gift", "dense", "hybrid", "bm25", "tfidf", "tree", "codedsi"]
PRESETS += ["trained", "generative", "large"]


def rankings(index):
    return [{hit.document.id: hit.score for hit in hits} for hits in index.search_many(QUERIES, 5)]


def all_losses(folder):
    (path,) = folder.rglob("metrics.jsonl")
    return [row["loss"] for row in map(json.loads, path.read_text().splitlines()) if "loss" in row]


def interface():
    """Flat dictionaries, so that a later release must hold each entry and may hold more."""
    return {
        "python": _python(),
        "commands": _commands(_parser()) | _methods(),
        "settings": _settings(),
        "routes": _routes(),
    }


def _python():
    found = {}
    for name in codedsi_jax.__all__:
        value = getattr(codedsi_jax, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            found |= {f"{name} is a {base.__name__}": "" for base in value.__mro__}
            continue
        if name not in ("Index", "Encoder", "DSI", "Trie", "Beams") and not getattr(
            value, "_is_protocol", False
        ):  # Users get one from a function.
            found |= _parameters(name, value)
        for attribute, member in vars(value).items() if inspect.isclass(value) else ():
            if not attribute.startswith("_") or attribute in ("__len__", "__iter__"):
                found[f"{name}.{attribute}"] = ""
                found |= _parameters(f"{name}.{attribute}", member) if inspect.isfunction(member) else {}
    return found


def _parameters(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name[0] != "_"]
    found = {f"{name} needs": " ".join(each.name for each in parameters if each.default is each.empty)}
    for place, each in enumerate(parameters):
        where = "keyword" if each.kind is each.KEYWORD_ONLY else f"place {place}"
        found[f"{name}({each.name})"] = where if each.default is each.empty else f"{where} = {each.default!r}"
    return found


def _parser():
    with unittest.mock.patch("argparse.ArgumentParser.parse_args", autospec=True) as parse:
        parse.side_effect = KeyboardInterrupt
        main([])
    return parse.call_args.args[0]


def _commands(parser):
    needed = [(each.option_strings or [each.dest])[0] for each in parser._actions if each.required]
    found = {f"{parser.prog} needs": " ".join(needed)}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                found |= _commands(command)
            continue
        for flag in action.option_strings or [action.metavar]:
            found[f"{parser.prog} {flag}"] = f"takes {action.nargs}, default {action.default!r}"
            found |= {f"{parser.prog} {flag} {choice}": "" for choice in action.choices or ()}
    return found


def _settings():
    defaults = flatten(codedsi_jax.load_config().to_dict())
    found = {key: repr(value) for key, value in defaults.items()}
    for preset in PRESETS:
        own = flatten(codedsi_jax.load_config(preset).to_dict())
        found |= {f"{preset}: {key}": repr(value) for key, value in own.items() if value != defaults[key]}
    for key, setting in built_in().items():
        found |= {f"{key} may be {choice}": "" for choice in setting.choices}
        if setting.kind in (int, float):
            found[f"{key} may range"] = repr((setting.least, setting.most))
    return found


def _methods():
    """The parser takes any name, since a config file may register one. So each is tried."""
    found = {}
    for name in METHODS:
        options = parse(["index", "source", "--out", "index", "--method", name])
        config_for(options.method, None, {})
        found[f"codedsi index --method {name}"] = ""
    return found


def _routes():
    from codedsi_jax.serve.web import make_app

    found = {}
    for route in make_app(None, []).routes:
        found |= _parameters(route.path, route.endpoint)
    return found
