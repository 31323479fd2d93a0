"""The settings of reading a corpus."""

from codedsi_jax.settings.declare import FreeSetting, Setting, SourceSetting

SETTINGS = {
    "corpus.unit": FreeSetting(
        str,
        "auto",
        "What is taken from a folder of code: its `functions`, or `everything`. "
        "`auto` is everything, unless docs are stripped.",
        choices=("auto", "everything", "functions"),
    ),
    "corpus.strip_docs": Setting(bool, False, "Remove docstrings from the code, and keep them as queries."),
    "corpus.strip_comments": Setting(bool, False, "Remove comments from the code."),
    "corpus.tokens": Setting(bool, False, "Read CodeSearchNet's token lists in place of its text."),
    "corpus.include": Setting(str, "", "Take only the files that match these patterns, one on each line."),
    "corpus.exclude": Setting(str, "", "Leave out the files that match these patterns, one on each line."),
    "data.queries": SourceSetting(
        str, "", "A queries file with answers, which join the docstrings in training."
    ),
    "data.qrels": SourceSetting(str, "", "A TREC or BEIR file with the answers to `data.queries`."),
    "data.valid_queries": SourceSetting(
        str, "", "A queries file with answers, on which `hybrid` and every DSI that trains check themselves."
    ),
}

QUERY_FILES = ("data.queries", "data.qrels")
