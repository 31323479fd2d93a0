"""Pseudo-queries, from words and from a generator."""

import numpy as np
import pytest
import torch
import transformers
from helpers import DOCUMENTS, settings_of
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import Document
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.methods.codedsi.index.task import examples
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.state import jit_method
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.models.t5.sampling import sample
from codedsi_jax.pseudo.wording import Wording, docstring_within, generate_queries, name_words

CODE = """def loadUserFile(self, path):
    # try the cache first
    raise IOError("no such user file", "rb")"""


def test_the_words_of_a_function():
    title, identifiers, prose = Wording.of(Document("a", CODE, name="UserStore.loadUserFile")).fixed()
    assert title == "load user file of the user store"
    assert identifiers == "load user file path cache first io error rb"
    assert prose == "load user file try the cache first no such user file"


def test_names_are_found_in_code_of_any_language():
    sources = ["def self . add_up ( a )", "func (s *Sum) AddUp(a int)", "@Test(1) int addUp(int a) {"]
    assert [name_words(Document("a", code)) for code in sources] == [(["add", "up"], [])] * 3


@given(st.text(min_size=1), st.integers(0, 20))
def test_queries_are_distinct_and_repeatable(code, count):
    queries = Wording.of(Document("a", code)).queries(count, 0)
    assert len(set(queries)) == len(queries) <= count
    assert all(query.strip() for query in queries)
    assert queries == Wording.of(Document("b", code)).queries(count, 0)


@pytest.mark.slow
def test_sampling_from_one_token_is_greedy_decoding(codet5):
    model = load_t5(codet5)
    tokens = Tokenizer.load(codet5, 384).encode([each.code for each in DOCUMENTS[:3]], 64)
    token, mask = tokens.padded(np.arange(3), tokens.lengths.max())
    sampler = jit_method(model, sample, np.uint32(0))
    drawn = sampler(token, mask, count=2, length=6, top=1)
    reference = transformers.T5ForConditionalGeneration.from_pretrained(codet5)
    expected = reference.generate(
        torch.tensor(token), attention_mask=torch.tensor(mask), max_new_tokens=6, pad_token_id=2
    )
    assert drawn[:, 0].tolist() == drawn[:, 1].tolist() == expected[:, 1:].tolist()


def test_a_t5_trains_on_real_generated_and_word_queries(codet5, tmp_path):
    config = settings_of(
        CodeDsiSettings, "codedsi", {"pseudo": {"generator": codet5, "generated": 2, "count": 2}}
    )
    corpus = Corpus.of(DOCUMENTS[:4])
    generated = generate_queries(corpus.documents, config.writer, tmp_path)
    assert generated == generate_queries(corpus.documents[::-1], config.writer, tmp_path / "again")[::-1]
    assert all(1 <= len(each) <= 2 for each in generated)
    _, queries = examples(corpus, Tokenizer.load(codet5, 384), config, generated)
    assert np.bincount(queries.documents).tolist() == [1 + len(each) + 2 for each in generated]


def test_a_docstring_is_found_within_code_and_another_string_is_not():
    documented = Document("a", 'def f(x) -> int:\n    r"""Adds\n    one.\n\n    More."""')
    assert docstring_within(documented) == ["Adds one."]
    assert docstring_within(Document("a", 'def f(x):\n    return """text"""')) == []
