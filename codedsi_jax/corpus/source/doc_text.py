"""The prose of a doc comment, without its markers and tags."""

import re

_BLOCK_ENDS = re.compile(r"\A(/\*[*!]*|=begin.*)|(\*+/|=end)\Z")
_LUA_MARKS = re.compile(r"\A--\[=*\[|\]=*\]\Z|\A-{2,3}(?!-)")
_LINE_START = re.compile(r"^[ \t]*(//[/!]*|#+|\*+(?!\S))", re.MULTILINE)
_NO_PROSE = re.compile(
    r"^[ \t]*(go:|nolint|eslint|@ts-|rubocop:|:nodoc:|[-=*/#_]{3,}[ \t]*$).*", re.MULTILINE
)
_SUMMARY_MARK = re.compile(r"[@\\](brief|description|summary)\b|<summary>")
_SUMMARY_END = re.compile(
    r"(^|(?<=\s))(@(param|returns?|throws)\b)|^[ \t]*[@\\]\w|</summary>|<p>|<(param|remarks|inheritdoc)\b",
    re.MULTILINE,
)
_INLINE = re.compile(
    r"\{@\w+\s*([^{}]*)\}|<\w+ (?:cref|name|langword)=\"([^\"]*)\"\s*/>|</?(?:c|code|b|i|em|tt|para)>"
)


def comment_text(comments: list[str]) -> str:
    """Of several comments in a row. A block comment is the doc alone, whatever notes stand beside it."""
    comments = [_LUA_MARKS.sub("", each) if each.startswith("--") else each for each in comments]
    blocks = [comment for comment in comments if comment.startswith("/**")]
    text = "\n".join(_BLOCK_ENDS.sub("", comment) for comment in blocks[:1] or comments)
    for pattern in (_LINE_START, _NO_PROSE, _SUMMARY_MARK):
        text = pattern.sub("", text)
    summary = _SUMMARY_END.split(text, maxsplit=1)[0]
    return _INLINE.sub(lambda match: match[1] or match[2] or "", summary)
