"""What a document of a repository can be."""

FUNCTION = "function"
CALLBACK = "callback"  # A statement that hands a function with no name to a call.
TYPE = "type"
CONSTANT = "constant"  # Or any other named value outside the functions.
MACRO = "macro"
PART = "part"  # A later piece of a long definition.
CODE = "code"  # What is left of a source file.
TEXT = "text"  # A piece of a file that no grammar reads.

DEFINITIONS = (FUNCTION, CALLBACK, TYPE, CONSTANT, MACRO)
ALL = (*DEFINITIONS, PART, CODE, TEXT)
